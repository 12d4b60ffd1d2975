"""The quick way to know that nothing was dropped: follow the input's objects into the output by identity.

It never searches for text, and it needs no tracing. Where it cannot prove its case, `dropped` decides from spans.
"""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from chat_templating.engine import FrozenDict, Run
from chat_templating.engine.run import has_identity
from chat_templating.template.tools import function_of


def proves_written(run: Run, needed: list[Any], extras: list[Any]) -> bool:
    """`needed` is from the messages, and `extras` are tools and documents, which have a place of their own."""
    # Most templates write each thing in order, as it is or one step removed.
    if not run.derivations and not extras:
        return _in_order(needed, run.out) or _proves_in_any_order(run, needed)
    made_of = {id(sources[0]): made for made, sources in run.derivations if sources and len(made) > 1}.get
    if _in_order(map(made_of, map(id, needed), needed), run.out) and (
        not extras or _in_order(map(made_of, map(id, extras), extras), run.out)
    ):
        return True
    return _proves_in_any_order(run, needed + extras)


def _in_order(values: Iterable[Any], out: list[str]) -> bool:
    pieces = iter(out)
    for value in values:
        for piece in pieces:
            if piece is value:
                break
        else:
            return False
    return True


def _proves_in_any_order(run: Run, needed: list[Any]) -> bool:
    written, ids = run.written()
    if len(set(map(id, needed))) < len(needed):
        # One object stands in several places, and must be written for each.
        counts = Counter(map(id, written + _contents(written)))
        if any(count > 1 and counts[key] < count for key, count in Counter(map(id, needed)).items()):
            return False
    missing = [value for value in needed if id(value) not in ids and not _is_written(value, ids)]
    if missing:
        ids.update(map(id, _contents(written[len(run.out) :])))
    return all(_is_written(value, ids) for value in missing)


def _contents(values: Iterable[Any]) -> list[Any]:
    """What the lists and mappings among `values` hold, at any depth."""
    found: list[Any] = []
    for value in values:
        if type(value) is not str and type(value) in (dict, list, tuple):
            items = [*value, *value.values()] if type(value) is dict else value
            found += items
            found += _contents(items)
    return found


def _is_written(value: Any, written: set[int]) -> bool:
    if id(value) in written:
        return True
    if type(value) is dict:
        for key, item in value.items():
            if id(key) not in written or not (id(item) in written or _is_written(item, written)):
                return False
        return True
    if type(value) is FrozenDict:
        # A tool, which a template may put into its own words.
        name = function_of(value).get("name")
        return isinstance(name, str) and has_identity(name) and id(name) in written
    if type(value) is list:
        return all(_is_written(item, written) for item in value)
    return value is None or isinstance(value, (int, float))
