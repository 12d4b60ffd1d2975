"""transformers' `tojson`: what `json.dumps` gives, sooner."""

import functools
import json
from collections.abc import Callable
from json.encoder import c_make_encoder, encode_basestring, encode_basestring_ascii  # type: ignore[attr-defined]
from typing import Any

import msgspec

JSON_OPTIONS = {"ensure_ascii": False, "indent": None, "separators": None, "sort_keys": False}
_encode = msgspec.json.Encoder().encode


class FrozenDict(dict[str, Any]):
    """A mapping that nobody changes, at any depth, so that its JSON text can be kept."""

    __slots__ = ("_has_floats", "_json")
    _has_floats: bool
    _json: tuple[tuple[Any, ...], str] | None


def frozen(mapping: dict[str, Any], has_floats: bool) -> FrozenDict:
    result = FrozenDict(mapping)
    result._has_floats = has_floats
    result._json = None
    return result


def to_json(
    value: Any, ensure_ascii: Any = False, indent: Any = None, separators: Any = None, sort_keys: Any = False
) -> str:
    return to_json_with(value, (ensure_ascii, indent, separators, sort_keys))


def to_json_with(value: Any, options: tuple[Any, ...]) -> str:
    """`options` are in the order of `JSON_OPTIONS`."""
    if type(value) is not FrozenDict:
        return _dump(value, type(value) is not str, *options)
    kept = value._json
    if kept is None or kept[0] != options:
        kept = value._json = (options, _dump(value, value._has_floats, *options))
    return kept[1]


def _dump(value: Any, has_floats: bool, ensure_ascii: Any, indent: Any, separators: Any, sort_keys: Any) -> str:
    if separators is None and (indent is None or (type(indent) is int and indent > 0)):
        try:
            # msgspec spells everything but floats as the standard library does, which indents in pure Python.
            if has_floats or ensure_ascii or sort_keys:
                text = "".join(_encoder(ensure_ascii, sort_keys)(value, 0))
                return text if indent is None else msgspec.json.format(text, indent=indent)
            compact = _encode(value)
            return (compact if type(value) is str else msgspec.json.format(compact, indent=indent or 0)).decode()
        except (msgspec.MsgspecError, TypeError, UnicodeError):
            # It refuses NaN, half of a surrogate pair and keys such as null, which the standard library writes.
            pass
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)


@functools.lru_cache(4)
def _encoder(ensure_ascii: Any, sort_keys: Any) -> Callable[[Any, int], list[str]]:
    """The C encoder that `json.dumps` builds anew on each call."""
    escape = encode_basestring_ascii if ensure_ascii else encode_basestring
    return c_make_encoder(None, json.JSONEncoder().default, escape, None, ": ", ", ", bool(sort_keys), False, True)
