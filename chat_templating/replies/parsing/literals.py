"""Reading a value in JSON, or in the Python-like notations that models write instead, and writing it as JSON."""

import functools
import json
import math
import re
import sys
from collections.abc import Container
from json.encoder import encode_basestring
from typing import Any

from chat_templating.replies.parsing.cursor import SPELLED, Cursor, Literals, Reading, Write, result_of
from chat_templating.replies.syntax import Notation

MAX_DEPTH = 100
CONSTANTS = {"true": True, "True": True, "false": False, "False": False, "null": None, "None": None}
_WORD = re.compile(r"[\w.+-]{0,400}")
_BARE_KEY = re.compile(r"[\w$@./ -]{0,400}")
# Most keys are read in one step, which is quicker.
_USUAL_KEY = re.compile(r'(?P<comma>,?) ?"(?P<key>\w{1,64})":')
_START_OF_USUAL_KEY = re.compile(r',? ?(?:"\w{0,64}"?)?\Z')
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?P<fraction>\.[0-9]+)?(?P<exponent>[eE][+-]?[0-9]+)?")

_HEX = "[0-9a-fA-F]"
_ESCAPE = re.compile(
    rf"\\(?:u(?P<high>[dD][89abAB]{_HEX}{{2}})\\u(?P<low>[dD][c-fC-F]{_HEX}{{2}})"
    rf"|(?P<code>u{_HEX}{{4}}|x{_HEX}{{2}}|U{_HEX}{{8}})|(?P<letter>.))",
    re.DOTALL,
)
_UNFINISHED_ESCAPE = re.compile(rf"\\(?:[uxU]{_HEX}{{0,7}}(?:\\(?:u{_HEX}{{0,3}})?)?)?\Z")
_LETTERS = dict(zip("\\'\"/bfnrt", "\\'\"/\b\f\n\r\t", strict=True))


class MalformedCall(ValueError):
    """The text is not a whole call. The message says what is wrong with it."""


def ignore(text: str) -> None:
    """The writer for a value whose JSON text is not wanted."""


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def inside_quotes(text: str) -> str:
    """A piece of a string, as JSON."""
    return encode_basestring(text)[1:-1]


def literal_at(text: str, start: int, notation: Notation) -> tuple[Any, int]:
    """The value that starts at `start` of a whole text, and where it ends."""
    cursor = Cursor(text, ended=True)
    cursor.at = start
    return result_of(read_value(cursor, notation, ignore)), cursor.at


def read_value(cursor: Cursor, notation: Notation, write: Write, depth: int = 0) -> Reading[Any]:
    if depth > MAX_DEPTH:
        raise MalformedCall(f"it nests more than {MAX_DEPTH} levels deep")
    sign = yield from cursor.next_solid()
    if sign == "{":
        return (yield from _read_object(cursor, notation, write, depth + 1))
    if quote := (yield from _skip_quote(cursor, notation, sign)):
        return (yield from _read_string(cursor, quote, quote == notation.quote, write))
    if sign in ("[", "("):
        return (yield from _read_list(cursor, notation, write, depth + 1))
    value = _scalar((yield from _read_run(cursor, _WORD)))
    write(as_json(value))
    return value


def next_key(cursor: Cursor, notation: Notation, earlier: Container[str], is_first: bool) -> Reading[str | None]:
    """Read up to the next value of an object, and give its key. None at the closing brace."""
    while not cursor.ended and _START_OF_USUAL_KEY.match(cursor.text, cursor.at):
        yield
    if (usual := _USUAL_KEY.match(cursor.text, cursor.at)) and is_first == (not usual["comma"]):
        cursor.at = usual.end()
        check_new(usual["key"], earlier)
        return usual["key"]
    sign = yield from _after_comma(cursor, "}", is_first)
    if sign == "}":
        cursor.at += 1
        return None
    if quote := (yield from _skip_quote(cursor, notation, sign)):
        key = yield from _read_string(cursor, quote, quote == notation.quote, ignore)
    elif not notation.bare_keys or not (key := (yield from _read_run(cursor, _BARE_KEY)).strip()):
        raise MalformedCall("a key is cut off or has no quotes")
    if (yield from cursor.next_solid()) != ":":
        raise MalformedCall(f'it is cut off or has no colon after "{key:.60}"')
    cursor.at += 1
    check_new(key, earlier)
    return key


