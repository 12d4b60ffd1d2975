"""Moved to `chat_templating.replies`."""

from chat_templating.replies.reply_format import reply_format

__all__ = ["reply_format"]
