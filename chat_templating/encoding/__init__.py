"""Text and spans to ids, masks and batches."""

from chat_templating.encoding.codec import ChatCodec
from chat_templating.encoding.registry import codec_for, forget, templates_of
from chat_templating.template.control import PromptText

__all__ = ["ChatCodec", "PromptText", "codec_for", "forget", "templates_of"]
