"""The keys that trainers and data sets add to a message, beyond those of any API's dialect."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from chat_templating.errors import ChatTemplateError
from chat_templating.messages import Message, Part, to_dict
from chat_templating.training.readers.cells import Cell, is_blank, texts_in
from chat_templating.training.readers.columns import RowMapping
from chat_templating.training.readers.guesses import is_setting, seeming_role
from chat_templating.training.readers.weights import weight_in

# The spellings of axolotl, ms-swift and slime. torchtune's `masked` says the opposite.
_WEIGHTS = frozenset({"training", "loss_scale", "loss_mask", "step_loss_mask"})
# axolotl's ranges of characters.
_RANGES = frozenset({"train_detail", "training_detail"})
_BOOKKEEPING = frozenset({"type", "id"})


@dataclass(slots=True)
class KeyReader:
    """Reads them for one row. As with columns, each is used, or is an error, or is listed as passed over."""

    mapping: RowMapping
    keeps: Collection[str]
    """The names that the template mentions. It gets such a key as it is."""
    tools: list[Cell] = field(default_factory=list)
    passed_over: dict[str, None] = field(default_factory=dict)

    def read(self, message: Message) -> Message:
        if not message.labels:
            return message
        given, message = message.labels, replace(message, labels=None)
        left = {key: value for key, value in given.items() if not self._use(message, key, value)}
        message.labels = left or None
        return message

    def _use(self, message: Message, key: str, value: Any) -> bool:
        """Whether the key is dealt with, and so is not for the template."""
        role, cell = self.mapping.role_of(key), Cell(f"{message.path}.{key}", value)
        if role == "dropped":
            return True
        if value is None or value != value or is_blank(value):
            return False
        if key in _WEIGHTS or key == "masked" or role == "weight":
            weight = weight_in(cell, key)
            message.weight *= 1 - weight if key == "masked" else weight
        elif key in _RANGES:
            message.content = _weighted_parts(message, cell)
        elif role == "media":
            raise ChatTemplateError(
                f"{cell.name} holds media, which would be lost. Put each in `content`, as a part, "
                f"or pass them over with `--drop-column {key}`."
            )
        elif key in self.keeps or key in _BOOKKEEPING:
            return False
        elif role == "tools":
            self.tools.append(cell)
        elif role == "reasoning" and _is_new_text(cell, message) and not message.reasoning:
            message.reasoning, message.reasoning_path = cell.text(), cell.name
        else:
            _check_harmless(message, key, cell)
            self.passed_over[f"messages.{key}"] = None
            return False
        return True


def _is_new_text(cell: Cell, message: Message) -> bool:
    """An agent's log may repeat a part of the content under a key such as `thought`."""
    if message.role != "assistant" or is_setting(cell.value):
        return False
    said = "\0".join(texts_in(to_dict(message)))
    return any(text.strip() not in said for text in texts_in(cell.value))


def _check_harmless(message: Message, key: str, cell: Cell) -> None:
    role = seeming_role(Cell(key, cell.value)) if message.role == "assistant" else None
    if role in ("reasoning", "tool_calls") and _is_new_text(cell, message):
        use = f"Use it with `--column {key}=reasoning`" if role == "reasoning" else "Write them under `tool_calls`"
        raise ChatTemplateError(
            f"{cell.name} seems to hold the reply's {role}, which would be lost. "
            f"{use}, or pass it over with `--drop-column {key}`."
        )


def _weighted_parts(message: Message, cell: Cell) -> list[Part]:
    """Each range includes its `end_offset`. Text outside every range is not learned."""
    text, parts, done = message.content, [], 0
    misfit = ChatTemplateError(
        f"{cell.name} must list ranges of the message's text in order, as `begin_offset`, `end_offset` and `train`."
    )
    if not isinstance(text, str) or not isinstance(cell.value, list):
        raise misfit
    for item in cell.value:
        start, last = (item.get("begin_offset"), item.get("end_offset")) if isinstance(item, Mapping) else (None, None)
        if not (isinstance(start, int) and isinstance(last, int) and done <= start <= last and start < len(text)):
            raise misfit
        weight = weight_in(Cell(f"{cell.name}.train", item.get("train")), cell.name.rpartition(".")[2])
        parts += [(text[done:start], 0.0), (text[start : last + 1], weight)]
        done = last + 1
    parts.append((text[done:], 0))
    return [Part("text", cell.name, piece, weight=weight) for piece, weight in parts if piece]
