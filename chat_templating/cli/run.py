"""`chat-templating run`: any Python program, with our tokenizers in place of transformers'."""

from typing import Annotated

import typer
from typer.core import TyperCommand

from chat_templating.cli.options import AllowDropped, NoRearrange
from chat_templating.integrations.launching import launch


class Command(TyperCommand):
    """Options after the program's name are the program's, even with no `--` before it."""

    allow_interspersed_args = False


def command(
    words: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="A program and its arguments.")],
    unlocked: Annotated[
        bool, typer.Option("--unlocked", help="Let a call, and so a server's clients, switch checks off.")
    ] = False,
    allow_dropped: AllowDropped = False,
    no_rearrange: NoRearrange = False,
) -> None:
    """Run a program whose AutoTokenizer and AutoProcessor return ours, as do those of its child processes."""
    launch(words, locked=not unlocked, allow_dropped=allow_dropped, rearrange=not no_rearrange)
