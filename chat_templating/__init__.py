"""Fast chat templating for Hugging Face tokenizers, with no silent errors and right training masks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from chat_templating.contract import Contract
    from chat_templating.conversation import Conversation
    from chat_templating.errors import ChatTemplateError
    from chat_templating.template import ChatTemplate
    from chat_templating.tokenizer import AutoChatTokenizer, ChatTemplateMixin, wrap
    from chat_templating.training import prepare

# Names load on first use, because importing transformers takes seconds and rendering text does not need it.
_HOMES = {
    "AutoChatTokenizer": "tokenizer",
    "ChatTemplate": "template",
    "ChatTemplateError": "errors",
    "ChatTemplateMixin": "tokenizer",
    "Contract": "contract",
    "Conversation": "conversation",
    "prepare": "training",
    "wrap": "tokenizer",
}

__all__ = [
    "AutoChatTokenizer",
    "ChatTemplate",
    "ChatTemplateError",
    "ChatTemplateMixin",
    "Contract",
    "Conversation",
    "prepare",
    "wrap",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
