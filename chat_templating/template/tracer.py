"""Copies of the input in which each string knows its origin."""

from typing import Any

from chat_templating.engine import traced
from chat_templating.engine.traced import join
from chat_templating.messages import REASONING_FIELDS, STANDARD_ROLES, standard_role
from chat_templating.template.fitting.fitted_chat import FittedChat, Keys, SourceText
from chat_templating.template.profile.probes import TemplateMessage
from chat_templating.template.spans import Origin

_CALL_KEYS = ("id", "type", "function", "name", "arguments")


class Tracer:
    def __init__(self, chat: FittedChat) -> None:
        self._chat = chat
        self.origins: list[Origin] = []

    def messages(self) -> list[TemplateMessage]:
        chat, origins, copies = self._chat, self.origins, []
        for turn, message in enumerate(chat.messages):
            role, text = message["role"], message.get("content")
            if len(message) == 2 and type(text) is str and role in STANDARD_ROLES and not chat.pieces:
                origins.append(origin := Origin(chat, turn, "content", (), text))
                copies.append({"role": role, "content": traced(text, origin)})
            else:
                copies.append(self._message(turn, message))
        return copies

    def _message(self, turn: int, message: TemplateMessage) -> TemplateMessage:
        copy = message.copy()
        for field, value in message.items():
            if field in REASONING_FIELDS:
                same = (name for name in REASONING_FIELDS if message.get(name) is value and copy[name] is not value)
                twin = next(same, None)
                copy[field] = copy[twin] if twin else self.value(value, turn, "reasoning")
            elif field != "role" or standard_role(value) not in STANDARD_ROLES:
                copy[field] = self.value(value, turn, field)
        return copy

    def value(self, value: Any, turn: int | None, field: str, keys: Keys = ()) -> Any:
        if isinstance(value, str):
            chat = self._chat
            if chat.pieces and field == "content" and turn is not None and (pieces := chat.pieces.get((turn, keys))):
                return join([self._piece(piece, turn, keys) for piece in pieces])
            self.origins.append(origin := Origin(chat, turn, field, keys, value))
            return traced(value, origin)
        if isinstance(value, dict):
            # The usual keys of a call are structure, not the caller's text.
            structure = _CALL_KEYS if field == "tool_calls" and "arguments" not in keys else ()
            return {
                (key if key in structure else self.value(key, turn, field, (*keys, key, None))): (
                    self.value(item, turn, field, (*keys, key))
                )
                for key, item in value.items()
            }
        if isinstance(value, (list, tuple)):
            return type(value)([self.value(item, turn, field, (*keys, at)) for at, item in enumerate(value)])
        return value

    def _piece(self, piece: SourceText, turn: int, keys: Keys) -> str:
        if piece.owner is None:
            return piece.text
        origin = Origin(self._chat, turn, piece.field, keys if piece.field == "content" else (), piece.text, piece)
        self.origins.append(origin)
        return traced(piece.text, origin)
