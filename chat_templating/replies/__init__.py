"""Reading a reply back into a message, by what the chat template itself writes."""

from chat_templating.replies.events import response_parser
from chat_templating.replies.export import export_response_template
from chat_templating.replies.forcing import forced_opening
from chat_templating.replies.reply_format import reply_format
from chat_templating.replies.stream import ReplyStream, reasoning_has_ended, stream_reply, warm_up
from chat_templating.replies.whole import parse_response

__all__ = [
    "ReplyStream",
    "export_response_template",
    "forced_opening",
    "parse_response",
    "reasoning_has_ended",
    "reply_format",
    "response_parser",
    "stream_reply",
    "warm_up",
]
