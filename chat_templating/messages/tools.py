"""The tools of every dialect, and Python's functions and classes, as JSON schemas."""

import functools
import inspect
from collections.abc import Mapping
from typing import Any

import msgspec

from chat_templating.errors import ChatTemplateError
from chat_templating.messages import schemas
from chat_templating.messages.dialects.gemini import snake_case
from chat_templating.messages.keys import all_keys_of, is_empty, keys_of, object_at, text_at, unknown_key, unread
from chat_templating.messages.model import Json, Tool
from chat_templating.messages.padding import drop_nulls, unpadded_tool
from chat_templating.messages.pieces import qualified
from chat_templating.messages.plain import plain
from chat_templating.messages.request import as_list

# The byte for null in MessagePack. Where it is absent, so is the value.
_NULL = 0xC0
# MessagePack never uses this byte.
_HOLDS_OBJECTS = b"\xc1"
_UNFIT = (TypeError, ValueError, OverflowError, RecursionError)
_encode_plain = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder().decode

# Each dialect's names for the schema of a tool's arguments, and for that of its result.
_OTHER_PARAMETERS = ("input_schema", "inputSchema", "parameters_json_schema", "parametersJsonSchema")
_PARAMETERS = ("parameters", *_OTHER_PARAMETERS)
_RETURNS = ("return", "output_schema", "outputSchema", "response", "response_json_schema", "responseJsonSchema")
_FUNCTION_KEYS = frozenset({"type", "name", "description", "input_examples", *_PARAMETERS, *_RETURNS})
_GEMINI_BUILT_INS = frozenset(
    {
        *("google_search", "google_search_retrieval", "google_maps", "enterprise_web_search", "parallel_ai_search"),
        *("exa_ai_search", "retrieval", "file_search", "url_context", "code_execution", "computer_use", "mcp_servers"),
    }
)
_GROUP_KEYS = _GEMINI_BUILT_INS | {"function_declarations", "tool_spec", "system_tool", "cache_point"}


@functools.lru_cache(64)
def _is_langchain_tool(kind: type) -> bool:
    """pydantic is slow to say that it lacks an attribute."""
    return hasattr(kind, "tool_call_schema")


def _contents_of(value: Any) -> tuple[str, Any]:
    """All that reading takes from an object that is no plain data, marked so that it equals no other tool."""
    kind: type = type(value)
    if _is_langchain_tool(kind):
        return "LangChain", _langchain_fields(value)
    if not hasattr(value, "__pydantic_fields_set__"):
        raise TypeError
    return ("class", schemas.from_class(value, "")) if isinstance(value, type) else ("object", all_keys_of(value))


_encode = msgspec.msgpack.Encoder(enc_hook=_contents_of).encode


def serialize(value: Any) -> bytes | None:
    """All that tools hold now, or None if that cannot be told. Far quicker than walking them in Python."""
    try:
        return _encode_plain(value)
    except _UNFIT:
        pass
    try:
        return _HOLDS_OBJECTS + _encode(value)
    except _UNFIT:
        return None


def read_tools(tools: Any, path: str = "tools", serialized: bytes | None = None) -> list[Tool]:
    """Read tools in any dialect, functions with type hints and a docstring, pydantic classes and LangChain's tools.

    `serialized` is `serialize(tools)`, for a caller who has that already.
    """
    if serialized is None:
        tools = as_list(tools, path)
        serialized = serialize(tools)
    if serialized is not None and serialized.startswith(_HOLDS_OBJECTS):
        serialized = None
    may_be_padded = serialized is None or _NULL in serialized
    read: list[Tool] = []
    for index, given in enumerate(tools if serialized is None else _decode(serialized)):
        tool_path = f"{path}[{index}]"
        if type(tools[index]) is not dict:
            read += _read_tool(tools[index], tool_path)
        elif serialized is not None and type(given.get("function")) is dict:
            read.append(Tool(given, tool_path))
        else:
            read += _read_tool(given, tool_path)
    if may_be_padded:
        for tool in read:
            tool.schema = unpadded_tool(tool.schema)
    return read


def _read_tool(given: Any, path: str) -> list[Tool]:
    if isinstance(given, Tool):
        return [Tool(plain(given.schema), given.path)]
    if inspect.isfunction(given) or inspect.ismethod(given):
        return [Tool(_from_function(given, path), path)]
    if isinstance(given, type) and hasattr(given, "model_json_schema"):
        return [_nested(schemas.from_class(given, path), path)]
    if type(given) is not dict and hasattr(given, "tool_call_schema"):
        return [_from_langchain(given, path)]
    keys = keys_of(given)
    if keys is None:
        raise ChatTemplateError(
            f"{path} is a {type(given).__name__}, not a JSON schema or a function with type hints and a docstring."
        )
    kind = keys.get("type")
    if "function" in keys:
        return [
            Tool(plain(given, path) if isinstance(keys["function"], (dict, str)) else _without_unset(keys, path), path)
        ]
    if kind == "namespace":
        return _from_namespace(keys, path)
    if "custom" in keys:
        unread(keys, frozenset({"type", "custom"}), path)
        return [_from_custom(object_at(keys["custom"], f"{path}.custom"), path)]
    if kind == "function" or not keys.keys().isdisjoint(_OTHER_PARAMETERS):
        return [_from_flat(keys, path)]
    if kind == "custom":
        return [_from_custom(keys, path)]
    if kind is None and "name" not in keys and not _GROUP_KEYS.isdisjoint(map(snake_case, keys)):
        return _from_group(keys, path)
    if kind is None and (_has_gemini_types(keys) or not isinstance(given, Mapping)):
        return [_from_flat(keys, path, is_gemini=True)]
    return [Tool(plain(given if isinstance(given, dict) else keys, path), path)]


