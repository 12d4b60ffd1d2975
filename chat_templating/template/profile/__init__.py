"""What a template reads and writes, learned by rendering made-up chats."""

from chat_templating.template.profile.profile import Profile
from chat_templating.template.profile.shapes import ABSENT
from chat_templating.template.profile.turn_format import TurnFormat
from chat_templating.template.profile.turn_order import TurnOrder

__all__ = ["ABSENT", "Profile", "TurnFormat", "TurnOrder"]
