"""`chat-templating diff`: compare two formats."""

from typing import Annotated

import typer

from chat_templating.cli.model_commands import finish
from chat_templating.cli.options import AsJson, Subfolder

_SIDE = "A Hub id, id@revision, a folder, a template or GGUF file, or a format's name."


def command(
    a: Annotated[str, typer.Argument(metavar="A", help=_SIDE)],
    b: Annotated[str, typer.Argument(metavar="B", help=_SIDE)],
    tokenizer: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Use this model's vocabulary for both sides.")
    ] = None,
    subfolder: Subfolder = None,
    as_json: AsJson = False,
) -> None:
    """Compare two models, revisions or templates by the tokens that they produce."""
    from chat_templating.analysis import diff

    report = diff(a, b, tokenizer, subfolder=subfolder)
    finish(report, as_json, report.ok)
