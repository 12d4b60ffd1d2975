"""Writing what was learned about a template as a `response_template` for transformers' parser."""

import re
from typing import Any

from chat_templating.replies.layout import Layout, Reasoning
from chat_templating.replies.markup import (
    BLANKS,
    MARKER,
    either,
    last_mark,
    leading_space,
    loose,
    optional,
    padding,
    spacing,
    trailing_space,
)

_VERBATIM = {"content": "text", "content_args": {"strip": False}}
_JOINED = {**_VERBATIM, "repeats": True, "join": ""}
_NEWLINES = spacing("\n\n")


def response_template(layout: Layout, calls_start: str | None) -> dict[str, Any]:
    """The fields are content, reasoning_content, calls (as text), and the markup and end, which are dropped."""
    stop = either(map(re.escape, sorted(layout.stops, key=len, reverse=True)))
    fields: dict[str, Any] = {
        "content": _JOINED,
        "markup": {"open_pattern": _markup(layout), "close_pattern": ""},
        "end": {"open_pattern": _end(layout, stop)},
    }
    if reasoning := layout.reasoning:
        start = BLANKS if reasoning.own_turn else rf"\A{BLANKS}{_header(layout)}"
        closing = _NEWLINES + _reasoning_end(layout, reasoning)
        fields["reasoning_content"] = {
            **_JOINED,
            "join": "\n",
            "open_pattern": start + loose(reasoning.opening) + _NEWLINES,
            "close_pattern": rf"{closing}(?: (?! ))?{_NEWLINES}|(?={stop})",
        }
    if calls_start:
        fields["calls"] = {
            **_VERBATIM,
            "open_pattern": calls_start,
            "close_pattern": f"(?={stop})",
            "transform": ["{space}", "{opening}", "{content}"],
        }
    # The end of any turn is an anchor too, so that no earlier turn is ever read as part of the reply.
    anchor = either([*map(loose, layout.anchors), stop])
    # A prefix with no anchor is all prompt, unless it is just the reasoning that the prompt opened.
    opened = f"(?!{BLANKS}{loose(layout.reasoning.opening)})" if layout.reasoning else ""
    return {"start_anchor_pattern": rf"\A{opened}(?!.*?{anchor}).*|{anchor}\s*", "fields": fields}


def reply_start(layout: Layout) -> str:
    """A pattern for the places where the reply proper can start: at the very start, or after the reasoning."""
    after_reasoning = f"(?<={_reasoning_end(layout, layout.reasoning)}{BLANKS})" if layout.reasoning else ""
    return either([r"\A", after_reasoning]) + BLANKS


def _reasoning_end(layout: Layout, reasoning: Reasoning) -> str:
    return loose(reasoning.closing) + (_header(layout) if reasoning.own_turn else "")


def _header(layout: Layout) -> str:
    """The model writes the header itself if the prompt was made without a generation prompt."""
    mark = last_mark(layout.header)
    return optional(loose(mark) + BLANKS) if MARKER.match(mark) else ""


def _markup(layout: Layout) -> str:
    """The template's own text before and after the content, which is no part of the message."""
    opening, closing = layout.content_opening, layout.content_closing
    patterns = []
    if opening.strip():
        place = padding(leading_space(opening)) if MARKER.search(opening) else reply_start(layout)
        patterns.append(place + loose(opening) + padding(trailing_space(opening)))
    elif opening:
        patterns.append(r"\A" + padding(opening, least=1))
    if MARKER.search(closing):
        patterns.append(padding(leading_space(closing)) + loose(closing))
    if MARKER.search(layout.preamble_opening):
        patterns.append(BLANKS + loose(layout.preamble_opening))
    if layout.reasoning:
        patterns.append(rf"\A{BLANKS}{_header(layout)}{loose(layout.reasoning.closing)}{_NEWLINES}")
    if header := _header(layout):
        patterns.append(rf"\A{BLANKS}{header.removesuffix('?')}")
    return either(patterns)


def _end(layout: Layout, stop: str) -> str:
    closing = layout.content_closing
    if not closing or MARKER.search(closing):
        return stop
    markup = (
        padding(closing, least=1) if closing.isspace() else padding(leading_space(closing)) + loose(closing) + BLANKS
    )
    return rf"{markup}(?:{stop}|\Z)|{stop}"
