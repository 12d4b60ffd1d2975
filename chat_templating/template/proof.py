"""The quick way to know that nothing was dropped: follow the input's objects into the output by identity.

It never searches for text, and it needs no tracing. Where it cannot prove its case, `dropped` decides from spans.
"""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from chat_templating.engine import FrozenDict, Run
from chat_templating.engine.run import has_identity
from chat_templating.template.tools import function_of


def proves_written(run: Run, needed: list[Any]) -> bool:
    """Most templates write each thing in order, as it is or one step removed."""
    pieces, steps = iter(run.out), run.derivations
    made_of = {id(sources[0]): made for made, sources in steps if sources} if steps else None
    for value in needed:
        made = made_of.get(id(value), value) if made_of else value
        for piece in pieces:
            if piece is value or (piece is made and has_identity(made)):
                break
        else:
            return _proves_in_any_order(run, needed)
    return True


def _proves_in_any_order(run: Run, needed: list[Any]) -> bool:
    written = run.written()
    _add_contents([value for value in written if not isinstance(value, (str, FrozenDict))], written)
    wanted, ids = set(map(id, needed)), set(map(id, written))
    if len(wanted) < len(needed):
        # One object stands in several places, and must be written for each.
        counts = Counter(map(id, written))
        if any(count > 1 and counts[key] < count for key, count in Counter(map(id, needed)).items()):
            return False
    return wanted <= ids or all(_is_written(value, ids) for value in needed)


def _add_contents(values: Iterable[Any], written: list[Any]) -> None:
    for value in values:
        if type(value) in (dict, list, tuple):
            items = [*value, *value.values()] if type(value) is dict else value
            written += items
            _add_contents(items, written)


def _is_written(value: Any, written: set[int]) -> bool:
    if id(value) in written:
        return True
    if type(value) is dict:
        return all(id(key) in written and _is_written(item, written) for key, item in value.items())
    if type(value) is FrozenDict:
        # A tool, which a template may put into its own words.
        name = function_of(value).get("name")
        return isinstance(name, str) and has_identity(name) and id(name) in written
    if type(value) is list:
        return all(_is_written(item, written) for item in value)
    return value is None or isinstance(value, (int, float))
