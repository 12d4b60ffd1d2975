"""`preview`: the first rows that `prepare` would write, to look at."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from chat_templating.analysis.inspection import Inspection, inspect_row
from chat_templating.errors import ChatTemplateError
from chat_templating.loading import load_tokenizer
from chat_templating.training.encoder import RowEncoder
from chat_templating.training.readers.arrow_rows import rows_of
from chat_templating.training.readers.batches import Batch
from chat_templating.training.readers.files import read_batches
from chat_templating.training.readers.sources import list_sources
from chat_templating.training.runners.encoded_batch import EncodedBatch, encode_batch
from chat_templating.training.summary import Summary
from chat_templating.training.table import SINGLE_WIDTH

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

_MOST_BAD_ROWS_SHOWN = 10


@dataclass
class Preview:
    """Labelled rows, which show as `inspect`'s do, and what it took to make them."""

    rows: list[Inspection] = field(default_factory=list)
    """Each is named for its place in the data. A preference pair gives two."""
    summary: Summary = field(default_factory=lambda: Summary(""))
    """Of the part of the data that was read."""
    bad_rows: list[str] = field(default_factory=list)
    """The place and the cause of the first few that were skipped."""


def preview(
    model: "str | os.PathLike[str] | PreTrainedTokenizerBase",
    data: str | os.PathLike[str] | Iterable[Any],
    count: int = 3,
    *,
    split: str | None = None,
    config: str | None = None,
    encoding: str | None = None,
    skip_bad: bool = False,
    revision: str | None = None,
    subfolder: str | None = None,
    **options: Any,
) -> Preview:
    """What `prepare` would make of the first `count` usable rows of `data`. Nothing is written.

    The arguments are those of `prepare`, and `options` those of `RowEncoder`.
    """
    if count < 1:
        raise ChatTemplateError(f"The number of rows to preview must be at least 1, not {count}.")
    sources = list_sources(data, split, config)
    encoder = RowEncoder(load_tokenizer(model, revision, subfolder=subfolder), **options)
    shown, width = Preview(), 0
    for batch in _one_row_at_a_time(read_batches(sources, encoding, encoder.mapping)):
        encoded = encode_batch(encoder, batch, width)
        if encoded.bad_rows and not skip_bad:
            raise encoded.bad_rows[0].as_error()
        if len(shown.bad_rows) < _MOST_BAD_ROWS_SHOWN:
            shown.bad_rows += map(str, encoded.bad_rows)
        shown.summary.add(encoded)
        if encoded.columns:
            shown.rows += _inspections(encoder, encoded, f"{batch.source}, {batch.unit} {batch.numbers[0]}")
            width, count = len(encoded.columns), count - 1
            if not count:
                break
    if not shown.rows:
        raise ChatTemplateError(shown.summary.why_no_rows("".join(shown.bad_rows[:1])))
    return shown


def _one_row_at_a_time(batches: Iterable[Batch]) -> Iterator[Batch]:
    for batch in batches:
        for number, row in zip(batch.numbers, rows_of(batch.rows), strict=True):
            yield batch._replace(numbers=[number], rows=[row])


def _inspections(encoder: RowEncoder, encoded: EncodedBatch, place: str) -> Iterator[Inspection]:
    rows = list(zip(*(column.as_lists() for column in encoded.columns), strict=True))
    for number, row in enumerate(rows, 1):
        name = f"{place}, part {number} of {len(rows)}" if len(rows) > 1 else place
        sides = [name] if len(row) == SINGLE_WIDTH else [f"{name}, chosen", f"{name}, rejected"]
        for side, ids, labels in zip(sides, row[::2], row[1::2], strict=True):
            yield inspect_row(encoder.tok, ids, labels, name=side)
