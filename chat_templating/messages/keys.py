"""The keys of a mapping or of an SDK's object, and the rule that none of them is lost."""

import dataclasses
import json
import math
from collections.abc import Collection, Mapping
from typing import Any

from chat_templating.errors import ChatTemplateError
from chat_templating.messages.model import Json
from chat_templating.messages.plain import plain

# Keys of a part, a call or a tool that hold nothing for a model to read. docs/messages.md lists them.
NO_CONTENT = frozenset(
    {
        # Bookkeeping
        *("id", "index", "status", "caller", "created_by", "async", "async_", "extras", "provider_specific_fields"),
        *("part_metadata", "scheduling", "will_continue"),
        # How a medium is named or loaded
        *("display_name", "media_resolution", "media_processing", "transformations"),
        # Caching
        *("cache_control", "prompt_cache_breakpoint"),
        # What only the vendor can read
        *("signature", "thought_signature", "encrypted_content", "extra_content"),
        # Notes on the text beside them, and parsed copies of it
        *("annotations", "citations", "logprobs", "parsed", "parsed_arguments", "parsed_output", "partial_json"),
        # How a server offers or checks a tool
        *("strict", "allowed_callers", "defer_loading", "eager_input_streaming", "behavior"),
    }
)
# Each trainer's way to say how much of a message or a part is learned.
WEIGHT_KEYS = frozenset({"weight", "loss", "loss_weight", "train", "kto_tag"})
_to_json = json.JSONEncoder(ensure_ascii=False).encode


def all_keys_of(value: Any) -> Mapping[str, Any] | None:
    """What a mapping, a pydantic model or a dataclass holds, one level deep. None for anything else."""
    if type(value) is dict:
        return value
    if hasattr(value, "__pydantic_fields_set__") and not isinstance(value, type):
        extra = value.__pydantic_extra__
        return value.__dict__ | extra if extra else value.__dict__
    if isinstance(value, Mapping):
        return value
    if isinstance(value, type):
        return None
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value.model_dump() if callable(getattr(value, "model_dump", None)) else None


def keys_of(value: Any) -> Json | None:
    """`all_keys_of` without the nulls that SDKs and Arrow fill in. It may be the caller's own dict: only read it."""
    if type(value) is dict:
        for item in value.values():
            if item is None:
                break
        else:
            return value
    elif type(value) is str or (value := all_keys_of(value)) is None:
        return None
    return {key: item for key, item in value.items() if item is not None}


def object_at(value: Any, path: str) -> Json:
    """`keys_of` something that must have keys."""
    keys = keys_of(value)
    if keys is None:
        raise ChatTemplateError(f"{path} must be a mapping, not a {type(value).__name__}.")
    return keys


def text_at(keys: Json, key: str, path: str) -> str:
    value = keys.get(key)
    if isinstance(value, str):
        return value if type(value) is str else str.__str__(value)
    problem = "is missing" if value is None else f"must be text, not a {type(value).__name__}"
    raise ChatTemplateError(f"{path}.{key} {problem}.")


def label_at(keys: Json, key: str, path: str) -> str | None:
    """An optional name or id, which data sets also write as a number."""
    value = keys.get(key)
    if value is None or type(value) is str:
        return value
    value = plain(value, f"{path}.{key}")
    if is_nan(value):
        return None
    return str(value) if type(value) is int else text_at({key: value}, key, path)


def is_nan(value: object) -> bool:
    """pandas fills a missing cell with NaN."""
    return isinstance(value, float) and math.isnan(value)


def is_empty(value: object) -> bool:
    if isinstance(value, (str, list, tuple, dict)):
        return not value
    # pandas holds a row's lists as arrays.
    return value is None or (type(value).__module__ == "numpy" and getattr(value, "size", None) == 0)


def unread(keys: Json, read: frozenset[str], path: str, keeps: Collection[str] = ()) -> Json | None:
    """The keys beyond `read` that the template reads. Any other that holds content is an error."""
    if read.issuperset(keys):
        return None
    kept = {}
    for key, value in keys.items():
        if key in read or key in NO_CONTENT or is_empty(value) or (key in WEIGHT_KEYS and value == 1):
            continue
        if key not in keeps:
            raise unknown_key(path, key)
        kept[key] = plain(value, f"{path}.{key}")
    return kept or None


def unknown_key(path: str, key: str) -> ChatTemplateError:
    return ChatTemplateError(
        f"{path}.{key} is not a key that is read there, so what it holds would be lost. Move or remove it."
    )


def no_part(path: str) -> ChatTemplateError:
    return ChatTemplateError(f"{path} is no content part. Write text as {{'type': 'text', 'text': '...'}}.")


def held_elsewhere(path: str) -> ChatTemplateError:
    return ChatTemplateError(
        f"{path} points to content that a server holds, so it cannot reach the prompt. Pass the content itself."
    )


def json_text(value: object, path: str) -> str:
    """A tool's data, as an OpenAI client would send it."""
    try:
        return _to_json(value)
    except (TypeError, ValueError, RecursionError):
        return _to_json(plain(value, path))
