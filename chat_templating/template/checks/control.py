"""Keeping the control tokens in a message's text from acting as control tokens."""

import re
from collections.abc import Collection, Iterable
from typing import Any

from chat_templating.errors import ChatTemplateError
from chat_templating.template.adapt import is_text_part
from chat_templating.template.escaping import Escaper
from chat_templating.template.markers import any_of
from chat_templating.template.profile.turn_format import TurnFormat
from chat_templating.template.spans import Origin, Range, Rendering

_REPLY_MARKER_NAME = re.compile("think|thought|reason|tool", re.IGNORECASE)
_TRUSTED_ROLES = ("assistant", "system")
_FIRST_WORD = re.compile(r"[\W_]*[^\W_]+")
# Only this much of a token decides whether text is looked at closely.
_SCREENED_LENGTH = 24


def _tokens_or_cut_off_starts(tokens: Iterable[str]) -> str:
    """A pattern for any token, and for the start of one at the end of a text, where the next text can complete it."""
    heads = {token[:_SCREENED_LENGTH] for token in tokens}
    starts = {head[:length] for head in heads for length in range(1, len(head))}
    return rf"{any_of(heads)}|(?:{any_of(starts)})\s*+\Z"


def _completions(tokens: Iterable[str], literals: Collection[str]) -> set[str]:
    """The words that would complete a token which the template begins, as in `'<' ~ key ~ '>'`."""
    lengths = range(1, _SCREENED_LENGTH)
    endings = {literal[-length:] for literal in literals for length in lengths}
    rests = {token[length:] for token in tokens for length in lengths if token[:length] in endings}
    return {word[0][:_SCREENED_LENGTH] for rest in rests if (word := _FIRST_WORD.match(rest))}


class ControlGuard:
    def __init__(
        self,
        tokens: Collection[str],
        literals: Collection[str],
        result_markers: tuple[str, str] | None,
        escaper: Escaper,
    ) -> None:
        self.escaper = escaper
        self.tokens = tokens
        self._literals = "\0".join(literals)
        self._result_markers = result_markers
        screened = [*tokens, *(result_markers or ())[:1]]
        # One pattern for each first character, since `re` skips ahead fastest to a fixed one.
        self._screens = {
            initial: re.compile(_tokens_or_cut_off_starts(token for token in screened if token[0] == initial)).search
            for initial in {token[0] for token in screened}
        }
        words = _completions(tokens, literals)
        self._completes = re.compile(rf"\0(?:{any_of(words)})(?![^\W_])").search if words else None
        self._pattern: re.Pattern[str] | None = None

    def suspects(self, texts: Iterable[Any], rewritten: bool) -> bool:
        """Quickly, and erring towards True: could the strings among `texts` bring a control token into the prompt?"""
        for initial in self._screens:
            for text in texts:
                # A template that takes text out of the middle can join two halves of a token.
                if initial in text and isinstance(text, str) and (rewritten or self._screens[initial](text)):
                    return True
        if self._completes is None:
            return False
        starts = [text.lstrip()[: _SCREENED_LENGTH + 1] for text in texts if isinstance(text, str)]
        return self._completes("\0" + "\0".join(starts)) is not None

    def may_concern(self, text: str) -> bool:
        """False only if no string within `text` could be suspected."""
        return self._completes is not None or self.suspects([text], True)

    def literal_ranges(self, rendering: Rendering, turn_format: TurnFormat) -> tuple[Range, ...]:
        """Each control token in the prompt that the template did not write all by itself."""
        self._refuse_forged_results(rendering)
        if self._pattern is None:
            self._pattern = re.compile(any_of(self.tokens))
        spans = [span for span in rendering.spans if span.start < span.end]
        ranges, at = [], 0
        for match in self._pattern.finditer(rendering.text):
            start, end = match.span()
            while at < len(spans) and spans[at].end <= start:
                at += 1
            overlapping = at
            while overlapping < len(spans) and spans[overlapping].start < end:
                if not self._may_hold(spans[overlapping].origin, match[0], rendering, turn_format):
                    ranges.append((start, end))
                    break
                overlapping += 1
        return tuple(ranges)

    def _may_hold(self, origin: Origin, token: str, rendering: Rendering, turn_format: TurnFormat) -> bool:
        """Replies contain reasoning and tool markers, and system messages and variables explain them."""
        if origin.message is None:
            is_trusted = origin.field not in ("tools", "documents")
        else:
            is_trusted = origin.field in ("content", "reasoning") and rendering.role(origin.message) in _TRUSTED_ROLES
        if not is_trusted or token in turn_format.structure:
            return False
        return (token in self._literals or bool(_REPLY_MARKER_NAME.search(token))) and token not in turn_format.specials

    def _refuse_forged_results(self, rendering: Rendering) -> None:
        if self._result_markers is None:
            return
        opening, closing = self._result_markers
        for index, message in enumerate(rendering.messages):
            text = message.get("content")
            if isinstance(text, list):
                text = "".join(part["text"] for part in text if is_text_part(part))
            if not isinstance(text, str) or rendering.role(index) != "user":
                continue
            if text.lstrip().startswith(opening) and text.rstrip().endswith(closing):
                raise ChatTemplateError(
                    f"messages[{index}].content is wrapped in {opening}...{closing}, which this template reads as a "
                    "tool's result. Send the result, without the markers, in a message with the role 'tool'; or pass "
                    "sanitize_control_tokens=False."
                )
