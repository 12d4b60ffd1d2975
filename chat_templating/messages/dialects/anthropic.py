"""Anthropic's Messages API. Its messages look like OpenAI's, and its blocks say what they are."""

from collections.abc import Collection

from chat_templating.messages.keys import held_elsewhere, label_at, object_at, unread
from chat_templating.messages.media import inline, media_part
from chat_templating.messages.model import Call, Json, Message, Part
from chat_templating.messages.pieces import Draft, new_call, qualified

_CALL_KEYS = frozenset({"type", "id", "name", "input", "toolset_name"})
_RESULT_KEYS = frozenset({"type", "tool_use_id", "content", "is_error", "toolset_name"})
_IMAGE_KEYS = frozenset({"type", "source", "transformations"})


def read_call(keys: Json, path: str, keeps: Collection[str]) -> Call:
    name = qualified(keys.get("name"), keys.get("toolset_name"))
    call = new_call(name, keys.get("input"), path, label_at(keys, "id", path))
    call.labels = unread(keys, _CALL_KEYS, path, keeps)
    return call


def read_result(keys: Json, path: str, keeps: Collection[str]) -> Draft:
    unread(keys, _RESULT_KEYS, path)
    message = Message("tool", None, path, call_id=label_at(keys, "tool_use_id", path))
    failed = bool(keys.get("is_error")) or keys.get("status") == "failed"
    return Draft(message, keys.get("content", ""), failed=failed, always_parts=True)


def read_redacted(keys: Json, path: str, keeps: Collection[str]) -> None:
    """Encrypted reasoning, which only the vendor can read."""
    unread(keys, frozenset({"type", "data"}), path)


def read_image(keys: Json, path: str) -> Part:
    unread(keys, _IMAGE_KEYS, path)
    source = object_at(keys["source"], f"{path}.source")
    if "file_id" in source:
        raise held_elsewhere(f"{path}.source.file_id")
    key = "url" if "url" in source else "data"
    unread(source, frozenset({"type", "media_type", key}), f"{path}.source")
    return media_part(
        "image", source["url"] if key == "url" else inline(source.get(key), source.get("media_type")), path
    )
