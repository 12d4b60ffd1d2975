"""Multi-turn state, and reading replies."""

from chat_templating.conversation.chat import Conversation
from chat_templating.conversation.replies import Piece, parse_response

__all__ = ["Conversation", "Piece", "parse_response"]
