"""Counting what a run read and wrote."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from chat_templating.encoding.batching import IGNORED_LABEL
from chat_templating.training.runners.encoded_batch import EncodedBatch

_SHORTEST_BIN = 32


@dataclass
class Summary:
    """What `prepare` did. Tokens and lengths cover both sequences of a preference pair."""

    output: str
    rows_read: int = 0
    rows: int = 0
    """Rows written."""
    rows_left_out: int = 0
    """Rows marked `label: false`."""
    rows_skipped: int = 0
    rows_cut: int = 0
    tokens: int = 0
    learned_tokens: int = 0
    longest: int = 0
    lengths: dict[int, int] = field(default_factory=dict)
    """How many sequences have at most this many tokens, and more than the bin before."""
    bad_rows_file: str | None = None

    @property
    def share_learned(self) -> float:
        return self.learned_tokens / self.tokens if self.tokens else 0.0

    def as_dict(self) -> dict[str, Any]:
        return asdict(self) | {"share_learned": self.share_learned}

    def add(self, batch: EncodedBatch) -> None:
        self.rows_read += batch.rows_read
        self.rows_left_out += batch.left_out
        self.rows_skipped += len(batch.bad_rows)
        self.rows_cut += batch.cut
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
