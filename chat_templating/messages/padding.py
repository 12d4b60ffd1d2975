"""Arrow gives each object the keys of all the others, filled with null. This tells those nulls from real ones."""

from collections.abc import Sequence
from typing import Any

from chat_templating.messages.model import Json, function_of
from chat_templating.messages.pieces import ARGUMENT_KEYS
from chat_templating.messages.references import alternatives

# Under these keys of a JSON schema, null is a value.
_NULLABLE_KEYS = frozenset({"default", "const", "example", "examples"})


def drop_nulls(value: Any, except_under: frozenset[str] = frozenset()) -> Any:
    if isinstance(value, list):
        return [drop_nulls(item, except_under) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: item if key in except_under else drop_nulls(item, except_under)
        for key, item in value.items()
        if item is not None or key in except_under
    }


def unpadded_tool(tool: Json) -> Json:
    """`tool` is our copy. A null where no schema has one shows that all of its nulls are padding."""
    function = function_of(tool)
    if drop_nulls(function.get("parameters"), _NULLABLE_KEYS) != function.get("parameters"):
        unpadded: Json = drop_nulls(tool)
        return unpadded
    for key in ("description", "parameters"):
        if key in function and function[key] is None:
            del function[key]
    return tool


def unpadded_item(value: Any) -> Any:
    """An item that is known to be Arrow's. Its own keys stay, and so do arguments, which their schema decides."""
    if not isinstance(value, dict):
        return value
    return {key: item if _is_arguments(key, value) else _unpadded_inside(item) for key, item in value.items()}


def _unpadded_inside(value: Any) -> Any:
    if isinstance(value, list):
        return [_unpadded_inside(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {key: item for key, item in unpadded_item(value).items() if item is not None}


def _is_arguments(key: str, owner: Json) -> bool:
    return key in ARGUMENT_KEYS and "name" in owner


def is_from_arrow(items: Sequence[Any]) -> bool:
    """Whether all messages have the same keys, and the first has `tool_calls: None`."""
    first = items[0]
    if not isinstance(first, dict) or first.get("tool_calls", ()) is not None:
        return False
    return all(isinstance(other, dict) and other.keys() == first.keys() for other in items)


def holds_null(value: Any) -> bool:
    if isinstance(value, dict):
        return any(item is None or holds_null(item) for item in value.values())
    return isinstance(value, list) and any(map(holds_null, value))


def unpadded_arguments(value: Any, schema: Any, from_arrow: bool) -> Any:
    """Without the nulls that `schema` rules out. Where it says nothing, nulls stay unless they are `from_arrow`."""
    return _unpadded(value, schema, schema if isinstance(schema, dict) else {}, from_arrow)


def _unpadded(value: Any, schema: Any, root: Json, from_arrow: bool) -> Any:
    if not isinstance(value, (dict, list)):
        return value
    forms = alternatives(schema, root)
    if isinstance(value, list):
        items = next((form["items"] for form in forms if "items" in form), None)
        return [_unpadded(item, items, root, from_arrow) for item in value]
    objects = [form for form in forms if isinstance(form.get("properties"), dict)]
    properties = {name: form["properties"][name] for form in objects for name in form["properties"]}
    required = [name for form in objects if isinstance(form.get("required"), list) for name in form["required"]]
    is_open = not objects or any(form.get("additionalProperties") for form in objects)

    def is_real(name: str) -> bool:
        if name in properties:
            return name in required or _allows_null(properties[name], root)
        return is_open and not from_arrow

    return {
        name: _unpadded(item, properties.get(name), root, from_arrow)
        for name, item in value.items()
        if item is not None or is_real(name)
    }


def _allows_null(schema: Any, root: Json) -> bool:
    forms = alternatives(schema, root)
    types = [name for form in forms if "type" in form for name in _listed(form["type"])]
    values = [value for form in forms if "enum" in form for value in _listed(form["enum"])]
    if "null" in types or "any" in types or None in values or not (types or values):
        return True
    return any(form.get("nullable") or form.get("default", "") is None for form in forms)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
