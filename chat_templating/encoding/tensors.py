"""Rows of numbers to one padded array, with no padded list in between."""

import struct
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy

_NUMBER = struct.Struct("q")


def packed(values: Sequence[int]) -> bytes:
    """numpy looks at each number of a list twice, and takes three times as long."""
    return struct.Struct(f"{len(values)}q").pack(*values)


def repeated(value: int, count: int) -> bytes:
    return _NUMBER.pack(value) * count


def padded_array(rows: list[bytes], width: int, fill: int, side: str) -> "numpy.ndarray":
    """Rows that are `packed`, and none longer than `width`."""
    import numpy

    size, filler = width * _NUMBER.size, _NUMBER.pack(fill)
    parts: list[bytes] = []
    for row in rows:
        padding = filler * ((size - len(row)) // _NUMBER.size)
        parts += (padding, row) if side == "left" else (row, padding)
    return numpy.ndarray((len(rows), width), numpy.int64, bytearray().join(parts))
