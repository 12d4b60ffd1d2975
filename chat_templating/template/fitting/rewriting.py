"""Changing some of a fitted chat's strings, in copies of the messages that hold them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from chat_templating.messages import REASONING_FIELDS
from chat_templating.template.fitting.fitted_chat import FittedChat, Keys


class Place(NamedTuple):
    """Where a text stands."""

    # The standard role of its speaker.
    role: str
    field: str
    # The content of its turn that comes before it.
    before: Sequence[str] = ()


Rewrite = Callable[[str, Place], str]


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
            chat.verbatim = [rewrite(text, Place("tool", "content")) for text in chat.verbatim]
    for turn in turns:
        rewriter.rewrite_turn(turn)
    # One object can stand in several places and differ in each. The proof then fails, and tracing decides.
    chat.needed = [rewriter.replacements.get(id(value), value) for value in chat.needed]


class _Rewriter:
    def __init__(self, chat: FittedChat, candidates: Sequence[str], rewrite: Rewrite) -> None:
        self._chat, self._rewrite = chat, rewrite
        self.wanted = set(map(id, candidates))
        self.replacements: dict[int, Any] = {}
        self._content: list[str] = []
        # Keeps the old objects alive, so that their ids stay theirs.
        self._before = chat.messages.copy()

    def rewrite_turn(self, turn: int) -> None:
        message = self._chat.messages[turn]
        changed = dict(message)
        self._content = []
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
            if field == "content" and keys[1:] in ((), ("text",)):
                self._content.append(value)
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
            return self._rewrite(text, Place(self._chat.role(turn), field, self._content))
        pieces, before = [], self._content.copy()
        for piece in all_pieces[turn, keys]:
            owner, text = piece.owner, piece.text
            if owner is not None:
                piece = piece._replace(text=self._rewrite(text, Place(owner.role, piece.field, before)))
            pieces.append(piece)
            before.append(text)
        all_pieces[turn, keys] = pieces
        return "".join(piece.text for piece in pieces)