def _nested(function: Json, path: str) -> Tool:
    return Tool({"type": "function", "function": function}, path)


def _without_unset(keys: Json, path: str) -> Json:
    """An SDK's object has a null for each field that the caller did not set."""
    schema: Json = plain(keys | {"function": object_at(keys["function"], f"{path}.function")}, path)
    return {"type": "function"} | schema


def _has_gemini_types(keys: Json) -> bool:
    return (keys_of(keys.get("parameters")) or {}).get("type") == "OBJECT"


def _from_function(function: Any, path: str) -> Json:
    from transformers.utils import chat_template_utils

    try:
        return chat_template_utils.get_json_schema(function)
    except (chat_template_utils.DocstringParsingException, chat_template_utils.TypeHintParsingException) as error:
        raise ChatTemplateError(f"{path}: {error}") from None


def _langchain_fields(tool: Any) -> tuple[str, str, Any]:
    return tool.name, tool.description, tool.tool_call_schema


def _from_langchain(tool: Any, path: str) -> Tool:
    name, description, schema = _langchain_fields(tool)
    if isinstance(schema, dict):
        parameters = {key: value for key, value in schema.items() if key not in ("title", "description")}
    else:
        parameters = schemas.from_class(schema, path)["parameters"]
    return _from_flat({"name": name, "description": description, "parameters": parameters}, path)


def _from_flat(keys: Json, path: str, is_gemini: bool = False) -> Tool:
    """A function of the Responses API, Anthropic, Gemini, Bedrock or MCP."""
    unread(keys, _FUNCTION_KEYS, path)
    function: Json = {"name": text_at(keys, "name", path)}
    if "description" in keys:
        function["description"] = text_at(keys, "description", path)
    for name, spellings in (("parameters", _PARAMETERS), ("return", _RETURNS), ("input_examples", ("input_examples",))):
        for key in spellings:
            if key not in keys or (name in function and is_empty(keys[key])):
                continue
            if function.get(name):
                raise unknown_key(path, key)
            is_gemini_schema = is_gemini and key in ("parameters", "response")
            function[name] = (schemas.from_gemini if is_gemini_schema else plain)(keys[key], f"{path}.{key}")
    return _nested(function, path)


def _from_custom(keys: Json, path: str) -> Tool:
    """OpenAI's tool that takes free text. Templates know only arguments, so the text is the argument `input`."""
    unread(keys, frozenset({"type", "name", "description", "format"}), path)
    text = {"type": "string", "description": "The input, as free text."}
    form = object_at(keys.get("format", {}), f"{path}.format")
    if "grammar" in form:
        unread(form, frozenset({"type", "grammar"}), f"{path}.format")
        form = object_at(form["grammar"], f"{path}.format.grammar")
    unread(form, frozenset({"type", "syntax", "definition"}), f"{path}.format")
    if "definition" in form:
        text["description"] = f"The input, which must match this {form.get('syntax')} grammar:\n{form['definition']}"
    parameters = {"type": "object", "properties": {"input": text}, "required": ["input"]}
    return _from_flat(
        {key: keys[key] for key in ("name", "description") if key in keys} | {"parameters": parameters}, path
    )


def _from_namespace(keys: Json, path: str) -> list[Tool]:
    """Templates know no groups, so each tool takes its group's name and description before its own."""
    unread(keys, frozenset({"type", "name", "description", "tools"}), path)
    tools = read_tools(keys.get("tools"), f"{path}.tools")
    for tool in tools:
        function = tool.function
        function["name"] = qualified(function.get("name"), text_at(keys, "name", path))
        if keys.get("description"):
            function["description"] = (
                f"{text_at(keys, 'description', path)}\n\n{function.get('description', '')}".strip()
            )
    return tools


def _from_group(keys: Json, path: str) -> list[Tool]:
    """An entry of Gemini or Bedrock, whose keys say what it holds."""
    tools: list[Tool] = []
    for key, value in keys.items():
        inner_path, name = f"{path}.{key}", snake_case(key)
        if name == "function_declarations":
            for index, function in enumerate(as_list(value, inner_path)):
                function_path = f"{inner_path}[{index}]"
                tools.append(_from_flat(object_at(function, function_path), function_path, is_gemini=True))
        elif name == "tool_spec":
            tools.append(_from_bedrock(object_at(value, inner_path), inner_path))
        elif name in _GEMINI_BUILT_INS or name == "system_tool":
            settings = drop_nulls(plain(value))
            tools.append(
                Tool({"type": name} | (settings if isinstance(settings, dict) else {name: settings}), inner_path)
            )
        elif name != "cache_point":
            raise unknown_key(path, key)
    return tools


def _from_bedrock(keys: Json, path: str) -> Tool:
    schema = object_at(keys.get("inputSchema"), f"{path}.inputSchema")
    unread(schema, frozenset({"json"}), f"{path}.inputSchema")
    return _from_flat(keys | {"inputSchema": schema.get("json", {})}, path)
