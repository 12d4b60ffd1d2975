"""xLAM's tools, which list their parameters with Python's types and with no JSON schema around them."""

import re
from collections.abc import Mapping
from typing import Any

from chat_templating.messages import Json

_TYPES = {
    **dict.fromkeys(("str", "string"), "string"),
    **dict.fromkeys(("int", "integer"), "integer"),
    **dict.fromkeys(("float", "number"), "number"),
    **dict.fromkeys(("bool", "boolean"), "boolean"),
    **dict.fromkeys(("list", "tuple", "set", "array"), "array"),
    **dict.fromkeys(("dict", "object"), "object"),
}
# As in "List[int], optional".
_ANNOTATION = re.compile(r"\s*(?P<name>\w*)(?:\[(?P<inner>.*)\])?(?P<notes>.*)", re.DOTALL)
_SCHEMA_KEYS = frozenset({"properties", "$defs", "$ref"})


def with_json_schema(tool: Any) -> Any:
    """The tool with a JSON schema of its parameters. A tool in any other form is returned as it is."""
    parameters = tool.get("parameters") if isinstance(tool, Mapping) else None
    if not isinstance(parameters, Mapping) or not parameters or not _SCHEMA_KEYS.isdisjoint(parameters):
        return tool
    given = {name: spec for name, spec in parameters.items() if spec is not None}
    if not all(isinstance(spec, Mapping) and isinstance(spec.get("type"), str) for spec in given.values()):
        return tool
    schema = {
        "type": "object",
        "properties": {name: _property(spec) for name, spec in given.items()},
        "required": [name for name, spec in given.items() if _is_required(spec)],
    }
    return {"type": "function", "function": {**tool, "parameters": schema}}


def _property(spec: Mapping[str, Any]) -> Json:
    return _schema(spec["type"]) | {key: value for key, value in spec.items() if key not in ("type", "required")}


def _schema(annotation: str) -> Json:
    """A type that JSON has no name for, such as a union, stays as it was written."""
    match = _ANNOTATION.match(annotation)
    assert match is not None
    name, inner = match["name"].lower(), match["inner"]
    if name == "optional" and inner:
        return _schema(inner)
    if name not in _TYPES:
        return {"type": annotation[: match.start("notes")].strip() or annotation}
    schema: Json = {"type": _TYPES[name]}
    if name in ("list", "set") and inner:
        schema["items"] = _schema(inner)
    return schema


def _is_required(spec: Mapping[str, Any]) -> bool:
    if spec.get("required") is not None:
        return bool(spec["required"])
    return "optional" not in spec["type"].lower() and spec.get("default") is None
