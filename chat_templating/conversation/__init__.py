"""Multi-turn state: messages, and the exact ids in which a model saw and wrote them."""

from chat_templating.conversation.chat import Conversation, resume_chat
from chat_templating.conversation.pieces import Piece

__all__ = ["Conversation", "Piece", "resume_chat"]
