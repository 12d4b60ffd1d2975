"""Giving a call's arguments the types that the tool's schema declares."""

from collections.abc import Mapping, Sequence
from typing import Any

from chat_templating.replies.literals import RELAXED, MalformedCall
from chat_templating.template.profile import Profile
from chat_templating.template.tools import adapt_tools, function_of, serialize

_TYPE_NAMES = {
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
    type(None): "null",
}


class Untyped(str):
    """A value from a format that writes the number 7 and the string "7" alike."""


def parameter_schemas(tools: Sequence[Any] | None, profile: Profile) -> dict[str, Mapping[str, Any]]:
    """The schema of each tool's parameters, by the tool's name."""
    schemas = {}
    for function in map(function_of, adapt_tools(tools or (), profile, serialize(tools or ()))):
        if isinstance(function.get("name"), str):
            parameters = function.get("parameters")
            schemas[function["name"]] = parameters if isinstance(parameters, Mapping) else {}
    return schemas


def typed_arguments(arguments: Mapping[str, Any], parameters: Mapping[str, Any]) -> dict[str, Any]:
    properties = parameters.get("properties")
    declared = properties if isinstance(properties, Mapping) else {}
    return {key: _typed(value, _types(declared.get(key), parameters)) for key, value in arguments.items()}


def _typed(value: Any, types: set[str]) -> Any:
    """Read text as the value that it spells, if the schema wants one. Text that fits no declared type stays text."""
    if not isinstance(value, str):
        return value
    if not isinstance(value, Untyped) and (not types or "string" in types):
        return value
    text = value.strip()
    try:
        parsed, end = RELAXED.read(text, 0)
    except MalformedCall:
        return str(value)
    if isinstance(parsed, float) and parsed.is_integer() and "integer" in types and "number" not in types:
        parsed = int(parsed)
    kind = _TYPE_NAMES[type(parsed)]
    fits = not types or kind in types or (kind == "integer" and "number" in types)
    # Models write null for a parameter that they leave out, whatever its type.
    fits = fits or (parsed is None and "string" not in types)
    return parsed if fits and end == len(text) and kind != "string" else str(value)


def _types(schema: Any, root: Mapping[str, Any], depth: int = 0) -> set[str]:
    """The JSON types that `schema` allows; empty if it does not say."""
    if not isinstance(schema, Mapping) or depth > 8:
        return set()
    declared = schema.get("type") or [_TYPE_NAMES.get(type(choice)) for choice in schema.get("enum") or ()]
    types = {name for name in (declared if isinstance(declared, list) else [declared]) if name in _TYPE_NAMES.values()}
    choices = [choice for union in ("anyOf", "oneOf", "allOf") for choice in schema.get(union) or ()]
    for choice in (*choices, _referenced(schema, root)):
        types |= _types(choice, root, depth + 1)
    return types | {"null"} if types and schema.get("nullable") else types


def _referenced(schema: Mapping[str, Any], root: Mapping[str, Any]) -> Any:
    reference = schema.get("$ref")
    if not isinstance(reference, str) or not reference.startswith("#/"):
        return None
    target: Any = root
    for step in reference[2:].split("/"):
        target = target.get(step) if isinstance(target, Mapping) else None
    return target
