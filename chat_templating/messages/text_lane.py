"""A short way for the commonest item of every dialect: a role and one text. It gives what the general way gives."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from chat_templating.messages.dialects import gemini, openai_chat
from chat_templating.messages.keys import keys_of
from chat_templating.messages.model import Json, Message, Part
from chat_templating.messages.parts import TEXT_TYPES
from chat_templating.messages.roles import standard_role


@dataclass(frozen=True, slots=True, eq=False)
class TextForm:
    """All that such an item says besides its text."""

    role: str
    role_as_given: str | None = None
    # The way from the item to the message that it wraps, and from there to the text if that is not ".content".
    wrapper: str = ""
    content_path: str = ""
    # OpenAI Chat's text part stays a part, since a template may tell it from a string.
    stays_a_part: bool = False

    def message(self, text: str, path: str) -> Message:
        path += self.wrapper
        if self.stays_a_part:
            return Message(self.role, [Part("text", f"{path}.content[0]", text)], path)
        content_path = path + self.content_path if self.content_path else None
        return Message(self.role, text, path, role_as_given=self.role_as_given, content_path=content_path)


def _forms(roles: Mapping[str, str], **fields: Any) -> dict[str, TextForm]:
    return {name: TextForm(role, **fields) for name, role in roles.items()}


LoneText = tuple[TextForm, str]

_SPEAKERS = {role: role for role in ("system", "user", "assistant")}
_STRINGS = _forms(_SPEAKERS | {"tool": "tool"})
_OPENAI_PARTS = _forms(_SPEAKERS, stays_a_part=True)
_CONTENT_PARTS = _forms(_SPEAKERS, content_path=".content[0]")
_GEMINI_PARTS = _forms(gemini.ROLES, content_path=".parts[0]")
_SHAREGPT = {name: TextForm(standard_role(name), name, content_path=".value") for name in ("human", "gpt")}
_LANGCHAIN_ROLES = {kind: standard_role(kind) for kind in ("system", "human", "ai")}
_WRAPPERS = ("", ".data", ".kwargs")
_LANGCHAIN_STRINGS = {wrapper: _forms(_LANGCHAIN_ROLES, wrapper=wrapper) for wrapper in _WRAPPERS}
_LANGCHAIN_BLOCKS = {
    wrapper: _forms(_LANGCHAIN_ROLES, wrapper=wrapper, content_path=".content[0]") for wrapper in _WRAPPERS
}
_LANGCHAIN_EXTRAS = (("additional_kwargs", dict), ("tool_calls", list), ("invalid_tool_calls", list))
_LANGCHAIN_KEYS = frozenset({"type", "content", "id", "response_metadata", "usage_metadata", *dict(_LANGCHAIN_EXTRAS)})
_SERIALIZED_KEYS = frozenset({"lc", "type", "id", "kwargs"})
_RESPONSES_KEYS = frozenset({"type", "role", "content", "id", "status"})
_PART_KEYS = openai_chat.BARE_TEXT_KEYS


def lone_text(keys: Json) -> LoneText | None:
    """None for any other item."""
    role = keys.get("role")
    if type(role) is not str:
        return _without_role(keys)
    if len(keys) != 2:
        kind = keys.get("type")
        if type(kind) is not str or kind != "message" or not _RESPONSES_KEYS.issuperset(keys):
            return None
    content = keys.get("content")
    if type(content) is str:
        return (_STRINGS[role], content) if role in _STRINGS else None
    if content is None:
        text = _text_of_lone_part(keys.get("parts"))
        return (_GEMINI_PARTS[role], text) if text and role in _GEMINI_PARTS else None
    if role not in _SPEAKERS or not (text := _text_of_lone_part(content)):
        return None
    part = content[0]
    if not isinstance(part, dict) or part.get("type") != "text" or "citations" in part:
        return _CONTENT_PARTS[role], text
    return (_OPENAI_PARTS[role], text) if len(part) == 2 else None


def _without_role(keys: Json) -> LoneText | None:
    kind = keys.get("type")
    if type(kind) is not str:
        speaker, text = keys.get("from"), keys.get("value")
        if len(keys) == 2 and type(speaker) is str and type(text) is str and speaker in _SHAREGPT:
            return _SHAREGPT[speaker], text
        return None
    if "data" in keys and len(keys) == 2 and kind in _LANGCHAIN_ROLES:
        return _from_langchain(keys_of(keys["data"]) or {}, ".data")
    if kind == "constructor" and _SERIALIZED_KEYS.issuperset(keys):
        return _from_langchain(keys_of(keys.get("kwargs")) or {}, ".kwargs")
    return _from_langchain(keys, "")


def _from_langchain(keys: Json, wrapper: str) -> LoneText | None:
    kind, content = keys.get("type"), keys.get("content")
    if type(kind) is not str or kind not in _LANGCHAIN_ROLES or not _LANGCHAIN_KEYS.issuperset(keys):
        return None
    for key, container in _LANGCHAIN_EXTRAS:
        if key in keys and (type(keys[key]) is not container or keys[key]):
            return None
    if type(content) is str:
        return _LANGCHAIN_STRINGS[wrapper][kind], content
    return (_LANGCHAIN_BLOCKS[wrapper][kind], text) if (text := _text_of_lone_part(content)) else None


def _text_of_lone_part(parts: object) -> str | None:
    if type(parts) is not list or len(parts) != 1 or (part := keys_of(parts[0])) is None:
        return None
    text, kind = part.get("text"), part.get("type", "text")
    is_text = type(text) is str and type(kind) is str and kind in TEXT_TYPES and _PART_KEYS.issuperset(part)
    return text if is_text else None
