"""Images, sound and video. Nothing is opened or decoded: a part only says where its medium is."""

from collections.abc import Collection

from chat_templating.messages.keys import NO_CONTENT, WEIGHT_KEYS, held_elsewhere, is_empty, keys_of, unknown_key
from chat_templating.messages.model import MEDIA, Json, Part
from chat_templating.messages.pieces import other_part, weight_of
from chat_templating.messages.plain import plain

# The types that OpenAI Chat, its imitators and transformers give to media.
MEDIA_TYPES = {
    **{medium: medium for medium in MEDIA},
    **{f"{medium}_url": medium for medium in MEDIA},
    **{f"input_{medium}": medium for medium in MEDIA},
}
# Keys that say how to load a medium. So does any that holds only numbers, such as `fps` or `max_pixels`.
_SETTINGS = frozenset({"type", "detail", "format", "mime_type", "media_type", "source_type", "uuid"})
_URL_SAFE = str.maketrans("-_", "+/")


def inline(data: object, mime_type: object) -> object:
    """Bytes as they are, and base64 text as a data URL."""
    if not isinstance(data, str) or data.startswith(("data:", "http://", "https://")):
        return data
    return f"data:{mime_type or 'application/octet-stream'};base64,{data.translate(_URL_SAFE)}"


def media_part(medium: str, source: object, path: str) -> Part:
    """Another dialect's medium, in transformers' shape."""
    return Part(medium, path, fields={"type": medium, medium: plain(source)}, source=source)


def part_by_mime_type(mime_type: str, source: object, path: str) -> Part:
    medium = mime_type.partition("/")[0].lower()
    if medium in MEDIA:
        return media_part(medium, source, path)
    return other_part("file", {"file": source, "mime_type": mime_type}, path)


def medium_of(kind: str) -> str | None:
    """Servers add types of their own, such as `image_pil`."""
    return MEDIA_TYPES.get(kind) or next((medium for medium in MEDIA if medium in kind), None)


def source_key(keys: Json, kind: str, medium: str) -> str | None:
    """The key under which a part of type `kind` holds its medium."""
    for key in (kind, medium, f"{medium}_url", "url", "path", "base64", "data", "value"):
        if not is_empty(keys.get(key)):
            return key
    return None


def read_media(keys: Json, kind: str, medium: str, path: str, keeps: Collection[str]) -> Part:
    """A medium of OpenAI, transformers or LangChain. It keeps its keys, which templates and processors read."""
    key = source_key(keys, kind, medium)
    if key is None and (keys.get("file_id") or keys.get("source_type") == "id"):
        raise held_elsewhere(f"{path}.{'file_id' if 'file_id' in keys else 'id'}")
    _check_settings(keys, key, path, keeps)
    source = None if key is None else _source(keys, key, medium, path)
    fields = {name: plain(value) for name, value in keys.items() if name not in WEIGHT_KEYS}
    # These two are the Responses API's alone, and no template knows them.
    fields["type"] = medium if kind in ("input_image", "input_video") and kind not in keys else kind
    if key is not None and not isinstance(source, str):
        fields[key] = plain(source)
    return Part(medium, path, fields=fields, source=source, weight=weight_of(keys, path))


def _source(keys: Json, key: str, medium: str, path: str) -> object:
    source = keys[key]
    if isinstance(source, dict) or hasattr(source, "model_dump"):
        path, keys = f"{path}.{key}", keys_of(source) or {}
        inner = next((name for name in ("url", "data", "bytes", "array", "path") if name in keys), None)
        # A data set's decoded sound needs its sampling rate, which stands beside it.
        if inner is None or inner == "array":
            return source
        _check_settings(keys, inner, path, ("path",))
        key, source = inner, keys[inner]
    mime_type = keys.get("mime_type") or (f"{medium}/{keys['format']}" if "format" in keys else None)
    return inline(source, mime_type) if key in ("data", "base64") else source


def _check_settings(keys: Json, source_key: str | None, path: str, keeps: Collection[str]) -> None:
    for key, value in keys.items():
        if key == source_key or key in _SETTINGS or key in NO_CONTENT or key in WEIGHT_KEYS:
            continue
        # Templates mention `text` for the sake of text parts, and pass over that of a medium.
        if not (_holds_only_numbers(plain(value)) or (key in keeps and key != "text")):
            raise unknown_key(path, key)


def _holds_only_numbers(value: object) -> bool:
    if isinstance(value, (dict, list, tuple)):
        return all(map(_holds_only_numbers, value.values() if isinstance(value, dict) else value))
    return not value or isinstance(value, (int, float))
