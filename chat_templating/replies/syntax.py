"""What is known of how a template writes a reply. Markup is kept as text, with the stand-ins of `markup`."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Reasoning:
    opening: str
    closing: str
    # Whether the template starts a new assistant turn after the reasoning.
    own_turn: bool = False
    # Whether a reply with no reasoning still has the closing marker.
    always_closed: bool = False


@dataclass(frozen=True)
class Layout:
    """A reply is `header`, reasoning, `content_opening`, content, `content_closing`, and one of `stops`."""

    header: str
    # The marks of which the last one in a prompt is where the reply starts.
    anchors: tuple[str, ...]
    reasoning: Reasoning | None
    stops: tuple[str, ...]
    content_opening: str = ""
    content_closing: str = ""
    # The markup around content that stands before calls.
    preamble_opening: str = ""
    preamble_closing: str = ""
    # False where a turn ends only with the header of the next.
    closes_turn: bool = True

    @property
    def has_inner_turns(self) -> bool:
        """Whether each part of a reply has a header of its own."""
        return bool(self.reasoning and self.reasoning.own_turn)


@dataclass(frozen=True)
class Notation:
    """What values have beyond JSON's and Python's syntax: keys without quotes, and raw strings inside `quote`."""

    bare_keys: bool = False
    quote: str = ""


@dataclass(frozen=True)
class ObjectBody:
    """`{"name": "add", "arguments": {"a": 1}}`, with the keys in any order."""

    notation: Notation
    name_key: str
    arguments_key: str
    id_key: str
    keys: frozenset[str]


@dataclass(frozen=True)
class NamedBody:
    """`add<|arguments|>{"a": 1}`."""

    notation: Notation
    after_name: str


@dataclass(frozen=True)
class ValueForm:
    """One way to write a value after its key."""

    opening: str
    closing: str
    # Raw text that is a string, raw text of any type, or JSON or a Python literal.
    kind: Literal["string", "untyped", "literal"]


@dataclass(frozen=True)
class PairsBody:
    """`<function=add><parameter=a>1</parameter>`, or `add(a=1)`."""

    after_name: str
    before_first_key: str
    before_next_key: str
    forms: tuple[ValueForm, ...]
    # Where objects and lists are written as tags within tags, the key of a list's items.
    item_key: str = ""


Body = ObjectBody | NamedBody | PairsBody


@dataclass(frozen=True)
class CallSyntax:
    """`opening` body `closing`, then `following` body `closing` for each further call, then `ending`."""

    opening: str
    body: Body
    closing: str
    # None if the template writes only one call.
    following: str | None
    ending: str
    # Whether the template writes calls right after text.
    follows_text: bool = True
    # Whether the template writes only a call's id, so that the name is a part of it.
    name_is_in_id: bool = False
    # Whether the template writes a call's id after its arguments.
    id_comes_last: bool = False
