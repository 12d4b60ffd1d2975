"""An inspection as a table for terminals, and as HTML for notebooks and browsers."""

import functools
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

import jinja2
import typer

from chat_templating.contract.visible import visible

if TYPE_CHECKING:
    from chat_templating.contract.inspection import Inspection, Token

_COLOURS = {"system": "magenta", "user": "blue", "assistant": "green", "tool": "yellow", "other": "cyan"}
_SOURCE_WIDTH = 44


def kind(token: "Token") -> str:
    """One of a few fixed words, since a role's own name is the user's text."""
    return "template" if token.source is None else token.role if token.role in _COLOURS else "other"


def label(token: "Token") -> str:
    if token.source is None:
        return "template"
    # The path into a tool's schema changes with nearly every token.
    source = token.source.partition("]")[0] + "]" if token.message is None else token.source
    return " ".join(visible(part) for part in (source, token.role) if part)


def table(inspection: "Inspection", colour: bool) -> str:
    labels = [label(token) for token in inspection.tokens]
    width = min(max(map(len, ["from", *labels])), _SOURCE_WIDTH)
    rows = [f"{'#':>6} {'id':>7}  {'from':<{width}}  control  learned  token"]
    for position, (token, source) in enumerate(zip(inspection.tokens, labels, strict=True)):
        flags = f"{'control' * token.control:<7}  {'learned' * token.learned:<7}"
        row = f"{position:>6} {token.id:>7}  {source:<{width}}  {flags}  {token.shown}"
        rows.append(typer.style(row, fg=_COLOURS.get(kind(token)), bold=token.control or None) if colour else row)
    return "\n".join([*rows, inspection.summary()])


def html(inspection: "Inspection", whole_page: bool) -> str:
    return _page().render(
        name=visible(inspection.name).replace("␣", " "),
        summary=inspection.summary(),
        lines=_lines(inspection.tokens),
        whole_page=whole_page,
    )


def _lines(tokens: list["Token"]) -> Iterator[tuple[str, list[tuple[str, str, int, str]]]]:
    """The prompt's lines, also broken where the message changes. Each has a label, and per token its look and text."""
    numbered, line, message = [], 0, None
    for position, token in enumerate(tokens):
        if token.message is not None:
            line, message = line + (message not in (None, token.message)), token.message
        numbered.append((line, position, token))
        if token.text.endswith("\n"):
            line, message = line + 1, None
    for _, group in groupby(numbered, key=lambda entry: entry[0]):
        entries = [(position, token) for _, position, token in group]
        owner = next((token for _, token in entries if token.source), None)
        yield _line_label(owner), [_chip(position, token) for position, token in entries]


def _line_label(owner: "Token | None") -> str:
    if owner is None:
        return ""
    return label(owner) if owner.message is None else f"{owner.message} {visible(owner.role or '')}"


def _chip(position: int, token: "Token") -> tuple[str, str, int, str]:
    flags = ["control"] * token.control + ["learned"] * token.learned
    return (
        " ".join([kind(token), *flags]),
        ", ".join([f"token {position}", label(token), *flags]),
        token.id,
        token.shown,
    )


@functools.cache
def _page() -> jinja2.Template:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return environment.from_string(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))
