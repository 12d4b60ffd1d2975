"""ShareGPT's `from` and `value`, and the data sets that write a call as a message of its own."""

from collections.abc import Collection, Mapping
from typing import Any

from chat_templating.messages.dialects import openai_chat
from chat_templating.messages.model import Json
from chat_templating.messages.pieces import Draft


def read_message(keys: Json, given: Mapping[str, Any], path: str, keeps: Collection[str]) -> Draft:
    keys = dict(keys)
    keys["role"] = keys.pop("from")
    if "content" in keys or "value" not in given:
        return openai_chat.read_message(keys, given, path, keeps)
    keys["content"] = keys.pop("value", None)
    draft = openai_chat.read_message(keys, keys, path, keeps)
    draft.message.content_path = draft.message.content_path or f"{path}.value"
    return draft


def as_calls(draft: Draft, keeps: Collection[str]) -> None:
    """Make the assistant's turn of a message whose role says that its content is calls."""
    message = draft.message
    if draft.content is not None:
        path = message.path_of_content
        message.calls += openai_chat.read_calls(draft.content, path, keeps)
    if len(message.calls) == 1 and message.calls[0].id is None:
        message.calls[0].id, message.call_id = message.call_id, None
    message.role, message.content_path, draft.content = "assistant", None, None
