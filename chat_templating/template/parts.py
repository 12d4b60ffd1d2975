"""Content that is not a string, as the template reads it."""

import json
from typing import Any

from chat_templating.errors import ChatTemplateError, DroppedInputError
from chat_templating.messages.plain import MEDIA, without_nulls
from chat_templating.messages.roles import standard_role
from chat_templating.template.profile import Profile
from chat_templating.template.profile.probes import Message, text_part

_TEXT_KINDS = ("text", "input_text", "output_text")
_REASONING_KINDS = ("reasoning", "thinking")
_PART_KINDS = (*_TEXT_KINDS, *MEDIA, "image_url", "input_image", "input_audio", "audio_url", "video_url", "file")


def adapt_content(message: Message, role: str, path: str, profile: Profile, allow_dropped: bool) -> None:
    """Change `message`, which is our copy. Parts that are reasoning or calls move to their own fields."""
    content = message["content"]
    if not profile.works:
        return
    if isinstance(content, dict) and content.get("type") in _PART_KINDS and role != "tool":
        content = [content]
    if not is_parts(content, role):
        shape = "object" if isinstance(content, dict) else "list" if isinstance(content, (list, tuple)) else "number"
        if not profile.accepts(role, shape):
            message["content"] = profile.content(role, json.dumps(content, ensure_ascii=False))
        return
    parts = []
    for index, given in enumerate(content):
        part = _normal_part(given, f"{path}.content[{index}]")
        kept = part if part["type"] == "text" else _place(part, message, role, profile)
        if kept is not None:
            parts += [kept] * bool(kept)
        elif not allow_dropped:
            raise DroppedInputError(
                f"This template has no place for {path}.content[{index}], a part of type {part['type']!r} in a "
                f"{role} message. Use a model that takes it, remove it, or pass allow_dropped=True."
            )
    only_text = all(part["type"] == "text" for part in parts)
    if only_text and not (parts and profile.accepts(role, "parts" if len(parts) > 1 else "part")):
        message["content"] = profile.content(role, "".join(part["text"] for part in parts))
    else:
        message["content"] = parts


def is_parts(content: Any, role: str) -> bool:
    """A tool may also return a list as data."""
    if not isinstance(content, (list, tuple)):
        return False
    if standard_role(role) != "tool":
        return True
    return bool(content) and all(isinstance(part, dict) and part.get("type") in _PART_KINDS for part in content)


def _normal_part(part: Any, path: str) -> dict[str, Any]:
    if isinstance(part, str):
        return text_part(part)
    if isinstance(part, dict):
        part = without_nulls(part)
        kind = part.get("type") or next((key for key in _PART_KINDS if key in part), None)
        text = part.get("text", part.get("value", part.get("content")))
        if kind in _TEXT_KINDS and isinstance(text, str):
            return part | text_part(text)
        if isinstance(kind, str) and kind not in _TEXT_KINDS:
            return part | {"type": kind}
    raise ChatTemplateError(f"{path} is no content part. Write text as {{'type': 'text', 'text': '...'}}.")


def _place(part: dict[str, Any], message: Message, role: str, profile: Profile) -> dict[str, Any] | None:
    """The part to keep, an empty one if it found a place elsewhere, or None if there is no place for it."""
    kind = part["type"]
    keys = tuple(part)
    is_media = any(medium in kind for medium in MEDIA)
    # Some templates write the text of any part, so the type itself must be one that they name.
    if (is_media or profile.mentions(kind)) and profile.accepts_part(role, kind, keys):
        return part
    for medium in MEDIA:
        if medium in kind and profile.accepts_part(role, medium, keys):
            return part | {"type": medium}
    value = next((part[key] for key in (kind, "text", "value") if key in part), None)
    if kind == "refusal" and isinstance(value, str):
        return text_part(value)
    if kind in _REASONING_KINDS and role == "assistant" and isinstance(value, str):
        message["reasoning_content"] = f"{message.get('reasoning_content', '')}{value}"
        return {}
    if kind == "tool_call" and role == "assistant" and value is not None:
        message["tool_calls"] = [*message.get("tool_calls", ()), *calls_in(value, "a tool_call part")]
        return {}
    return None


def calls_in(value: Any, path: str) -> list[Any]:
    """The calls that a data set wrote as one value: an object, a list of them, or either as JSON text."""
    if isinstance(value, str):
        try:
            value = json.loads(value)
        except ValueError as error:
            raise ChatTemplateError(f"{path} should be a tool call in JSON, but is not valid JSON: {error}") from None
    calls = value if isinstance(value, (list, tuple)) else [value]
    return [
        {"type": "function", "function": call} if isinstance(call, dict) and "function" not in call else call
        for call in calls
    ]
