"""A tokenizer or a processor, as far as storing its template goes."""

from typing import TYPE_CHECKING, TypeAlias

from chat_templating.errors import ChatTemplateError
from chat_templating.storage.copies import KEY, by_name
from chat_templating.template.selection import Templates

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase, ProcessorMixin

Holder: TypeAlias = "PreTrainedTokenizerBase | ProcessorMixin"


def is_tokenizer(holder: Holder) -> bool:
    # Some tokenizers have a `tokenizer` attribute too, for their backend.
    return hasattr(holder, "convert_tokens_to_ids")


def is_processor(holder: object) -> bool:
    return hasattr(holder, "get_attributes")


def tokenizer_of(holder: Holder) -> "PreTrainedTokenizerBase":
    tokenizer = holder if is_tokenizer(holder) else getattr(holder, "tokenizer", None)
    if tokenizer is None:
        raise ChatTemplateError(f"Expected a tokenizer, or a processor that has one, not a {type(holder).__name__}.")
    return tokenizer


def templates_held_by(holder: Holder) -> Templates:
    """Its own templates or its class's default. A processor with neither has its tokenizer's."""
    for owner in (holder, tokenizer_of(holder)):
        if templates := owner.chat_template or getattr(owner, "default_chat_template", None):
            return by_name(templates, KEY)
    return {}
