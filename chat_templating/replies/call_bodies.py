"""The three ways in which templates write one call: as an object, as a name and an object, or value by value."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from chat_templating.replies.arguments import Untyped
from chat_templating.replies.literals import MalformedCall, Notation, unique_keys

NAME = r"[\w./:-]{1,200}"
KEY = r"[\w$@][\w$@.:/\[\] -]{0,200}?"
ID = r"[\w.:-]{1,200}"


class Call(NamedTuple):
    name: str
    arguments: dict[str, Any]
    id: str | None = None


def _expect(pattern: re.Pattern[str], text: str, position: int, what: str) -> re.Match[str]:
    found = pattern.match(text, position)
    if not found:
        raise MalformedCall(f"{what} is missing or cut off")
    return found


def _arguments(value: Any, notation: Notation) -> dict[str, Any]:
    if isinstance(value, str):
        # The arguments are JSON text, as in OpenAI's API.
        parsed, end = notation.read(value.strip(), 0)
        value = parsed if end == len(value.strip()) else None
    if not isinstance(value, dict):
        raise MalformedCall("its arguments are not an object")
    return value


@dataclass(frozen=True)
class ObjectBody:
    """`{"name": "add", "arguments": {"a": 1}}`, with the keys in any order."""

    notation: Notation
    name_key: str
    arguments_key: str
    id_key: str
    other_keys: frozenset[str]

    @property
    def head(self) -> str:
        name, arguments = (rf"[\"']{re.escape(key)}[\"']\s?:" for key in (self.name_key, self.arguments_key))
        return rf"\{{[^{{}}]{{0,60}}?{name}[^{{}}]{{0,260}}?{arguments}"

    def read(self, text: str, position: int) -> tuple[Call, int]:
        fields, end = self.notation.read(text, position)
        name = fields.get(self.name_key) if isinstance(fields, dict) else None
        if not name or not isinstance(name, str):
            raise MalformedCall(f'it has no "{self.name_key}"')
        # Arguments under some other key would be lost.
        if unknown := fields.keys() - {self.name_key, self.arguments_key, self.id_key, "type", *self.other_keys}:
            raise MalformedCall(f'it has the unknown key "{min(unknown)}"')
        call_id = fields.get(self.id_key)
        arguments = _arguments(fields.get(self.arguments_key, {}), self.notation)
        return Call(name, arguments, None if call_id is None else str(call_id)), end


@dataclass(frozen=True)
class NamedBody:
    """`add<|arguments|>{"a": 1}`."""

    notation: Notation
    name: re.Pattern[str]
    head: str
    # The markup after the name that a model may write before it instead.
    movable: str

    def read(self, text: str, position: int) -> tuple[Call, int]:
        named = _expect(self.name, text, position, "the tool's name")
        value, end = self.notation.read(text, named.end())
        return Call(named["name"], _arguments(value, self.notation), named.groupdict().get("id")), end


@dataclass(frozen=True)
class ValueForm:
    """One way to write a value after its key. Without a notation it is raw text, and only `end` says where it stops."""

    start: re.Pattern[str]
    end: re.Pattern[str]
    notation: Notation | None = None
    is_string: bool = False


@dataclass(frozen=True)
class PairsBody:
    """`<function=add><parameter=a>1</parameter>`, or `add(a=1)`."""

    name: re.Pattern[str]
    head: str
    first_key: re.Pattern[str]
    next_key: re.Pattern[str]
    forms: tuple[ValueForm, ...]
    # The tags around a value, if it has tags. Raw text may hold them only in pairs.
    tags: tuple[re.Pattern[str], re.Pattern[str]] | None

    def read(self, text: str, position: int) -> tuple[Call, int]:
        named = _expect(self.name, text, position, "the tool's name")
        pairs, position = [], named.end()
        key = self.first_key.match(text, position)
        while key:
            value, position = self._read_value(text, key.end(), key["key"])
            pairs.append((key["key"], value))
            key = self.next_key.match(text, position)
        return Call(named["name"], unique_keys(pairs), named.groupdict().get("id")), position

    def _read_value(self, text: str, position: int, key: str) -> tuple[Any, int]:
        form = next((form for form in self.forms if form.start.match(text, position)), self.forms[-1])
        start = _expect(form.start, text, position, f"the value of {key}")
        if form.notation:
            value, position = form.notation.read(text, start.end())
            return value, _expect(form.end, text, position, f"the end of {key}").end()
        still_open, counted = 0, start.end()
        for end in form.end.finditer(text, start.end()):
            if self.tags:
                opened, closed = (len(tag.findall(text, counted, end.start())) for tag in self.tags)
                still_open, counted = still_open + opened - closed, end.start()
            if still_open <= 0:
                raw = text[start.end() : end.start()]
                return raw if form.is_string else Untyped(raw), end.end()
        raise MalformedCall(f"the end of {key} is missing or cut off")


Body = ObjectBody | NamedBody | PairsBody
