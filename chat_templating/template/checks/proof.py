"""The quick way to know that nothing was dropped: follow the input's objects into the output by identity.

It never searches for text, and it needs no tracing. Where it cannot prove its case, `dropped` decides from spans, so
it must never claim more than those would show.
"""

from collections import Counter
from collections.abc import Iterable
from operator import is_
from typing import Any

from chat_templating.engine import FrozenDict, Run
from chat_templating.engine.run import has_identity
from chat_templating.template.tools import function_of


def proves_written(run: Run, needed: list[Any], extras: list[Any]) -> bool:
    """`needed` is from the messages, and `extras` are tools and documents, which have a place of their own."""
    # Most templates write each thing in order, as it is or one step removed.
    if not run.derivations:
        is_evident = _in_order(needed, run.out) and (not extras or _in_order(extras, run.out))
    else:
        made_of = {id(sources[0]): made for made, sources in run.derivations if sources and len(made) > 1}.get
        is_evident = _in_order(map(made_of, map(id, needed), needed), run.out) and (
            not extras or _as_one_piece(extras, run) or _in_order(map(made_of, map(id, extras), extras), run.out)
        )
    return is_evident or _in_any_order(needed + extras, run)


def _in_order(values: Iterable[Any], out: list[str]) -> bool:
    pieces = iter(out)
    for value in values:
        for piece in pieces:
            if piece is value:
                break
        else:
            return False
    return True


def _as_one_piece(values: list[Any], run: Run) -> bool:
    """As a loop over the tools leaves them when its text is reused."""
    for made, sources in run.derivations:
        if len(sources) == len(values) and all(map(is_, sources, values)):
            return has_identity(made) and _in_order([made], run.out)
    return False


def _in_any_order(values: list[Any], run: Run) -> bool:
    """One object may stand in several places of the input, so each place claims one writing of it."""
    written = run.written()
    unclaimed = Counter(map(id, written))
    missing = _claim(values, unclaimed)
    if not missing:
        return True
    # A list or mapping that was written whole, such as a call as JSON, has written what it holds.
    contents = _contents(value for value in written if type(value) is not str and unclaimed[id(value)])
    return not _claim(missing, Counter(map(id, contents)), are_inputs=True)


def _claim(values: Iterable[Any], unclaimed: Counter[int], are_inputs: bool = False) -> list[Any]:
    """Claim each value, whole or else part by part, and return the parts that are left.

    Python shares the shortest strings, so one counts only where the writings `are_inputs`, and not the template's text.
    """
    missing = []
    for value in values:
        kind = type(value)
        if kind is str and not (are_inputs or has_identity(value)):
            missing += [value] if value else []
        elif value is None or _claim_whole(value, unclaimed):
            continue
        elif kind is dict:
            missing += [key for key in value if not _claim_whole(key, unclaimed)]
            missing += _claim(value.values(), unclaimed, are_inputs)
        elif kind is list:
            missing += _claim(value, unclaimed, are_inputs)
        elif kind is not FrozenDict or not _claim_name(value, unclaimed):
            missing.append(value)
    return missing


def _claim_name(tool: FrozenDict, unclaimed: Counter[int]) -> bool:
    """A template may put a tool into its own words."""
    name = function_of(tool).get("name")
    return isinstance(name, str) and has_identity(name) and _claim_whole(name, unclaimed)


def _claim_whole(value: Any, unclaimed: Counter[int]) -> bool:
    count = unclaimed.get(id(value))
    if count:
        unclaimed[id(value)] = count - 1
    return bool(count)


def _contents(values: Iterable[Any]) -> list[Any]:
    """What the lists and mappings among `values` hold, at any depth."""
    found: list[Any] = []
    for value in values:
        if type(value) is not str and type(value) in (dict, list, tuple):
            items = [*value, *value.values()] if type(value) is dict else value
            found += items
            found += _contents(items)
    return found
