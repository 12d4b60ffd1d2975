"""Comparing, cutting and decoding long texts and lists of ids."""

from collections.abc import Sequence
from typing import Any


def common_length(first: Sequence[object], second: Sequence[object]) -> int:
    """How many items both start with. Halving keeps the comparing in C, where a loop over items would not be."""
    low, high = 0, min(len(first), len(second))
    while low < high:
        middle = (low + high + 1) // 2
        if first[low:middle] == second[low:middle]:
            low = middle
        else:
            high = middle - 1
    return low


def decoded(tokenizer: Any, ids: list[int]) -> str:
    """Without the clean-up of some tokenizers, which removes the space before a full stop."""
    return tokenizer.decode(ids, clean_up_tokenization_spaces=False)
