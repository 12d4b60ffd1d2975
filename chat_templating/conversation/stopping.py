"""Where a reply ends."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from chat_templating.conversation.renderer import ConversationRenderer
from chat_templating.encoding.stops import stop_token_ids
from chat_templating.replies import reply_format
from chat_templating.replies.ids import as_ids, decoded

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

# In tokens.
_LONGEST_CALL_OPENING = 32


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
        tokens = {*map(self._encoder.token, self._ids), *renderer.codec.control_tokens}
        self._texts = [stop for stop in renderer.turn_format.stops if stop not in tokens]
        self._longest = max((len(text.encode()) for text in self._texts), default=0)
        # In some formats the token that ends an answer also stands between an answer and a call.
        inner, tokens_by_text = reply_format(renderer.codec).inner_stops, renderer.codec.control_tokens
        self._inner = {tokens_by_text[text]: goes_on for text, goes_on in inner.items() if text in tokens_by_text}
        self.needs_watching = bool(self._texts or self._inner)

    def ids(self, *others: int | Iterable[int] | None) -> list[int]:
        """The template's stop ids, and others in any form that `eos_token_id` takes."""
        more = [token for other in others if other is not None for token in as_ids(other, "eos_token_id")]
        return list(dict.fromkeys([*self._ids, *more]))

    def final_ids(self, stop_ids: list[int]) -> list[int]:
        """Those after which a reply never goes on, so that `generate` may stop on them."""
        return [token for token in stop_ids if token not in self._inner]

    def has_ended(self, sampled: list[int]) -> bool:
        """Whether the reply holds a stop that is none of `final_ids`."""
        return bool(self._text_at_end(sampled)) or bool(self._inner_ends(sampled, is_whole=False))

    def _inner_ends(self, sampled: list[int], is_whole: bool) -> list[int]:
        """The places of stops that a call could have followed, but did not."""
        ends = []
        for place, token in enumerate(sampled if self._inner else ()):
            if goes_on := self._inner.get(token):
                after = decoded(self._tokenizer, sampled[place + 1 : place + _LONGEST_CALL_OPENING])
                if not goes_on.match(after) and (is_whole or not goes_on.is_undecided(after, 0)):
                    ends.append(place)
        return ends

    def _text_at_end(self, ids: list[int]) -> str:
        """The stop that the last ids spell, if any."""
        if not self._texts:
            return ""
        tail = decoded(self._tokenizer, ids[-self._longest :])
        return next((text for text in self._texts if text in tail), "")

    def reply(self, opening: list[int], sampled: list[int], stop_ids: list[int]) -> ReplyIds:
        """The reply through its first stop token. What follows is padding, or a turn that is not the model's."""
        ends = [sampled.index(token) for token in self.final_ids(stop_ids) if token in sampled]
        stop = min(ends + self._inner_ends(sampled, is_whole=True), default=None)
        if stop is None:
            ids = opening + sampled
            return ReplyIds(ids, self._text_at_end(ids), has_stop_token=False)
        # A model may have more rows than the vocabulary has entries.
        ending = self._encoder.token(sampled[stop]) or "\0"
        return ReplyIds(opening + sampled[: stop + 1], ending, has_stop_token=True)
