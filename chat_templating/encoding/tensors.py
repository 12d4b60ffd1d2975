"""Rows of numbers to one padded array, with no padded list in between."""

import functools
import struct
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from chat_templating.errors import import_extra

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


def torch_row(row: bytes) -> Any:
    """One `packed` row as a batch of one."""
    array, from_numpy = _makers()
    return from_numpy(array((1, len(row) // _NUMBER.size), "i8", bytearray(row)))


@functools.cache
def _makers() -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Even importing what is loaded takes as long as making a tensor."""
    import numpy

    return numpy.ndarray, import_extra("torch", "torch").from_numpy
