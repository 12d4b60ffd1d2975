"""The value in one column of one row."""

import ast
import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from chat_templating.errors import ChatTemplateError
from chat_templating.messages import is_message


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

    def text(self) -> str:
        if isinstance(self.value, str):
            return self.value
        if isinstance(self.value, int | float):
            return json.dumps(self.value)
        problem = f"`{self.name}` must be text or messages, but it is {describe(self.value)}."
        if isinstance(self.value, list | Mapping) and self.value:
            first = 0 if isinstance(self.value, list) else next(iter(self.value))
            problem += f" To use one item of it, name that, as in `--column {self.name}.{first}=ROLE`."
        raise ChatTemplateError(problem)


def is_blank(value: Any) -> bool:
    if isinstance(value, str):
        return not value or value.isspace()
    return isinstance(value, (list, dict)) and not value


def is_chat(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and is_message(value[0])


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
