"""One row's cells by their role, and the rule that none which has a role goes unused."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from chat_templating.errors import ChatTemplateError
from chat_templating.messages import BODY_KEYS, Message, is_message, to_dict
from chat_templating.training.readers.cells import Cell, is_blank, is_chat, texts_in
from chat_templating.training.readers.columns import EXPECTED, REQUESTS, RowMapping, field_name, suggested_role
from chat_templating.training.readers.logs import logged_reply

# In a `reasoning` column these say how the model was run.
_SETTINGS = frozenset({"on", "off", "true", "false", "yes", "no", "none", "minimal", "low", "medium", "high"})
_NUMBER = re.compile(r"\s*[-+]?\d[\d.,]*\s*")
# With these names a column may as well hold something else.
_OPTIONAL_ROLES = ("label", "transcript")
_OF_THE_REPLY = ("response", "reasoning", "tool_calls", "chosen", "rejected")


class Row:
    """Each cell is taken once. What is left at the end is either harmless, or an error."""

    def __init__(self, values: Mapping[Any, Any], mapping: RowMapping) -> None:
        self._values, self._mapping = values, mapping
        self._by_role: dict[str | None, list[Cell]] = {}
        self._taken: dict[str, str] = {}
        # Of a column that the caller reaches into, only those items count.
        entered = self._add_paths() if mapping.paths else ()
        for name, value in values.items():
            if not entered or field_name(name) not in entered:
                self._add(str(name), value, mapping.role_of(name))

    def _add_paths(self) -> set[str]:
        entered = set()
        for path, role in self._mapping.paths.items():
            if path not in self._values and (value := value_at(self._values, path)) is not None:
                self._add(path, value, role)
                entered.add(field_name(path.partition(".")[0]))
        return entered

    def _add(self, name: str, value: Any, role: str | None) -> None:
        # Arrow fills in null for every column that only other rows have, and pandas NaN.
        if value is None or role == "dropped" or (type(value) is float and value != value):
            return
        if (role == "input" or field_name(name) in REQUESTS) and self._is_request(value):
            for key, item in value.items():
                path, mapping = f"{name}.{key}", self._mapping
                self._add(path, item, mapping.role_of(path) or mapping.role_of(key))
            return
        if role != "media" and hasattr(value, "tolist"):
            value = value.tolist()
        if (role == "reasoning" and _is_setting(value)) or (role == "choices" and _are_sampling_options(value)):
            role = None
        self._by_role.setdefault(role, []).append(Cell(name, value))

    def _is_request(self, value: Any) -> bool:
        keys = value if type(value) is not str and isinstance(value, Mapping) else ()
        return any(self._mapping.role_of(key) in ("messages", "input") for key in keys)

    def peek(self, role: str) -> Cell | None:
        """The first filled cell with this role."""
        for cell in self._by_role.get(role, ()):
            if not is_blank(cell.value):
                return cell
        return None

    def take(self, role: str, *, or_blank: bool = False) -> Cell | None:
        """The one filled cell with this role."""
        cells = self._by_role.pop(role, None)
        if cells is None:
            return None
        filled = [cell for cell in cells if not is_blank(cell.value)] or (cells[:1] if or_blank else [])
        if not filled:
            return None
        for other in filled[1:]:
            if other.value != filled[0].value:
                raise _two_for_one_role(filled[0].name, other.name, role)
        self._taken[role] = filled[0].name
        return filled[0]

    def take_all(self, role: str) -> list[Cell]:
        return [cell for cell in self._by_role.pop(role, ()) if not is_blank(cell.value)]

    def others(self) -> list[Cell]:
        """The cells whose names have no role."""
        return self._by_role.get(None, [])

    def take_cell(self, cell: Cell) -> None:
        """Take a cell that is used for what it holds, whatever its name."""
        self._by_role = {role: [other for other in cells if other is not cell] for role, cells in self._by_role.items()}
        self._taken[cell.name] = cell.name

    def has_no_shape(self) -> ChatTemplateError:
        names = [
            f"`{name}`" + (" (empty)" if value is None or is_blank(value) else "")
            for name, value in self._values.items()
        ]
        return ChatTemplateError(f"The row has {', '.join(names[:12]) or 'no fields'}. {EXPECTED}")

    def passed_over(self, chats: list[list[Message]]) -> Iterator[str]:
        """The names of the cells that are left. Raises if one holds what should have become part of the `chats`."""
        for role, cells in self._by_role.items():
            for cell in cells:
                if is_blank(cell.value):
                    continue
                meant = None if role in _OPTIONAL_ROLES else role or _seeming_role(cell)
                if meant and not _only_repeats(cell, meant, chats):
                    raise self._unused(cell, meant, is_guess=role is None)
                if not self._mapping.is_kept(cell.name):
                    yield cell.name

    def _unused(self, cell: Cell, role: str, is_guess: bool) -> ChatTemplateError:
        name, drop = cell.name, f"or pass it over with `--drop-column {cell.name}`"
        if role == "choices":
            return ChatTemplateError(
                f"`{name}` would be lost. Add it to the prompt, one item a line, "
                f"with `--column {name}=context`, {drop}."
            )
        if is_guess:
            rival = f" and `--drop-column {self._taken[role]}`" if role in self._taken else ""
            return ChatTemplateError(
                f"`{name}` seems to hold the row's {role}, which would be lost. "
                f"Use it with `--column {name}={role}`{rival}, {drop}."
            )
        used = " and ".join(f"`{taken}`" for taken in self._taken.values())
        return ChatTemplateError(
            f"`{name}` has no place beside {used}, so it would be lost. "
            f"Give it another role with `--column {name}=ROLE`, {drop}."
        )


def notes_beside(used: str, values: Mapping[Any, Any], mapping: RowMapping) -> tuple[str, ...] | None:
    """What `Row.passed_over` would give for the other columns, if one look shows that none can matter. Else None."""
    notes = []
    for name, value in values.items():
        if name == used or value is None:
            continue
        if mapping.role_of(name) is not None or not _is_note(name, value):
            return None
        if value == value and not is_blank(value) and not mapping.is_kept(name):
            notes.append(name)
    return tuple(notes)


def _is_note(name: Any, value: Any) -> bool:
    """Such as an id, a score or the name of a source."""
    if type(name) is not str or name in BODY_KEYS or suggested_role(name):
        return False
    return type(value) in (int, float, bool) or (type(value) is str and not value.lstrip().startswith(("[", "{")))


def value_at(values: Any, path: str) -> Any:
    """The value of a column in any spelling, or of a path into one, such as "info.id" or "turns.0"."""
    if isinstance(values, Mapping) and path in values:
        return values[path]
    value = values
    for step in path.split("."):
        value = Cell(step, value).perhaps_structured()
        if isinstance(value, Mapping):
            value = next((item for key, item in value.items() if field_name(key) == field_name(step)), None)
        elif isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            return None
    return value


def _is_setting(value: Any) -> bool:
    return isinstance(value, Mapping | bool) or (isinstance(value, str) and value.strip().lower() in _SETTINGS)


def _are_sampling_options(value: Any) -> bool:
    """A request to Ollama has its temperature and the like under `options`."""
    return isinstance(value, Mapping) and not any(isinstance(item, str | Mapping) for item in value.values())


def _seeming_role(cell: Cell) -> str | None:
    """What a column of an unknown name seems to hold, by its value or by the last word of its name."""
    if _is_note(*cell):
        return None
    value = cell.perhaps_structured()
    if is_chat(value):
        return "messages"
    if is_message(value) or logged_reply(cell) or (cell.name == "content" and isinstance(value, list)):
        return "response"
    if isinstance(value, list) and value and _is_tool(value[0]):
        return "tools"
    items = value if isinstance(value, list) else [value]
    # Scores and counts have such names too, as in `score_rejected`.
    has_words = any(isinstance(item, str) and not _NUMBER.fullmatch(item) for item in items)
    return suggested_role(cell.name) if has_words and not _is_setting(value) else None


def _is_tool(value: Any) -> bool:
    function = value.get("function") or value if isinstance(value, Mapping) else None
    if not isinstance(function, Mapping) or "name" not in function:
        return False
    return any(function.get(key) is not None for key in ("parameters", "input_schema", "inputSchema"))


def _only_repeats(cell: Cell, role: str, chats: list[list[Message]]) -> bool:
    """Whether the chats have every text of the cell, as where `prompt` repeats the first message."""
    if role in _OF_THE_REPLY:
        chats = [chat[-1:] for chat in chats if chat and chat[-1].role == "assistant"]
    said = "\0".join(text for chat in chats for message in chat for text in texts_in(to_dict(message)))
    if isinstance(cell.value, str) and cell.value.strip() in said:
        return True
    return all(text.strip() in said for text in texts_in(cell.perhaps_structured()))


def _two_for_one_role(first: str, second: str, role: str) -> ChatTemplateError:
    other_roles = {"prompt": "`system` or `context`", "response": "`reasoning` or `rejected`"}
    example = f", such as {other_roles[role]}" if role in other_roles else ""
    return ChatTemplateError(
        f"Both `{first}` and `{second}` are filled, and each would be the row's {role}. "
        f"Give one of them another role with `--column NAME=ROLE`{example}, or pass it over with `--drop-column NAME`."
    )
