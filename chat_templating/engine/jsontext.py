"""transformers' `tojson`: what `json.dumps` gives, sooner."""

import functools
import json
from collections.abc import Callable
from json.encoder import c_make_encoder, encode_basestring, encode_basestring_ascii  # type: ignore[attr-defined]
from typing import Any

import msgspec

_encode_string = msgspec.json.Encoder().encode
JSON_OPTIONS = {"ensure_ascii": False, "indent": None, "separators": None, "sort_keys": False}


class FrozenDict(dict[str, Any]):
    """A mapping that nobody changes, at any depth, so that its JSON text can be kept."""

    _json: tuple[tuple[Any, ...], str] | None = None


def to_json(
    value: Any, ensure_ascii: Any = False, indent: Any = None, separators: Any = None, sort_keys: Any = False
) -> str:
    return to_json_with(value, (ensure_ascii, indent, separators, sort_keys))


def to_json_with(value: Any, options: tuple[Any, ...]) -> str:
    """`options` are in the order of `JSON_OPTIONS`."""
    if type(value) is not FrozenDict:
        return _dump(value, *options)
    kept = value._json
    if kept is None or kept[0] != options:
        kept = value._json = (options, _dump(value, *options))
    return kept[1]


def _dump(value: Any, ensure_ascii: Any, indent: Any, separators: Any, sort_keys: Any) -> str:
    if type(value) is str and not ensure_ascii:
        # The same escapes, several times as fast. It refuses half of a surrogate pair.
        try:
            return _encode_string(value).decode()
        except UnicodeError:
            pass
    if separators is None and (indent is None or (type(indent) is int and indent > 0)):
        text = "".join(_encoder(bool(ensure_ascii), bool(sort_keys))(value, 0))
        if indent is None:
            return text
        # The standard library indents in pure Python. msgspec only moves whitespace, but refuses NaN and surrogates.
        try:
            return msgspec.json.format(text, indent=indent)
        except (msgspec.DecodeError, UnicodeError):
            pass
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)


@functools.cache
def _encoder(ensure_ascii: bool, sort_keys: bool) -> Callable[[Any, int], list[str]]:
    """The C encoder that `json.dumps` builds anew on each call."""
    escape = encode_basestring_ascii if ensure_ascii else encode_basestring
    return c_make_encoder(None, json.JSONEncoder().default, escape, None, ": ", ", ", sort_keys, False, True)
