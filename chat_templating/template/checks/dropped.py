"""Finding the input that a template left out."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from chat_templating.errors import DroppedInputError
from chat_templating.template.fitting import FittedChat
from chat_templating.template.fitting.documents import DOCUMENT_TEXT_KEYS, main_texts
from chat_templating.template.fitting.prose import inline_reasoning
from chat_templating.template.fitting.stand_ins import restore
from chat_templating.template.markers import MARKER, any_of, markers_in
from chat_templating.template.profile.probes import is_text_part
from chat_templating.template.spans import Origin, Range, Rendering

WAYS_OUT = (
    "Move it to where the template writes it, use a template that supports it, "
    "or pass allow_dropped=True (--allow-dropped) to go on without it."
)
_LONGEST_CUT = 64
_LISTED = 5
_QUOTED_LENGTH = 40


class Loss(NamedTuple):
    origin: Origin
    # The first text of it that is not in the prompt.
    text: str


class DropFinder:
    """The exact way: compare the spans of a rendering with the input."""

    def __init__(self, separators: Iterable[str], literals: Iterable[str]) -> None:
        markers = markers_in(literals)
        cuts, constants = (
            {text.strip() for text in texts if len(text) <= _LONGEST_CUT} for texts in (separators, literals)
        )
        self._cuts = re.compile(any_of(cuts))
        # A template may take a marker off a text and write its own in its place.
        self._cuts_and_markers = re.compile(any_of(cuts | markers))
        self._markers = tuple(markers)
        self._block_ends = (*markers, *(text for text in cuts | constants if len(text) > 3 and not text.isidentifier()))

    def find(self, rendering: Rendering, variables: dict[str, Any]) -> Iterator[Loss]:
        """Each string that should be in the prompt, with the first text of it that is not."""
        origins = rendering.origins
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
        places = {(origin.turn, origin.field, origin.keys): origin for origin in whole}
        for origin in suspects:
            if _said_otherwise(origin, places, variables):
                continue
            taken_out = self._cuts_and_markers if covered[origin] else self._cuts
            for text in _gaps(origin.text, covered[origin]):
                if taken_out.sub("", text).strip() and not self._is_past_reasoning(origin, text.strip(), rendering):
                    yield Loss(origin, text)
                    break

    def _is_past_reasoning(self, origin: Origin, text: str, rendering: Rendering) -> bool:
        """A block in an earlier reply that ends, or starts and never ends, with something that the template names."""
        if origin.turn is None or origin.field != "content" or origin.role != "assistant":
            return False
        if origin.turn == len(rendering.messages) - 1:
            return False
        closing = "".join(MARKER.findall(text)[-1:])
        if "/" in closing and text.find(closing.replace("/", "", 1)) > 0:
            # The block does not open the reply, so this is prose.
            return False
        return text.endswith(self._block_ends) or (text.startswith(self._markers) and len(MARKER.findall(text)) == 1)


def _matters(origin: Origin, rendering: Rendering, variables: dict[str, Any]) -> bool:
    keys = origin.keys
    if origin.turn is None:
        if origin.field not in ("tools", "documents"):
            return False
        entry = variables[origin.field][keys[0]]
        if origin.field == "documents":
            return keys[-1] is not None and any(origin.text is text for text in main_texts(entry))
        inside = keys[2:] if keys[1] == "function" else keys[1:]
        is_parameter = len(inside) == 4 and inside[:2] == ("parameters", "properties") and inside[3] is None
        return is_parameter or inside == ("name",) or (keys[1:] == ("type",) and len(entry) == 1)
    message = rendering.messages[origin.turn]
    if origin.field == "reasoning":
        return origin.turn == len(rendering.messages) - 1 and not keys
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
    message, field, keys = origin.turn, origin.field, origin.keys
    if field == "reasoning":
        return (message, field, keys) in written and written[message, field, keys].text == origin.text
    if field == "documents" and DOCUMENT_TEXT_KEYS.isdisjoint(variables[field][keys[0]]):
        return any((None, field, (keys[0], key)) in written for key in variables[field][keys[0]])
    if field != "tools" and keys and keys[-1] is None:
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


def silent_turns(rendering: Rendering) -> list[int]:
    """The messages that have no text to lose and left no trace: only a stand-in can show if they were written."""
    heard = {span.origin.turn for span in rendering.spans}
    if len(heard) - (None in heard) == len(rendering.messages):
        return []
    heard.update(
        origin.turn
        for origin in rendering.origins
        if origin.field in ("content", "tool_calls") and origin.text.strip() and _matters(origin, rendering, {})
    )
    return [index for index, message in enumerate(rendering.messages) if index not in heard and "content" in message]


def is_reasoning(loss: Loss, chat: FittedChat) -> bool:
    origin, markers = loss.origin, chat.reasoning_markers
    if origin.field != "content" or origin.role != "assistant" or markers is None:
        return origin.field == "reasoning"
    inline = inline_reasoning(origin.text, *markers)
    return inline is not None and origin.text.find(loss.text) <= inline.start


def dropped_error(losses: list[Loss], chat: FittedChat) -> DroppedInputError:
    lines: dict[str, str] = {}
    for origin, lost in losses:
        role = "" if origin.turn is None else f" (role {_role_as_given(origin, chat, origin.turn)!r})"
        text = restore(lost, chat.verbatim).strip()
        quoted = repr(text[:_QUOTED_LENGTH]) + ("..." if len(text) > _QUOTED_LENGTH else "")
        # One line for a call or a tool, however many strings it has.
        lines.setdefault(origin.item_path, f"\n  {origin.item_path}{role}: {quoted}")
    listed = list(lines.values())[:_LISTED]
    if len(lines) > _LISTED:
        listed.append(f"\n  and {len(lines) - _LISTED} more")
    return DroppedInputError(f"The template leaves this out of the prompt:{''.join(listed)}\n{WAYS_OUT}")


def _role_as_given(origin: Origin, chat: FittedChat, turn: int) -> str:
    owner = origin.piece and origin.piece.owner
    return (owner.role_as_given or owner.role) if owner else chat.messages[turn]["role"]


def lost_reasoning_error(origin: Origin, keeps_history: bool) -> DroppedInputError:
    if keeps_history:
        way_out = "It has no place for it under these variables. Turn thinking on, remove the reasoning"
    else:
        way_out = (
            "Pass keep_history=True to write each turn as it was generated, use `prepare`, which writes more rows, "
            'learn only the last reply with train_on="last"'
        )
    return DroppedInputError(
        f"The template leaves out the reasoning of a reply, in {origin.item_path}, and so would teach the answer "
        f"without it. {way_out}, or pass allow_dropped=True (--allow-dropped)."
    )
