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
# In characters of JSON. So long a call waits for an id that the model writes after the arguments.
_WAIT_FOR_ID = 256
# Keys under which models put all the arguments, as if those were one.
_WRAPPER_KEYS = frozenset({"arguments", "parameters", "args", "input", "properties"})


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
            self._deltas, self._place = self.take(), place
        self._texts.append(text)

    def begin_call(self, index: int, call_id: str, name: str) -> None:
        call = {"index": index, "id": call_id, "type": "function", "function": {"name": name, "arguments": ""}}
        self._deltas = [*self.take(), {"tool_calls": [call]}]

    def take(self) -> list[Json]:
        deltas, self._deltas = self._deltas, []
        if self._texts and (text := "".join(self._texts)):
            self._texts.clear()
            if isinstance(place := self._place, str):
                deltas.append({place: text})
            else:
                deltas.append({"tool_calls": [{"index": place, "function": {"arguments": text}}]})
        return deltas


class PaddedText:
    """Passes text on, but holds back whitespace at its end, which may turn out to belong to the markup after it."""

    __slots__ = ("_write", "has_text", "space")

    def __init__(self, write: Write) -> None:
        self._write = write
        self.space = ""
        self.has_text = False

    def add(self, text: str) -> None:
        text = self.space + text.replace(SPELLED, "")
        if text and not text[-1].isspace():
            self.space, self.has_text = "", True
            self._write(text)
            return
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
        self.has_begun = False
        self._index: int | None = None
        # JSON text that is not streamed yet, and the same of a value on trial.
        self._held: list[str] = []
        self._trial: str | None = None
        # How much more may be held before the call streams without the model's id.
        self._patience = 0
        self._may_be_wrapped = False

    def begin(self, waits_for_id: bool = False) -> None:
        """Start to stream."""
        self.has_begun = True
        if waits_for_id:
            self._patience = _WAIT_FOR_ID
        elif self._index is None:
            self._index = self._output.calls_begun
            self._output.calls_begun += 1
            self._deltas.begin_call(self._index, self.id or new_call_id(), self.name)
            self._release()

    def write(self, text: str) -> None:
        if self._trial is not None:
            self._trial += text
            if len(self._trial) > _TRIAL_LENGTH:
                self.end_trial()
        elif self._index is not None and not self._may_be_wrapped:
            self._deltas.write(self._index, text)
        else:
            self._held.append(text)
            self._patience -= len(text)
            if self.has_begun and self._index is None and self._patience < 0:
                self.begin()

    def _release(self) -> None:
        held, self._held = self._held, []
        self.write("".join(held))

    def start_argument(self, key: str) -> None:
        if not self.arguments and key in _WRAPPER_KEYS:
            self._may_be_wrapped = self.schema.lacks(key)
        self.write(member_start(key, not self.arguments))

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
        self.start_argument(key)
        self.write(as_json(value))
        self.arguments[key] = value

    def accept(self) -> None:
        self.begin()
        assert self._index is not None
        if self._may_be_wrapped:
            self._unwrap()
        self.write("}" if self.arguments else "{}")
        call = {"type": "function", "function": {"name": self.name, "arguments": self.arguments}}
        self._output.calls[self._index] = {"id": self.id, **call} if self.id else call

    def _unwrap(self) -> None:
        """One argument that the tool lacks, and that holds only arguments which it has, stands for those."""
        first, *others = self.arguments.values()
        inner = Schema([{"type": "object"}]).typed(first)
        self._may_be_wrapped = False
        if others or not isinstance(inner, dict) or not inner or not all(map(self.schema.declares, inner)):
            self._release()
            return
        self.arguments, self._held = {}, []
        for key, value in inner.items():
            self.add_argument(key, self.schema.of_key(key).typed(value))
