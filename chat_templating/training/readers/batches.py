"""What travels between the readers, the workers and the writer."""

from typing import Any, NamedTuple

from chat_templating.errors import ChatTemplateError

# A row is held in memory whole, several times over.
MAX_ROW_CHARACTERS = 64 * 2**20
BATCH_ROWS = 1000
BATCH_CHARACTERS = 2**20


class CsvRow(NamedTuple):
    """A row of a CSV file, where every value is text."""

    values: dict[str, str]


class Unreadable(NamedTuple):
    """Something in the place of a row that its reader cannot make a row of."""

    reason: str
    text: str


class Batch(NamedTuple):
    """Consecutive rows of one source."""

    source: str
    unit: str
    """What `numbers` count, from 1: "line" or "row"."""
    numbers: list[int]
    rows: Any
    """A list, or an Arrow record batch."""
    share_read: float | None
    """How much of the source lies behind, where its size is known."""
    is_json: bool = False
    """Whether each row is JSON text, which is left for a worker to decode."""
    from_arrow: bool = False
    """Whether the rows' objects were structs, which Arrow pads with nulls."""


class BadRow(NamedTuple):
    source: str
    unit: str
    number: int
    reason: str
    row: Any

    def __str__(self) -> str:
        return f"{self.source}, {self.unit} {self.number}: {self.reason}"

    def as_error(self) -> ChatTemplateError:
        return ChatTemplateError(f"{self}\nTo set such rows aside, use --skip-bad.")
