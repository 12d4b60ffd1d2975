"""Giving a call's arguments the types that the tool's schema declares."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from chat_templating.messages import Json, read_tools
from chat_templating.messages.references import alternatives
from chat_templating.replies.parsing.literals import MalformedCall, literal_at
from chat_templating.replies.syntax import Notation

RELAXED = Notation(bare_keys=True)
_TYPE_NAMES = {
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
    type(None): "null",
}


class Schema:
    """What is declared of one value. Where nothing is, it allows anything."""

    def __init__(self, schemas: Sequence[Any] = (), root: Any = None) -> None:
        """`root` is what local references start from."""
        self._root = root
        self._choices = [choice for schema in schemas for choice in alternatives(schema, root)]
        # The JSON types that it allows; empty if it does not say.
        self.types = {name for choice in self._choices for name in _types(choice)}
        if self.types and any(choice.get("nullable") for choice in self._choices):
            self.types.add("null")

    @property
    def allows_text(self) -> bool:
        return not self.types or "string" in self.types

    @property
    def requires_arguments(self) -> bool:
        return any(choice.get("required") for choice in self._choices)

    def declares(self, key: str) -> bool:
        return any(key in properties for properties in self._properties)

    def lacks(self, key: str) -> bool:
        """Whether it declares keys, but neither this one nor that others are welcome."""
        is_open = any(choice.get("additionalProperties") for choice in self._choices)
        return any(self._properties) and not is_open and not self.declares(key)

    def of_key(self, key: str) -> "Schema":
        return Schema([properties.get(key) for properties in self._properties], self._root)

    def of_items(self) -> "Schema":
        return Schema([choice.get("items") for choice in self._choices], self._root)

    def typed(self, value: Any) -> Any:
        """A value whose notation tells strings apart. A string is read only where none is allowed."""
        return self.spelled_by(value) if isinstance(value, str) and not self.allows_text else value

    def spelled_by(self, text: str) -> Any:
        """The value that `text` spells, if it has a type that is allowed. Otherwise the text."""
        solid = text.strip()
        try:
            value, end = literal_at(solid, 0, RELAXED)
        except MalformedCall:
            return text
        if isinstance(value, float) and value.is_integer() and "integer" in self.types and "number" not in self.types:
            value = int(value)
        kind = _TYPE_NAMES[type(value)]
        fits = kind in self.types or (kind == "integer" and "number" in self.types)
        # Models write null for a parameter that they leave out, whatever its type.
        fits = fits or (value is None and "string" not in self.types)
        # With no schema, "(1, 2)" is more often text than a tuple.
        fits = fits or (not self.types and solid[0] != "(")
        return value if fits and end == len(solid) and kind != "string" else text

    @property
    def _properties(self) -> list[Json]:
        return [choice["properties"] for choice in self._choices if isinstance(choice.get("properties"), dict)]


def _types(schema: Json) -> list[str]:
    declared = schema.get("type") or [_TYPE_NAMES.get(type(choice)) for choice in schema.get("enum") or ()]
    return [name for name in (declared if isinstance(declared, list) else [declared]) if name in _TYPE_NAMES.values()]


class Toolbox:
    """The tools that a reply may call. They are read when first needed, since most replies call none."""

    def __init__(self, tools: Sequence[Any] | None) -> None:
        self._tools = tools
        self.is_given = bool(tools)

    @cached_property
    def parameters(self) -> dict[str, Any]:
        """Each tool's parameters, by its name."""
        functions = [tool.function for tool in read_tools(self._tools)]
        return {each["name"]: each.get("parameters") for each in functions if isinstance(each.get("name"), str)}

    def declares(self, name: str) -> bool:
        return name in self.parameters

    def may_call(self, name: str) -> bool:
        return not self.is_given or name in self.parameters

    def schema_of(self, name: str) -> Schema:
        parameters = self.parameters.get(name)
        return Schema([parameters], parameters)
