"""Tool schemas and documents as the template reads them."""

import functools
import inspect
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from chat_templating.engine import FrozenDict
from chat_templating.errors import ChatTemplateError
from chat_templating.template.plain import collect_strings, plain, plain_with_strings, without_nulls
from chat_templating.template.profile import Profile

_MAX_CACHED_BYTES = 8192
# Under these keys of a JSON schema, null is a value rather than Arrow's padding.
_NULLABLE_KEYS = frozenset({"default", "const", "example", "examples"})
_serialize = msgspec.msgpack.Encoder().encode


def adapt_tools(tools: Iterable[Any], profile: Profile, strings: list[str]) -> list[dict[str, Any]]:
    """Snapshots of the schemas. Their text is added to `strings`."""
    adapted = []
    shapes = profile.tool_shapes
    for index, tool in enumerate(tools):
        if type(tool) is not dict:
            tool = _as_schema(tool, f"tools[{index}]")
        if type(tool.get("function")) is dict:
            if "nested" not in shapes:
                tool = tool["function"]
        elif "flat" not in shapes and "parameters" in tool:
            tool = {"type": "function", "function": {key: value for key, value in tool.items() if key != "type"}}
        schema, text = _snapshot(tool)
        adapted.append(schema)
        strings.append(text)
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
            f"{path} is a {type(tool).__name__}. A tool is a JSON schema, or a function with type hints and a docstring."
        )
    return schema


def _snapshot(tool: dict[str, Any]) -> tuple[FrozenDict, str]:
    """Requests repeat their tools. The key is the whole content, so a schema changed in place is never stale."""
    try:
        serialized = _serialize(tool)
    except (TypeError, ValueError, OverflowError, RecursionError):
        return _freeze(plain(tool), has_nulls=True)
    return _restore_cached(serialized) if len(serialized) <= _MAX_CACHED_BYTES else _restore(serialized)


def _restore(serialized: bytes) -> tuple[FrozenDict, str]:
    # 0xC0 is MessagePack's null.
    return _freeze(msgspec.msgpack.decode(serialized), has_nulls=b"\xc0" in serialized)


_restore_cached = functools.lru_cache(512)(_restore)


def _freeze(tool: dict[str, Any], has_nulls: bool) -> tuple[FrozenDict, str]:
    if has_nulls and _drop_nulls(tool, _NULLABLE_KEYS) != tool:
        # Arrow gives each object the keys of all the others, `default` among them.
        tool = _drop_nulls(tool, frozenset())
    strings: list[str] = []
    return FrozenDict(plain_with_strings(tool, strings)), "\0".join(strings)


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


def adapt_documents(documents: Iterable[Any], strings: list[str]) -> list[dict[str, Any]]:
    adapted = []
    for index, document in enumerate(plain(list(documents))):
        if not isinstance(document, Mapping):
            raise ChatTemplateError(f"documents[{index}] must be a mapping, such as {{'title': ..., 'text': ...}}.")
        adapted.append(without_nulls(dict(document)))
    collect_strings(adapted, strings)
    return adapted


def function_of(entry: dict[str, Any]) -> dict[str, Any]:
    """The part of a tool or of a call that holds its name, whether it is nested or flat."""
    function = entry.get("function")
    return function if isinstance(function, dict) else entry


def main_text(document: dict[str, Any]) -> Any:
    """The text without which a document counts as left out. Templates differ in the labels that they show."""
    texts = [value for value in document.values() if isinstance(value, str)]
    return document.get("text") or max(texts, key=len, default=None)
