"""A short way for the commonest item of every dialect: a role and one text. It gives what the general way gives."""

from chat_templating.messages.dialects import gemini, openai_chat
from chat_templating.messages.keys import keys_of
from chat_templating.messages.model import Json, Message, Part
from chat_templating.messages.roles import STANDARD_ROLES, standard_role

_GEMINI_ROLES = gemini.ROLES
_SHAREGPT_ROLES = {speaker: standard_role(speaker) for speaker in ("human", "gpt")}
_LANGCHAIN_ROLES = {kind: standard_role(kind) for kind in ("system", "human", "ai")}
_LANGCHAIN_EXTRAS = (("additional_kwargs", dict), ("tool_calls", list), ("invalid_tool_calls", list))
_LANGCHAIN_KEYS = frozenset({"type", "content", "id", "response_metadata", "usage_metadata", *dict(_LANGCHAIN_EXTRAS)})
_RESPONSES_KEYS = frozenset({"type", "role", "content", "id", "status"})
_PART_KEYS = openai_chat.BARE_TEXT_KEYS


def read_text_message(keys: Json, path: str) -> Message | None:
    """None for any other item."""
    role, kind = keys.get("role"), keys.get("type")
    if type(role) is not str:
        if type(kind) is str:
            return _from_langchain(keys, kind, path)
        speaker, text = keys.get("from"), keys.get("value")
        if len(keys) == 2 and type(speaker) is str and type(text) is str and speaker in _SHAREGPT_ROLES:
            return Message(_SHAREGPT_ROLES[speaker], text, path, role_as_given=speaker, content_path=f"{path}.value")
        return None
    if len(keys) != 2 and not (type(kind) is str and kind == "message" and _RESPONSES_KEYS.issuperset(keys)):
        return None
    if "parts" in keys:
        return _from_lone_part(_GEMINI_ROLES[role], keys["parts"], path, "parts") if role in _GEMINI_ROLES else None
    if role not in STANDARD_ROLES:
        return None
    content = keys.get("content")
    if type(content) is str:
        return Message(role, content, path)
    return None if role == "tool" else _from_lone_part(role, content, path, "content")


def _from_langchain(keys: Json, kind: str, path: str) -> Message | None:
    text = keys.get("content")
    if kind not in _LANGCHAIN_ROLES or type(text) is not str or not _LANGCHAIN_KEYS.issuperset(keys):
        return None
    for key, container in _LANGCHAIN_EXTRAS:
        if key in keys and (type(keys[key]) is not container or keys[key]):
            return None
    return Message(_LANGCHAIN_ROLES[kind], text, path)


def _from_lone_part(role: str, parts: object, path: str, key: str) -> Message | None:
    if type(parts) is not list or len(parts) != 1 or (part := keys_of(parts[0])) is None:
        return None
    text = part.get("text")
    if type(text) is not str or not text or not _PART_KEYS.issuperset(part):
        return None
    if "type" in part:
        kind = part["type"]
        if type(kind) is not str:
            return None
        is_from_sdk = not isinstance(parts[0], dict) or "citations" in parts[0]
        if kind == "text" and not is_from_sdk:
            # In a dict, this type may be OpenAI Chat's, which stays a part.
            is_openai_text = len(part) == 2 == len(parts[0]) and key == "content"
            return Message(role, [Part("text", f"{path}.content[0]", text)], path) if is_openai_text else None
        if kind not in ("text", "input_text", "output_text"):
            return None
    return Message(role, text, path, content_path=f"{path}.{key}[0]")
