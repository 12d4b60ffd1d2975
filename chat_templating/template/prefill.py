"""`continue_final_message`: a prompt that ends inside the final message."""

import re
from dataclasses import dataclass
from typing import Any

from chat_templating.errors import ChatTemplateError
from chat_templating.messages import REASONING_FIELDS
from chat_templating.template.fitting.fitted_chat import FittedChat, Keys
from chat_templating.template.markers import MARKER, closing_of
from chat_templating.template.profile import TurnFormat
from chat_templating.template.profile.probes import is_text_part
from chat_templating.template.spans import Origin, Rendering, Span

# Added to the text, so that the template neither trims its end nor skips it for being empty.
_END = "§"


@dataclass
class Prefill:
    """The text to continue. `extended` is the chat with a character added to that text."""

    chat: FittedChat
    extended: FittedChat
    text: str
    field: str
    keys: Keys

    @classmethod
    def of(cls, chat: FittedChat, field: str) -> "Prefill":
        message = chat.messages[-1]
        names = REASONING_FIELDS if field in REASONING_FIELDS else (field,)
        value = next((message[name] for name in (field, *names) if name in message), None)
        if isinstance(value, str):
            changes: dict[str, Any] = dict.fromkeys(message.keys() & names, value + _END)
            return cls._extending(chat, changes, value, "reasoning" if field in REASONING_FIELDS else field, ())
        parts = list(value) if isinstance(value, (list, tuple)) else []
        at = max([at for at, part in enumerate(parts) if is_text_part(part)], default=None)
        if at is None:
            path = f"{chat.path(len(chat.messages) - 1)}.{field}"
            raise ChatTemplateError(f"continue_final_message is set, but {path} has no text to continue.")
        text = parts[at]["text"]
        parts[at] = parts[at] | {"text": text + _END}
        return cls._extending(chat, {field: parts}, text, field, (at, "text"))

    @classmethod
    def _extending(cls, chat: FittedChat, changes: dict[str, Any], text: str, field: str, keys: Keys) -> "Prefill":
        extended = chat.with_messages([*chat.messages[:-1], chat.messages[-1] | changes])
        if chat.pieces and field == "content":
            # The text is traced as one, whatever it was joined from.
            place = (len(chat.messages) - 1, keys)
            extended.pieces = {key: pieces for key, pieces in chat.pieces.items() if key != place}
        return cls(chat, extended, text, field, keys)

    @property
    def _final(self) -> int:
        return len(self.chat.messages) - 1

    def _is_continued(self, origin: Origin) -> bool:
        return origin.turn == self._final and origin.field == self.field and origin.keys == self.keys

    def comes_before(self, origin: Origin) -> bool:
        """Whether the prompt must hold `origin`. The rest of the final message is for the model to write."""
        if origin.turn != self._final:
            return True
        if origin.field == self.field:
            return origin.keys[:1] < self.keys[:1]
        return origin.field == "reasoning" and self.field == "content"

    def cut(self, rendering: Rendering, turn_format: TurnFormat, literals: frozenset[str]) -> Rendering | None:
        """The rendering up to the end of the text, or None if the template does not write that."""
        own = [span for span in rendering.spans if self._is_continued(span.origin)]
        ends = [at for at, span in enumerate(own) if span.last > len(self.text)]
        if not ends:
            return None
        last = own[ends[-1]]
        # A template may write the text twice. The pieces of the last copy are those since the end of the one before.
        first = own[ends[-2] + 1 if len(ends) > 1 else 0]
        start = first.start
        if rendering.text.endswith(self.text + _END, 0, last.end):
            # The template may write the very space that it trimmed.
            start = min(start, last.end - len(self.text + _END))
        return self.appended_to(rendering, start, turn_format, literals)

    def appended_to(
        self, rendering: Rendering, start: int, turn_format: TurnFormat, literals: frozenset[str]
    ) -> Rendering:
        """`rendering` up to `start`, then the text verbatim."""
        spans = [span for span in rendering.spans if span.end <= start]
        opened = may_open_a_block(self.text)
        if opened and _opens_reasoning(opened[0], turn_format, literals):
            floor = max([span.end for span in spans if span.start < span.end], default=0)
            floor = max(floor, rendering.text.rfind(turn_format.header_key or "\0", floor, start))
            # The template may have opened the block already, or closed one that only its prompt opens.
            for marker in (opened[0], closing_of(opened[0])):
                if (already := rendering.text.rfind(marker, floor, start)) >= 0:
                    start = already
                    break
        end = start + len(self.text)
        spans = [span for span in spans if span.end <= start] + self._spans_from(start)
        generated = [(low, end if high >= start else high) for low, high in rendering.generated or () if low <= start]
        origins = [origin for origin in rendering.origins if self.comes_before(origin)]
        return Rendering(rendering.text[:start] + self.text, spans, generated, self.chat, origins, rendering.escaped)

    def _spans_from(self, start: int) -> list[Span]:
        chat, final = self.chat, self._final
        pieces = (chat.pieces or {}).get((final, self.keys)) if self.field == "content" else None
        spans = []
        for text, piece in [(piece.text, piece) for piece in pieces] if pieces else [(self.text, None)]:
            if piece is None or piece.owner is not None:
                origin = Origin(chat, final, self.field, self.keys, text, piece)
                spans.append(Span(start, start + len(text), origin, 0, len(text)))
            start += len(text)
        return spans


def may_open_a_block(text: str) -> re.Match[str] | None:
    return MARKER.match(text.lstrip())


def _opens_reasoning(marker: str, turn_format: TurnFormat, literals: frozenset[str]) -> bool:
    if marker in turn_format.reasoning_markers:
        return True
    # Some templates only open the block in the generation prompt, and only cut it out of a reply.
    return marker not in turn_format.structure and any(marker in literal for literal in literals)
