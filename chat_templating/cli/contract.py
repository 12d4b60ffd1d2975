"""`chat-templating contract`: record a model's format."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from chat_templating.cli.options import Model, Revision, Subfolder
from chat_templating.cli.terminal import printable


def command(
    model: Model,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Where to write it. Default: stdout.")
    ] = None,
    revision: Revision = None,
    subfolder: Subfolder = None,
) -> None:
    """Record a model's format as a YAML file, for `verify` to check later."""
    from chat_templating.contract import Contract
    from chat_templating.loading import load_processor_or_tokenizer

    contract = Contract.from_tokenizer(load_processor_or_tokenizer(model, revision, subfolder=subfolder))
    if output is not None:
        contract.save(output)
        print(printable(f"wrote {output}"), file=sys.stderr)
    elif sys.stdout.isatty():
        print(printable(contract.to_yaml()), end="")
    else:
        # The file must be UTF-8 whatever the locale is.
        sys.stdout.buffer.write(contract.to_yaml().encode())
