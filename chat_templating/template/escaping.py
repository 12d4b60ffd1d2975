"""Protection in the text itself: an invisible character after a token's first one keeps it from being that token.

Any tokenizer then reads it as ordinary text. Ours takes the character out again first, so the model never sees it.
Text that already looks escaped gets one more, so that taking one out always gives back what the caller wrote.
"""

import itertools
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from chat_templating.template.markers import any_of

# Word joiner, zero-width space, invisible separator, combining grapheme joiner.
_MARKS = "\u2060\u200b\u2063\u034f"


def may_be_escaped(text: str) -> bool:
    """Whether the text holds any character that serves as a mark, whatever the tokenizer."""
    return not text.isascii() and any(mark in text for mark in _MARKS)


class Unescaped(NamedTuple):
    text: str
    # The places in `text` of the characters that had a mark after them. No token may hold one of these.
    protected: list[int]

    def position_of(self, escaped_position: int) -> int:
        """Where a place of the escaped text is in `text`."""
        count = len(self.protected)
        marks = bisect_left(range(count), escaped_position, key=lambda at: self.protected[at] + at + 1)
        return escaped_position - marks

    def escaped_position_of(self, position: int) -> int:
        return position + bisect_left(self.protected, position)


class Escaper:
    def __init__(self, tokens: Iterable[str], normalize: Callable[[str], str] | None = None) -> None:
        """`normalize` is the tokenizer's normalizer. A mark that it deletes would protect nothing."""
        self._tokens = tuple(tokens)
        self._longest = max(map(len, self._tokens), default=1)
        kept = (mark for mark in _MARKS if normalize is None or "ab" not in normalize(f"a{mark}b"))
        self.mark = next(kept, _MARKS[0])

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        return re.compile(any_of(self._tokens))

    def escaped_places(self, text: str) -> list[int]:
        """Where a token starts that has a mark after its first character. Other marks within it do not count."""
        places, position = [], 1
        while (position := text.find(self.mark, position)) >= 0:
            if text[position - 1] != self.mark and self._pattern.match(self._without_marks(text, position - 1)):
                places.append(position - 1)
            position += 1
        return places

    def _without_marks(self, text: str, start: int) -> str:
        """As much of `text` from `start` on as the longest token needs."""
        length = 2 * self._longest
        while len(bare := text[start : start + length].replace(self.mark, "")) < self._longest:
            if start + length >= len(text):
                break
            length *= 2
        return bare

    def escape(self, text: str, places: Sequence[int]) -> str:
        """`text` with a mark after the character at each of `places`, which are in order."""
        cuts = [0, *(place + 1 for place in places), len(text)]
        return self.mark.join(text[start:end] for start, end in itertools.pairwise(cuts))

    def unescape(self, text: str) -> Unescaped:
        places = self.escaped_places(text)
        starts, ends = [0, *(place + 2 for place in places)], [*(place + 1 for place in places), len(text)]
        pieces = [text[start:end] for start, end in zip(starts, ends, strict=True)]
        return Unescaped("".join(pieces), [place - removed for removed, place in enumerate(places)])
