"""The role of a message as the caller gave it."""

from collections.abc import Mapping
from typing import Any

from chat_templating.messages import read_messages


def role_of(message: Mapping[str, Any]) -> str:
    return read_messages([message])[0].role
