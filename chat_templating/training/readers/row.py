"""One row's cells by their role, and the rule that none which has a role goes unused."""

import shlex
from collections.abc import Mapping
from typing import Any

from chat_templating.errors import ChatTemplateError
from chat_templating.messages import MEDIA, Message, to_dict
from chat_templating.training.readers.cells import Cell, is_blank, is_chat, is_tools, texts_in
from chat_templating.training.readers.columns import EXPECTED, REQUESTS, RowMapping, field_name
from chat_templating.training.readers.guesses import (
    is_note,
    is_setting,
    likely_role,
    option_label,
    seeming_role,
    tools_within,
)

# With these names a column may as well hold something else.
_OPTIONAL_ROLES = ("label", "transcript")
_DOUBTFUL_ROLES = frozenset({"reasoning", "choices", "transcript"})
_OF_THE_REPLY = ("response", "reasoning", "tool_calls", "chosen", "rejected")


class Row:
    """Each cell is taken once. What is left at the end is either harmless, or an error."""

    def __init__(self, values: Mapping[Any, Any], mapping: RowMapping) -> None:
        self._values, self._mapping = values, mapping
        self._by_role: dict[str | None, list[Cell]] = {}
        self._taken: dict[str, str] = {}
        self._not_reached: list[str] = []
        entered = self._add_paths() if mapping.paths else {}
        for name, value in values.items():
            role = mapping.role_of(name)
            if entered and field_name(name) in entered:
                self._add_the_rest(Cell(str(name), value), role, entered[field_name(name)])
            else:
                self._add(str(name), value, role)

    def _add_paths(self) -> dict[str, set[str]]:
        """Gives each column that the caller reaches into, with the items that are reached."""
        entered: dict[str, set[str]] = {}
        for path, role in self._mapping.paths.items():
            if path not in self._values and (value := value_at(self._values, path)) is not None:
                self._add(path, value, role)
                column, item, *_ = map(field_name, path.split("."))
                entered.setdefault(column, set()).add(item)
        return entered

    def _add_the_rest(self, cell: Cell, role: str | None, reached: set[str]) -> None:
        """The caller has looked into this column, so its other items need no more than a place in the summary."""
        value = cell.perhaps_structured()
        items = value.items() if isinstance(value, Mapping) else enumerate(value)
        rest = {key: item for key, item in items if field_name(key) not in reached}
        if role == "chat_template_kwargs":
            self._add(cell.name, rest, role)
        elif role != "dropped":
            filled = (key for key, item in rest.items() if item is not None and not is_blank(item))
            self._not_reached += (f"{cell.name}.{key}" for key in filled)

    def _add(self, name: str, value: Any, role: str | None) -> None:
        # Arrow fills in null for every column that only other rows have, and pandas NaN.
        if value is None or role == "dropped" or (type(value) is float and value != value):
            return
        if (role == "input" or field_name(name) in REQUESTS) and (request := self._as_request(Cell(name, value))):
            for key, item in request.items():
                path, mapping = f"{name}.{key}", self._mapping
                self._add(path, item, mapping.role_of(path) or mapping.role_of(key))
            return
        if role != "media" and hasattr(value, "tolist"):
            value = value.tolist()
        cell = Cell(name, value)
        if role in _DOUBTFUL_ROLES and _holds_something_else(cell, role):
            role = None
        self._by_role.setdefault(role, []).append(cell)

    def _as_request(self, cell: Cell) -> Mapping[Any, Any] | None:
        # A text under `input` is a prompt, even if it is JSON.
        value = cell.perhaps_structured() if field_name(cell.name) in REQUESTS else cell.value
        if type(value) is str or not isinstance(value, Mapping):
            return None
        return value if any(self._mapping.role_of(key) in ("messages", "input") for key in value) else None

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
        cells = self._by_role.pop(role, None)
        filled = [cell for cell in cells if not is_blank(cell.value)] if cells else []
        if filled and role in ("tools", "media"):
            self._taken[role] = filled[0].name
        return filled

    def others(self) -> list[Cell]:
        """The cells whose names have no role."""
        return self._by_role.get(None, [])

    def take_cell(self, cell: Cell) -> None:
        """Take a cell that is used for what it holds, whatever its name."""
        self._by_role = {role: [other for other in cells if other is not cell] for role, cells in self._by_role.items()}
        self._taken[cell.name] = cell.name

    def null_reply(self) -> str | None:
        """The name of a column for the reply that is null."""
        nulls = (name for name, value in self._values.items() if value is None)
        return next((str(name) for name in nulls if self._mapping.role_of(name) == "response"), None)

    def has_no_shape(self) -> ChatTemplateError:
        names = [
            f"`{name}`" + (" (empty)" if value is None or is_blank(value) else "")
            for name, value in self._values.items()
        ]
        return ChatTemplateError(f"The row has {', '.join(names[:12]) or 'no fields'}. {EXPECTED}{self._advice()}")

    def _advice(self) -> str:
        """The options that would give the row a shape, or else what it lacks."""
        has_prompt, has_reply = self.peek("prompt") or self.peek("input"), self.peek("response") or self.peek("choices")
        if has_prompt and not has_reply and self.null_reply():
            return " Here the reply is null."
        guesses: dict[str | None, str] = {}
        for cell in (*self.others(), *self._by_role.get("context", ())):
            if not is_blank(cell.value):
                guesses.setdefault(likely_role(cell), cell.name)
        wanted = [] if has_prompt else ["messages" if "messages" in guesses else "prompt"]
        if not has_reply and (wanted != ["messages"] or "response" in guesses):
            wanted.append("response")
        if wanted and all(role in guesses for role in wanted):
            options = [_column(guesses[role], role) for role in (*wanted, "reasoning") if role in guesses]
            return f" Here that may be `{' '.join(options)}`."
        if has_reply and not has_prompt:
            return " Here a reply seems to lack its prompt. If another file has the prompts, join the two first."
        return ""

    def passed_over(self, chats: list[list[Message]]) -> list[str]:
        """The names of the cells that are left. Raises if one holds what should have become part of the `chats`."""
        names, losses = self._not_reached, {}
        for role, cells in self._by_role.items():
            for cell in cells:
                if is_blank(cell.value):
                    continue
                if role not in _OPTIONAL_ROLES and (loss := self.loss_of(cell, chats, role)):
                    losses[cell.name] = loss
                elif not self._mapping.is_kept(cell.name):
                    names.append(cell.name)
        if len(losses) > 1:
            first, *others = losses
            also = ", ".join(f"`{name}`" for name in others)
            raise ChatTemplateError(
                f"{losses[first]} {also} would be lost too. To pass over all of them, use `{_drop(*losses)}`."
            )
        if losses:
            raise ChatTemplateError(*losses.values())
        return names

    def loss_of(self, cell: Cell, chats: list[list[Message]], role: str | None = None) -> str | None:
        """What to tell the caller, if the cell has or seems to have a role, and holds what the `chats` lack."""
        if role is None and is_note(*cell):
            return None
        drop = f"or pass it over with `{_drop(cell.name)}`"
        meant = role or self._seeming_role(cell, chats)
        if not meant and "tools" not in self._taken and (tools := tools_within(cell)):
            cell, meant = tools, "tools"
        if not meant or _only_repeats(cell, meant, chats):
            return None
        name = cell.name
        if meant == "choices":
            columns = [cell] if role else self._options()
            options = " ".join(_column(column.name, "context") for column in columns)
            return f"`{name}` would be lost. Add it to the prompt, one item a line, with `{options}`, {drop}."
        is_too_late = meant == "response" and meant not in self._taken and chats[0][-1].role == "assistant"
        if role is None and not is_too_late:
            rival = f" {_drop(self._taken[meant])}" if meant in self._taken and meant != "tools" else ""
            return (
                f"`{name}` seems to hold the row's {meant}, which would be lost. "
                f"Use it with `{_column(name, meant)}{rival}`, {drop}."
            )
        used = " and ".join(f"`{taken}`" for taken in self._taken.values())
        return (
            f"`{name}` has no place beside {used}, so it would be lost. "
            f"Give it another role with `{_column(name, 'ROLE')}`, {drop}."
        )

    def _seeming_role(self, cell: Cell, chats: list[list[Message]]) -> str | None:
        """Some names raise no suspicion where the row has what they suggest, as `image_url` beside `image`."""
        role = seeming_role(cell)
        if role == "media":
            return None if role in self._taken or _has_media(chats) else role
        if role == "tools" and role in self._taken:
            return role if is_tools(cell.perhaps_structured()) else None
        return None if role == "choices" and len(self._options()) < 2 else role

    def _options(self) -> list[Cell]:
        return [cell for cell in self.others() if option_label(cell.name)]


