"""How a template marks reasoning, and where it reads it from."""

import re
from typing import NamedTuple

from chat_templating.messages import REASONING_FIELDS
from chat_templating.template.markers import MARKER, closing_of, markers_in
from chat_templating.template.profile.probes import (
    ANSWER,
    FOLLOW_UP,
    MORE_TEXT,
    QUESTION,
    TEXT,
    THOUGHT,
    VALUE,
    TemplateMessage,
    after,
    text_part,
)
from chat_templating.template.profile.shapes import Shapes

REASONING_NAME = re.compile("think|thought|reason", re.IGNORECASE)
_PART_TYPES = ("thinking", "reasoning")


class ReasoningFormat(NamedTuple):
    # The markers on either side.
    opening: str
    closing: str
    # All that stands before and after the reasoning, markers included.
    lead: str
    trail: str
    # The type of content part that holds it, where the template reads none of the usual fields.
    part_type: str | None = None


def reasoning_part(part_type: str, text: str) -> dict[str, str]:
    return {"type": part_type, part_type: text}


def find_reasoning_format(shapes: Shapes, cuts: tuple[str, str] | None) -> ReasoningFormat | None:
    fields = dict.fromkeys(REASONING_FIELDS, THOUGHT)
    # Some templates write reasoning only before a call.
    for reply in (shapes.message("assistant", ANSWER) | fields, shapes.calling(VALUE) | fields):
        if found := _as_written(shapes, reply):
            return found
    for part_type in filter(shapes.mentions, _PART_TYPES):
        reply = {"role": "assistant", "content": [reasoning_part(part_type, THOUGHT), text_part(ANSWER)]}
        if found := _as_written(shapes, reply):
            return found._replace(part_type=part_type)
    # The template never writes it, so only its markers are known.
    if markers := cuts or _named_pair(shapes):
        opening, closing = markers
        return ReasoningFormat(opening, closing, opening + "\n", f"\n{closing}\n\n")
    return None


def _as_written(shapes: Shapes, reply: TemplateMessage) -> ReasoningFormat | None:
    for switches in ({}, {"enable_thinking": True, "thinking": True}):
        text = after(shapes.render([shapes.message("user", QUESTION), reply], **switches), QUESTION)
        before, found, behind = text.partition(THOUGHT)
        if not found or before.endswith(("'", '"')):
            continue
        openings, closing = list(MARKER.finditer(before)), MARKER.search(behind.partition(ANSWER)[0])
        if not (openings and closing):
            return ReasoningFormat("", "", "", "")
        rest = behind[closing.end() :]
        trail = behind[: len(behind) - len(rest.lstrip())]
        return ReasoningFormat(openings[-1][0], closing[0], before[openings[-1].start() :], trail)
    return None


def _named_pair(shapes: Shapes) -> tuple[str, str] | None:
    markers = sorted(markers_in(shapes.literals))
    opening = next((marker for marker in markers if "/" not in marker and REASONING_NAME.search(marker)), None)
    return None if opening is None else (opening, closing_of(opening))


def find_cuts(shapes: Shapes) -> tuple[str, str] | None:
    """The markers at which the template takes a reply's text apart. Most do that only to some replies."""
    question, follow_up = shapes.message("user", QUESTION), shapes.message("user", FOLLOW_UP)

    def renderings(text: str) -> list[str]:
        chat = [question, shapes.message("assistant", text), follow_up, shapes.message("assistant", ANSWER)]
        return [rendered for length in (3, 4, 2) if MORE_TEXT in (rendered := shapes.render(chat[:length]))]

    cutting = sorted(filter(MARKER.fullmatch, shapes.separators))
    named = sorted(filter(REASONING_NAME.search, filter(MARKER.fullmatch, shapes.literals)))
    for closing in dict.fromkeys(cutting + named):
        if "/" in closing:
            opening = closing.replace("/", "", 1)
            prose = f"{TEXT} {opening}{THOUGHT}{closing} {MORE_TEXT}"
            if any(prose not in text for text in renderings(prose)):
                return opening, closing
            continue
        for opening in (other for other in cutting if other != closing and "/" not in other and closing in cutting):
            if any(TEXT not in text for text in renderings(f"{opening}{TEXT}{closing}{MORE_TEXT}")):
                return opening, closing
    return None
