"""Telling the usual row, a chat of plain text, which needs none of the work that others do."""

from collections.abc import Collection
from typing import Any

from chat_templating.messages import STANDARD_ROLES, Json
from chat_templating.training.markup import may_hold_markup
from chat_templating.training.readers.examples import Example


def is_plain_chat(messages: Any) -> bool:
    """Whether these are messages in transformers' own shape, with nothing but a standard role and a text."""
    if type(messages) is not list or not messages:
        return False
    for message in messages:
        if type(message) is not dict or len(message) != 2 or message.get("role") not in STANDARD_ROLES:
            return False
        if type(text := message.get("content")) is not str or may_hold_markup(text):
            return False
    return True


def as_plain_chat(example: Example, keeps: Collection[str]) -> list[Json] | None:
    """The example in that shape, if it has no more to it. The template tells the roles in `keeps` apart."""
    if example.rejected or example.tools or example.documents or example.variables or example.media:
        return None
    chat = []
    for message in example.messages:
        has_more = message.calls or message.reasoning or message.name or message.call_id or message.labels
        if has_more or message.weight != 1 or message.role_as_given in keeps:
            return None
        chat.append({"role": message.role, "content": message.content})
    return chat if is_plain_chat(chat) else None
