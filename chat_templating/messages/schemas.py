"""JSON Schema from what is written another way: Gemini's `Schema`, and pydantic's classes."""

from functools import lru_cache
from typing import Any

from chat_templating.errors import ChatTemplateError
from chat_templating.messages.keys import keys_of
from chat_templating.messages.model import Json
from chat_templating.messages.plain import plain

_MAX_DEPTH = 32
_GEMINI_NAMES = {
    "ref": "$ref",
    "defs": "$defs",
    "any_of": "anyOf",
    "additional_properties": "additionalProperties",
    **{f"{end}_{what}": end + what.title() for end in ("min", "max") for what in ("items", "length", "properties")},
}
# Gemini's client sorts the keys. Templates print them, and models know them in this order.
_ORDER = {key: rank for rank, key in enumerate(("type", "description", "enum", "items", "properties", "required"))}
_NAMED_SCHEMAS = ("properties", "$defs")
_SCHEMAS = ("items", "anyOf", "oneOf", "allOf", "prefixItems", "additionalProperties")


def from_gemini(given: Any, path: str, depth: int = 0) -> Any:
    if depth > _MAX_DEPTH:
        raise ChatTemplateError(f"{path} holds itself, or nests deeper than the limit of {_MAX_DEPTH}.")
    if isinstance(given, (list, tuple)):
        return [from_gemini(item, path, depth + 1) for item in given]
    keys = keys_of(given)
    if keys is None:
        return plain(given, path)
    schema: Json = {}
    for name, value in keys.items():
        key = _GEMINI_NAMES.get(name, name)
        if key in _NAMED_SCHEMAS and (named := keys_of(value)) is not None:
            schema[key] = {plain(name): from_gemini(item, path, depth + 1) for name, item in named.items()}
        elif key in _SCHEMAS:
            schema[key] = from_gemini(value, path, depth + 1)
        elif key not in ("property_ordering", "propertyOrdering"):
            schema[key] = plain(value, path)
    if isinstance(reference := schema.get("$ref"), str):
        schema["$ref"] = reference.replace("#/defs/", "#/$defs/")
    if not isinstance(kind := schema.get("type"), str) or not kind.isupper():
        return schema
    schema["type"] = kind.lower()
    if next(iter(schema)) != "type":
        schema = dict(sorted(schema.items(), key=lambda item: _ORDER.get(item[0], len(_ORDER))))
    if kind == "TYPE_UNSPECIFIED":
        del schema["type"]
    return schema


def from_class(model: type, path: str) -> Json:
    """The name, description and parameters of the tool that a pydantic class describes."""
    try:
        function: Json = plain(_described(model), path)
    except (TypeError, RuntimeError) as error:
        raise ChatTemplateError(f"{path}: {model.__name__} has no JSON schema. {error}") from None
    return function


# pydantic takes ten times as long as a whole call.
@lru_cache(maxsize=256)
def _described(model: Any) -> Json:
    schema = model.model_json_schema()
    # A class that refers to itself stands among its own definitions.
    if "$ref" in schema:
        schema |= schema["$defs"][schema.pop("$ref").rpartition("/")[2]]
    function = {"name": schema.pop("title", model.__name__)}
    if "description" in schema:
        function["description"] = schema.pop("description")
    return function | {"parameters": _tidied(schema, "")}


def _tidied(schema: Any, name: str) -> Any:
    """In the usual order, and without the titles that pydantic makes up from names."""
    if isinstance(schema, list):
        return [_tidied(item, "") for item in schema]
    if not isinstance(schema, dict):
        return schema
    tidied: Json = {}
    for key in sorted(schema, key=lambda key: _ORDER.get(key, len(_ORDER))):
        value = schema[key]
        if key in _NAMED_SCHEMAS:
            tidied[key] = {name: _tidied(item, name) for name, item in value.items()}
        elif key != "title" or value not in (name, name.title().replace("_", " ").strip()):
            tidied[key] = _tidied(value, "") if key in _SCHEMAS else value
    return tidied
