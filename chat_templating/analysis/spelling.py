"""The text that each token stands for."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from chat_templating.encoding.registry import encoder_for
from chat_templating.replies.ids import decoded

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase


def spell(tokenizer: "PreTrainedTokenizerBase", ids: Iterable[int]) -> dict[int, str]:
    """By id. Part of a character comes as U+FFFD, and an id that is not in the vocabulary as ""."""
    encoder = encoder_for(tokenizer)
    # Decoders strip the space before a text's first token, so each is decoded after another one.
    anchor = encoder.encode("a", continues=True)
    skipped, size = len(decoded(tokenizer, anchor)), len(tokenizer)

    def text_of(token_id: int) -> str:
        if token_id in encoder.added.by_id:
            return encoder.added.by_id[token_id].content
        return decoded(tokenizer, [*anchor, token_id])[skipped:] if 0 <= token_id < size else ""

    return {token_id: text_of(token_id) for token_id in set(ids)}
