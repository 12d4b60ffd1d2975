"""Which input wrote which part of a prompt."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from chat_templating.engine import Run, traced
from chat_templating.messages.roles import STANDARD_ROLES, standard_role
from chat_templating.template.adapt import REASONING_FIELDS
from chat_templating.template.profile.probes import Message

Range = tuple[int, int]

_CALL_KEYS = ("id", "type", "function", "name", "arguments")


class Edit(NamedTuple):
    start: int
    end: int
    new: str


class Origin:
    """One string of the input."""

    __slots__ = ("field", "keys", "message", "text")

    def __init__(self, message: int | None, field: str, keys: tuple[Any, ...], text: str) -> None:
        # The index of its message; None for tools, documents and variables.
        self.message = message
        # "content", "reasoning", "tool_calls", another key of a message, "tools", "documents" or a variable's name.
        self.field = field
        # The way from the field to the string. It ends with None where the string is itself a key.
        self.keys = keys
        self.text = text

    @property
    def path(self) -> str:
        field = "reasoning_content" if self.field == "reasoning" else self.field
        steps = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in self.keys if key is not None)
        return (field if self.message is None else f"messages[{self.message}].{field}") + steps

    def __repr__(self) -> str:
        return f"Origin({self.path})"


class Span(NamedTuple):
    """`text[start:end]` of a rendering stands for `origin.text[first:last]`."""

    start: int
    end: int
    origin: Origin
    first: int
    last: int


@dataclass(slots=True)
class Rendering:
    text: str
    # In order. What lies between them is the template's own text.
    spans: list[Span]
    # What each `{% generation %}` block wrote.
    generated: list[Range]
    # As the template saw them.
    messages: list[Message]

    @classmethod
    def of(cls, run: Run, messages: list[Message]) -> "Rendering":
        spans: list[Span] = []
        generated: dict[int, Range] = {}
        position = 0
        for length, origin, first, last, block in run.stretches():
            end = position + length
            if origin is not None:
                spans.append(tuple.__new__(Span, (position, end, origin, first, last)))
            if block:
                generated[block] = (generated.get(block, (position,))[0], end)
            position = end
        return cls(run.text, spans, list(generated.values()), messages)

    def edited(self, edits: Sequence[Edit]) -> "Rendering":
        """With parts of the text replaced. The edits are in order. Inserted text joins what is before it."""
        pieces, ends, shifts, position = [], [], [0], 0
        for start, end, new in edits:
            pieces += (self.text[position:start], new)
            ends.append(end)
            shifts.append(shifts[-1] + len(new) - (end - start))
            position = end

        def moved(place: int) -> int:
            return place + shifts[bisect_right(ends, place)]

        spans = [span._replace(start=moved(span.start), end=moved(span.end)) for span in self.spans]
        generated = [(moved(start), moved(end)) for start, end in self.generated]
        return replace(self, text="".join(pieces) + self.text[position:], spans=spans, generated=generated)

    def role(self, index: int) -> str:
        return standard_role(self.messages[index]["role"])


class Tracer:
    """Makes copies of the input in which each string knows its origin."""

    def __init__(self) -> None:
        self.origins: list[Origin] = []

    def message(self, index: int, message: Message) -> Message:
        copy = message.copy()
        if len(message) == 2 and message["role"] in STANDARD_ROLES and isinstance(text := message.get("content"), str):
            copy["content"] = self.value(text, index, "content")
            return copy
        for field, value in message.items():
            if field in REASONING_FIELDS:
                same = (name for name in REASONING_FIELDS if message.get(name) is value and copy[name] is not value)
                twin = next(same, None)
                copy[field] = copy[twin] if twin else self.value(value, index, "reasoning")
            elif field != "role" or standard_role(value) not in STANDARD_ROLES:
                copy[field] = self.value(value, index, field)
        return copy

    def value(self, value: Any, message: int | None, field: str, keys: tuple[Any, ...] = ()) -> Any:
        if isinstance(value, str):
            origin = Origin(message, field, keys, value)
            self.origins.append(origin)
            return traced(value, origin)
        if isinstance(value, dict):
            # The usual keys of a call are structure, not the caller's text.
            structure = _CALL_KEYS if field == "tool_calls" and "arguments" not in keys else ()
            return {
                (key if key in structure else self.value(key, message, field, (*keys, key, None))): (
                    self.value(item, message, field, (*keys, key))
                )
                for key, item in value.items()
            }
        if isinstance(value, (list, tuple)):
            return type(value)([self.value(item, message, field, (*keys, at)) for at, item in enumerate(value)])
        return value
