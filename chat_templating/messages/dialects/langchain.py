"""LangChain's message objects, and the dicts that `model_dump`, `messages_to_dict` and `dumpd` make of them."""

from collections.abc import Collection

from chat_templating.messages.dialects import openai_chat, responses
from chat_templating.messages.keys import is_empty, keys_of, label_at, object_at
from chat_templating.messages.model import Call, Json
from chat_templating.messages.pieces import Draft, Reasoning, new_call
from chat_templating.messages.request import as_list

# A `chat` message names its role itself.
ROLES = {
    **dict.fromkeys(("system", "SystemMessageChunk"), "system"),
    **dict.fromkeys(("human", "HumanMessageChunk"), "user"),
    **dict.fromkeys(("ai", "AIMessageChunk"), "assistant"),
    **dict.fromkeys(("tool", "ToolMessageChunk", "function", "FunctionMessageChunk"), "tool"),
    **dict.fromkeys(("chat", "ChatMessageChunk", "constructor"), None),
}
# What LangChain itself never sends to a model, and what is read apart.
_NOT_LABELS = frozenset(
    {
        *("type", "id", "response_metadata", "usage_metadata", "artifact", "example", "chunk_position"),
        *("tool_call_chunks", "additional_kwargs", "invalid_tool_calls", "status"),
    }
)


def read_message(keys: Json, path: str, keeps: Collection[str]) -> Draft:
    if "content" not in keys and (wrapper := "data" if "data" in keys else "kwargs") in keys:
        path = f"{path}.{wrapper}"
        keys = {"type": keys["type"]} | object_at(keys[wrapper], path)
    chat = {key: value for key, value in keys.items() if key not in _NOT_LABELS}
    if "role" not in chat:
        chat["role"] = ROLES.get(str(keys["type"]))
    reasoning = _add_providers_keys(chat, keys, path) if keys.get("additional_kwargs") else None
    draft = openai_chat.read_message(chat, chat, path, keeps)
    message = draft.message
    if reasoning is not None:
        message.reasoning, message.reasoning_path = reasoning.text, reasoning.path
    # Calls whose arguments did not parse. The model wrote them all the same, and a result may answer them.
    if "invalid_tool_calls" in keys:
        for index, call in enumerate(as_list(keys["invalid_tool_calls"], f"{path}.invalid_tool_calls")):
            message.calls.append(_read_invalid_call(call, f"{path}.invalid_tool_calls[{index}]"))
    draft.failed = keys.get("status") == "error"
    draft.always_parts = message.role != "tool" or _is_text_parts(draft.content)
    return draft


def _read_invalid_call(given: object, path: str) -> Call:
    keys = object_at(given, path)
    return new_call(keys.get("name"), keys.get("args"), path, label_at(keys, "id", path))


def _is_text_parts(content: object) -> bool:
    return isinstance(content, list) and all(isinstance(part, dict) and part.get("type") == "text" for part in content)


def _add_providers_keys(chat: Json, keys: Json, path: str) -> Reasoning | None:
    """`additional_kwargs` holds the rest of the provider's message, and often its calls a second time."""
    path = f"{path}.additional_kwargs"
    rest = dict(object_at(keys["additional_kwargs"], path))
    chat["role"] = rest.pop("__openai_role__", chat["role"])
    if not (is_empty(keys.get("tool_calls")) and is_empty(keys.get("invalid_tool_calls"))):
        rest.pop("tool_calls", None)
        rest.pop("function_call", None)
    reasoning = None
    if (item := keys_of(rest.get("reasoning"))) is not None:
        del rest["reasoning"]
        reasoning = responses.read_reasoning(item, f"{path}.reasoning", ())
    chat |= {key: value for key, value in rest.items() if is_empty(chat.get(key))}
    return reasoning if isinstance(reasoning, Reasoning) else None
