"""Text and spans to ids, masks and batches."""

from chat_templating.encoding.binding import BoundChat, bind_chat
from chat_templating.encoding.codec import ChatCodec
from chat_templating.encoding.registry import codec_for, forget, templates_of
from chat_templating.encoding.settings import options_for

__all__ = ["BoundChat", "ChatCodec", "bind_chat", "codec_for", "forget", "options_for", "templates_of"]
