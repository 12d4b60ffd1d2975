"""Whether a row or a message is to be learned, where a column or a key says so."""

from chat_templating.errors import ChatTemplateError
from chat_templating.messages.pieces import weight_of
from chat_templating.training.readers.cells import Cell


def weight_in(cell: Cell, column: str) -> float:
    """0 or 1. `column` is the name by which the cell can be dropped."""
    try:
        weight = weight_of({"weight": cell.value}, "")
    except ChatTemplateError:
        weight = None
    if weight is None or weight not in (0, 1):
        raise ChatTemplateError(
            f"`{cell.name}` is {cell.value!r:.40}, but labels can only say whether something is learned: 1 or 0, true "
            f"or false. To learn everything alike, use `--drop-column {column}`."
        )
    return weight
