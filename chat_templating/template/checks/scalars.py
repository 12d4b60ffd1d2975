"""Finding the numbers and booleans among a call's arguments that a template left out.

They are no strings, so no span shows them. Where the proof does not either, the chat is rendered with another value.
"""

from collections.abc import Callable, Iterator
from os.path import commonprefix
from typing import Any, NamedTuple

from chat_templating.engine import Run
from chat_templating.errors import RenderError
from chat_templating.template.checks.proof import proves_written

# Each value that is tried costs a render, so only one of a kind is, and only this many kinds.
_KINDS_TRIED = 32


class Scalar(NamedTuple):
    # The index of its message, and the way to it from that message's `tool_calls`.
    turn: int
    keys: tuple[Any, ...]
    value: float


def unwritten_scalars(
    run: Run, messages: list[dict[str, Any]], render: Callable[[list[dict[str, Any]]], str]
) -> list[Scalar]:
    """`messages` are the very ones that `run` was given, and `render` gives the text for others in their place."""
    holders: list[Any] = []
    scalars: list[Scalar] = []
    for turn, message in enumerate(messages):
        for at, call in enumerate(message.get("tool_calls") or ()):
            way = (at, "function", "arguments") if "function" in call else (at, "arguments")
            arguments = call.get("function", call).get("arguments")
            if found := [Scalar(turn, keys, value) for keys, value in _scalars_in(arguments, way)]:
                holders.append(arguments)
                scalars += found
    if not scalars or proves_written(run, holders, []) or proves_written(run, [item.value for item in scalars], []):
        return []
    one_of_each = {(item.keys[1:], type(item.value), bool(item.value)): item for item in reversed(scalars)}
    tried = list(one_of_each.values())[:_KINDS_TRIED]
    return [scalar for scalar in reversed(tried) if not _leaves_a_trace(scalar, messages, run.text, render)]


def _scalars_in(value: Any, keys: tuple[Any, ...]) -> Iterator[tuple[tuple[Any, ...], float]]:
    if isinstance(value, (int, float)):
        yield keys, value
    elif isinstance(value, (dict, list, tuple)):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if not isinstance(item, str):
                yield from _scalars_in(item, (*keys, key))


def _leaves_a_trace(
    scalar: Scalar, messages: list[dict[str, Any]], text: str, render: Callable[[list[dict[str, Any]]], str]
) -> bool:
    other = (not scalar.value) if isinstance(scalar.value, bool) else 3 if 5 < scalar.value < 9 else 7
    try:
        changed = render(_with_value(messages, (scalar.turn, "tool_calls", *scalar.keys), other))
    except RenderError:
        return True
    if changed == text:
        return False
    # `{% if value %}` writes the other value where it wrote nothing for 0 or false.
    only_grew = len(changed) > len(text) and changed.endswith(text[len(commonprefix([text, changed])) :])
    spelled = str(other).lower()
    return not (only_grew and changed.lower().count(spelled) > text.lower().count(spelled))


def _with_value(container: Any, keys: tuple[Any, ...], value: Any) -> Any:
    if not keys:
        return value
    copy = dict(container) if isinstance(container, dict) else list(container)
    copy[keys[0]] = _with_value(container[keys[0]], keys[1:], value)
    return copy
