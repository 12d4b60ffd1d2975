"""The quick way to know that nothing was dropped: follow the input's objects into the output by identity.

It never searches for text, and it needs no tracing. Where it cannot prove its case, `dropped` decides from spans, so
it must never claim more than those would show.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from chat_templating.engine import FrozenDict, Run
from chat_templating.engine.run import has_identity
from chat_templating.messages import function_of


def proves_written(run: Run, needed: list[Any], extras: list[Any]) -> bool:
    """`needed` is from the messages, and `extras` are tools and documents, which have a place of their own."""
    # Most templates write each thing in order, as it is or one step removed.
    if not run.derivations:
        is_evident = _in_order(needed, run.out) and (not extras or _in_order(extras, run.out))
    else:
        made_of = {id(sources[0]): made for made, sources in run.derivations if sources and len(made) > 1}.get
        is_evident = _in_order(map(made_of, map(id, needed), needed), run.out) and (
            not extras or _in_order(map(made_of, map(id, extras), extras), run.out)
        )
    return is_evident or _in_any_order(needed + extras, run)


class NeededExtras:
    """What must reach the prompt of tools and documents. A text that is written again needs no second proof."""

    # The sources of the latest reused text that was looked at, and whether they hold all that is needed.
    _verdict: tuple[Sequence[Any], bool] = ((), False)

    def __init__(self) -> None:
        self.values: list[Any] = []

    def left_to_prove(self, run: Run) -> list[Any]:
        """The values that still need a proof. Where none does, their derivation is taken out of `run`."""
        if run.reused is None:
            return self.values
        (text, sources), (judged, hold_all) = run.reused, self._verdict
        if judged is not sources:
            hold_all = proves_written(Run.of_one(run.reused), [], self.values)
            self._verdict = (sources, hold_all)
        if not (hold_all and _in_order((text,), run.out)):
            return self.values
        # The messages' proof would look at each of its many sources.
        run.derivations = [derivation for derivation in run.derivations if derivation is not run.reused]
        return []


def _in_order(values: Iterable[Any], out: list[str]) -> bool:
    pieces = iter(out)
    for value in values:
        for piece in pieces:
            if piece is value:
                break
        else:
            return False
    return True


def _in_any_order(values: list[Any], run: Run) -> bool:
    written, ids = run.written()
    found: list[Any] = []
    missing = _look_up(values, ids, found, among_inputs=False)
    holders = written[len(run.out) :]
    while missing:
        # A list or mapping that was written whole, such as a call as JSON, has written what it holds.
        holders = _contents(holders, except_of=set(map(id, found)))
        if not holders:
            return False
        written += holders
        missing = _look_up(missing, set(map(id, holders)), found, among_inputs=True)
    return _each_has_its_own(found, written)


def _look_up(values: Iterable[Any], written: set[int], found: list[Any], among_inputs: bool) -> list[Any]:
    """Add each value to `found`, whole or else part by part, and return the parts that are not written.

    Python shares the shortest strings, so one counts only `among_inputs`, where the template's own text is not.
    """
    missing = []
    for value in values:
        kind = type(value)
        if value is None or (kind is str and not value):
            continue
        if kind is str and len(value) == 1 and not among_inputs:
            missing.append(value)
        elif id(value) in written:
            found.append(value)
        elif kind is dict:
            if not written.issuperset(map(id, value)):
                missing += [key for key in value if id(key) not in written]
            missing += _look_up(value.values(), written, found, among_inputs)
        elif kind is list:
            missing += _look_up(value, written, found, among_inputs)
        elif kind is FrozenDict and id(name := _name_of(value)) in written:
            # A template may put a tool into its own words.
            found.append(name)
        else:
            missing.append(value)
    return missing


def _name_of(tool: FrozenDict) -> Any:
    """The tool itself if it has no name that could show that it was written."""
    name = function_of(tool).get("name")
    return name if isinstance(name, str) and has_identity(name) else tool


def _contents(holders: list[Any], except_of: set[int]) -> list[Any]:
    contents: list[Any] = []
    for holder in holders:
        kind = type(holder)
        if kind is not str and kind in (dict, list, tuple) and id(holder) not in except_of:
            contents += holder
            if kind is dict:
                contents += holder.values()
    return contents


def _each_has_its_own(found: list[Any], written: list[Any]) -> bool:
    """One object may stand in several places of the input, and must then be written for each."""
    if len(set(map(id, found))) == len(found):
        return True
    writings = Counter(map(id, written))
    return all(writings[key] >= count for key, count in Counter(map(id, found)).items())
