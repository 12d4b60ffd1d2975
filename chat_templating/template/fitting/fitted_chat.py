"""Messages as a template sees them, with where each text came from and what must reach the prompt."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from chat_templating.engine import Kinds, ListOf, Record
from chat_templating.messages import standard_role
from chat_templating.messages.model import Message, Part
from chat_templating.template.profile.probes import TemplateMessage

# The way from a message's field to one of its strings.
Keys = tuple[Any, ...]

_USUAL_CALL = Record({"function": Record({"name": str})})
# What a template can rely on in a chat that `has_usual_kinds`.
USUAL_KINDS: Kinds = {"messages": ListOf(Record({"role": str, "content": str}, {"tool_calls": ListOf(_USUAL_CALL)}))}

_DESCRIPTIONS = {
    "results_ordered": "the results of {path} were put in the order of its calls",
    "systems_joined": "{path} was joined with the system message before it",
    "system_moved": "{path} became part of a user turn",
    "users_joined": "{path} was joined with the user turn before it",
    "replies_joined": "{path} was joined with the reply before it",
    "user_added": "an empty user turn was put before {path}",
    "reply_added": "an empty reply was put before {path}",
    "calls_split": "each call of {path} became a round of its own",
    "text_split": "the text of {path} became a turn before its call",
}


class Rearrangement(NamedTuple):
    """One change to the order or grouping of a chat's messages."""

    kind: str
    path: str

    def __str__(self) -> str:
        return _DESCRIPTIONS[self.kind].format(path=self.path)


class SourceText(NamedTuple):
    """One of the caller's texts within a string of the template's message."""

    text: str
    # None for the empty line between two joined messages.
    owner: Message | None = None
    path: str = ""
    weight: float = 1
    field: str = "content"


@dataclass(slots=True)
class MovedPart(Part):
    """A part that now stands in another message than its `owner`. With no owner, it separates two messages."""

    owner: Message | None = None


class FittedChat:
    """Most chats need only the first three attributes, so the others have their defaults on the class."""

    # The typed message behind each turn. None in the fast lane, whose turns are the caller's messages in their order.
    sources: list[Message] | None = None
    # Whether the fast lane took items whose places it cannot name. Such a chat is only for a plain run.
    lacks_sources = False
    # Once the lane is done with such a chat, this fits it again, for the path in an error.
    with_sources: "Callable[[], FittedChat] | None" = None
    # The turns that the fast lane added: each holds the text of the message whose calls follow it.
    split_turns: list[int] | None = None
    # Counted by the fast lane alone.
    call_count = 0
    # Whether `messages` fit `USUAL_KINDS`. Whatever gives a turn another shape must clear it.
    has_usual_kinds = True
    # The pieces of each content string that is not simply its message's text, by turn and keys.
    pieces: dict[tuple[int, Keys], list[SourceText]] | None = None
    # The parts that are not text, by turn and position in its content.
    media: dict[tuple[int, int], Part] | None = None
    # JSON results that a stand-in holds the place of.
    verbatim: list[str] | None = None
    # Whether the template's text must be restored, for those or for disguised words.
    has_stand_ins = False
    has_reasoning = False
    # Templates build markers from the role, so an invented one can spell a control token.
    has_invented_role = False
    # How many control tokens were escaped before rendering.
    escaped = 0
    # The same chat without those escapes, for a template that does not leave them whole.
    unescaped: "FittedChat | None" = None
    # The markers at which the template cuts reasoning out, where a reply's text holds one.
    reasoning_markers: tuple[str, str] | None = None
    tool_paths: Sequence[str] = ()
    _rearranged: list[Rearrangement] | None = None

    def __init__(self) -> None:
        self.messages: list[TemplateMessage] = []
        # The texts, and the names and arguments of calls, that must reach the prompt, in order.
        self.needed: list[Any] = []
        # Every string of the caller's.
        self.texts: list[str] = []

    @property
    def rearranged(self) -> list[Rearrangement]:
        if self._rearranged is None:
            self._rearranged = []
        return self._rearranged

    def role(self, turn: int) -> str:
        return standard_role(self.messages[turn]["role"])

    def path(self, turn: int) -> str:
        if self.with_sources is not None:
            return self.with_sources().path(turn)
        return f"messages[{self.index(turn)}]" if self.sources is None else self.sources[turn].path

    def index(self, turn: int) -> int | None:
        """The position of a turn's message in the caller's list."""
        if self.sources is not None:
            return self.sources[turn].index
        return turn - bisect_left(self.split_turns, turn) if self.split_turns else turn

    def note_split_turn(self, turn: int) -> None:
        if self.split_turns is None:
            self.split_turns = []
        self.split_turns.append(turn)

    def with_messages(self, messages: list[TemplateMessage]) -> "FittedChat":
        """The same chat with fewer turns, or with some changed. Only for a traced render."""
        changed = FittedChat()
        vars(changed).update(vars(self), messages=messages, has_usual_kinds=False)
        return changed

    def copy(self) -> "FittedChat":
        copied = self.with_messages(self.messages.copy())
        copied.pieces = self.pieces and self.pieces.copy()
        return copied
