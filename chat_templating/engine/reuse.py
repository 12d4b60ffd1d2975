"""Keeping what a loop over frozen mappings wrote, for the next run that is given the very same ones.

Callers send the same tools with every turn of a chat, and writing them out is most of the work of some templates.
`analysis/purity.py` decides which loops may be kept, and which of their variables could change what they write.
"""

from collections.abc import Iterable, Iterator
from operator import is_
from typing import Any, NamedTuple

from jinja2 import Undefined
from jinja2.sandbox import safe_range

from chat_templating.engine import objects
from chat_templating.engine.jsontext import FrozenDict
from chat_templating.engine.limits import size_of
from chat_templating.engine.run import Run

# The bounds for one list of mappings, whose first item holds what is kept.
MAX_LOOPS = 4
MAX_TEXT_PER_SIZE = 4
BASE_TEXT = 2000
_LONGEST_INPUT = 200

_UNCHANGING_TYPES = frozenset({Undefined, type(None), bool, int, float})
_PURE_FUNCTIONS = (objects.namespace, objects.raise_exception, safe_range)


class _Passage(NamedTuple):
    # The loop's items, and then the values of its variables.
    given: list[Any]
    item_count: int
    text: str
    # Those of the items' landmarks that the text holds in full.
    sources: list[Any]
    rewrote: bool


def reuse(run: Run, loop: object, items: list[Any], inputs: tuple[Any, ...]) -> "tuple[list[Any], Recording | None]":
    """Called before a loop whose first item is frozen. Returns the items that are left to go over.

    `loop` stands for the loop's place in its program, and `inputs` are the values that it can read.
    """
    kept = items[0]._passages
    if loop not in kept:
        # Many tools are sent only once, so recording starts when they come back.
        if len(kept) < MAX_LOOPS:
            kept[loop] = None
        return items, None
    passage, given = kept[loop], [*items, *inputs]
    if passage is not None and passage.item_count == len(items) and all(map(is_, passage.given, given)):
        run.out.append(passage.text)
        run.reused = (passage.text, passage.sources)
        run.derivations.append(run.reused)
        run.rewrote |= passage.rewrote
        return [], None
    if all(type(item) is FrozenDict for item in items) and all(map(_is_unchanging, inputs)):
        return items, Recording(run, loop, items, given)
    return items, None


def _is_unchanging(value: Any) -> bool:
    if type(value) is str:
        return len(value) <= _LONGEST_INPUT
    return type(value) in _UNCHANGING_TYPES or any(value is function for function in _PURE_FUNCTIONS)


class Recording:
    """From the start of a loop to its end."""

    def __init__(self, run: Run, loop: object, items: list[Any], given: list[Any]) -> None:
        self._run, self._loop, self._items, self._given = run, loop, items, given
        self._pieces_before, self._derivations_before = len(run.out), len(run.derivations)
        self._rewrote_before, run.rewrote = run.rewrote, False

    def finish(self) -> None:
        run, items = self._run, self._items
        pieces, rewrote = run.out[self._pieces_before :], run.rewrote
        run.rewrote |= self._rewrote_before
        least_size = (sum(map(len, pieces)) - BASE_TEXT) / MAX_TEXT_PER_SIZE
        if size_of(items, least_size) < least_size:
            return
        _, written = run.written(self._pieces_before, self._derivations_before)
        sources = [value for value in _landmarks(items, 0) if id(value) in written]
        items[0]._passages[self._loop] = _Passage(self._given, len(items), "".join(pieces), sources, rewrote)


def _landmarks(values: Iterable[Any], depth: int) -> Iterator[Any]:
    """What can show that a tool was written: its mappings, their keys, and outer texts such as its name.

    Keeping every string would make each later proof as slow as the first.
    """
    for value in values:
        if isinstance(value, dict):
            yield value
            yield from value
            yield from _landmarks(value.values(), depth + 1)
        elif isinstance(value, str) and depth <= 2:
            yield value
