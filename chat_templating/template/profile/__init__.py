"""What a template reads and writes, learned by rendering made-up chats."""

from chat_templating.template.profile.shapes import ABSENT, Profile
from chat_templating.template.profile.turn_format import TurnFormat

__all__ = ["ABSENT", "Profile", "TurnFormat"]
