"""Tokens as HTML, for notebooks and browsers."""

import functools
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import jinja2

from chat_templating.analysis.inspection.labels import kind, label
from chat_templating.analysis.inspection.tokens import Token, blocks
from chat_templating.analysis.visible import readable, visible


class _Chip(NamedTuple):
    classes: str
    title: str
    id: int
    text: str


class _Line(NamedTuple):
    owner: str
    chips: list[_Chip]


def html(
    name: str, summary: str, rearranged: list[str], tokens: list[Token], has_sources: bool, whole_page: bool
) -> str:
    return _page().render(
        name=readable(name),
        summary=summary,
        rearranged=[readable(sentence) for sentence in rearranged],
        lines=_lines(tokens, has_sources),
        has_sources=has_sources,
        whole_page=whole_page,
    )


def _lines(tokens: list[Token], has_sources: bool) -> Iterator[_Line]:
    """The prompt's lines, also broken where the message changes."""
    numbered, line, speaker = [], 0, None
    for position, token in blocks(tokens):
        if token.role is not None:
            if speaker not in (None, (token.message, token.role)):
                line += 1
            speaker = (token.message, token.role)
        numbered.append((line, position, token))
        if token.text.endswith("\n"):
            line, speaker = line + 1, None
    for _, group in groupby(numbered, key=lambda entry: entry[0]):
        entries = [(position, token) for _, position, token in group]
        owner = next((token for _, token in entries if token.source), None)
        yield _Line(_line_label(owner), [_chip(position, token, has_sources) for position, token in entries])


def _line_label(owner: Token | None) -> str:
    if owner is None:
        return ""
    if owner.role is None:
        return label(owner)
    return visible(owner.role) if owner.message is None else f"{owner.message} {visible(owner.role)}"


def _chip(position: int, token: Token, has_sources: bool) -> _Chip:
    flags = [flag for flag, is_set in (("control", token.control), ("learned", token.learned)) if is_set]
    flags += ["medium"] if token.medium else []
    title = [f"token {position}", label(token), *flags] if has_sources else [f"token {position}", *flags]
    return _Chip(" ".join([kind(token), *flags]), ", ".join(title), token.id, token.shown)


@functools.cache
def _page() -> jinja2.Template:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return environment.from_string(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))
