"""Reading a reply back into a message, by what the chat template itself writes."""

from chat_templating.replies.reader import parse_response
from chat_templating.replies.reply_format import reply_format
from chat_templating.replies.stream import ReplyStream, stream_reply

__all__ = ["ReplyStream", "parse_response", "reply_format", "stream_reply"]
