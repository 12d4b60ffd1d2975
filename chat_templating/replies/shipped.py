"""Reading a reply with the `response_template` that a checkpoint ships, where it knows more than the chat template."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

from chat_templating.compat import chat_parsing
from chat_templating.messages import REASONING_FIELDS, Json
from chat_templating.replies.parsing.cursor import SPELLED, Cursor, Reading
from chat_templating.replies.parsing.output import CallDraft, Output
from chat_templating.replies.reply_format import ReplyFormat
from chat_templating.storage.response_template import is_derived

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase


def shipped_template(tokenizer: "PreTrainedTokenizerBase") -> Json | None:
    """The response template of the checkpoint's authors. One that was exported from here says nothing new."""
    template = getattr(tokenizer, "response_template", None)
    if template is None or chat_parsing() is None:
        return None
    return None if is_derived({**tokenizer.init_kwargs, "response_template": template}) else template


def knows_more(template: Json, replies: ReplyFormat) -> bool:
    """Whether it has a field that cannot be read by the chat template."""
    known = {"content", *(REASONING_FIELDS if replies.layout.reasoning else ())}
    return bool(template.get("fields", {}).keys() - known - ({"tool_calls"} if replies.calls else set()))


class ShippedParser:
    """Has the parts of `ReplyParser` that a stream uses. Calls come at the end, when they are known to be whole."""

    def __init__(self, template: Json, prefix: str, tools: Any) -> None:
        self.cursor, self.output = Cursor(), Output()
        self._parser = chat_parsing().ResponseParser(template, prefix, tools=tools)
        self._fields = {"content": self.output.content, **dict.fromkeys(REASONING_FIELDS, self.output.reasoning)}
        self._open_field = ""
        self.reading = self._read()

    @property
    def reasoning_has_ended(self) -> bool:
        output = self.output
        return output.content.has_text or (output.reasoning.has_text and self._open_field not in REASONING_FIELDS)

    def _read(self) -> Reading[None]:
        cursor, output = self.cursor, self.output
        self._show(self._parser.initial_events)
        problem = "it is cut off"
        try:
            while True:
                self._show(self._parser.feed(cursor.take(len(cursor.text) - cursor.at)))
                if cursor.ended:
                    break
                yield
            # transformers would complete a call that was cut off.
            if cursor.stopped or self._open_field != "tool_calls":
                self._keep(*self._parser.finalize())
                return
        except (ValueError, KeyError) as error:
            problem = str(error).partition("\n")[0].removesuffix(".")
            yield from cursor.wait_for_end()
        cursor.move_to(0)
        rest = cursor.text
        for field in (output.reasoning, output.content):
            with suppress(ValueError):
                shown = "".join(field.parts)
                rest = rest[rest.index(shown) + len(shown) :]
        output.content.add(rest)
        output.content.flush()
        output.report(rest, problem)

    def _show(self, events: list[Json]) -> None:
        for event in events:
            self._open_field = "" if event["type"] == "region_close" else event["field"]
            if event["type"] == "region_chunk" and (field := self._fields.get(event["field"])):
                field.add(event["text"] if field.has_text else event["text"].lstrip())

    def _keep(self, message: Json, events: list[Json]) -> None:
        self._show(events)
        for call in message.get("tool_calls", ()):
            draft = CallDraft(self.output)
            draft.name, draft.id = call["function"]["name"], call.get("id")
            for key, value in call["function"].get("arguments", {}).items():
                draft.add_argument(key, value.replace(SPELLED, "") if isinstance(value, str) else value)
            draft.accept()
        shown = (*self._fields, "tool_calls", "role")
        self.output.other_fields = {name: value for name, value in message.items() if name not in shown}
