"""Finding the input that a template left out."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from chat_templating.errors import DroppedInputError
from chat_templating.template.adapt import is_text_part
from chat_templating.template.documents import BODY_KEYS, main_texts
from chat_templating.template.markers import MARKER, any_of
from chat_templating.template.spans import Origin, Range, Rendering

Loss = tuple[Origin, str]
WAYS_OUT = (
    "Move it to where the template writes it, use a template that supports it, "
    "or pass allow_dropped=True (--allow-dropped) to go on without it."
)
_LONGEST_CUT = 64
_LISTED = 5
_QUOTED_LENGTH = 40


class DropFinder:
    """The exact way: compare the spans of a rendering with the input."""

    def __init__(self, separators: Iterable[str], literals: Iterable[str]) -> None:
        markers = {marker for literal in literals for marker in MARKER.findall(literal)}
        cuts, constants = (
            {text.strip() for text in texts if len(text) <= _LONGEST_CUT} for texts in (separators, literals)
        )
        self._cuts = re.compile(any_of(cuts))
        # A template may take a marker off a text and write its own in its place.
        self._cuts_and_markers = re.compile(any_of(cuts | markers))
        self._markers = tuple(markers)
        self._block_ends = (*markers, *(text for text in cuts | constants if len(text) > 3 and not text.isidentifier()))

    def find(self, rendering: Rendering, origins: list[Origin], variables: dict[str, Any]) -> Iterator[Loss]:
        """Each string that should be in the prompt, with the first text of it that is not."""
        whole = {origin for _, _, origin, first, last in rendering.spans if last - first == len(origin.text)}
        if len(whole) == len(origins):
            return
        suspects = [origin for origin in origins if origin not in whole and _matters(origin, rendering, variables)]
        if not suspects:
            return
        covered: dict[Origin, list[Range]] = {origin: [] for origin in suspects}
        for span in rendering.spans:
            if span.origin in covered:
                covered[span.origin].append((span.first, span.last))
        places = {(origin.message, origin.field, origin.keys): origin for origin in whole}
        for origin in suspects:
            if _said_otherwise(origin, places, variables):
                continue
            taken_out = self._cuts_and_markers if covered[origin] else self._cuts
            for text in _gaps(origin.text, covered[origin]):
                if taken_out.sub("", text).strip() and not self._is_past_reasoning(origin, text.strip(), rendering):
                    yield origin, text
                    break

    def _is_past_reasoning(self, origin: Origin, text: str, rendering: Rendering) -> bool:
        """A block in an earlier reply that ends, or starts and never ends, with something that the template names."""
        if origin.message is None or origin.field != "content" or rendering.role(origin.message) != "assistant":
            return False
        if origin.message == len(rendering.messages) - 1:
            return False
        return text.endswith(self._block_ends) or (text.startswith(self._markers) and len(MARKER.findall(text)) == 1)


def _matters(origin: Origin, rendering: Rendering, variables: dict[str, Any]) -> bool:
    keys = origin.keys
    if origin.message is None:
        if origin.field not in ("tools", "documents"):
            return False
        entry = variables[origin.field][keys[0]]
        if origin.field == "documents":
            return keys[-1] is not None and any(origin.text is text for text in main_texts(entry))
        return keys[1:] in (("name",), ("function", "name")) or (keys[1:] == ("type",) and len(entry) == 1)
    message = rendering.messages[origin.message]
    if origin.field == "reasoning":
        return origin.message == len(rendering.messages) - 1 and not keys
    if origin.field == "tool_calls":
        if "arguments" not in keys:
            return keys[1:] in (("name",), ("function", "name"))
        value: Any = message["tool_calls"]
        for key in keys[:-1] if keys[-1] is None else keys:
            value = value[key]
        return value is not None and value != "{}"
    if origin.field != "content":
        return False
    part = message["content"][keys[0]] if keys and isinstance(keys[0], int) else None
    if isinstance(part, dict) and "type" in part:
        return keys[1:] == ("text",) and is_text_part(part)
    return not keys or keys[-1] is not None


def _said_otherwise(origin: Origin, written: dict[tuple[Any, ...], Origin], variables: dict[str, Any]) -> bool:
    """Whether the prompt holds the same thing under another name."""
    message, field, keys = origin.message, origin.field, origin.keys
    if field == "reasoning":
        return (message, field, keys) in written and written[message, field, keys].text == origin.text
    if field == "documents" and BODY_KEYS.isdisjoint(variables[field][keys[0]]):
        return any((None, field, (keys[0], key)) in written for key in variables[field][keys[0]])
    if keys and keys[-1] is None:
        # An argument may be written by position.
        return (message, field, keys[:-1]) in written
    if field == "tool_calls" and keys[-1] == "name" and "arguments" not in keys:
        call_id = written.get((message, field, (keys[0], "id")))
        twin = (message, field, (keys[0], "name")) in written
        return twin or (call_id is not None and origin.text in call_id.text)
    return field == "tool_calls" and (message, field, (keys[0], *keys[2:])) in written


def _gaps(text: str, covered: list[Range]) -> Iterator[str]:
    position = 0
    for first, last in sorted(covered):
        if first > position:
            yield text[position:first]
        position = max(position, last)
    yield text[position:]


def silent_messages(rendering: Rendering, origins: list[Origin]) -> list[int]:
    """The messages that have no text to lose and left no trace: only a stand-in can show if they were written."""
    heard = {span.origin.message for span in rendering.spans}
    if len(heard) - (None in heard) == len(rendering.messages):
        return []
    heard.update(
        origin.message
        for origin in origins
        if origin.field in ("content", "tool_calls") and origin.text.strip() and _matters(origin, rendering, {})
    )
    return [index for index, message in enumerate(rendering.messages) if index not in heard and "content" in message]


def dropped_error(losses: list[Loss], rendering: Rendering) -> DroppedInputError:
    lines: dict[str, str] = {}
    for origin, text in losses:
        # One line for a call or a tool, however many strings it has.
        path = Origin(origin.message, origin.field, origin.keys[:1], "").path
        role = "" if origin.message is None else f" (role {rendering.messages[origin.message]['role']!r})"
        quoted = repr(text.strip()[:_QUOTED_LENGTH]) + "..." * (len(text.strip()) > _QUOTED_LENGTH)
        lines.setdefault(path, f"\n  {path}{role}: {quoted}")
    listed = list(lines.values())[:_LISTED] + [f"\n  and {len(lines) - _LISTED} more"] * (len(lines) > _LISTED)
    return DroppedInputError(f"The template leaves this out of the prompt:{''.join(listed)}\n{WAYS_OUT}")
