"""What a template may use up. The allowances for size and time grow with the input, so that large chats work."""

from collections.abc import ItemsView, KeysView, ValuesView
from typing import Any, NamedTuple

MAX_SOURCE_LENGTH = 200_000
MAX_NODES = 15_000
MAX_NAMES = 500
MAX_NESTING = 50
MAX_LOOP_NESTING = 18
MAX_CALL_DEPTH = 100
MAX_INTEGER_BITS = 16_384

BASE_SIZE = 4_000_000
SIZE_PER_INPUT_CHARACTER = 16
# What one item of a list or mapping counts for, in characters.
ITEM_SIZE = 16

BASE_SECONDS = 0.5
SECONDS_PER_INPUT_CHARACTER = 1e-6
# Real templates scan the rest of the chat once for each message.
SECONDS_PER_PAIR_OF_ITEMS = 5e-7

_SEQUENCES = (list, tuple, set, ItemsView, KeysView, ValuesView)


class Allowance(NamedTuple):
    input_size: int
    size: int
    seconds: float


def allowance_for(values: list[Any]) -> Allowance:
    input_size = size_of(values, float("inf"))
    longest = max((len(value) for value in values if isinstance(value, list)), default=0)
    return Allowance(
        input_size,
        BASE_SIZE + SIZE_PER_INPUT_CHARACTER * input_size,
        BASE_SECONDS + SECONDS_PER_INPUT_CHARACTER * input_size + SECONDS_PER_PAIR_OF_ITEMS * longest**2,
    )


def size_of(value: Any, stop_at: float) -> int:
    """About how many characters `value` takes when written out. Counting ends once it passes `stop_at`."""
    if isinstance(value, (str, bytes)):
        return len(value)
    if isinstance(value, int):
        return value.bit_length() // 3
    if isinstance(value, dict):
        value = [*value, *value.values()]
    elif not isinstance(value, _SEQUENCES):
        return 0
    size = ITEM_SIZE * len(value)
    for item in value:
        if size > stop_at:
            break
        size += len(item) if type(item) is str else size_of(item, stop_at - size)
    return size
