"""One row of a data set, in any of the shapes that people store, to typed messages."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from chat_templating.errors import ChatTemplateError
from chat_templating.messages import BODY_KEYS, ChatRequest, Json, Message, Tool, open_request, read_tools
from chat_templating.template.profile.switches import THINKING_SWITCH
from chat_templating.training.readers.cells import Cell, describe, is_blank
from chat_templating.training.readers.columns import EXPECTED, NO_MAPPING, RowMapping
from chat_templating.training.readers.message_keys import KeyReader
from chat_templating.training.readers.row import Row
from chat_templating.training.readers.shapes import ChatReader
from chat_templating.training.readers.weights import weight_in
from chat_templating.training.readers.xlam import with_json_schema


@dataclass(slots=True)
class Example:
    """What one row of a data set holds."""

    messages: list[Message]
    """Each has its position in this list as its `index`. Replies that are only part of the prompt have weight 0."""
    rejected: list[Message] | None = None
    """The other whole chat of a preference pair, where `messages` is the chosen one."""
    tools: list[Json] | None = None
    documents: list[Any] | None = None
    variables: Json = field(default_factory=dict)
    """For the template."""
    media: Json = field(default_factory=dict)
    """The values of columns such as `images`, by the column's name."""
    passed_over: tuple[str, ...] = ()
    """The filled columns that play no part, and such keys within a column."""


def read_example(
    values: Any,
    mapping: RowMapping = NO_MAPPING,
    *,
    keeps: Collection[str] = frozenset(),
    learn_prompt: bool = False,
    from_arrow: bool = False,
) -> Example | None:
    """Read a row of any known shape. None if it is marked as not to be trained on.

    Args:
        values: A mapping of columns, or a bare list of messages.
        mapping: The caller's names for columns and speakers.
        keeps: The names that the template mentions, as for `read_messages`.
        learn_prompt: Leave the weights of the replies within a prompt as they are.
        from_arrow: The row came out of an Arrow table, which pads objects with nulls.
    """
    row = open_row(values, mapping)
    if _is_unwanted(row):
        return None
    example = example_of(row, mapping, keeps=keeps, learn_prompt=learn_prompt, from_arrow=from_arrow)
    example.passed_over += tuple(row.passed_over([example.messages, example.rejected or []]))
    return example


def open_row(values: Any, mapping: RowMapping) -> Row:
    if isinstance(values, list):
        return Row({"messages": values}, mapping)
    if not isinstance(values, Mapping):
        raise ChatTemplateError(f"The row is {describe(values)}. {EXPECTED}")
    return Row(values, mapping)


def example_of(
    row: Row,
    mapping: RowMapping,
    *,
    keeps: Collection[str] = frozenset(),
    learn_prompt: bool = False,
    from_arrow: bool = False,
) -> Example:
    """Take from `row` what makes up the example. What remains in it is not looked at."""
    request = _settings(row)
    tools = read_tools(request.tools, request.tools_path) if request.tools else []
    _add_tools(tools, row.take_all("tools"))
    example = Example([], variables=request.variables)
    if documents := row.take("documents"):
        example.documents = _decoded(documents, list) or None
    example.media = {cell.name: cell.value for cell in row.take_all("media") if cell.value != "[]"}

    reader = ChatReader(row, mapping, tools, keeps, learn_prompt, from_arrow)
    chats = reader.chats()
    systems = [row.take("system"), None if request.system is None else Cell(request.system_path, request.system)]
    for system in filter(None, systems):
        chats = [reader.with_system(chat, system) for chat in chats]
    if any(message.labels for chat in chats for message in chat):
        keys = KeyReader(mapping, keeps)
        chats = [list(map(keys.read, chat)) for chat in chats]
        _add_tools(tools, keys.tools)
        example.passed_over = tuple(keys.passed_over)
    if variables := row.take("chat_template_kwargs"):
        for name, item in _decoded(variables, dict).items():
            cell = Cell(f"{variables.name}.{name}", item)
            if item is None or mapping.role_of(cell.name) == "dropped":
                continue
            example.variables[str(name)] = item
            # A variable that was meant for another model's template may hold the system text or the tools.
            if keeps and name not in keeps and name != THINKING_SWITCH and not is_blank(item):
                if loss := row.loss_of(cell, chats):
                    raise ChatTemplateError(loss)
                example.passed_over += (cell.name,)
    example.tools = [tool.schema for tool in tools] or None
    example.messages = numbered(chats[0])
    example.rejected = numbered(chats[1]) if len(chats) > 1 else None
    return example


def _add_tools(tools: list[Tool], cells: list[Cell]) -> None:
    for cell in cells:
        listed = read_tools(list(map(with_json_schema, _decoded(cell, list))), cell.name)
        tools += [tool for tool in listed if tool not in tools]


def _settings(row: Row) -> ChatRequest:
    """The columns that only a request body has, such as Bedrock's `toolConfig`."""
    body: Json = {}
    for cell in row.others():
        if (key := cell.name.rpartition(".")[2]) in BODY_KEYS and not _is_only_a_note(key, cell):
            body[key] = cell.value
            row.take_cell(cell)
    return open_request(body | {"messages": []}) if body else ChatRequest([])


def _is_only_a_note(key: str, cell: Cell) -> bool:
    """As in `reasoning: "on"`, which no API reads."""
    return key in ("reasoning", "thinking") and isinstance(cell.value, str)


def _decoded(cell: Cell, kind: type) -> Any:
    value = cell.structured()
    if value is None:
        return kind()
    if not isinstance(value, kind):
        raise ChatTemplateError(f"`{cell.name}` must be {describe(kind())}, but it is {describe(value)}.")
    return value


def numbered(messages: list[Message]) -> list[Message]:
    """The messages may come from several columns, and one item may have become several."""
    for at, message in enumerate(messages):
        message.index = at
    return messages


def _is_unwanted(row: Row) -> bool:
    """Whether the row is switched off as a whole, as the undesirable half of KTO data is."""
    if label := row.peek("label"):
        spelling = str(label.value).strip().lower()
        if spelling in ("0", "0.0", "no", "n", "f"):
            raise ChatTemplateError(
                f"`{label.name}` is {label.value!r}, which may be a class or may mark a bad reply. Leave such rows out "
                f"with `--column {label.name}=weight`, or train on them with `--drop-column {label.name}`."
            )
        if spelling == "false":
            return True
        if spelling == "true":
            row.take("label")
    return any(weight_in(cell, cell.name) == 0 for cell in row.take_all("weight"))
