"""What the parser has read so far: as deltas that were not yet taken, and as a message."""

import secrets
from typing import Any

from chat_templating.messages import Json
from chat_templating.replies.parsing.cursor import SPELLED, Write
from chat_templating.replies.parsing.literals import as_json, member_start
from chat_templating.replies.parsing.schemas import Schema

_MAX_HELD_SPACE = 64
# In characters of JSON. Up to here, a value that starts like a list or an object may still turn out to be text.
_TRIAL_LENGTH = 256


def new_call_id() -> str:
    """Nine letters and digits, which is all that the strictest templates accept."""
    return secrets.token_hex(5)[:9]


class Deltas:
    """Texts for one place, a field or the index of a call, make one delta for as long as they follow each other."""

    __slots__ = ("_deltas", "_place", "_texts")

    def __init__(self) -> None:
        self._deltas: list[Json] = []
        self._place: str | int = ""
        self._texts: list[str] = []

    def write(self, place: str | int, text: str) -> None:
        if place != self._place:
            self._close()
            self._place = place
        self._texts.append(text)

    def begin_call(self, index: int, call_id: str, name: str) -> None:
        self._close()
        self._place = ""
        call = {"index": index, "id": call_id, "type": "function", "function": {"name": name, "arguments": ""}}
        self._deltas.append({"tool_calls": [call]})

    def take(self) -> list[Json]:
        self._close()
        deltas, self._deltas = self._deltas, []
        return deltas

    def _close(self) -> None:
        if text := "".join(self._texts):
            if isinstance(place := self._place, str):
                self._deltas.append({place: text})
            else:
                self._deltas.append({"tool_calls": [{"index": place, "function": {"arguments": text}}]})
            self._texts = []


class PaddedText:
    """Passes text on, but holds back whitespace at its end, which may turn out to belong to the markup after it."""

    __slots__ = ("_write", "has_text", "space")

    def __init__(self, write: Write) -> None:
        self._write = write
        self.space = ""
        self.has_text = False

    def add(self, text: str) -> None:
        text = self.space + text.replace(SPELLED, "")
        end = len(text.rstrip())
        if end:
            self.has_text = True
        if len(text) - end > _MAX_HELD_SPACE:
            end = len(text) - _MAX_HELD_SPACE
        self.space = text[end:]
        if end:
            self._write(text[:end])

    def trim(self, padding: str) -> None:
        """Drop the whitespace that the template adds, and no more."""
        self.space = self.space[: max(len(self.space.rstrip(padding)), len(self.space) - len(padding))]

    def flush(self) -> None:
        if self.space:
            self._write(self.space)
        self.space = ""


class Field(PaddedText):
    """The content or the reasoning."""

    __slots__ = ("_deltas", "_name", "is_streamed", "parts")

    def __init__(self, name: str, deltas: Deltas) -> None:
        super().__init__(self._keep)
        self._name, self._deltas = name, deltas
        self.parts: list[str] = []
        self.is_streamed = True

    def _keep(self, text: str) -> None:
        self.parts.append(text)
        if self.is_streamed:
            self._deltas.write(self._name, text)

    def take(self) -> str:
        """Remove the text, which turned out to be the other field's."""
        text, self.parts, self.space, self.has_text = "".join(self.parts) + self.space, [], "", False
        return text


class Output:
    def __init__(self) -> None:
        self.deltas = Deltas()
        self.content = Field("content", self.deltas)
        self.reasoning = Field("reasoning_content", self.deltas)
        # By their index in the deltas, which a call that broke uses up too.
        self.calls: dict[int, Json] = {}
        self.calls_begun = 0
        self.invalid: list[dict[str, str]] = []
        self.other_fields: Json = {}

    def report(self, text: str, reason: object) -> None:
        self.invalid.append(
            {"text": text.replace(SPELLED, "").strip(), "error": f"This is not a valid tool call: {reason}."}
        )

    def message(self) -> Json:
        message: Json = {"role": "assistant", "content": "".join(self.content.parts), **self.other_fields}
        if self.reasoning.parts:
            message["reasoning_content"] = "".join(self.reasoning.parts)
        if self.calls:
            message["tool_calls"] = list(self.calls.values())
        if self.invalid:
            message["invalid_tool_calls"] = self.invalid
        return message


class CallDraft:
    """A call that is being read. Its arguments get their last brace only when it is accepted."""

    def __init__(self, output: Output) -> None:
        self._output, self._deltas = output, output.deltas
        self.name = ""
        self.id: str | None = None
        self.schema = Schema()
        self.arguments: Json = {}
        self.has_arguments = False
        self.index: int | None = None
        # JSON text that is not streamed yet, and the same of a value on trial.
        self._held: list[str] = []
        self._trial: str | None = None

    def begin(self) -> None:
        """Start to stream."""
        if self.index is None:
            self.index = self._output.calls_begun
            self._output.calls_begun += 1
            self._deltas.begin_call(self.index, self.id or new_call_id(), self.name)
            self.write("".join(self._held))

    def write(self, text: str) -> None:
        if self._trial is not None:
            self._trial += text
            if len(self._trial) > _TRIAL_LENGTH:
                self.end_trial()
        elif self.index is None:
            self._held.append(text)
        else:
            self._deltas.write(self.index, text)

    def start_trial(self) -> None:
        self._trial = ""

    def end_trial(self) -> None:
        text, self._trial = self._trial, None
        self.write(text or "")

    def take_back_trial(self) -> bool:
        """False if it is too late."""
        was_on_trial, self._trial = self._trial is not None, None
        return was_on_trial

    def add_argument(self, key: str, value: Any) -> None:
        self.write(member_start(key, not self.arguments) + as_json(value))
        self.arguments[key] = value

    def accept(self) -> None:
        self.begin()
        assert self.index is not None
        self.write("}" if self.arguments else "{}")
        call = {"type": "function", "function": {"name": self.name, "arguments": self.arguments}}
        self._output.calls[self.index] = {"id": self.id, **call} if self.id else call
