"""Telling the usual row, a chat of plain text, which needs none of the work that others do."""

from collections.abc import Collection
from typing import Any

from chat_templating.messages import STANDARD_ROLES, Json
from chat_templating.training.markup import may_hold_markup
from chat_templating.training.readers.columns import RowMapping
from chat_templating.training.readers.examples import Example

_SHAREGPT_ROLES = {"system": "system", "human": "user", "gpt": "assistant"}


def usual_columns(mapping: RowMapping, keeps: Collection[str]) -> tuple[str, ...]:
    """The columns that `plain_chat_in` may look at. The template tells the roles in `keeps` apart."""
    knows_sharegpt = "human" in keeps or "gpt" in keeps
    columns = ("messages",) if knows_sharegpt else ("messages", "conversations")
    return tuple(column for column in columns if mapping.role_of(column) == "messages")


def plain_chat_in(row: Json, column: str) -> list[Json] | None:
    messages = row.get(column)
    if column == "conversations" and type(messages) is list:
        messages = [
            {"role": _SHAREGPT_ROLES.get(turn["from"]), "content": turn.get("value")}
            if type(turn) is dict and len(turn) == 2 and type(turn.get("from")) is str
            else turn
            for turn in messages
        ]
    return messages if is_plain_chat(messages) else None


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
