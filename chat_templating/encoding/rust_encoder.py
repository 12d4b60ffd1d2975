"""Encoding for tokenizers with a `tokenizers` backend: with fastokens once it is built, and else with that backend."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from tokenizers import Encoding, Tokenizer

from chat_templating.encoding.added_tokens import AddedTokens, Token
from chat_templating.encoding.backends import Backends, Place, encoding_of, tokens_of
from chat_templating.encoding.background import BackgroundBuild
from chat_templating.encoding.encoder import Encoder, Stretch, masked
from chat_templating.encoding.fast import FastEncoder, Segment, build_fast_encoder
from chat_templating.encoding.pipeline import lookalike_screen, steps_of
from chat_templating.template.spans import Range

# Towards building fastokens, this much text counts as one more call.
_CHARACTERS_PER_USE = 200_000
_IN_NO_VOCABULARY = "\U0010fffd"


class RustEncoder(Encoder):
    has_encodings = True

    def __init__(self, backend: Tokenizer) -> None:
        normalize = backend.normalizer.normalize_str if steps_of(backend.normalizer) else None
        super().__init__(AddedTokens(backend.get_added_tokens_decoder(), normalize is not None), normalize)
        self._source = backend
        self._backends = Backends(backend, self.added)
        self._may_hold_lookalike = lookalike_screen(backend, self.added)
        rounds_of_matching = {token.normalized for token in self.added.by_id.values()}
        self._matches_simply = not self.added.uncertain and len(rounds_of_matching) < 2
        self._fast: FastEncoder | None = None
        self._build = BackgroundBuild()

    def encode(self, text: str, continues: bool = False) -> list[int]:
        if not self._build.is_done:
            calls = 0 if continues else 1
            self._build.count(calls + len(text) // _CHARACTERS_PER_USE, self._build_fast)
        # The base class's line again, which saves every request a call.
        return self._escaped_ids(text, continues) if self.escaper.mark in text else self._whole_ids(text, continues)

    def encode_many(self, texts: Sequence[str]) -> list[list[int]]:
        if not self._build.is_done:
            self._build.count(1 + sum(map(len, texts)) // _CHARACTERS_PER_USE, self._build_fast)
        if self._fast is None and all(map(self._needs_no_protection, texts)):
            return self._backends.ids(list(texts), Place.START, with_added=True)
        return super().encode_many(texts)

    def offsets(self, text: str, continues: bool = False) -> list[Range]:
        if self._needs_no_protection(text):
            return self._backends.encoding(text, self._place(continues), with_added=True).offsets
        return super().offsets(text, continues)

    def encoding(self, text: str) -> Encoding:
        if self._needs_no_protection(text):
            return self._backends.encoding(text, Place.START, with_added=True)
        tokens = self.tokens(text)
        return encoding_of(tokens, [self.token(token.id) for token in tokens])

    @property
    def is_fast(self) -> bool:
        return self._fast is not None

    def warm_up(self) -> None:
        self._build.finish(self._build_fast)
        super().warm_up()

    def token(self, token_id: int) -> str:
        return self._source.id_to_token(token_id)

    def _build_fast(self) -> None:
        self._fast = build_fast_encoder(self._source, self.added, self.cuts)

    def _id_of(self, token: str) -> int | None:
        return self._source.token_to_id(token)

    @cached_property
    def _unknown_id(self) -> int | None:
        try:
            pieces = self._source.model.tokenize(_IN_NO_VOCABULARY)
        except Exception:  # A model that names no such token raises the bare class.
            return None
        return pieces[0].id if len(pieces) == 1 else None

    def _needs_no_protection(self, text: str) -> bool:
        """Whether the tokenizer's own result is sure to be right."""
        return self.escaper.mark not in text and not (self._may_hold_lookalike and self._may_hold_lookalike(text))

    def _escaped_ids(self, text: str, continues: bool) -> list[int]:
        """In one call of fastokens where that is exact, since joining long lists takes a good part of the time."""
        if self._fast is not None and self._can_trust_segments:
            ids = self._fast.encode_segments(self._segments(text), continues)
            if ids is not None:
                return ids
        return super()._escaped_ids(text, continues)

    @cached_property
    def _can_trust_segments(self) -> bool:
        """Whether an added token alone is always matched, and ordinary text never gives one."""
        is_an_entry = any(self._source.model.id_to_token(token_id) is not None for token_id in self.added.by_id)
        return self._matches_simply and self._may_hold_lookalike is None and not is_an_entry

    def _segments(self, text: str) -> list[Segment]:
        segments = []
        for run_start, run_end, is_marked in self._runs(text):
            if not is_marked:
                segments.append((text[run_start:run_end], True))
                continue
            run, protected = self.escaper.unescape(text[run_start:run_end])
            for _, start, end, token in self._stretches(run, protected):
                if start < end:
                    segments.append((run[start:end], False))
                if token is not None:
                    segments.append((self.added.by_id[token.id].content, True))
        return segments

    def _whole_ids(self, text: str, continues: bool) -> list[int]:
        if self._may_hold_lookalike is not None and self._may_hold_lookalike(text):
            encoding = self._backends.encoding(text, self._place(continues), with_added=True)
            if self._has_lookalike(encoding, text):
                return [token.id for token in self._split_tokens(text, (), continues)]
            return encoding.ids
        if self._fast is not None and (ids := self._fast.encode(text, continues)) is not None:
            return ids
        return self._backends.ids([text], self._place(continues), with_added=True)[0]

    def _whole_tokens(self, text: str, continues: bool) -> list[Token]:
        encoding = self._backends.encoding(text, self._place(continues), with_added=True)
        if not self._needs_no_protection(text) and self._has_lookalike(encoding, text):
            return self._split_tokens(text, (), continues)
        return tokens_of(encoding)

    def _has_lookalike(self, encoding: Encoding, text: str) -> bool:
        markers = self.added.marker_ids
        found = zip(encoding.ids, encoding.offsets, strict=True)
        return any(self._is_smuggled(Token(token_id, *span), text) for token_id, span in found if token_id in markers)

    def _ordinary_ids(self, text: str, continues: bool, after: Token | None) -> list[int]:
        place = self._place(continues, after)
        if self._fast is not None and place is not Place.AFTER_NORMALIZED_TOKEN:
            ids = self._fast.encode(text, continues, with_added=False)
            if ids is not None:
                return ids
        return self._backends.ids([text], place, with_added=False)[0]

    def _ordinary_tokens(self, text: str, continues: bool, after: Token | None) -> list[Token]:
        return tokens_of(self._backends.encoding(text, self._place(continues, after), with_added=False))

    def _find_added(self, text: str, protected: Sequence[int]) -> Iterable[Token]:
        if self._matches_simply:
            return super()._find_added(text, protected)
        found = self._backends.find_added(masked(text, protected))
        return [token for token in found if not self._is_smuggled(token, text, protected)]

    def _stretches(self, text: str, protected: Sequence[int]) -> Iterator[Stretch]:
        for before, start, end, token in super()._stretches(text, protected):
            if start == end and token is not None and self._leaves_prefix_over(before, token, text):
                # The typed space stands in for the prefix. As text after `token`, it gets no prefix of its own.
                yield token, start, start + 1, token._replace(start=start + 1)
            else:
                yield before, start, end, token

    def _leaves_prefix_over(self, before: Token | None, token: Token, text: str) -> bool:
        """A normalizer that puts a space first makes its tokens start with one, and they may match a typed one."""
        added = self.added.by_id[token.id]
        if not added.normalized or self._place(True, before) is Place.AFTER_NORMALIZED_TOKEN:
            return False
        pattern, found = self._normalize(added.content), self._normalize(text[token.start : token.end])
        return found.startswith(pattern, 1) and not (added.lstrip and found[0].isspace())

    def _place(self, continues: bool, after: Token | None = None) -> Place:
        if after is not None and after.id in self.added.uncertain and self.added.by_id[after.id].normalized:
            return Place.AFTER_NORMALIZED_TOKEN
        return Place.AFTER_TOKEN if continues else Place.START
