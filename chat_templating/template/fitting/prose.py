"""Telling a reply's own reasoning from prose that only mentions the markers around it."""

from typing import NamedTuple

from chat_templating.template.fitting.stand_ins import DISGUISE


class InlineReasoning(NamedTuple):
    # Of the reasoning itself, without its markers and the space inside them.
    start: int
    end: int


def _block(text: str, opening: str, closing: str) -> tuple[int, int]:
    """What lies between the markers, where the block opens the reply or a closing marker has no opening one."""
    before, found, _ = text.partition(closing)
    if text.lstrip().startswith(opening):
        return text.index(opening) + len(opening), len(before)
    return (0, len(before)) if found and opening not in before else (-1, -1)


def inline_reasoning(text: str, opening: str, closing: str) -> InlineReasoning | None:
    """None also for an empty block."""
    start, end = _block(text, opening, closing)
    inside = text[start:end]
    return InlineReasoning(end - len(inside.lstrip()), start + len(inside.rstrip())) if inside.strip() else None


def disguise_prose(text: str, opening: str, closing: str, before: str = "") -> str:
    """`text` with each marker disguised from the template, except the two that enclose the reply's reasoning.

    `before` is the text of the reply's earlier parts.
    """
    start, end = _block(before + text, opening, closing)
    start, end = (0, 0) if start < 0 else (max(start - len(before), 0), max(end + len(closing) - len(before), 0))
    reasoning, prose = text[start:end].replace(opening, _disguised(opening)), text[end:]
    for marker in (opening, closing):
        prose = prose.replace(marker, _disguised(marker))
    return text[:start] + reasoning + prose


def _disguised(marker: str) -> str:
    return marker[0] + DISGUISE + marker[1:]
