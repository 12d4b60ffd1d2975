"""Where a reply ends."""

import operator
from collections.abc import Iterable
from typing import Any, NamedTuple

from chat_templating.conversation.renderer import ConversationRenderer
from chat_templating.conversation.sequences import decoded
from chat_templating.errors import ChatTemplateError


class Reply(NamedTuple):
    ids: list[int]
    # The ids without a final stop token, and their text.
    body: list[int]
    text: str
    # The stop that ended it; empty if it was cut off.
    ending: str


class Stops:
    """The template's stop tokens, and those of its stops that the vocabulary has no token for."""

    def __init__(self, tokenizer: Any, renderer: ConversationRenderer) -> None:
        self._tokenizer, self._encoder = tokenizer, renderer.codec.encoder
        self._ids = renderer.codec.stop_token_ids
        tokens = set(map(self._encoder.token, self._ids))
        self.texts = [stop for stop in renderer.turn_format.stops if stop not in tokens]
        self._longest = max((len(text.encode()) for text in self.texts), default=0)

    def ids(self, *others: int | Iterable[int] | None) -> list[int]:
        """The template's stop ids, and others in any form that `eos_token_id` takes."""
        more = [token for other in others if other is not None for token in as_ids(other, "eos_token_id")]
        return list(dict.fromkeys([*self._ids, *more]))

    def text_at_end(self, ids: list[int]) -> str:
        """The stop that the last ids spell, if any."""
        if not self.texts:
            return ""
        tail = decoded(self._tokenizer, ids[-self._longest :])
        return next((text for text in self.texts if text in tail), "")

    def reply(self, ids: list[int], stop_ids: list[int]) -> Reply:
        """The reply through its first stop token. What follows is padding, or a turn that is not the model's."""
        body = before_stop(ids, stop_ids)
        text = decoded(self._tokenizer, body)
        if len(body) == len(ids):
            return Reply(ids, body, text, self.text_at_end(ids))
        # A model may have more rows than the vocabulary has entries.
        return Reply(ids[: len(body) + 1], body, text, self._encoder.token(ids[len(body)]) or "\0")


def before_stop(ids: list[int], stop_ids: list[int]) -> list[int]:
    return ids[: min((ids.index(stop) for stop in stop_ids if stop in ids), default=None)]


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