def notes_beside(used: str, values: Mapping[Any, Any], mapping: RowMapping) -> tuple[str, ...] | None:
    """What `Row.passed_over` would give for the other columns, if one look shows that none can matter. Else None."""
    notes = []
    for name, value in values.items():
        if name == used or value is None:
            continue
        if mapping.role_of(name) is not None or not is_note(name, value):
            return None
        if value == value and not is_blank(value) and not mapping.is_kept(name):
            notes.append(name)
    return tuple(notes)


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


def _holds_something_else(cell: Cell, role: str) -> bool:
    if role == "reasoning":
        return is_setting(cell.value)
    if role == "transcript":
        return is_chat(cell.perhaps_structured())
    # A request to Ollama has its temperature and the like under `options`.
    return isinstance(cell.value, Mapping) and not any(isinstance(item, str | Mapping) for item in cell.value.values())


def _has_media(chats: list[list[Message]]) -> bool:
    contents = (message.content for chat in chats for message in chat)
    return any(part.kind in MEDIA for content in contents if isinstance(content, list) for part in content)


def _drop(*names: str) -> str:
    return " ".join(f"--drop-column {shlex.quote(name)}" for name in names)


def _column(name: str, role: str) -> str:
    return f"--column {shlex.quote(name)}={role}"


def _only_repeats(cell: Cell, role: str, chats: list[list[Message]]) -> bool:
    """Whether the chats have every text of the cell, as where `prompt` repeats the first message."""
    if role == "response" and any(message.content == cell.value for chat in chats for message in chat):
        return True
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
        f"Both `{first}` and `{second}` are filled, and each would be the row's {role}. Give one of them another role "
        f"with `--column NAME=ROLE`{example}, or pass one over, as in `{_drop(second)}`."
    )
