"""Tells which dialect an item of a conversation is in, and has that dialect read it."""

from collections.abc import Collection, Mapping
from typing import Any

from chat_templating.errors import ChatTemplateError
from chat_templating.messages.dialects import gemini, langchain, openai_chat, responses, sharegpt
from chat_templating.messages.keys import all_keys_of, keys_of
from chat_templating.messages.model import Message
from chat_templating.messages.pieces import Piece
from chat_templating.messages.request import is_role_and_content
from chat_templating.messages.text_lane import lone_text


def is_message(value: Any) -> bool:
    """Whether `value` looks like an item of some dialect, rather than like data or a whole request."""
    if isinstance(value, Message) or is_role_and_content(value):
        return True
    keys = keys_of(value) or {}
    kind = keys.get("type")
    if isinstance(kind, str) and (kind in responses.ITEMS or kind in langchain.ROLES):
        return len(keys) > 1
    return (
        "role" in keys
        or "parts" in keys
        or ("from" in keys and not keys.keys().isdisjoint(("value", "content", "tool_calls")))
    )


def read_item(item: Any, path: str, keeps: Collection[str], roles: Mapping[str, str] | None) -> Piece | Message:
    given = item if type(item) is dict else all_keys_of(item)
    if given is None:
        if not is_role_and_content(item):
            raise ChatTemplateError(
                f"{path} is a {type(item).__name__}, not a mapping such as {{'role': 'user', 'content': '...'}}."
            )
        given = {"role": langchain.ROLES.get(item[0]) or item[0], "content": item[1]}
    keys = keys_of(given) or {}
    if roles:
        keys = keys | {key: roles[str(keys[key])] for key in ("role", "from") if str(keys.get(key)) in roles}
    if (found := lone_text(keys)) is not None:
        form, text = found
        return form.message(text, path)
    if "type" in keys and isinstance(kind := keys["type"], str):
        if kind == "message":
            return responses.read_message(keys, path, keeps)
        has_no_role = "role" not in keys and "from" not in keys
        if kind in langchain.ROLES and (has_no_role or "additional_kwargs" in keys):
            return langchain.read_message(keys, path, keeps)
        if kind in responses.ITEMS and (has_no_role or "call_id" in keys):
            return responses.ITEMS[kind](keys, path, keeps)
        if kind == "additional_tools":
            raise ChatTemplateError(f"{path} adds tools midway, which a template cannot. Move them to `tools`.")
        if has_no_role:
            raise ChatTemplateError(
                f"{path}.role is missing, and an item of type {kind!r} has no form in a chat template. "
                "Write it as a message, a function call or its result, or remove it."
            )
    if "parts" in keys and "content" not in keys:
        return gemini.read_message(keys, path, keeps)
    if "from" in keys and "role" not in keys:
        return sharegpt.read_message(keys, given, path, keeps)
    return openai_chat.read_message(keys, given, path, keeps)
