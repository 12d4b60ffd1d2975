"""Strings that remember where each of their characters came from."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, SupportsIndex

from markupsafe import Markup

# A stretch of a string: its length; its origin, or None for the template's own text; the start and end of the
# origin's text that it stands for; and the number of the `{% generation %}` block that wrote it, or 0.
# Lengths rather than positions, so that joining strings need not touch each stretch.
Stretch = tuple[int, Any, int, int, int]


class Traced(str):
    """A `str` whose methods pass origins on to the pieces they cut from it."""

    __slots__ = ("_stretches",)
    _stretches: Sequence[Stretch]

    def __str__(self) -> str:
        return self

    def __iter__(self) -> Iterator[str]:
        return (self._cut(index, index + 1) for index in range(len(self)))

    def __getitem__(self, key: SupportsIndex | slice) -> str:
        text = str.__getitem__(self, key)
        positions = range(len(self))[key]
        if isinstance(positions, int):
            return self._cut(positions, positions + 1)
        if positions.step == 1:
            return self._cut(positions.start, positions.start + len(text))
        return join([self._cut(position, position + 1) for position in positions])

    def strip(self, chars: str | None = None, /) -> str:
        kept = len(str.strip(self, chars))
        if kept == len(self):
            return self
        start = len(self) - len(str.lstrip(self, chars))
        return self._cut(start, start + kept)

    def lstrip(self, chars: str | None = None, /) -> str:
        return self._cut(len(self) - len(str.lstrip(self, chars)), len(self))

    def rstrip(self, chars: str | None = None, /) -> str:
        return self._cut(0, len(str.rstrip(self, chars)))

    def removeprefix(self, prefix: str, /) -> str:
        return self._cut(len(self) - len(str.removeprefix(self, prefix)), len(self))

    def removesuffix(self, suffix: str, /) -> str:
        return self._cut(0, len(str.removesuffix(self, suffix)))

    def split(self, sep: str | None = None, maxsplit: SupportsIndex = -1) -> list[str]:
        return self._locate(str.split(self, sep, maxsplit), len(sep or ""))

    def rsplit(self, sep: str | None = None, maxsplit: SupportsIndex = -1) -> list[str]:
        return self._locate(str.rsplit(self, sep, maxsplit), len(sep or ""))

    def splitlines(self, keepends: bool = False) -> list[str]:
        return self._locate(str.splitlines(self, keepends), 0)

    def partition(self, sep: str, /) -> tuple[str, str, str]:
        before, middle, after = self._locate(str.partition(self, sep), 0)
        return before, middle, after

    def rpartition(self, sep: str, /) -> tuple[str, str, str]:
        before, middle, after = self._locate(str.rpartition(self, sep), 0)
        return before, middle, after

    def _locate(self, pieces: Iterable[str], gap: int) -> list[str]:
        """Trace pieces that follow one another with only separators between them."""
        located, position = [], 0
        for piece in pieces:
            position = self.index(piece, position)
            located.append(self._cut(position, position + len(piece)))
            position += len(piece) + gap
        return located

    def _cut(self, start: int, end: int) -> str:
        if end - start == len(self):
            return self
        kept, position = [], 0
        for length, origin, first, last, generated in self._stretches:
            if position > end:
                break
            low, high = max(start - position, 0), min(end - position, length)
            # An empty stretch still shows where an empty text was written.
            if low < high or (low == high and (not length or start == end)):
                if last - first == length:
                    first, last = first + low, first + high
                kept.append((high - low, origin, first, last, generated))
            position += length
        return with_stretches(str.__getitem__(self, slice(start, end)), kept)


class TracedMarkup(Markup):
    """Traced text that went through `|safe`."""

    __slots__ = ("_stretches",)
    _stretches: Sequence[Stretch]


TRACED_TYPES = (Traced, TracedMarkup)


def traced(text: str, origin: Any) -> Traced:
    """A copy of `text` that comes, whole, from `origin`."""
    result = Traced(text)
    result._stretches = ((len(text), origin, 0, len(text), 0),)
    return result


def with_stretches(text: str, stretches: Sequence[Stretch]) -> str:
    result = TracedMarkup(text) if isinstance(text, Markup) else Traced(text)
    result._stretches = stretches
    return result


def stretches_of(pieces: Iterable[str]) -> list[Stretch]:
    """The stretches of the text that `pieces` make together."""
    stretches: list[Stretch] = []
    plain = 0
    for piece in pieces:
        if type(piece) in TRACED_TYPES:
            if plain:
                stretches.append((plain, None, 0, 0, 0))
                plain = 0
            stretches += piece._stretches  # type: ignore[attr-defined]
        else:
            plain += len(piece)
    if plain:
        stretches.append((plain, None, 0, 0, 0))
    return stretches


def join(pieces: Sequence[str]) -> str:
    if len(pieces) == 1 and type(pieces[0]) is Traced:
        return pieces[0]
    return with_stretches("".join(pieces), stretches_of(pieces))


def replace(text: str, old: str, new: str, count: int = -1) -> str:
    if not old:
        return text.replace(old, new, count)
    pieces = text.split(old, count)
    return join([part for piece in pieces for part in (new, piece)][1:])


def as_generated(pieces: Sequence[str], block: int) -> str:
    return with_stretches("".join(pieces), [(*stretch[:4], block) for stretch in stretches_of(pieces)])
