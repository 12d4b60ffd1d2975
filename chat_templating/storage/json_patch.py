"""Changing one key in a JSON file's text while every other byte stays."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

_BETWEEN_TOKENS = re.compile(r"[ \t\r\n,:]*")


class _Member(NamedTuple):
    key: str
    value: Any
    start: int
    value_start: int
    end: int


def with_key(text: str, key: str, value: Any) -> str:
    """The valid JSON object `text` with `key` set to `value`, or without the key if `value` is None."""
    members = list(_members(text))
    if not members:
        return text if value is None else json.dumps({key: value}, indent=2, ensure_ascii=False) + "\n"
    matches = [index for index, member in enumerate(members) if member.key == key]
    if len(matches) > 1 or (matches and value is None):
        return with_key(_without(text, members, matches[0]), key, value)
    if value is None:
        return text
    # What stands before the first key gives the file's line ends and indentation.
    margin = text[text.index("{") + 1 : members[0].start]
    if matches:
        member = members[matches[0]]
        return text if member.value == value else text[: member.value_start] + _dump(value, margin) + text[member.end :]
    entry = f"{json.dumps(key)}: {_dump(value, margin)}"
    # transformers sorts its keys, so the new one goes where it would put it.
    if following := next((member for member in members if member.key > key), None):
        return f"{text[: following.start]}{entry},{margin}{text[following.start :]}"
    return f"{text[: members[-1].end]},{margin}{entry}{text[members[-1].end :]}"


def _members(text: str) -> Iterator[_Member]:
    decode = json.JSONDecoder().raw_decode
    start = _next_token(text, text.index("{") + 1)
    while text[start] != "}":
        key, key_end = decode(text, start)
        value_start = _next_token(text, key_end)
        value, end = decode(text, value_start)
        yield _Member(key, value, start, value_start, end)
        start = _next_token(text, end)


def _next_token(text: str, position: int) -> int:
    match = _BETWEEN_TOKENS.match(text, position)
    return match.end() if match else position


def _without(text: str, members: list[_Member], index: int) -> str:
    if index + 1 < len(members):
        return text[: members[index].start] + text[members[index + 1].start :]
    return text[: members[index - 1].end if index else text.index("{") + 1] + text[members[index].end :]


def _dump(value: Any, margin: str) -> str:
    indent = margin.rpartition("\n")[2] if "\n" in margin else None
    return json.dumps(value, indent=indent, ensure_ascii=False).replace("\n", margin)
