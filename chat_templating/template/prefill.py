"""`continue_final_message`: a prompt that ends inside the final message."""

import re
from dataclasses import dataclass
from typing import Any

from chat_templating.errors import ChatTemplateError
from chat_templating.template.adapt import REASONING_FIELDS, is_text_part
from chat_templating.template.markers import MARKER
from chat_templating.template.profile.probes import Message
from chat_templating.template.profile.turn_format import TurnFormat
from chat_templating.template.spans import Origin, Rendering, Span

# Added to the text, so that the template neither trims its end nor skips it for being empty.
_END = "§"


@dataclass
class Prefill:
    """The text to continue. `extended` is the final message with a character added to that text."""

    extended: Message
    text: str
    field: str
    keys: tuple[Any, ...]

    @classmethod
    def of(cls, messages: list[Message], field: str) -> "Prefill":
        message, path = messages[-1].copy(), f"messages[{len(messages) - 1}].{field}"
        names = REASONING_FIELDS if field in REASONING_FIELDS else (field,)
        value = next((message[name] for name in (field, *names) if name in message), None)
        if isinstance(value, str):
            message.update({name: value + _END for name in names if name in message})
            return cls(message, value, "reasoning" if field in REASONING_FIELDS else field, ())
        parts = list(value) if isinstance(value, (list, tuple)) else []
        at = max([at for at, part in enumerate(parts) if is_text_part(part)], default=None)
        if at is None:
            raise ChatTemplateError(f"continue_final_message is set, but {path} has no text to continue.")
        text = parts[at]["text"]
        parts[at] = parts[at] | {"text": text + _END}
        return cls(message | {field: parts}, text, field, (at, "text"))

    def is_continued(self, origin: Origin, final: int) -> bool:
        return origin.message == final and origin.field == self.field and origin.keys == self.keys

    def comes_before(self, origin: Origin, final: int) -> bool:
        """Whether the prompt must hold `origin`. The rest of the final message is for the model to write."""
        if origin.message != final:
            return True
        if origin.field == self.field:
            return origin.keys[:1] < self.keys[:1]
        return origin.field == "reasoning" and self.field == "content"

    def cut(self, rendering: Rendering, turn_format: TurnFormat, literals: frozenset[str]) -> Rendering | None:
        """The rendering up to the end of the text, or None if the template does not write that."""
        final = len(rendering.messages) - 1
        own = [span for span in rendering.spans if self.is_continued(span.origin, final)]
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
            if (already := rendering.text.rfind(opened[0], floor, start)) >= 0:
                start = already
        end = start + len(self.text)
        origin = Origin(len(rendering.messages) - 1, self.field, self.keys, self.text)
        spans = [span for span in spans if span.end <= start] + [Span(start, end, origin, 0, len(self.text))]
        generated = [(low, end if high >= start else high) for low, high in rendering.generated if low <= start]
        return Rendering(rendering.text[:start] + self.text, spans, generated, rendering.messages)


def field_to_continue(setting: Any) -> str:
    """The field that `continue_final_message` names, or "" if it is off."""
    if isinstance(setting, str) or setting is None or setting in (True, False):
        return setting if isinstance(setting, str) else "content" * bool(setting)
    raise ChatTemplateError(f"continue_final_message must be True, False or the name of a field, not {setting!r}.")


def may_open_a_block(text: str) -> re.Match[str] | None:
    return MARKER.match(text.lstrip())


def _opens_reasoning(marker: str, turn_format: TurnFormat, literals: frozenset[str]) -> bool:
    if marker in turn_format.reasoning_markers:
        return True
    # Some templates only open the block in the generation prompt, and only cut it out of a reply.
    return marker not in turn_format.structure and any(marker in literal for literal in literals)
