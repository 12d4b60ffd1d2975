"""What templates do so often that the compiler calls it directly, and not by the general way of `calls.py`."""

from collections.abc import Iterator
from operator import countOf
from typing import Any

from jinja2.sandbox import MAX_RANGE, safe_range

from chat_templating.engine.calls import call
from chat_templating.engine.jsontext import FrozenDict, JsonWriter
from chat_templating.engine.limits import BASE_SIZE
from chat_templating.engine.origins import carry_json_origins
from chat_templating.engine.run import Run
from chat_templating.engine.sandbox import SANDBOX
from chat_templating.engine.traced import Traced

# A range whose numbers are all nearer to zero than this is within every limit.
_SMALL = MAX_RANGE // 2


def spell_boolean(run: Run, value: Any, true: str, false: str) -> str:
    """`'true' if value else 'false'`, which is how a template writes a boolean of its input."""
    word = true if value else false
    return run.derived(word, value) if type(value) is bool else word


def without_brackets(run: Run, subject: Any, start: int) -> Any:
    """`subject[start:-1]`. JSON that was just made is still whole without its outer brackets."""
    result = subject[start:-1]
    made, sources = run.derivations[-1] if run.derivations else ("", ())
    if made is subject and len(sources) == 1:
        (value,) = sources
        if type(value) in (dict, list) and subject[:1] + subject[-1:] in ("{}", "[]"):
            return run.derived(result, value)
    return result


def keep_identity(run: Run, subject: str, pieces: list[str]) -> list[str]:
    """Where a split takes off again what was just joined on, the last piece is the very text from before."""
    if not run.tracing:
        for made, sources in run.derivations[-3:]:
            if (
                made is subject
                and len(sources) > 1
                and type(sources[-1]) in (str, Traced)
                and pieces[-1] == sources[-1]
            ):
                pieces[-1] = sources[-1]
    return pieces


def tojson(run: Run, value: Any, write: JsonWriter) -> str:
    """`value | tojson`."""
    result = write(value)
    if len(result) > BASE_SIZE:
        run.allow(len(result))
    if run.tracing and type(value) is not FrozenDict:
        result = carry_json_origins(result, write, value)
    return run.derived(result, value)


def dictsort(mapping: dict[Any, Any]) -> list[tuple[Any, Any]]:
    """`mapping | dictsort`."""
    return sorted(mapping.items(), key=_key_without_case)


def _key_without_case(item: tuple[Any, Any]) -> Any:
    key = item[0]
    return key.lower() if isinstance(key, str) else key


def select_equal(run: Run, items: list[Any], key: str, wanted: str) -> Iterator[Any]:
    """`items | selectattr(key, 'equalto', wanted)`, by which templates find the messages of one role."""
    for item in items:
        run.tick()
        if SANDBOX.getitem(item, key) == wanted:
            yield item


def are_mappings(items: Any) -> bool:
    return type(items) is list and countOf(map(type, items), dict) == len(items)


def call_range(run: Run, function: Any, args: tuple[Any, ...]) -> Any:
    """`range(...)`, which needs no guard while its numbers are small."""
    if function is safe_range:
        numbers = range(*args)
        if abs(numbers.start) < _SMALL and abs(numbers.stop) < _SMALL and abs(numbers.step) < _SMALL:
            return numbers
    return call(run, function, args)
