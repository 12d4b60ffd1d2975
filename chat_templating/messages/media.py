"""Images, sound and video. Nothing is opened or decoded: a part only says where its medium is."""

from collections.abc import Collection

from chat_templating.messages.keys import NO_CONTENT, held_elsewhere, is_empty, keys_of, unknown_key
from chat_templating.messages.model import Json, Part
from chat_templating.messages.pieces import WEIGHT_KEYS, other_part, weight_of
from chat_templating.messages.plain import MEDIA, plain

# The types that OpenAI Chat, its imitators and transformers give to media.
MEDIA_TYPES = {
    **{medium: medium for medium in MEDIA},
    **{f"{medium}_url": medium for medium in MEDIA},
    **{f"input_{medium}": medium for medium in MEDIA},
    "image_pil": "image",
}
# Keys that say how to load a medium. So does any number, such as `fps` or `max_pixels`.
_SETTINGS = frozenset({"type", "detail", "format", "mime_type", "media_type", "source_type", "uuid", "transformations"})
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


def source_key(keys: Json, medium: str) -> str | None:
    """The key under which a part holds its medium."""
    for key in (medium, f"{medium}_url", f"input_{medium}", f"{medium}_pil", "url", "path", "base64", "data", "value"):
        if not is_empty(keys.get(key)):
            return key
    return None


def read_media(keys: Json, kind: str, path: str, keeps: Collection[str]) -> Part:
    """A medium of OpenAI, transformers or LangChain. It keeps its keys, which templates and processors read."""
    medium = MEDIA_TYPES[kind]
    key = source_key(keys, medium)
    if key is None and keys.get("file_id"):
        raise held_elsewhere(f"{path}.file_id")
    _check_settings(keys, key, path, keeps)
    source = None if key is None else _source(keys, key, medium, path)
    fields = {name: plain(value) for name, value in keys.items() if name not in WEIGHT_KEYS}
    # The Responses API's `input_image` is the one type here that no template knows.
    fields["type"] = medium if kind == "input_image" else kind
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
        if not (isinstance(value, (int, float)) or is_empty(value) or (key in keeps and key != "text")):
            raise unknown_key(path, key)
