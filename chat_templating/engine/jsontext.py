"""transformers' `tojson`: what `json.dumps` gives, sooner."""

import functools
import json
from collections.abc import Callable
from json.encoder import c_make_encoder, encode_basestring, encode_basestring_ascii  # type: ignore[attr-defined]
from typing import Any

import msgspec

JsonWriter = Callable[[Any], str]
# The types of JSON's values that hold no text.
JSON_SCALARS = frozenset({int, float, bool, type(None)})
_encode = msgspec.json.Encoder().encode
_format = msgspec.json.format


class FrozenDict(dict[str, Any]):
    """A mapping that nobody changes, at any depth, so that what is written from it can be kept."""

    __slots__ = ("_has_floats", "_json", "_passages")
    _has_floats: bool
    _json: tuple[JsonWriter | None, str]
    # What loops wrote over a list that starts with this mapping; see `reuse.py`.
    _passages: dict[object, Any]


def frozen(mapping: dict[str, Any], has_floats: bool) -> FrozenDict:
    result = FrozenDict(mapping)
    result._has_floats = has_floats
    result._json = (None, "")
    result._passages = {}
    return result


def to_json(
    value: Any, ensure_ascii: Any = False, indent: Any = None, separators: Any = None, sort_keys: Any = False
) -> str:
    if separators is None and (indent is None or (type(indent) is int and indent > 0)):
        return json_writer(bool(ensure_ascii), indent, bool(sort_keys))(value)
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)


@functools.lru_cache(32)
def json_writer(ensure_ascii: bool = False, indent: int | None = None, sort_keys: bool = False) -> JsonWriter:
    """`json.dumps` builds its C encoder anew on each call, and indents in pure Python."""
    escape = encode_basestring_ascii if ensure_ascii else encode_basestring
    encode = c_make_encoder(None, json.JSONEncoder().default, escape, None, ": ", ", ", sort_keys, False, True)
    # msgspec is faster still, and spells everything but floats in the same way.
    suits_msgspec = not (ensure_ascii or sort_keys)

    def write(value: Any) -> str:
        kind = type(value)
        if kind is FrozenDict and (kept := value._json)[0] is write:
            return kept[1]
        try:
            if suits_msgspec and kind is str:
                return _encode(value).decode()
            if suits_msgspec and kind is FrozenDict and not value._has_floats:
                text = _format(_encode(value), indent=indent or 0).decode()
            else:
                is_frozen_list = kind is list and value and type(value[0]) is FrozenDict
                text = f"[{', '.join(map(write_flat, value))}]" if is_frozen_list else "".join(encode(value, 0))
                text = _format(text, indent=indent) if indent else text
        except (msgspec.MsgspecError, TypeError, UnicodeError):
            # msgspec refuses NaN, half of a surrogate pair and keys such as null.
            text = json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, sort_keys=sort_keys)
        if kind is FrozenDict:
            value._json = (write, text)
        return text

    write_flat = json_writer(ensure_ascii, None, sort_keys) if indent else write
    return write
