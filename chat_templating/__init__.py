"""Fast chat templating for Hugging Face tokenizers, with no silent errors and right training masks."""

from typing import TYPE_CHECKING

from chat_templating.lazy import load_on_use

if TYPE_CHECKING:
    from chat_templating.contract import Contract
    from chat_templating.conversation import Conversation
    from chat_templating.errors import ChatTemplateError
    from chat_templating.integrations.auto import install, uninstall
    from chat_templating.multimodal import MediaSources
    from chat_templating.processor import AutoChatProcessor, ChatProcessorMixin
    from chat_templating.template import ChatTemplate
    from chat_templating.tokenizer import AutoChatTokenizer, ChatTemplateMixin
    from chat_templating.training import prepare
    from chat_templating.wrapping import wrap

__version__ = "0.2.0"

# Names load on first use, because importing transformers takes seconds and rendering text does not need it.
_HOMES = {
    "AutoChatProcessor": "processor",
    "AutoChatTokenizer": "tokenizer",
    "ChatProcessorMixin": "processor",
    "ChatTemplate": "template",
    "ChatTemplateError": "errors",
    "ChatTemplateMixin": "tokenizer",
    "Contract": "contract",
    "Conversation": "conversation",
    "install": "integrations.auto",
    "MediaSources": "multimodal",
    "prepare": "training",
    "uninstall": "integrations.auto",
    "wrap": "wrapping",
}

__all__ = [
    "AutoChatProcessor",
    "AutoChatTokenizer",
    "ChatProcessorMixin",
    "ChatTemplate",
    "ChatTemplateError",
    "ChatTemplateMixin",
    "Contract",
    "Conversation",
    "MediaSources",
    "install",
    "prepare",
    "uninstall",
    "wrap",
]
__getattr__ = load_on_use(__name__, _HOMES)
