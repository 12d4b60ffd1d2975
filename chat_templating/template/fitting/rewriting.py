"""Changing some of a fitted chat's strings, in copies of the messages that hold them."""

from collections.abc import Callable, Sequence
from typing import Any

from chat_templating.messages import REASONING_FIELDS
from chat_templating.template.fitting.fitted_chat import FittedChat, Keys, Piece

# Takes a text, the standard role of its speaker and its field, and gives the text to use.
Rewrite = Callable[[str, str, str], str]


def rewrite_texts(chat: FittedChat, candidates: Sequence[str], rewrite: Rewrite) -> None:
    """`candidates` are the entries of `chat.texts` that may change."""
    rewriter = _Rewriter(chat, candidates, rewrite)
    # In a long chat, looking only at each message's text mostly finds them all.
    turns: Sequence[int] = [
        turn for turn, message in enumerate(chat.messages) if id(message.get("content")) in rewriter.wanted
    ]
    if len(turns) < len(candidates):
        turns = range(len(chat.messages))
        if chat.verbatim:
            chat.verbatim = [rewrite(text, "tool", "content") for text in chat.verbatim]
    for turn in turns:
        rewriter.rewrite_turn(turn)
    # One object can stand in several places and differ in each. The proof then fails, and tracing decides.
    chat.needed = [rewriter.replacements.get(id(value), value) for value in chat.needed]


class _Rewriter:
    def __init__(self, chat: FittedChat, candidates: Sequence[str], rewrite: Rewrite) -> None:
        self._chat, self._rewrite = chat, rewrite
        self.wanted = set(map(id, candidates))
        self.replacements: dict[int, Any] = {}
        # Keeps the old objects alive, so that their ids stay theirs.
        self._before = chat.messages.copy()

    def rewrite_turn(self, turn: int) -> None:
        message = self._chat.messages[turn]
        changed = dict(message)
        reasoning: dict[int, Any] = {}
        for field, value in message.items():
            if field in REASONING_FIELDS:
                # Its aliases stay one object.
                if id(value) not in reasoning:
                    reasoning[id(value)] = self._value(value, turn, "reasoning", ())
                changed[field] = reasoning[id(value)]
            else:
                changed[field] = self._value(value, turn, field, ())
        self._chat.messages[turn] = changed

    def _value(self, value: Any, turn: int, field: str, keys: Keys) -> Any:
        changed: Any
        if isinstance(value, str):
            changed = self._text(value, turn, field, keys) if id(value) in self.wanted else value
        elif isinstance(value, dict):
            changed = {
                self._value(key, turn, "key", ()): self._value(item, turn, field, (*keys, key))
                for key, item in value.items()
            }
        elif isinstance(value, (list, tuple)):
            changed = type(value)(self._value(item, turn, field, (*keys, at)) for at, item in enumerate(value))
        else:
            return value
        if changed == value:
            return value
        self.replacements[id(value)] = changed
        return changed

    def _text(self, text: str, turn: int, field: str, keys: Keys) -> str:
        all_pieces = self._chat.pieces
        if field != "content" or not all_pieces or (turn, keys) not in all_pieces:
            return self._rewrite(text, self._chat.role(turn), field)
        pieces = all_pieces[turn, keys] = list(map(self._piece, all_pieces[turn, keys]))
        return "".join(piece.text for piece in pieces)

    def _piece(self, piece: Piece) -> Piece:
        if piece.owner is None:
            return piece
        return piece._replace(text=self._rewrite(piece.text, piece.owner.role, piece.field))
