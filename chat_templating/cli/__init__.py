"""The `chat-templating` command. Each subcommand is the function `command` in the module of its name."""

import sys
from collections.abc import Sequence
from importlib import import_module
from io import TextIOWrapper

import typer

from chat_templating.cli.terminal import printable
from chat_templating.errors import ChatTemplateError

COMMANDS = (
    *("chat", "render", "inspect", "prepare", "run"),
    *("check", "contract", "verify", "diff", "detect", "set", "push"),
)
UNUSABLE_INPUT = 2


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command and exit: 0 when fine, 1 for a finding or mismatch, 2 for unusable input."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    for stream in (sys.stdout, sys.stderr):
        # A pipe on Windows has a code page that most prompts do not fit.
        if isinstance(stream, TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback(help="Apply, check and publish chat templates.")(lambda: None)
    # Importing only the command that runs keeps start-up short.
    for name in arguments[:1] if arguments and arguments[0] in COMMANDS else COMMANDS:
        module = import_module(f"{__name__}.{name}")
        app.command(name, cls=getattr(module, "Command", None))(module.command)
    try:
        app(arguments, prog_name="chat-templating")
    except (ChatTemplateError, OSError) as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        sys.exit(UNUSABLE_INPUT)
