"""Where a reply ends."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from chat_templating.conversation.renderer import ConversationRenderer
from chat_templating.encoding.stops import stop_token_ids
from chat_templating.replies.ids import as_ids, decoded

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase


class ReplyIds(NamedTuple):
    """All ids of one reply, with any that were forced or sampled before it was cut off."""

    ids: list[int]
    # The stop that ended it; empty if it was cut off.
    ending: str
    has_stop_token: bool

    @property
    def body(self) -> list[int]:
        return self.ids[:-1] if self.has_stop_token else self.ids


class Stops:
    """The template's stop tokens, and those of its stops that the vocabulary has no token for."""

    def __init__(self, tokenizer: "PreTrainedTokenizerBase", renderer: ConversationRenderer) -> None:
        self._tokenizer, self._encoder = tokenizer, renderer.codec.encoder
        self._ids = stop_token_ids(tokenizer, renderer.codec)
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

    def reply(self, opening: list[int], sampled: list[int], stop_ids: list[int]) -> ReplyIds:
        """The reply through its first stop token. What follows is padding, or a turn that is not the model's."""
        stop = min((sampled.index(token) for token in stop_ids if token in sampled), default=None)
        if stop is None:
            ids = opening + sampled
            return ReplyIds(ids, self.text_at_end(ids), has_stop_token=False)
        # A model may have more rows than the vocabulary has entries.
        ending = self._encoder.token(sampled[stop]) or "\0"
        return ReplyIds(opening + sampled[: stop + 1], ending, has_stop_token=True)
