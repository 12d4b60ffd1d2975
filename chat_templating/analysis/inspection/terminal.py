"""Tokens as text for a terminal."""

from collections.abc import Iterator
from itertools import groupby

import typer

from chat_templating.analysis.inspection.labels import kind, label
from chat_templating.analysis.inspection.tokens import Token, blocks
from chat_templating.analysis.visible import readable

_COLOURS = {"system": "magenta", "user": "blue", "assistant": "green", "tool": "yellow", "other": "cyan"}
_SOURCE_WIDTH = 44


def table(tokens: list[Token], has_sources: bool, colour: bool) -> Iterator[str]:
    shown = list(blocks(tokens))
    sources = ["from", *(label(token) for _, token in shown)]
    width = min(max(map(len, sources)), _SOURCE_WIDTH)
    heading, *cells = (f"{source:<{width}}  " if has_sources else "" for source in sources)
    yield f"{'#':>6} {'id':>7}  {heading}control  learned  token"
    for (position, token), source in zip(shown, cells, strict=True):
        flags = f"{'control' if token.control else '':<7}  {'learned' if token.learned else '':<7}"
        row = f"{position:>6} {token.id:>7}  {source}{flags}  {token.shown}"
        yield typer.style(row, fg=_COLOURS.get(kind(token)), bold=token.control or None) if colour else row


def runs(tokens: list[Token], colour: bool) -> str:
    pieces = []
    for is_learned, group in groupby((token for _, token in blocks(tokens)), key=lambda token: token.learned):
        # Tokens that share a character each hold it.
        text = "".join(token.text for token in group if token.part is None or token.part.startswith("1/"))
        text = "↵\n".join(map(readable, text.split("\n"))).replace("⟦", "\\u27e6").replace("⟧", "\\u27e7")
        if is_learned:
            text = typer.style(f"⟦{text}⟧", fg="green") if colour else f"⟦{text}⟧"
        pieces.append(text)
    return "".join(pieces).removesuffix("\n")


def rearrangement(sentence: str) -> str:
    return f"rearranged: {readable(sentence)}"
