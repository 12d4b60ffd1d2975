"""A worker's job: one batch of raw rows to flat arrays, which are cheap to send back and to write."""

import json
import re
import struct
from collections.abc import Generator, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from chat_templating.errors import ChatTemplateError
from chat_templating.training.batches import BadRow, Batch, Cells, JsonText, Unreadable
from chat_templating.training.columns import rows_of
from chat_templating.training.csv_rows import decode_cells
from chat_templating.training.encoder import RowEncoder, TrainingRow, check_same_kind
from chat_templating.training.json_rows import describe_syntax_error

_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")
_NOT_UTF8 = "The text is not valid UTF-8. Save the file as UTF-8, or name its encoding, as in `--encoding cp1252`."


class Column(NamedTuple):
    lengths: np.ndarray
    values: np.ndarray
    """All the rows' lists, joined."""


class EncodedBatch(NamedTuple):
    columns: list[Column]
    """Empty when no row came through."""
    rows_read: int
    left_out: int
    cut: int
    bad_rows: list[BadRow]


Results = Generator[tuple[Batch, EncodedBatch], None, None]


def encode_batch(encoder: RowEncoder, batch: Batch, width: int = 0) -> EncodedBatch:
    """Encode every row that can be. `width` is how many columns earlier batches gave, where that is known."""
    lengths: list[int] = []
    packed: list[bytes] = []
    bad_rows, left_out, cut = [], 0, 0
    for number, raw in zip(batch.numbers, rows_of(batch.rows), strict=True):
        try:
            rows = encoder.encode_row(_decoded(raw))
            if rows:
                check_same_kind(width, len(rows[0].values))
                width = len(rows[0].values)
        except ChatTemplateError as error:
            bad_rows.append(BadRow(batch.source, batch.unit, number, str(error), _as_read(raw)))
            continue
        left_out += not rows
        cut += _pack(rows, lengths, packed)
    columns = [
        Column(np.array(lengths[index::width], np.int32), np.frombuffer(b"".join(packed[index::width]), np.int32))
        for index in range(width if packed else 0)
    ]
    return EncodedBatch(columns, len(batch.numbers), left_out, cut, bad_rows)


def _pack(rows: Sequence[TrainingRow], lengths: list[int], packed: list[bytes]) -> int:
    """Append each of the rows' lists as 32-bit integers, and count the rows that were cut."""
    cut = 0
    for row in rows:
        cut += row.was_cut
        for values in row.values:
            lengths.append(len(values))
            # Several times as fast as NumPy, Arrow or `array` at reading a list.
            packed.append(struct.pack(f"{len(values)}i", *values))
    return cut


def _decoded(raw: Any) -> Any:
    if type(raw) is JsonText:
        try:
            return msgspec.json.decode(raw.text)
        except (ValueError, RecursionError):
            return _decoded_leniently(raw.text)
    if type(raw) is Cells:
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


def _as_read(raw: Any) -> Any:
    """The row in a form that a person can repair and feed in again."""
    try:
        return _decoded(raw)
    except ChatTemplateError:
        return raw.values if type(raw) is Cells else raw.text
