"""Amazon Bedrock's Converse API. A block has no type: its one key says what it is."""

from collections.abc import Callable

from chat_templating.errors import ChatTemplateError
from chat_templating.messages.dialects import openai_chat
from chat_templating.messages.keys import json_text, keys_of, label_at, object_at, text_at, unread
from chat_templating.messages.media import inline, media_part
from chat_templating.messages.model import Json, Message, Part
from chat_templating.messages.pieces import Draft, Piece, Reasoning, new_call, other_part

_CALL_KEYS = frozenset({"toolUseId", "name", "input", "type"})
_RESULT_KEYS = frozenset({"toolUseId", "content", "status", "type"})


def kind_of(keys: Json) -> str | None:
    """The key that makes this one of Bedrock's blocks, other than text."""
    for key, value in keys.items():
        if key in READERS or key == "json" or (key in ("image", "audio", "video") and "source" in _inner(value)):
            return key
    return None


def _inner(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def read_part(keys: Json, kind: str, path: str) -> Piece:
    if len(keys) > 1:
        unread(keys, frozenset({kind}), path)
    inner_path = f"{path}.{kind}"
    if kind == "json":
        return Part("text", path, json_text(keys[kind], inner_path))
    inner = object_at(keys[kind], inner_path)
    return READERS[kind](inner, path, inner_path) if kind in READERS else _read_media(kind, inner, path, inner_path)


def _read_call(keys: Json, path: str, inner_path: str) -> Piece:
    unread(keys, _CALL_KEYS, inner_path)
    return new_call(keys.get("name"), keys.get("input"), path, label_at(keys, "toolUseId", inner_path))


def _read_result(keys: Json, path: str, inner_path: str) -> Piece:
    unread(keys, _RESULT_KEYS, inner_path)
    call_id = label_at(keys, "toolUseId", inner_path)
    message = Message("tool", None, path, call_id=call_id, content_path=f"{inner_path}.content")
    return Draft(message, keys.get("content", ""), failed=keys.get("status") == "error", always_parts=True)


def _read_reasoning(keys: Json, path: str, inner_path: str) -> Piece:
    unread(keys, frozenset({"reasoningText", "redactedContent"}), inner_path)
    if "reasoningText" not in keys:
        return None
    return Reasoning(_text_under(keys, "reasoningText", "signature", inner_path), f"{inner_path}.reasoningText.text")


def _read_guarded(keys: Json, path: str, inner_path: str) -> Piece:
    """Content that a guardrail checks. The model reads it like any other."""
    kind = "image" if "image" in keys else "text"
    unread(keys, frozenset({kind}), inner_path)
    if kind == "image":
        return _read_media(kind, object_at(keys[kind], f"{inner_path}.image"), path, f"{inner_path}.image")
    return Part("text", path, _text_under(keys, "text", "qualifiers", inner_path))


def _text_under(keys: Json, key: str, beside: str, path: str) -> str:
    inner = object_at(keys.get(key), f"{path}.{key}")
    unread(inner, frozenset({"text", beside}), f"{path}.{key}")
    return text_at(inner, "text", f"{path}.{key}")


def _read_cited(keys: Json, path: str, inner_path: str) -> Piece:
    unread(keys, frozenset({"content"}), inner_path)
    return Part("text", path, "".join(openai_chat.texts_in(keys.get("content", ()), f"{inner_path}.content")))


def _read_media(medium: str, keys: Json, path: str, inner_path: str) -> Piece:
    unread(keys, frozenset({"format", "source"}), inner_path)
    source = object_at(keys.get("source"), f"{inner_path}.source")
    key = "bytes" if "bytes" in source else "s3Location"
    unread(source, frozenset({key}), f"{inner_path}.source")
    if key == "bytes":
        return media_part(medium, inline(source[key], f"{medium}/{keys.get('format')}"), path)
    location = keys_of(source.get(key))
    if location is None:
        raise ChatTemplateError(f"{inner_path}.source has neither bytes nor an s3Location.")
    unread(location, frozenset({"uri", "bucketOwner"}), f"{inner_path}.source.s3Location")
    return media_part(medium, text_at(location, "uri", f"{inner_path}.source.s3Location"), path)


# By the key of a block. Each takes what stands under it, the path of the block, and that of the key.
READERS: dict[str, Callable[[Json, str, str], Piece]] = {
    "toolUse": _read_call,
    "toolResult": _read_result,
    "reasoningContent": _read_reasoning,
    "guardContent": _read_guarded,
    "citationsContent": _read_cited,
    "cachePoint": lambda keys, path, inner_path: None,
    "document": lambda keys, path, inner_path: other_part("document", {"document": keys}, path),
    "searchResult": lambda keys, path, inner_path: other_part("search_result", keys, path),
}
