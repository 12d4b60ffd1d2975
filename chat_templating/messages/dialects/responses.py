"""OpenAI's Responses API, where reasoning, text and each call of one turn are items of their own."""

from collections.abc import Callable, Collection

from chat_templating.messages.dialects import openai_chat
from chat_templating.messages.keys import held_elsewhere, label_at, unread
from chat_templating.messages.model import Call, Json, Message
from chat_templating.messages.pieces import Draft, Piece, Reasoning, new_call, qualified

_CALL_KEYS = frozenset({"type", "id", "status", "call_id", "name", "namespace", "arguments"})
_CUSTOM_CALL_KEYS = _CALL_KEYS - {"arguments"} | {"input"}
_RESULT_KEYS = _CALL_KEYS - {"arguments"} | {"output"}
_REASONING_KEYS = frozenset({"type", "id", "summary", "content"})
# What a server adds to a message that it returns. Anthropic's have the same `type`.
_REPLY_KEYS = frozenset(
    {
        "type",
        "id",
        "status",
        "model",
        "usage",
        "container",
        "diagnostics",
        "stop_reason",
        "stop_sequence",
        "stop_details",
    }
)


def read_message(keys: Json, path: str, keeps: Collection[str]) -> Draft:
    keys = {key: value for key, value in keys.items() if key not in _REPLY_KEYS}
    draft = openai_chat.read_message(keys, keys, path, keeps)
    draft.always_parts = True
    return draft


def read_call(keys: Json, path: str, keeps: Collection[str]) -> Call:
    is_custom = keys["type"] == "custom_tool_call"
    arguments = {"input": keys.get("input", "")} if is_custom else keys.get("arguments")
    name = qualified(keys.get("name"), keys.get("namespace"))
    call = new_call(name, arguments, path, label_at(keys, "call_id" if "call_id" in keys else "id", path))
    call.labels = unread(keys, _CUSTOM_CALL_KEYS if is_custom else _CALL_KEYS, path, keeps)
    return call


def read_result(keys: Json, path: str, keeps: Collection[str]) -> Draft:
    unread(keys, _RESULT_KEYS, path)
    message = Message("tool", None, path, call_id=label_at(keys, "call_id", path), content_path=f"{path}.output")
    if "name" in keys:
        message.name = qualified(label_at(keys, "name", path), keys.get("namespace"))
    return Draft(message, keys.get("output", ""))


def read_reasoning(keys: Json, path: str, keeps: Collection[str]) -> Piece:
    """The reasoning itself, or else its summary. One that is only encrypted holds nothing that we can read."""
    if "summary" not in keys and not isinstance(keys.get("content"), list):
        return openai_chat.read_reasoning(keys, path, keeps)
    unread(keys, _REASONING_KEYS, path)
    for key, separator in (("content", ""), ("summary", "\n\n")):
        if key in keys and (text := separator.join(openai_chat.texts_in(keys[key], f"{path}.{key}"))):
            return Reasoning(text, f"{path}.{key}")
    return None


def refuse_reference(keys: Json, path: str, keeps: Collection[str]) -> Piece:
    raise held_elsewhere(f"{path}, of type {keys['type']!r},")


ITEMS: dict[str, Callable[[Json, str, Collection[str]], Piece]] = {
    "function_call": read_call,
    "custom_tool_call": read_call,
    "function_call_output": read_result,
    "custom_tool_call_output": read_result,
    "reasoning": read_reasoning,
    "item_reference": refuse_reference,
    "compaction": refuse_reference,
}
