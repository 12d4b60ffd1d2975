"""Reading calls whose arguments are an object."""

from collections.abc import Callable
from typing import Any

from chat_templating.replies.parsing.call_patterns import ARGUMENTS_KEYS, NAME_KEYS
from chat_templating.replies.parsing.cursor import Cursor, Reading
from chat_templating.replies.parsing.literals import (
    MalformedCall,
    as_json,
    ignore,
    literal_at,
    next_key,
    read_value,
)
from chat_templating.replies.parsing.output import CallDraft
from chat_templating.replies.parsing.schemas import Schema
from chat_templating.replies.syntax import Notation, ObjectBody


def read_call_object(
    cursor: Cursor, body: ObjectBody, call: CallDraft, on_name: Callable[[str], None], on_arguments: Callable[[], None]
) -> Reading[None]:
    """Read an object that holds the name too. `on_arguments` is called once both are known to be there."""
    cursor.at += 1
    seen: set[str] = set()
    early: Any = None
    while (key := (yield from next_key(cursor, body.notation, seen, not seen))) is not None:
        seen.add(key)
        if key == body.arguments_key or (key in ARGUMENTS_KEYS and key not in body.keys):
            if call.has_arguments:
                raise MalformedCall("it has two sets of arguments")
            call.has_arguments = True
            if call.name:
                on_arguments()
                yield from read_arguments(cursor, body.notation, call)
            else:
                early = yield from read_value(cursor, body.notation, ignore)
            continue
        # Arguments under some other key would be lost.
        if key not in body.keys and key not in (*NAME_KEYS, body.id_key, "type"):
            raise MalformedCall(f'it has the unknown key "{key:.60}"')
        value = yield from read_value(cursor, body.notation, ignore)
        if key == body.name_key or (key in NAME_KEYS and key not in body.keys):
            if call.name or not value or not isinstance(value, str):
                raise MalformedCall("its name is not one string")
            on_name(value)
            if call.has_arguments:
                _add_all(early, body.notation, call)
                on_arguments()
        elif key == body.id_key and value is not None:
            call.id = str(value)
    if not call.name:
        raise MalformedCall(f'it has no "{body.name_key}"')


def read_arguments(cursor: Cursor, notation: Notation, call: CallDraft) -> Reading[None]:
    if (yield from cursor.next_solid()) != "{":
        _add_all((yield from read_value(cursor, notation, ignore)), notation, call)
        return
    cursor.at += 1
    values = call.arguments
    while (key := (yield from next_key(cursor, notation, values, not values))) is not None:
        call.start_argument(key)
        values[key] = yield from read_typed_value(cursor, notation, call.schema.of_key(key), call)


def read_typed_value(cursor: Cursor, notation: Notation, schema: Schema, call: CallDraft) -> Reading[Any]:
    """A value is streamed, unless its declared type may change it."""
    if schema.allows_text or (yield from cursor.next_solid()) in ("{", "["):
        return (yield from read_value(cursor, notation, call.write))
    value = schema.typed((yield from read_value(cursor, notation, ignore)))
    call.write(as_json(value))
    return value


def _add_all(arguments: Any, notation: Notation, call: CallDraft) -> None:
    if isinstance(arguments, str) and arguments.strip():
        # The arguments are JSON text, as in OpenAI's API.
        value, end = literal_at(arguments.strip(), 0, notation)
        arguments = value if end == len(arguments.strip()) else arguments
    if arguments is None or arguments == "":
        return
    if not isinstance(arguments, dict):
        raise MalformedCall("its arguments are not an object")
    for key, value in arguments.items():
        call.add_argument(key, call.schema.of_key(key).typed(value))
