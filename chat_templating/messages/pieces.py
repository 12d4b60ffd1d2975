"""What a dialect makes of an item or a part, before the reader puts messages together."""

from dataclasses import dataclass
from typing import Any

from chat_templating.errors import ChatTemplateError
from chat_templating.messages.keys import WEIGHT_KEYS, is_nan, json_text
from chat_templating.messages.model import Call, Json, Message, Part
from chat_templating.messages.plain import plain

# Each dialect's name for the arguments of a call.
ARGUMENT_KEYS = ("arguments", "args", "parameters", "input")
_WORDS = {"true": 1, "false": 0, "yes": 1, "no": 0}


@dataclass(slots=True)
class Draft:
    """A message whose content is still as the caller gave it, since any dialect's parts may stand in it."""

    message: Message
    content: Any
    # Of a result: the tool reported a failure.
    failed: bool = False
    # A list is parts even in a result, and a lone text part is the dialect's way to write a string.
    always_parts: bool = False


@dataclass(slots=True)
class Reasoning:
    text: str
    path: str


# What a part may turn out to be. A draft is a tool's result, and None is a part that carries no content.
Piece = Part | Call | Reasoning | Draft | None


def new_call(name: Any, arguments: Any, path: str, call_id: str | None) -> Call:
    """The reader checks what an object of arguments holds, since that takes the tool's schema."""
    if not isinstance(name, str) or not name:
        raise ChatTemplateError(
            f"{path} has no name. Write a call as "
            "{'type': 'function', 'function': {'name': ..., 'arguments': {...}}}."
        )
    if type(arguments) is not dict:
        arguments = arguments if type(arguments) is str else plain(arguments, path)
        if arguments in (None, []) or (type(arguments) is str and arguments.strip() in ("", "null", "[]")):
            arguments = {}
        elif type(arguments) not in (dict, list, str):
            arguments = json_text(arguments, path)
    return Call(name if type(name) is str else str.__str__(name), arguments, path, call_id)


def qualified(name: Any, namespace: Any) -> Any:
    """The one name of a tool that stands in a named group."""
    return f"{namespace}.{name}" if namespace and name else name


def weight_of(keys: Json, path: str) -> float:
    """Where several keys give a weight, any 0 among them switches it off."""
    weight: float = 1
    for key in WEIGHT_KEYS.intersection(keys):
        value = plain(keys[key])
        try:
            number = float(_WORDS.get(value.strip().lower(), value) if isinstance(value, str) else value)
        except (TypeError, ValueError):
            raise ChatTemplateError(f"{path}.{key} must be a number, true or false, not {value!r}.") from None
        if not is_nan(number):
            weight *= number
    return weight


def other_part(kind: str, keys: Json, path: str) -> Part:
    """A part that has no form as text. Only a template that knows its type can take it."""
    return Part(kind, path, fields=plain(keys) | {"type": kind})
