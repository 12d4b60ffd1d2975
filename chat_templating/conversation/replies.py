"""Moved to `chat_templating.replies`."""

from chat_templating.replies.reader import Piece, ReplyReader, parse_response

__all__ = ["Piece", "ReplyReader", "parse_response"]
