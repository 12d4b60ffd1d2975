"""Templates see plain data only: callers' objects may have methods that write files."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from chat_templating.engine import JSON_SCALARS, FrozenDict, traced
from chat_templating.errors import ChatTemplateError
from chat_templating.messages.model import MEDIA

_MAX_DEPTH = 64


def plain(value: Any, path: str = "", depth: int = 0) -> Any:
    """A copy of `value` made of JSON's types.

    What has no such form, such as an image, becomes its type's name. With a `path`, which says that `value` is meant to
    be read, that is an error outside of media parts.
    """
    kind = type(value)
    if kind is str or kind in JSON_SCALARS:
        return value
    if depth > _MAX_DEPTH:
        raise ChatTemplateError(f"The input holds itself, or nests deeper than the limit of {_MAX_DEPTH}.")
    depth += 1
    if isinstance(value, (list, tuple)):
        items = [plain(item, path, depth) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if isinstance(value, Mapping):
        path = "" if path and _is_media_part(value) else path
        if path and any(isinstance(key, tuple) for key in value):
            raise ChatTemplateError(f"{path} has a tuple as a key, which JSON cannot write.")
        return {plain(key, path, depth): plain(item, path, depth) for key, item in value.items()}
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, (int, float)):
        return int(value) if isinstance(value, int) else float(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return plain({field.name: getattr(value, field.name) for field in dataclasses.fields(value)}, path, depth)
    if callable(getattr(value, "model_dump", None)) and not isinstance(value, type):
        return plain(value.model_dump(), path, depth)
    # numpy's scalars, and the flat arrays in which pandas holds a row's lists.
    if kind.__module__ == "numpy" and hasattr(value, "ndim"):
        # Outside of what is read, an array of numbers is a sound.
        is_list = value.ndim == 1 and (bool(path) or value.dtype.kind in "OU")
        if value.ndim == 0 or is_list:
            return plain(value.tolist(), path, depth)
    if path:
        raise ChatTemplateError(f"{path} holds a {kind.__name__}, which has no form as text or JSON. Convert it first.")
    return f"<{kind.__name__}>"


def _is_media_part(mapping: Mapping[Any, Any]) -> bool:
    kind = mapping.get("type")
    names = [kind] if isinstance(kind, str) else [key for key in mapping if isinstance(key, str)]
    return any(medium in name for name in names for medium in (*MEDIA, "file"))


def collect_strings(value: Any, strings: list[str], depth: int = 0) -> bool:
    """Add each string and key in `value` to `strings`. False, perhaps halfway, if `value` is not plain data."""
    kind = type(value)
    if kind is dict or kind is FrozenDict:
        items = [*value, *value.values()]
    elif kind is list or kind is tuple:
        items = value
    else:
        items = [value]
    for item in items:
        kind = type(item)
        if kind is str:
            strings.append(item)
        elif kind not in JSON_SCALARS and (
            item is value or depth > _MAX_DEPTH or not collect_strings(item, strings, depth + 1)
        ):
            return False
    return True


def unshared(text: str) -> str:
    """An equal string that nothing else refers to, so that its identity can prove that it was written."""
    return (text + " ")[:-1] if len(text) > 1 else traced(text, None)


def without(mapping: dict[str, Any], key: str) -> dict[str, Any]:
    return {name: value for name, value in mapping.items() if name != key}


def without_nulls(mapping: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in mapping.items() if value is not None}
