"""Strings that remember where each of their characters came from."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, SupportsIndex

from markupsafe import Markup

# A stretch of a string: its length; its origin, or None for the template's own text; the start and end of the
# origin's text that it stands for; and the number of the `{% generation %}` block that wrote it, or 0.
# Lengths rather than positions, so that joining strings need not touch each stretch.
# A bare tuple, since a named one takes several times as long to make.
Stretch = tuple[int, Any, int, int, int]


class Traced(str):
    """A `str` whose methods pass origins on to the pieces they cut from it."""

    __slots__ = ("_stretches",)
    _stretches: Sequence[Stretch]

    def __str__(self) -> str:
        return self

    def __iter__(self) -> Iterator[str]:
        return self._cut_all((index, index + 1) for index in range(len(self)))

    def __getitem__(self, key: SupportsIndex | slice) -> str:
        text = str.__getitem__(self, key)
        positions = range(len(self))[key]
        if isinstance(positions, int):
            return self._cut(positions, positions + 1)
        if positions.step == 1:
            return self._cut(positions.start, positions.start + len(text))
        if positions == range(len(self))[::-1]:
            return with_stretches(text, self._stretches[::-1])
        # Picked letters no longer say what the input did, but they are still not the template's.
        origin = next((origin for _, origin, _, _, _ in self._stretches if origin is not None), None)
        return with_stretches(text, [(len(text), origin, 0, 0, 0)])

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
        if sep and sep not in self:
            return [self]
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
        ranges, position = [], 0
        for piece in pieces:
            position = self.index(piece, position)
            ranges.append((position, position + len(piece)))
            position += len(piece) + gap
        return list(self._cut_all(ranges))

    def _cut(self, start: int, end: int) -> str:
        if end - start == len(self):
            return self
        if len(self._stretches) != 1:
            return next(self._cut_all([(start, end)]))
        ((length, origin, first, last, generated),) = self._stretches
        if last - first == length:
            first, last = first + start, first + end
        piece = Traced(str.__getitem__(self, slice(start, end)))
        piece._stretches = ((end - start, origin, first, last, generated),)
        return piece

    def _cut_all(self, ranges: Iterable[tuple[int, int]]) -> Iterator[str]:
        """The ranges are in order, so one pass over the stretches serves them all."""
        stretches, passed, offset = self._stretches, 0, 0
        for start, end in ranges:
            while passed < len(stretches) and offset + stretches[passed][0] < start:
                offset += stretches[passed][0]
                passed += 1
            kept, position, at = [], offset, passed
            while at < len(stretches) and position <= end:
                length, origin, first, last, generated = stretches[at]
                low, high = max(start - position, 0), min(end - position, length)
                # An empty stretch still shows where an empty text was written.
                if low < high or (low == high and (not length or start == end)):
                    if last - first == length:
                        first, last = first + low, first + high
                    kept.append((high - low, origin, first, last, generated))
                position, at = position + length, at + 1
            yield with_stretches(str.__getitem__(self, slice(start, end)), kept)


class TracedMarkup(Markup):
    """Traced text that went through `|safe`."""

    __slots__ = ("_stretches",)
    _stretches: Sequence[Stretch]

    def __new__(cls, text: Any = "") -> "TracedMarkup":
        """`Markup`'s methods make more of the class, which have no origins until `carry_origins` gives them some."""
        markup = super().__new__(cls, text)
        markup._stretches = [(len(markup), None, 0, 0, 0)]
        return markup


def _as_markup(name: str) -> Callable[..., Any]:
    """`Traced`'s method of this name, for `TracedMarkup`."""

    def method(self: TracedMarkup, *args: Any, **kwargs: Any) -> Any:
        cut = getattr(with_stretches(str.__str__(self), self._stretches), name)(*args, **kwargs)
        pieces = [cut] if isinstance(cut, str) else cut
        marked = [with_stretches(Markup(piece), stretches_of([piece])) for piece in pieces]
        return marked[0] if isinstance(cut, str) else type(cut)(marked)

    method.__name__ = name
    return method


for _name in ("__getitem__", "strip", "lstrip", "rstrip", "split", "rsplit", "splitlines", "partition", "rpartition"):
    setattr(TracedMarkup, _name, _as_markup(_name))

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
    untraced = 0
    for piece in pieces:
        if type(piece) is not str and type(piece) in TRACED_TYPES:
            if untraced:
                stretches.append((untraced, None, 0, 0, 0))
                untraced = 0
            stretches += piece._stretches  # type: ignore[attr-defined]
        else:
            untraced += len(piece)
    if untraced:
        stretches.append((untraced, None, 0, 0, 0))
    return stretches


def has_origins(text: str) -> bool:
    return any(origin is not None for _, origin, _, _, _ in stretches_of([text]))


def join(pieces: Sequence[str]) -> str:
    if len(pieces) == 1 and type(pieces[0]) is Traced:
        return pieces[0]
    return with_stretches("".join(pieces), stretches_of(pieces))


def replace(text: str, old: str, new: str, count: int = -1) -> str:
    """`old` must not be empty."""
    pieces = text.split(old, count)
    return join([part for piece in pieces for part in (new, piece)][1:])


def as_generated(text: str, pieces: Sequence[str], block: int) -> Traced:
    """`text`, which `pieces` make together, as what a `{% generation %}` block wrote."""
    result = Traced(text)
    result._stretches = stretches = []
    for length, origin, first, last, _ in stretches_of(pieces):
        stretches.append((length, origin, first, last, block))
    return result
