"""Training rows gathered into flat arrays, which are cheap to send between processes and to write."""

import struct
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from chat_templating.encoding.batching import IGNORED_LABEL, Row
from chat_templating.errors import ChatTemplateError

COLUMNS = ("input_ids", "labels", "rejected_input_ids", "rejected_labels")
SINGLE_WIDTH, PAIR_WIDTH = 2, 4


# One chat, or the chosen and the rejected one.
TrainingRow = tuple[Row, ...]


@dataclass(slots=True)
class Outcome:
    """What came of one row of the data."""

    rows: list[TrainingRow] = field(default_factory=list)
    counted: set[str] = field(default_factory=set)
    """The fields of `Summary` that count it, such as "rows_cut"."""
    rearranged: Collection[str] = ()
    """The kinds of rearrangement that it needed."""
    passed_over: Collection[str] = ()
    """Its columns that played no part."""
    kept: tuple[Any, ...] = ()
    """Its values in the columns that are carried through."""


@dataclass(slots=True)
class Tally:
    """The outcomes of many rows, added up."""

    counted: Counter[str] = field(default_factory=Counter)
    rearranged: Counter[str] = field(default_factory=Counter)
    passed_over: Counter[str] = field(default_factory=Counter)

    def add(self, outcome: Outcome) -> None:
        if outcome.counted or outcome.passed_over:
            self.counted.update(outcome.counted)
            self.rearranged.update(outcome.rearranged)
            self.passed_over.update(outcome.passed_over)


class Column(NamedTuple):
    lengths: np.ndarray
    values: np.ndarray
    """All the rows' lists, joined."""

    def as_lists(self) -> list[list[int]]:
        return [part.tolist() for part in np.split(self.values, np.cumsum(self.lengths))[:-1]]


class Table:
    def __init__(self, width: int = 0) -> None:
        """`width` is the number of columns. Where it is 0, the first row decides."""
        self.width, self.tally = width, Tally()
        self.kept: list[tuple[Any, ...]] = []
        self._sides = (_Sequences(), _Sequences())

    def add(self, outcome: Outcome) -> None:
        for sequences in outcome.rows:
            width = SINGLE_WIDTH * len(sequences)
            if self.width and width != self.width:
                kinds = ("a preference pair", "single chats") if width == PAIR_WIDTH else ("a single chat", "pairs")
                raise ChatTemplateError("This is {}, but the rows before it are {}. Prepare them apart.".format(*kinds))
            self.width = width
            if outcome.kept:
                self.kept.append(outcome.kept)
            for side, sequence in zip(self._sides, sequences, strict=False):
                side.add(sequence)
        self.tally.add(outcome)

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
