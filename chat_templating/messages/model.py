"""The one form that a conversation takes, whatever dialect it came in.

Each piece keeps its `path` in the caller's input, such as "contents[1].parts[0]", for errors and spans.
Pieces that differ only in where they stood are equal.
"""

from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]

# The names under which messages hold their reasoning, and templates read it.
REASONING_FIELDS = ("reasoning_content", "thinking", "reasoning")
# The kinds of part that are media.
MEDIA = ("image", "audio", "video")


@dataclass(slots=True)
class Part:
    """One piece of a message's content."""

    # "text", "image", "audio", "video", or a type that only some templates know.
    kind: str
    path: str = field(compare=False)
    text: str = ""
    # The part as plain data in transformers' shape, with the caller's own `type` where that is an OpenAI Chat one.
    # None for a text that has nothing but its text.
    fields: Json | None = None
    # Of a medium: the caller's own image, array, bytes, path or URL. None for a bare placeholder.
    source: object = None
    weight: float = 1


@dataclass(slots=True)
class Data:
    """Content that is a JSON object, a list or a number, as a tool may return."""

    value: Any


@dataclass(slots=True)
class Call:
    """The assistant's call of a tool."""

    name: str
    # An object, or text as the caller gave it, which is mostly JSON. No arguments are an empty object.
    arguments: Json | list[Any] | str
    path: str = field(compare=False)
    id: str | None = None
    # Further keys, which the template reads.
    labels: Json | None = None


@dataclass(slots=True)
class Message:
    """One turn of a conversation."""

    # "system", "user", "assistant", "tool", or the caller's own where it means none of them.
    role: str
    content: str | list[Part] | Data | None
    path: str = field(compare=False)
    # The position of its item in the caller's list. None for a request's system text.
    index: int | None = field(default=None, compare=False)
    # The caller's name for the role, such as "developer" or "observation", which some templates tell apart.
    role_as_given: str | None = None
    reasoning: str | None = None
    calls: list[Call] = field(default_factory=list)
    # Of a result: the id of the call that it answers.
    call_id: str | None = None
    # The speaker's name, or that of the tool whose result this is.
    name: str | None = None
    # 0 means that it is not learned.
    weight: float = 1
    # Its other keys, as plain data. Some templates read them.
    labels: Json | None = None
    # Where `content` and `reasoning` stand in the input, if not under those names at `path`.
    content_path: str | None = field(default=None, compare=False)
    reasoning_path: str | None = field(default=None, compare=False)

    @property
    def path_of_content(self) -> str:
        """Where its content stands in the input."""
        return self.content_path or f"{self.path}.content"

    @property
    def path_of_reasoning(self) -> str:
        """Where its reasoning stands in the input."""
        return self.reasoning_path or f"{self.path}.reasoning_content"


@dataclass(slots=True)
class Tool:
    """A tool that the model may call."""

    # Plain data that shares nothing with the caller's: {"type": "function", "function": {...}}, a flat schema that
    # the caller gave without a type, or a built-in tool that has only its type and settings.
    schema: Json
    path: str = field(compare=False)

    @property
    def function(self) -> Json:
        """The part that holds the name, the description and the parameters."""
        return function_of(self.schema)


def is_bare_text(part: Part) -> bool:
    """Whether a string would say all that the part does."""
    return part.kind == "text" and part.fields is None and part.weight == 1


def function_of(entry: Json) -> Json:
    """The part of a tool or of a call that holds its name, whether it is nested or flat."""
    function = entry.get("function")
    return function if isinstance(function, dict) else entry