def check_new(key: str, earlier: Container[str]) -> None:
    if key in earlier:
        raise MalformedCall(f'the key "{key:.60}" is given twice')


def member_start(key: str, is_first: bool) -> str:
    """An object's JSON text up to a value."""
    return f"{'{' if is_first else ', '}{encode_basestring(key)}: "


def read_escape(cursor: Cursor) -> Reading[str]:
    """What a backslash and the characters after it stand for. As in Python, an unknown escape is kept."""
    while not cursor.ended and _UNFINISHED_ESCAPE.match(cursor.text, cursor.at):
        yield
    found = _ESCAPE.match(cursor.text, cursor.at)
    if not found:
        raise MalformedCall("a string is cut off")
    cursor.at = found.end()
    if found["letter"]:
        return _LETTERS.get(found["letter"], found[0])
    if found["high"]:
        return bytes.fromhex(found["high"] + found["low"]).decode("utf-16-be")
    code = int(found["code"][1:], 16)
    if 0xD800 <= code <= 0xDFFF or code > sys.maxunicode:
        raise MalformedCall(f"{found[0]} is no character")
    return chr(code)


def _read_object(cursor: Cursor, notation: Notation, write: Write, depth: int) -> Reading[dict[str, Any]]:
    cursor.at += 1
    values: dict[str, Any] = {}
    while (key := (yield from next_key(cursor, notation, values, not values))) is not None:
        write(member_start(key, not values))
        values[key] = yield from read_value(cursor, notation, write, depth)
    write("}" if values else "{}")
    return values


def _read_list(cursor: Cursor, notation: Notation, write: Write, depth: int) -> Reading[list[Any]]:
    closing = "]" if cursor.take(1) == "[" else ")"
    items: list[Any] = []
    while (yield from _after_comma(cursor, closing, not items)) != closing:
        write(", " if items else "[")
        items.append((yield from read_value(cursor, notation, write, depth)))
        if closing == ")" and len(items) == 1 and (yield from cursor.next_solid()) == ")":
            raise MalformedCall("a value stands in parentheses")
    cursor.at += 1
    write("]" if items else "[]")
    return items


def _after_comma(cursor: Cursor, closing: str, is_first: bool) -> Reading[str]:
    sign = yield from cursor.next_solid()
    if is_first or sign == closing:
        return sign
    if sign != ",":
        raise MalformedCall(f"it is cut off, or lacks a comma or {closing}")
    cursor.at += 1
    return (yield from cursor.next_solid())


def _skip_quote(cursor: Cursor, notation: Notation, sign: str) -> Reading[str]:
    if sign and sign == notation.quote[:1] and (yield from cursor.skip_text(notation.quote)):
        return notation.quote
    if sign not in ("'", '"'):
        return ""
    if cursor.text[cursor.at + 1 : cursor.at + 2] not in ("", sign):
        return cursor.take(1)
    return sign * 3 if (yield from cursor.skip_text(sign * 3)) else cursor.take(1)


@functools.lru_cache(64)
def _string_ends(quote: str, is_raw: bool) -> Literals:
    return Literals([quote] if is_raw else [quote, "\\"])


def _read_string(cursor: Cursor, quote: str, is_raw: bool, write: Write) -> Reading[str]:
    parts: list[str] = []

    def add(text: str) -> None:
        text = text.replace(SPELLED, "")
        parts.append(text)
        write(encode_basestring(text)[1:-1])

    write('"')
    ends = _string_ends(quote, is_raw)
    while (yield from cursor.copy_until(ends, add)):
        if cursor.text[cursor.at] != "\\":
            cursor.at += len(quote)
            write('"')
            return "".join(parts)
        add((yield from read_escape(cursor)))
    raise MalformedCall("a string is cut off")


def _read_run(cursor: Cursor, characters: re.Pattern[str]) -> Reading[str]:
    while (found := characters.match(cursor.text, cursor.at)) and found.end() == len(cursor.text) and not cursor.ended:
        yield
    return cursor.take(len(found[0]) if found else 0)


def _scalar(word: str) -> Any:
    if word in CONSTANTS:
        return CONSTANTS[word]
    number = _NUMBER.fullmatch(word)
    if number and not number["fraction"] and not number["exponent"]:
        return int(word)
    if number and math.isfinite(float(word)):
        return float(word)
    raise MalformedCall(f"{word:.60} is not a JSON value" if word else "a value is cut off or missing")
