"""Encoding for tokenizers with a `tokenizers` backend: with fastokens once it is built, and else with that backend."""

import copy
import os
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from tokenizers import Encoding, Tokenizer, pre_tokenizers

from chat_templating.encoding.added_tokens import AddedTokens
from chat_templating.encoding.encoder import Encoder, literal_ranges
from chat_templating.encoding.fast import FastEncoder, build_fast_encoder
from chat_templating.errors import ChatTemplateError
from chat_templating.template.spans import Range

# Building fastokens takes about a second for a large vocabulary. It starts in the background once the caller has shown
# to be more than a one-off. A caller who gets further before it is done is in a loop, and is served best by waiting.
_TEXTS_BEFORE_BUILDING = 4
_TEXTS_BEFORE_WAITING = 16
_CHARACTERS_PER_TEXT = 200_000

# Held while building. A fork waits for it, since the child would inherit a build that no thread goes on with.
_building = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_building.acquire, after_in_parent=_building.release, after_in_child=_building.release)


class RustEncoder(Encoder):
    has_encodings = True

    def __init__(self, backend: Tokenizer) -> None:
        normalize = None if backend.normalizer is None else backend.normalizer.normalize_str
        super().__init__(AddedTokens(backend.get_added_tokens_decoder(), normalize is not None), normalize)
        self._source = backend
        self._backends: dict[tuple[bool, bool], Tokenizer] = {}
        self._fast: FastEncoder | None = None
        # Some normalizers make plain characters of look-alikes, and so can make a control token of harmless text.
        self._folds = backend.normalizer is not None and "<" in backend.normalizer.normalize_str("＜")
        self._is_built = self._folds
        self._texts_seen = 0

    def _backend(self, with_added: bool, continues: bool) -> Tokenizer:
        """Our own backend on the shared model: the tokenizer's holds the padding and truncation of its last call."""
        backend = self._backends.get((with_added, continues))
        if backend is None:
            backend = self._new_backend(with_added)
            if continues:
                backend.pre_tokenizer = _without_first_space(backend.pre_tokenizer)
            self._backends[with_added, continues] = backend
        return backend

    def _new_backend(self, with_added: bool) -> Tokenizer:
        source = self._source
        backend = Tokenizer(source.model)
        backend.normalizer, backend.pre_tokenizer = source.normalizer, source.pre_tokenizer
        if with_added:
            backend.add_tokens(list(self.added.by_id.values()))
            if any(backend.token_to_id(content) != token_id for content, token_id in self.added.ids.items()):
                backend = copy.deepcopy(source)
                backend.no_padding()
                backend.no_truncation()
                backend.encode_special_tokens = False
        backend.post_processor = source.post_processor
        return backend

    def warm_up(self) -> None:
        if not self._is_built:
            with _building:
                if not self._is_built:
                    self._fast = build_fast_encoder(self._new_backend(True), self.added, self._backend(True, False))
                    self._is_built = True

    def _count(self, texts: int, characters: int) -> None:
        before = self._texts_seen
        self._texts_seen += texts + characters // _CHARACTERS_PER_TEXT
        if self._texts_seen >= _TEXTS_BEFORE_WAITING:
            self.warm_up()
        elif before < _TEXTS_BEFORE_BUILDING <= self._texts_seen:
            threading.Thread(target=self.warm_up, name="chat-templating-encoder").start()

    def encode_whole(self, text: str, continues: bool = False, with_added: bool = True) -> list[int]:
        if self._fast is None:
            self._count(not continues, len(text))
        if self._fast is not None:
            try:
                return self._fast.encode(text, continues, with_added)
            except ValueError:
                # It refuses bytes that the vocabulary lacks, which `tokenizers` skips.
                pass
        if with_added and self._hides_a_token(text):
            return self._encode_in_pieces(text, (), continues)
        return self._encode_slowly([text], with_added, continues)[0]

    def encode_many(self, texts: Sequence[str]) -> list[list[int]]:
        if self._fast is None:
            self._count(1, sum(map(len, texts)))
        if self._fast is None and not any(self.escaper.mark in text or self._hides_a_token(text) for text in texts):
            return self._encode_slowly(texts, True, False)
        return super().encode_many(texts)

    def _encode_ordinary(self, text: str, continues: bool) -> list[int]:
        return self.encode_whole(text, continues, with_added=False)

    def _normalized(self, text: str) -> str:
        return self._source.normalizer.normalize_str(text) if self._folds else text

    def _hides_a_token(self, text: str) -> bool:
        if not self._folds or text.isascii():
            return False
        _refuse_surrogates([text])
        raw, normalized = (self.added.pattern.findall(form) for form in (text, self._normalized(text)))
        return any(self.added.ids[token] in self.added.special_ids for token in Counter(normalized) - Counter(raw))

    def _encode_slowly(self, texts: Sequence[str], with_added: bool, continues: bool) -> list[list[int]]:
        try:
            encodings = self._backend(with_added, continues).encode_batch_fast(list(texts), add_special_tokens=False)
        except (TypeError, UnicodeError):
            _refuse_surrogates(texts)
            raise
        return [encoding.ids for encoding in encodings]

    def token(self, token_id: int) -> str:
        return self._source.id_to_token(token_id)

    def _id_of(self, token: str) -> int | None:
        return self._source.token_to_id(token)

    def _encodings(self, text: str, literal: Sequence[Range], continues: bool) -> Iterator[tuple[int, Encoding, Any]]:
        """For each piece: its start, its encoding, and how the control ids in that are to be spelled."""
        for start, end, token_id in (
            self._pieces(text, literal) if literal or self._hides_a_token(text) else [(0, len(text), 0)]
        ):
            backend, piece = self._backend(token_id is not None, continues or start > 0), text[start:end]
            yield (
                start,
                backend.encode(piece, add_special_tokens=False),
                self._spellings(piece) if token_id is None else {},
            )

    def literal_offsets(self, text: str, literal: Sequence[Range], continues: bool) -> list[Range]:
        return [
            (shift + start, shift + end)
            for shift, encoding, spellings in self._encodings(text, literal, continues)
            for token_id, (start, end) in zip(encoding.ids, encoding.offsets, strict=True)
            for _ in spellings.get(token_id, (token_id,))
        ]

    def encoding(self, text: str) -> Any:
        unescaped = self.escaper.unescape(text)
        encodings = []
        for _, encoding, spellings in self._encodings(unescaped.text, literal_ranges(unescaped), False):
            if not spellings.keys().isdisjoint(encoding.ids):
                raise ChatTemplateError(
                    "This text has ids but no `Encoding`: a control token in it had to be spelled out."
                )
            encodings.append(encoding)
        return encodings[0] if len(encodings) == 1 else Encoding.merge(encodings, growing_offsets=True)


def _without_first_space(step: Any) -> Any:
    if isinstance(step, pre_tokenizers.Sequence):
        return pre_tokenizers.Sequence([_without_first_space(inner) for inner in step])
    if isinstance(step, pre_tokenizers.Metaspace) and step.prepend_scheme == "first":
        return pre_tokenizers.Metaspace(step.replacement, "never", step.split)
    return step


def _refuse_surrogates(texts: Sequence[str]) -> None:
    for text in texts:
        try:
            text.encode()
        except UnicodeEncodeError as error:
            around = text[max(error.start - 20, 0) : error.end + 20]
            raise ChatTemplateError(
                f"The input holds half of a surrogate pair, which is no character and has no token: {around!r}."
            ) from None
