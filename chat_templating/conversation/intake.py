"""Turning what a caller adds, in any dialect, into the plain messages of a conversation."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import TypeVar

from chat_templating.errors import ChatTemplateError
from chat_templating.messages import ChatRequest, Json, Message, Tool, read_messages, standard_role, to_dict
from chat_templating.messages.plain import plain
from chat_templating.messages.roles import CALL_ROLES

_Value = TypeVar("_Value")
# It stands before an item that is read alone, which may hold nothing for a prompt.
_LEAD = {"role": "user", "content": ""}


class Intake:
    """Messages in OpenAI Chat's shape are copied as they are. Others are written in that shape."""

    def __init__(self, tools: list[Json] | None, template_names: Collection[str]) -> None:
        self._tools = [Tool(schema, f"tools[{index}]") for index, schema in enumerate(tools or ())]
        self._template_names = template_names
        # A reply that has no text yet, and the items that it was made from. Some dialects send one in several items.
        self._begun: tuple[Json, list[object]] | None = None

    def of_request(self, request: ChatRequest) -> list[Json]:
        if not len(request.items) and request.system is None:
            return []
        items = [_as_item(item) for item in request.items]
        return self._written(items, self._read(replace(request, items=items)))

    def of_item(self, item: object, before: list[Json]) -> list[Json]:
        """The messages that one item makes, without joining those `before` it."""
        return self._continuing([_LEAD], _as_item(item), before)[1:]

    def add(self, item: object, messages: list[Json], may_join_last: bool) -> None:
        """Append the item's messages. A call or reasoning that is an item of its own joins the reply before it."""
        item = _as_item(item)
        lead: list[object] = []
        if _is_usual(item) or not (may_join_last and messages and role_of(messages[-1]) == "assistant"):
            made = self.of_item(item, messages)
        else:
            lead = self._begun[1] if self._begun and self._begun[0] is messages[-1] else [messages[-1]]
            made = self._continuing(lead, item, messages)
            messages.pop()
        messages += made
        is_begun = len(made) == 1 and made[0].get("content") is None and not _is_usual(item)
        self._begun = (made[0], [*lead, item]) if is_begun else None

    def _continuing(self, lead: Sequence[object], item: object, before: list[Json]) -> list[Json]:
        items = [*lead, item]
        try:
            return self._written(items, self._read(ChatRequest(items)))
        except ChatTemplateError:
            # Once more among the others, for an error that gives its index.
            self._read(ChatRequest([*before, item]))
            raise

    def _read(self, request: ChatRequest) -> list[Message]:
        return read_messages(request, self._tools, self._template_names)

    def _written(self, items: list[object], read: list[Message]) -> list[Json]:
        written = []
        for message in read:
            item = None if message.index is None else items[message.index]
            # A later item may have added calls or reasoning to it.
            is_whole = _is_usual(item) and (message.role != "assistant" or _is_alone(items, message.index))
            written.append(plain(item) if is_whole else copied(to_dict(message)))
        return written


def role_of(message: Json) -> str:
    """The standard role of a message. The caller may have put one of any dialect into `messages`."""
    if _is_usual(message):
        return standard_role(message["role"])
    return read_messages([_LEAD, message])[-1].role


def copied(value: _Value) -> _Value:
    """A deep copy of the lists and dicts. Other objects, such as images, are shared."""
    if isinstance(value, dict):
        return {key: item if type(item) is str else copied(item) for key, item in value.items()}  # type: ignore[return-value]
    if isinstance(value, list):
        return [copied(item) for item in value]  # type: ignore[return-value]
    return value


def _as_item(given: object) -> object:
    return {"role": "user", "content": given} if isinstance(given, str) else given


def _is_usual(item: object) -> bool:
    """Whether it is one message in OpenAI Chat's shape, with text or nothing as its content."""
    return (
        type(item) is dict
        and type(item.get("role")) is str
        and isinstance(item.get("content"), str | None)
        and "type" not in item
        and "parts" not in item
        and item["role"] not in CALL_ROLES
    )


def _is_alone(items: list[object], index: int | None) -> bool:
    return index is not None and all(map(_is_usual, items[index + 1 : index + 2]))
