"""Training rows gathered into flat arrays, which are cheap to send between processes and to write."""

import struct
from typing import NamedTuple

import numpy as np

from chat_templating.encoding.batching import IGNORED_LABEL, Row
from chat_templating.errors import ChatTemplateError

COLUMNS = ("input_ids", "labels", "rejected_input_ids", "rejected_labels")
SINGLE_WIDTH, PAIR_WIDTH = 2, 4


class TrainingRow(NamedTuple):
    sequences: tuple[Row, ...]
    """One chat, or the chosen and the rejected one."""
    was_cut: bool


class Column(NamedTuple):
    lengths: np.ndarray
    values: np.ndarray
    """All the rows' lists, joined."""

    def as_lists(self) -> list[list[int]]:
        return [part.tolist() for part in np.split(self.values, np.cumsum(self.lengths))[:-1]]


class Table:
    def __init__(self, width: int = 0) -> None:
        """`width` is the number of columns. Where it is 0, the first row decides."""
        self.width, self.rows_cut = width, 0
        self._sides = (_Sequences(), _Sequences())

    def add(self, rows: list[TrainingRow]) -> None:
        for sequences, was_cut in rows:
            width = SINGLE_WIDTH * len(sequences)
            if self.width and width != self.width:
                kinds = ("a preference pair", "single chats") if width == PAIR_WIDTH else ("a single chat", "pairs")
                raise ChatTemplateError("This is {}, but the rows before it are {}. Prepare them apart.".format(*kinds))
            self.width = width
            self.rows_cut += was_cut
            for side, sequence in zip(self._sides, sequences, strict=False):
                side.add(sequence)

    def columns(self) -> list[Column]:
        """In the order of `COLUMNS`. There are none without rows."""
        return [column for side in self._sides if side.lengths for column in side.ids_and_labels()]


class _Sequences:
    def __init__(self) -> None:
        self.lengths: list[int] = []
        self._ids = bytearray()
        self._learned: list[slice] = []

    def add(self, sequence: Row) -> None:
        before, length = len(self._ids) // 4, len(sequence.ids)
        for start, end in sequence.learned:
            self._learned.append(slice(before + start, before + end))
        self.lengths.append(length)
        # Twice as fast as NumPy or `array` at reading a list.
        self._ids += struct.Struct(f"{length}i").pack(*sequence.ids)

    def ids_and_labels(self) -> tuple[Column, Column]:
        lengths, ids = np.array(self.lengths, np.int32), np.frombuffer(self._ids, np.int32)
        labels = np.full_like(ids, IGNORED_LABEL)
        for learned in self._learned:
            labels[learned] = ids[learned]
        return Column(lengths, ids), Column(lengths, labels)
