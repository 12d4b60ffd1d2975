"""Tool schemas and documents as the template reads them."""

import inspect
from collections.abc import Sequence
from typing import Any

import msgspec

from chat_templating.engine import frozen
from chat_templating.errors import ChatTemplateError
from chat_templating.messages.plain import plain
from chat_templating.template.profile import Profile

# Under these keys of a JSON schema, null is a value rather than Arrow's padding.
_NULLABLE_KEYS = frozenset({"default", "const", "example", "examples"})
# Bytes that start these values in MessagePack. Where one is absent, so is the value.
_NULL, _FLOAT = 0xC0, 0xCB
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder().decode


def serialize(value: Any) -> bytes | None:
    """All that `value` holds now, or None if it is not plain data. Far quicker than walking it in Python."""
    try:
        return _encode(value)
    except (TypeError, ValueError, OverflowError, RecursionError):
        return None


def adapt_tools(tools: Sequence[Any], profile: Profile, serialized: bytes | None) -> list[dict[str, Any]]:
    """Copies of the schemas that share nothing with the caller's. `serialized` is `serialize(tools)`."""
    adapted: list[dict[str, Any]] = []
    shapes = profile.tool_shapes
    may_be_padded = serialized is None or _NULL in serialized
    has_floats = serialized is None or _FLOAT in serialized
    for index, tool in enumerate(tools if serialized is None else _decode(serialized)):
        if serialized is None or type(tool) is not dict:
            tool = _as_schema(tool, f"tools[{index}]")
        if may_be_padded:
            tool = _without_padding(tool)
        if type(tool.get("function")) is dict:
            if "nested" not in shapes:
                tool = tool["function"]
        elif "flat" not in shapes and "parameters" in tool:
            tool = {"type": "function", "function": {key: value for key, value in tool.items() if key != "type"}}
        adapted.append(frozen(tool, has_floats))
    return adapted


def _as_schema(tool: Any, path: str) -> dict[str, Any]:
    if inspect.isfunction(tool) or inspect.ismethod(tool):
        from transformers.utils import chat_template_utils as schemas

        try:
            return schemas.get_json_schema(tool)
        except (schemas.DocstringParsingException, schemas.TypeHintParsingException) as error:
            raise ChatTemplateError(f"{path}: {error}") from None
    schema = plain(tool)
    if not isinstance(schema, dict):
        raise ChatTemplateError(
            f"{path} is a {type(tool).__name__}, not a JSON schema or a function with type hints and a docstring."
        )
    return schema


def _without_padding(tool: dict[str, Any]) -> dict[str, Any]:
    """Arrow gives each object the keys of all the others, and so puts null where no schema has it."""
    function = function_of(tool)
    if _drop_nulls(function.get("parameters"), _NULLABLE_KEYS) != function.get("parameters"):
        return drop_nulls(tool)
    for key in ("description", "parameters"):
        if key in function and function[key] is None:
            del function[key]
    return tool


def _drop_nulls(value: Any, except_under: frozenset[str]) -> Any:
    if isinstance(value, list):
        return [_drop_nulls(item, except_under) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: item if key in except_under else _drop_nulls(item, except_under)
        for key, item in value.items()
        if item is not None or key in except_under
    }


def drop_nulls(value: Any) -> Any:
    return _drop_nulls(value, frozenset())


def function_of(entry: dict[str, Any]) -> dict[str, Any]:
    """The part of a tool or of a call that holds its name, whether it is nested or flat."""
    function = entry.get("function")
    return function if isinstance(function, dict) else entry
