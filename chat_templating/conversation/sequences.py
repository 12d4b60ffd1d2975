"""Comparing, cutting and decoding long texts and lists of ids."""

from collections.abc import Sequence
from typing import Any

from chat_templating.template.spans import Range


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


def literal_of(text: str) -> tuple[Range, ...]:
    """Where a prompt holds a control token that came from a message."""
    return getattr(text, "literal", ())


def shifted(ranges: Sequence[Range], start: int) -> list[Range]:
    """The ranges from `start` on, counted from there."""
    return [(first - start, last - start) for first, last in ranges if first >= start]
