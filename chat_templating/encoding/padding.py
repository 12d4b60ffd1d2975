"""`tok.pad` for training rows."""

from collections.abc import MutableMapping
from typing import TYPE_CHECKING, Any

from chat_templating.compat import with_special_token
from chat_templating.encoding.batching import TRAINING_COLUMNS, pad_token_of

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase


def with_pad_token(tokenizer: "PreTrainedTokenizerBase") -> "PreTrainedTokenizerBase":
    """The tokenizer, or a view of it in which EOS pads. Other threads see no change."""
    if tokenizer.pad_token is not None or tokenizer.eos_token is None:
        return tokenizer
    return with_special_token(tokenizer, "pad_token", pad_token_of(tokenizer))


def pad_training_columns(row: MutableMapping[str, Any], length: int, width: int, side: str) -> None:
    """Pad the columns that had one value for each of the `length` tokens. Labels of whole rows are left alone."""
    for name, filler in TRAINING_COLUMNS.items():
        values: Any = row.get(name)
        values = values.tolist() if hasattr(values, "tolist") else values
        if isinstance(values, (list, tuple)) and len(values) == length:
            padding = [filler] * (width - length)
            row[name] = [*padding, *values] if side == "left" else [*values, *padding]
