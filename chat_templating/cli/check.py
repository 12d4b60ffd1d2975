"""`chat-templating check`: audit a template."""

from typing import Annotated

import typer

from chat_templating.cli.model_commands import finish
from chat_templating.cli.options import AsJson, Revision, Subfolder


def command(
    source: Annotated[
        str,
        typer.Argument(
            metavar="MODEL|TEMPLATE", help="A Hub id, a folder, a template or GGUF file, or a format's name."
        ),
    ],
    tokenizer: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Audit the template as if this model had it.")
    ] = None,
    revision: Revision = None,
    subfolder: Subfolder = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 for warnings too.")] = False,
    as_json: AsJson = False,
) -> None:
    """Find a template's faults by running it."""
    from chat_templating.analysis import check

    audit = check(source, revision, tokenizer, subfolder=subfolder)
    finish(audit, as_json, audit.ok and not (strict and audit.count("warning")))
