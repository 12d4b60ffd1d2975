"""Counting what a run read and wrote."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from chat_templating.encoding.batching import IGNORED_LABEL
from chat_templating.training.runners.encoded_batch import EncodedBatch

_SHORTEST_BIN = 32


@dataclass
class Summary:
    """What `prepare` did.

    Each count that starts with `rows_` is of rows of the data. Tokens and lengths cover both sequences of a pair.
    """

    output: str
    rows_read: int = 0
    rows: int = 0
    """Rows written."""
    rows_left_out: int = 0
    """Rows that are marked as not to be trained on, such as with `label: false`."""
    rows_skipped: int = 0
    """Bad rows."""
    rows_cut: int = 0
    tokens: int = 0
    learned_tokens: int = 0
    longest: int = 0
    lengths: dict[int, int] = field(default_factory=dict)
    """How many sequences have at most this many tokens, and more than the bin before."""
    bad_rows_file: str | None = None
    rows_cut_inside_reply: int = 0
    """Of the rows cut, those that learn only a part of some reply."""
    rows_too_long: int = 0
    """Rows that were dropped for their length, whole or, where they were split, in part."""
    rows_split: int = 0
    """Rows that became several."""
    rows_rearranged: int = 0
    rearranged: dict[str, int] = field(default_factory=dict)
    """How many rows needed each kind of rearrangement."""
    rows_escaped: int = 0
    """Rows whose text holds a control token, which was encoded as plain text."""
    rows_markup_read: int = 0
    """Rows whose `<think>`, `<tool_call>` or `<tool_response>` was written in the model's own format."""
    rows_markup_as_text: int = 0
    """Rows where such markup is plain text, since the model has no format for it."""
    rows_reasoning_dropped: int = 0
    """Rows whose reasoning the template cannot write, where dropping it was allowed."""
    rows_media_dropped: int = 0
    """Rows whose images, video or audio were left out, where that was allowed."""
    columns_passed_over: dict[str, int] = field(default_factory=dict)
    """The columns that played no part, with the number of rows in which each is filled."""

    @property
    def share_learned(self) -> float:
        return self.learned_tokens / self.tokens if self.tokens else 0.0

    def as_dict(self) -> dict[str, Any]:
        return asdict(self) | {"share_learned": self.share_learned}

    def why_no_rows(self, first_bad_row: str) -> str:
        if self.rows_skipped:
            return f"No row is usable, so nothing was written. The first of {self.rows_skipped:,}: {first_bad_row}"
        if self.rows_too_long:
            return "Every row is longer than the maximum length, so nothing was written."
        if self.rows_left_out:
            return "Every row is marked as not to be trained on, so nothing was written."
        return "The input has no rows, so nothing was written."

    def add(self, batch: EncodedBatch) -> None:
        self.rows_read += batch.rows_read
        self.rows_skipped += len(batch.bad_rows)
        for name, count in batch.tally.counted.items():
            setattr(self, name, getattr(self, name) + count)
        self.rearranged = dict(Counter(self.rearranged) + batch.tally.rearranged)
        self.columns_passed_over = dict(Counter(self.columns_passed_over) + batch.tally.passed_over)
        self.rows += len(batch.columns[0].lengths) if batch.columns else 0
        for labels in batch.columns[1::2]:
            self.tokens += len(labels.values)
            self.learned_tokens += int(np.count_nonzero(labels.values != IGNORED_LABEL))
            self.longest = max(self.longest, int(labels.lengths.max()))
            self._add_lengths(labels.lengths)

    def _add_lengths(self, lengths: np.ndarray) -> None:
        exponents = np.ceil(np.log2(np.maximum(lengths, _SHORTEST_BIN))).astype(int)
        for exponent, count in zip(*np.unique(exponents, return_counts=True), strict=True):
            self.lengths[2 ** int(exponent)] = self.lengths.get(2 ** int(exponent), 0) + int(count)
        self.lengths = dict(sorted(self.lengths.items()))
