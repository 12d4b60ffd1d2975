"""A worker's job: one batch of raw rows to flat arrays, which are cheap to send back and to write."""

import json
import re
from collections.abc import Generator
from typing import Any, NamedTuple

import msgspec

from chat_templating.errors import ChatTemplateError
from chat_templating.training.encoder import RowEncoder
from chat_templating.training.readers.arrow_rows import rows_of
from chat_templating.training.readers.batches import BadRow, Batch, CsvRow, Unreadable
from chat_templating.training.readers.csv_rows import decode_cells
from chat_templating.training.readers.json_rows import describe_syntax_error
from chat_templating.training.table import Column, Table, Tally

_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")
_NOT_UTF8 = "The text is not valid UTF-8. Save the file as UTF-8, or name its encoding, as in `--encoding cp1252`."


class EncodedBatch(NamedTuple):
    columns: list[Column]
    """Empty when no row came through."""
    kept: list[tuple[Any, ...]]
    """For each row, its values in the columns that are carried through."""
    rows_read: int
    tally: Tally
    bad_rows: list[BadRow]


Results = Generator[tuple[Batch, EncodedBatch], None, None]


def encode_batch(encoder: RowEncoder, batch: Batch, width: int = 0) -> EncodedBatch:
    """Encode every row that can be. `width` is how many columns earlier batches gave, where that is known."""
    table, bad_rows = Table(width), []
    for number, raw in zip(batch.numbers, rows_of(batch.rows), strict=True):
        try:
            table.add(encoder.encode_row(_from_json(raw) if batch.is_json else _decoded(raw), batch.from_arrow))
        except ChatTemplateError as error:
            bad_rows.append(BadRow(batch.source, batch.unit, number, str(error), _as_read(raw, batch.is_json)))
    return EncodedBatch(table.columns(), table.kept, len(batch.numbers), table.tally, bad_rows)


def _from_json(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError):
        return _decoded_leniently(text)


def _decoded(raw: Any) -> Any:
    if type(raw) is CsvRow:
        if not all(text.isascii() or not _UNDECODED_BYTE.search(text) for text in raw.values.values()):
            raise ChatTemplateError(_NOT_UTF8)
        return decode_cells(raw)
    if type(raw) is Unreadable:
        raise ChatTemplateError(raw.reason)
    return raw


def _decoded_leniently(text: str) -> Any:
    """Python writes NaN into JSON, which only its own decoder reads back."""
    if _UNDECODED_BYTE.search(text):
        raise ChatTemplateError(_NOT_UTF8)
    try:
        return json.loads(text, parse_constant=lambda name: None if name == "NaN" else float(name))
    except json.JSONDecodeError as error:
        raise ChatTemplateError(describe_syntax_error(error)) from None
    except (ValueError, RecursionError) as error:
        raise ChatTemplateError(f"Not usable JSON: {error}.") from None


def _as_read(raw: Any, is_json: bool) -> Any:
    """The row in a form that a person can repair and feed in again."""
    try:
        return _from_json(raw) if is_json else _decoded(raw)
    except ChatTemplateError:
        return raw if is_json else raw.values if type(raw) is CsvRow else raw.text
