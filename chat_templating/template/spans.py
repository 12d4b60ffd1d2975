"""Which input wrote which part of a prompt."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from chat_templating.engine import Run
from chat_templating.messages.model import Message
from chat_templating.template.fitting.fitted_chat import FittedChat, Keys, Rearrangement, SourceText
from chat_templating.template.fitting.prose import inline_reasoning
from chat_templating.template.fitting.stand_ins import Edit, apply_edits, mover, restore, restoring_edits
from chat_templating.template.profile.probes import TemplateMessage

Range = tuple[int, int]


class Origin:
    """One string of the input."""

    __slots__ = ("_chat", "field", "keys", "piece", "text", "turn")

    def __init__(
        self, chat: FittedChat, turn: int | None, field: str, keys: Keys, text: str, piece: SourceText | None = None
    ) -> None:
        self._chat = chat
        # The index of its message among those that the template saw. None for tools, documents and variables.
        self.turn = turn
        # "content", "reasoning", "tool_calls", another key of a message, "tools", "documents" or a variable's name.
        self.field = field
        # The way from the field to the string. It ends with None where the string is itself a key.
        self.keys = keys
        self.text = text
        # Set where the string is one of the caller's parts, or came from another message.
        self.piece = piece

    @property
    def message(self) -> int | None:
        """The position of its message in the caller's list."""
        if self.piece is not None and self.piece.owner is not None:
            return self.piece.owner.index
        return None if self.turn is None else self._chat.index(self.turn)

    @property
    def role(self) -> str | None:
        """The standard role of the caller's message."""
        if self.piece is not None and self.piece.owner is not None:
            return self.piece.owner.role
        return None if self.turn is None else self._chat.role(self.turn)

    @property
    def path(self) -> str:
        """Its place in the caller's input, such as "messages[2].tool_calls[0].function.name"."""
        item, keys = self._item()
        return item + "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys if key is not None)

    @property
    def item_path(self) -> str:
        """The place of the text, part, call, tool or document that holds it."""
        return self._item()[0]

    def _item(self) -> tuple[str, Keys]:
        chat, name, keys = self._chat, self.field, self.keys
        if self.piece is not None:
            return self.piece.path, ()
        if self.turn is None:
            if name == "tools" and keys and keys[0] < len(chat.tool_paths):
                return chat.tool_paths[keys[0]], keys[1:]
            return _first_step(name, keys)
        if chat.sources is not None:
            source = chat.sources[self.turn]
            if name == "tool_calls" and keys and source.calls:
                path = source.calls[keys[0]].path
                # Other dialects have their own names for the keys of a call.
                return path, keys[1:] if ".tool_calls[" in path else ()
            if name == "content" and keys and chat.media and (self.turn, keys[0]) in chat.media:
                return chat.media[self.turn, keys[0]].path, ()
            if name == "content" and isinstance(source.content, list) and len(source.content) == 1:
                return source.content[0].path, ()
            if own_path := {"content": source.content_path, "reasoning": source.reasoning_path}.get(name):
                return own_path, ()
        return _first_step(f"{chat.path(self.turn)}.{'reasoning_content' if name == 'reasoning' else name}", keys)

    def __repr__(self) -> str:
        return f"Origin({self.path})"


def _first_step(path: str, keys: Keys) -> tuple[str, Keys]:
    return (f"{path}[{keys[0]}]", keys[1:]) if keys and isinstance(keys[0], int) else (path, keys)


class Span(NamedTuple):
    """`text[start:end]` of a rendering stands for `origin.text[first:last]`."""

    start: int
    end: int
    origin: Origin
    first: int
    last: int


@dataclass(slots=True)
class Rendering:
    """A prompt, with the origin of each piece of its text."""

    text: str
    # In order. What lies between them is the template's own text.
    spans: list[Span]
    # What each `{% generation %}` block wrote. None where the text is no longer only the template's.
    generated: list[Range] | None
    chat: FittedChat
    # Every string that the template was given with its origin, whether it wrote it or not.
    origins: list[Origin] = field(default_factory=list)
    # How many control tokens of the input were escaped.
    escaped: int = 0

    @classmethod
    def of(cls, run: Run, chat: FittedChat, origins: list[Origin]) -> "Rendering":
        spans: list[Span] = []
        generated: dict[int, Range] = {}
        position = 0
        for length, origin, first, last, block in run.stretches():
            end = position + length
            if origin is not None:
                spans.append(tuple.__new__(Span, (position, end, origin, first, last)))
            if block:
                generated[block] = (generated.get(block, (position,))[0], end)
            position = end
        blocks = [(start, end) for start, end in generated.values() if start < end]
        return cls(run.text, spans, blocks, chat, origins, chat.escaped)

    @property
    def messages(self) -> list[TemplateMessage]:
        """As the template saw them."""
        return self.chat.messages

    @property
    def rearranged(self) -> list[Rearrangement]:
        return self.chat.rearranged

    @property
    def lost_reasoning(self) -> list[Message]:
        """The replies whose reasoning, in a field or in their text, is not in the prompt."""
        sources = self.chat.sources
        return [
            sources[turn] if sources else Message("assistant", origin.text, self.chat.path(turn), self.chat.index(turn))
            for turn, origin in self.unwritten_reasoning().items()
        ]

    def unwritten_reasoning(self) -> dict[int, Origin]:
        """For each turn that lost its reasoning, the string that holds it."""
        if not self.chat.has_reasoning:
            return {}
        markers, unwritten, inline = self.chat.reasoning_markers, {}, {}
        for origin in self.origins:
            if origin.turn is None or origin.role != "assistant":
                continue
            if origin.field == "reasoning" and origin.text.strip():
                unwritten[origin.turn] = origin
            elif origin.field == "content" and markers and (found := inline_reasoning(origin.text, *markers)):
                inline[origin.turn, origin.text] = (origin, found.start)
        for span in self.spans:
            origin = span.origin
            if origin.field == "reasoning":
                unwritten.pop(origin.turn, None)  # type: ignore[arg-type]
            elif inline and (key := (origin.turn, origin.text)) in inline and span.first <= inline[key][1] < span.last:
                del inline[key]
        return dict(sorted(({turn: origin for (turn, _), (origin, _) in inline.items()} | unwritten).items()))

    def edited(self, edits: Sequence[Edit]) -> "Rendering":
        """With parts of the text replaced. The edits are in order. Inserted text joins what is before it."""
        moved = mover(edits)
        spans = [Span(moved(start), moved(end), origin, first, last) for start, end, origin, first, last in self.spans]
        generated = self.generated and [(moved(start), moved(end)) for start, end in self.generated]
        return replace(self, text=apply_edits(self.text, edits), spans=spans, generated=generated)

    def restored(self) -> "Rendering":
        """With the real text in place of each stand-in. This changes the origins, so do it once."""
        verbatim = self.chat.verbatim
        restored = self.edited(list(restoring_edits(self.text, verbatim)))
        origins = {*self.origins, *(span.origin for span in self.spans)}
        real = {origin: text for origin in origins if (text := restore(origin.text, verbatim)) != origin.text}
        for at, span in enumerate(restored.spans):
            if span.origin in real:
                first, last = (len(restore(span.origin.text[:place], verbatim)) for place in (span.first, span.last))
                restored.spans[at] = span._replace(first=first, last=last)
        for origin, text in real.items():
            origin.text = text
        return restored
