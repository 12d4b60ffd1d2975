"""Chats stored as a list whose items are no messages: bare texts in turn, or one object for each exchange."""

from collections.abc import Mapping
from typing import Any

from chat_templating.errors import ChatTemplateError
from chat_templating.messages import Message, is_message, standard_role
from chat_templating.training.readers.cells import Cell, is_blank
from chat_templating.training.readers.columns import RowMapping

_SPEAKERS = {"system": "system", "prompt": "user", "input": "user", "response": "assistant"}
_ORDER = ("system", "user", "assistant")


def read_turn_list(path: str, items: list[Any], mapping: RowMapping) -> list[Message] | None:
    """None for any other list."""
    if len(items) > 1 and all(type(item) is str for item in items):
        # They may as well be one speaker's texts, so that takes the caller's word.
        if not mapping.is_mapped(path):
            raise ChatTemplateError(
                f"`{path}` is a list of texts with no speakers. If the user and the assistant take turns in it, "
                f"say so with `--column {path}=messages`."
            )
        speakers = ("user", "assistant")
        return [text_message(speakers[at % 2], Cell(f"{path}[{at}]", text)) for at, text in enumerate(items)]
    if not isinstance(items[0], Mapping) or "role" in items[0] or is_message(items[0]):
        return None
    if not {"user", "assistant"} <= {_speaker(key, mapping) for key in items[0]}:
        return None
    return [message for at, item in enumerate(items) for message in _exchange(f"{path}[{at}]", item, mapping)]


def text_message(role: str, cell: Cell) -> Message:
    return Message(role, cell.text("prompt" if role == "user" else "response"), cell.name, content_path=cell.name)


def _speaker(key: str, mapping: RowMapping) -> str | None:
    role = standard_role(str(key))
    return role if role in _ORDER else _SPEAKERS.get(mapping.role_of(key) or "")


def _exchange(path: str, item: Any, mapping: RowMapping) -> list[Message]:
    """Such as {"human": ..., "assistant": ...} or {"system": ..., "input": ..., "output": ...}."""
    cells: dict[str, Cell] = {}
    for key, value in item.items() if isinstance(item, Mapping) else ():
        if value is None or is_blank(value) or mapping.role_of(key) == "dropped":
            continue
        speaker = _speaker(key, mapping)
        if speaker is None or speaker in cells:
            raise ChatTemplateError(f"{path}.{key} has no place in its exchange. Use `--drop-column {key}`.")
        cells[speaker] = Cell(f"{path}.{key}", value)
    if "user" not in cells or "assistant" not in cells:
        raise ChatTemplateError(f"{path} must have a request and its reply.")
    return [text_message(speaker, cells[speaker]) for speaker in _ORDER if speaker in cells]
