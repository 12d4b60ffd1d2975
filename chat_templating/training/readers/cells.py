"""The value in one column of one row."""

import ast
import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from chat_templating.errors import ChatTemplateError
from chat_templating.messages import STANDARD_ROLES, is_message, standard_role


class Cell(NamedTuple):
    name: str
    """The column's name as the data has it, or a path such as "request.messages"."""
    value: Any

    def structured(self) -> Any:
        """The value, decoded where a list or an object is stored as JSON, or in the notation that pandas writes."""
        if not isinstance(self.value, str):
            return self.value
        try:
            return json.loads(self.value)
        except (ValueError, RecursionError) as json_error:
            try:
                return ast.literal_eval(self.value.strip())
            except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
                raise ChatTemplateError(f"`{self.name}` is text, but not valid JSON: {json_error}.") from None

    def perhaps_structured(self) -> Any:
        """As `structured`, for a column that may as well hold prose."""
        if not isinstance(self.value, str) or not self.value.lstrip().startswith(("[", "{")):
            return self.value
        try:
            return self.structured()
        except ChatTemplateError:
            return self.value

    def text(self, role: str = "ROLE") -> str:
        """`role` is what the cell is for, which the error repeats in the option that it suggests."""
        if isinstance(self.value, str):
            return self.value
        if isinstance(self.value, list) and len(self.value) == 1 and isinstance(self.value[0], str):
            return self.value[0]
        if isinstance(self.value, int | float):
            return json.dumps(self.value)
        problem = f"`{self.name}` must be text or messages, but it is {describe(self.value)}."
        if (item := self.first_item()) != self.name:
            problem += f" To use one item of it, name that, as in `--column {item}={role}`."
        raise ChatTemplateError(problem)

    def first_item(self) -> str:
        """The path of the first text or number within the value."""
        path, value = self
        while isinstance(value, list | Mapping) and value:
            step = 0 if isinstance(value, list) else next(iter(value))
            path, value = f"{path}.{step}", value[step]
        return path


def is_blank(value: Any) -> bool:
    if isinstance(value, str):
        return not value or value.isspace()
    return isinstance(value, (list, dict)) and not value


def is_chat(value: Any) -> bool:
    # A tool and LangChain's message of a result both have the type "function".
    return isinstance(value, list) and bool(value) and is_message(value[0]) and not is_tools(value)


def speakers_in_text(cell: Cell) -> list[str]:
    """The roles, where the cell is a list of messages written as JSON text, as a database keeps one. Else none."""
    text = cell.value
    if not isinstance(text, str) or not text.startswith("[") or not ("role" in text or "from" in text):
        return []
    value = cell.perhaps_structured()
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        return []
    # Other JSON may have a key "role" too.
    roles = [standard_role(str(item.get("role") or item.get("from"))) for item in value]
    has_texts = all(not item.keys().isdisjoint(("content", "value", "parts", "tool_calls")) for item in value)
    return roles if has_texts and set(roles).issubset(STANDARD_ROLES) else []


def is_tools(value: Any) -> bool:
    first = value[0] if isinstance(value, list) and value else None
    function = first.get("function") or first if isinstance(first, Mapping) else None
    if not isinstance(function, Mapping) or "name" not in function:
        return False
    return any(function.get(key) is not None for key in ("parameters", "input_schema", "inputSchema"))


def texts_in(value: Any) -> Iterator[str]:
    """Each text and number, however deep."""
    if isinstance(value, Mapping | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from texts_in(item)
    elif value is not None:
        yield str(value)


def describe(value: Any) -> str:
    kinds = {str: "text", list: "a list", dict: "an object", bytes: "binary data", type(None): "null"}
    return kinds.get(type(value)) or repr(value)[:40]
