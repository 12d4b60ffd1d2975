"""Keeping the markers in a message's text from acting as the template's own."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from enum import IntEnum
from functools import cached_property
from typing import Any

from chat_templating.errors import ChatTemplateError
from chat_templating.messages.plain import collect_strings
from chat_templating.template.checks.token_rules import TokenRules
from chat_templating.template.escaping import Escaper
from chat_templating.template.fitting import FittedChat
from chat_templating.template.fitting.prose import disguise_prose
from chat_templating.template.fitting.rewriting import Place, rewrite_texts
from chat_templating.template.fitting.stand_ins import Edit
from chat_templating.template.markers import any_of
from chat_templating.template.profile import Profile
from chat_templating.template.profile.probes import is_text_part
from chat_templating.template.spans import Origin, Rendering, Span

_TRUSTED_ROLES = ("assistant", "system")
_FIRST_WORD = re.compile(r"[\W_]*[^\W_]+")
# Only this much of a token decides whether text is looked at closely.
_SCREENED_LENGTH = 24


class Exposure(IntEnum):
    """How close some texts come to holding a marker."""

    NONE = 0
    # A marker's first character, which matters only if the template cuts the text and joins it again.
    INITIAL = 1
    # A marker, or half of one that the text beside it can complete.
    MARKER = 2


_NO_EXPOSURE = Exposure.NONE


def _cut_off_starts(markers: Iterable[str]) -> str:
    """A pattern for the start of a marker at the end of a text."""
    starts = {marker[:length] for marker in markers for length in range(1, min(len(marker), _SCREENED_LENGTH + 1))}
    return rf"(?:{any_of(starts)})\s*+\Z"


def _completions(tokens: Iterable[str], literals: Collection[str]) -> set[str]:
    """The words that would complete a token which the template begins, as in `'<' ~ key ~ '>'`."""
    lengths = range(1, _SCREENED_LENGTH)
    endings = {literal[-length:] for literal in literals for length in lengths}
    rests = {token[length:] for token in tokens for length in lengths if token[:length] in endings}
    return {word[0][:_SCREENED_LENGTH] for rest in rests if (word := _FIRST_WORD.match(rest))}


class ControlGuard:
    """Whole tokens are escaped before rendering. What only the rendering shows is escaped after it, from its spans."""

    def __init__(
        self,
        tokens: frozenset[str],
        escaper: Escaper,
        profile: Profile,
        rules: TokenRules | None,
        rivals: Collection[str] = (),
    ) -> None:
        """With no `tokens` and no `rules`, control tokens stay tokens.

        `rivals` are other added tokens that can take the start of a control token, as `<<` does of `<` and `<|end|>`.
        """
        self._rivals = rivals
        self.tokens, self.escaper, self.mark = tokens, escaper, escaper.mark
        self._rules, self._reasoning_cuts = rules, profile.reasoning_cuts
        self._result_markers = profile.result_markers if rules else None
        by_initial: dict[str, list[str]] = {}
        for marker in (*tokens, *rivals, *(self._result_markers or ())[:1], *(self._reasoning_cuts or ())):
            by_initial.setdefault(marker[0], []).append(marker[:_SCREENED_LENGTH])
        # One pattern for each first character, since `re` skips ahead fastest to a fixed one.
        self._screens = [
            (initial, re.compile(f"{any_of(heads)}|{_cut_off_starts(heads)}").search)
            for initial, heads in by_initial.items()
        ]
        self._encoded_initials = [initial.encode() for initial in (*by_initial, self.mark)]
        words = _completions(tokens, profile.literals)
        self._completes = re.compile(rf"\0(?:{any_of(words)})(?![^\W_])").search if words else None

    @cached_property
    def _token_pattern(self) -> re.Pattern[str]:
        return re.compile(any_of(self.tokens))

    @cached_property
    def _ends_in_half_a_token(self) -> Callable[[str], re.Match[str] | None]:
        starts = {token[:length] for token in (*self.tokens, *self._rivals) for length in range(1, len(token))}
        return re.compile(rf"(?:{any_of(starts)})\s*+\Z").search

    def exposure(self, texts: Sequence[str]) -> Exposure:
        """Quick, and erring towards more."""
        exposure = _NO_EXPOSURE
        for initial, search in self._screens:
            for text in texts:
                if initial in text:
                    if search(text):
                        return Exposure.MARKER
                    exposure = Exposure.INITIAL
        return Exposure.MARKER if self._completes and self._completes_a_token(texts) else exposure

    def _completes_a_token(self, texts: Sequence[str]) -> bool:
        starts = [text.lstrip()[: _SCREENED_LENGTH + 1] for text in texts]
        return bool(self._completes and self._completes("\0" + "\0".join(starts)))

    def exposure_of(self, value: Any) -> Exposure:
        """Of tools, documents or a variable. These are escaped only after rendering, and so is text that has a mark."""
        texts: list[str] = []
        collect_strings(value, texts)
        return Exposure.MARKER if any(self.mark in text for text in texts) else self.exposure(texts)

    def may_concern(self, serialized: bytes) -> bool:
        """False only if no string within these bytes has any exposure."""
        for initial in self._encoded_initials:
            if initial in serialized:
                return True
        return self._completes is not None

    def protect(self, chat: FittedChat, may_escape: bool) -> Exposure:
        """Change the chat so that the template sees no marker that it should not. Returns the exposure that is left."""
        found = [text for initial, search in self._screens for text in chat.texts if initial in text and search(text)]
        if self._result_markers:
            self._refuse_forged_results(chat, found, *self._result_markers)
        is_split = any(map(self._ends_in_half_a_token, found)) or self._completes_a_token(chat.texts)
        # Marks of the caller's own could not be told from ours.
        has_tokens = any(map(self._token_pattern.search, found))
        may_escape = may_escape and has_tokens and not any(self.mark in text for text in chat.texts)
        if may_escape:
            chat.unescaped = chat.copy()
            self._rewrite(chat.unescaped, found, escapes=False)
        self._rewrite(chat, found, may_escape)
        if not chat.escaped:
            chat.unescaped = None
        # A token that is joined from several parts is whole in the text, but in none of the pieces that were escaped.
        is_split = is_split or (has_tokens and bool(chat.pieces))
        return Exposure.MARKER if is_split or (has_tokens and not may_escape) else Exposure.INITIAL

    def _rewrite(self, chat: FittedChat, found: list[str], escapes: bool) -> None:
        cuts = self._reasoning_cuts

        def rewrite(text: str, place: Place) -> str:
            role, field, before = place
            if escapes:
                is_trusted = role in _TRUSTED_ROLES and field in ("content", "reasoning")
                places = list(self._places_to_escape(text, lambda token, *_: is_trusted and self._may_hold(token)))
                chat.escaped += len(places)
                text = self.escaper.escape(text, places) if places else text
            if cuts and role == "assistant" and field == "content" and any(marker in text for marker in cuts):
                chat.has_reasoning, chat.reasoning_markers = True, cuts
                if (disguised := disguise_prose(text, *cuts, "".join(before))) != text:
                    chat.has_stand_ins, text = True, disguised
            return text

        if escapes or (cuts and any(marker in text for marker in cuts for text in found)):
            rewrite_texts(chat, found, rewrite)

    def _may_hold(self, token: str) -> bool:
        return self._rules is None or self._rules.may_hold(token)

    def _places_to_escape(self, text: str, may_stay: Callable[[str, int, int], bool]) -> Iterator[int]:
        position = 0
        while found := self._token_pattern.search(text, position):
            if may_stay(found[0], *found.span()):
                position = found.end()
            else:
                yield found.start()
                # The rest of it may hold another token.
                position = found.start() + 1

    def escapes_survived(self, text: str, count: int) -> bool:
        """A template may cut an escaped token, or spell the mark out as `tojson` can. Then it must be escaped later."""
        places = len(self.escaper.escaped_places(text))
        return places == count or (places == text.count(self.mark) and ascii(self.mark)[1:-1] not in text)

    def escape_look_alikes(self, text: str) -> str:
        return self.escaper.escape(text, self.escaper.escaped_places(text))

    def escape_rendering(self, rendering: Rendering, trusts_variables: bool) -> Rendering:
        """Escape each control token that the template did not write all by itself."""
        spans = [span for span in rendering.spans if span.start < span.end]
        at = 0

        def is_trusted(origin: Origin) -> bool:
            if origin.turn is None:
                return trusts_variables and origin.field not in ("tools", "documents")
            return origin.field in ("content", "reasoning") and origin.role in _TRUSTED_ROLES

        def may_stay(token: str, start: int, end: int) -> bool:
            nonlocal at
            while at < len(spans) and spans[at].end <= start:
                at += 1
            overlapping = at
            while overlapping < len(spans) and spans[overlapping].start < end:
                origin, before = spans[overlapping].origin, rendering.text[start : spans[overlapping].start]
                if before in self.tokens:
                    raise ChatTemplateError(
                        f"The start of {origin.path} makes the template's {before} part of the longer token {token}. "
                        "Change that text, or remove that token from the vocabulary."
                    )
                if not (is_trusted(origin) and self._may_hold(token)):
                    return False
                overlapping += 1
            return True

        tokens = list(self._places_to_escape(rendering.text, may_stay))
        tokens += self._swallowing_rivals(rendering.text, spans)
        look_alikes = [] if rendering.chat.escaped else self.escaper.escaped_places(rendering.text)
        if not (tokens or look_alikes):
            return rendering
        escaped = rendering.edited([Edit(place + 1, place + 1, self.mark) for place in sorted({*tokens, *look_alikes})])
        escaped.escaped += len(tokens)
        return escaped

    def _swallowing_rivals(self, text: str, spans: list[Span]) -> Iterator[int]:
        """Where a rival starts at the end of a caller's text, and reaches into the template's control token."""
        for span in spans if self._rivals else ():
            if self._token_pattern.match(text, span.end):
                for rival in self._rivals:
                    start = text.find(rival, max(span.start, span.end - len(rival) + 1), span.end + len(rival) - 1)
                    if start >= 0:
                        yield start

    def _refuse_forged_results(self, chat: FittedChat, found: list[str], opening: str, closing: str) -> None:
        if not (chat.pieces or any(opening in text for text in found)):
            return
        for turn, message in enumerate(chat.messages):
            text = message.get("content")
            if isinstance(text, list):
                text = "".join(part["text"] for part in text if is_text_part(part))
            if not isinstance(text, str) or opening not in text or chat.role(turn) != "user":
                continue
            if text.lstrip().startswith(opening) and text.rstrip().endswith(closing):
                raise ChatTemplateError(
                    f"{chat.path(turn)}.content is wrapped in {opening}...{closing}, which this template reads as a "
                    "tool's result. Send the result, without the markers, in a message with the role 'tool'; or pass "
                    "sanitize_control_tokens=False."
                )
