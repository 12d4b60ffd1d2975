"""Sampled ids, as callers hold them and as text."""

import operator
from typing import Any

from chat_templating.errors import ChatTemplateError


def as_ids(value: Any, name: str) -> list[int]:
    """One sequence of ids, from a list, an array or a tensor, with or without a batch dimension of one."""
    items = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(items, int):
        items = [items]
    if isinstance(items, (list, tuple)) and len(items) == 1 and isinstance(items[0], (list, tuple)):
        items = items[0]
    try:
        ids = [] if isinstance(items, (str, bytes)) else list(map(operator.index, items))
    except TypeError:
        ids = []
    if (not ids and items not in ([], ())) or min(ids, default=0) < 0 or max(ids, default=0) >= 2**32:
        raise ChatTemplateError(f"{name} must be one sequence of token ids, not {value!r:.80}.")
    return ids


def decoded(tokenizer: Any, ids: list[int]) -> str:
    """Without the clean-up of some tokenizers, which removes the space before a full stop."""
    return tokenizer.decode(ids, clean_up_tokenization_spaces=False)
