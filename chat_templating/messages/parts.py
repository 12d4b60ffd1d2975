"""Tells which dialect a part of a message's content is in, and has that dialect read it."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from chat_templating.errors import ChatTemplateError
from chat_templating.messages.dialects import anthropic, bedrock, gemini, openai_chat, responses
from chat_templating.messages.keys import keys_of, no_part, object_at
from chat_templating.messages.media import MEDIA_TYPES, medium_of, read_media
from chat_templating.messages.model import Call, Json, Part
from chat_templating.messages.pieces import Piece, other_part
from chat_templating.messages.plain import plain

TEXT_TYPES = ("text", "input_text", "output_text")
_READERS: dict[str, Callable[[Json, str, Collection[str]], Piece | list[Call]]] = {
    **dict.fromkeys((*TEXT_TYPES, "refusal"), openai_chat.read_text),
    "thinking": openai_chat.read_reasoning,
    "tool_call": openai_chat.read_call_part,
    "tool_use": anthropic.read_call,
    "tool_result": anthropic.read_result,
    "redacted_thinking": anthropic.read_redacted,
    # LangChain keeps the items of the Responses API as parts.
    **responses.ITEMS,
}
_READERS_BY_KEY = gemini.READERS | bedrock.READERS
# A tool may also return a list or an object as data. Only these types say that it is content.
_CONTENT_TYPES = (*TEXT_TYPES, *MEDIA_TYPES, "file", "input_file", "tool_result")


def is_part(value: Any) -> bool:
    kind = (keys_of(value) or {}).get("type")
    return type(value) is Part or (isinstance(kind, str) and kind in _CONTENT_TYPES)


def is_openai_text(parts: Sequence[Any]) -> bool:
    """Whether this is one text part just as OpenAI Chat writes it, which a template may tell from a string."""
    if len(parts) != 1 or not isinstance(parts[0], dict) or "type" not in parts[0]:
        return False
    keys = keys_of(parts[0]) or {}
    return len(keys) == 2 and keys.get("type") == "text" and "citations" not in parts[0]


def read_part(given: Any, path: str, keeps: Collection[str]) -> Piece | list[Call]:
    if type(given) is Part:
        return given
    keys = keys_of(given)
    if not keys:
        if isinstance(given, str):
            return Part("text", path, str.__str__(given))
        raise no_part(path)
    kind = keys.get("type")
    if kind is None:
        return _read_untyped(keys, path, keeps)
    if type(kind) is not str and type(kind := plain(kind)) is not str:
        raise no_part(path)
    if (reader := _READERS.get(kind)) is not None:
        return reader(keys, path, keeps)
    if kind == "image" and "source" in keys:
        return anthropic.read_image(keys, path)
    medium = medium_of(kind)
    return read_media(keys, kind, medium, path, keeps) if medium else other_part(kind, keys, path)


def _read_untyped(keys: Json, path: str, keeps: Collection[str]) -> Piece:
    if len(keys) == 1:
        [(key, value)] = keys.items()
        if key == "text" and type(value) is str:
            return Part("text", path, value)
        if (reader := _READERS_BY_KEY.get(key)) is not None:
            inner_path = f"{path}.{key}"
            return reader(object_at(value, inner_path), path, inner_path)
    if not gemini.PART_KEYS.isdisjoint(keys):
        return gemini.read_part(keys, path)
    if (kind := bedrock.kind_of(keys)) is not None:
        return bedrock.read_part(keys, kind, path)
    if (kind := next((kind for kind in MEDIA_TYPES if kind in keys), None)) is not None:
        return read_media(keys, kind, MEDIA_TYPES[kind], path, keeps)
    if "text" in keys:
        return openai_chat.read_text(keys, path, keeps)
    if "file" in keys:
        return other_part("file", keys, path)
    raise ChatTemplateError(f"{no_part(path)} It has: {', '.join(map(str, keys))}.")
