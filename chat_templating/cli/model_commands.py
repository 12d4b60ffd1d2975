"""What the commands that examine a model share."""

import json
from typing import Annotated, Any, NoReturn, Protocol

import typer

from chat_templating.cli.terminal import printable

Device = Annotated[str | None, typer.Option(help="Such as cpu or cuda:1. Default: a GPU if there is one.")]


class Reportable(Protocol):
    def to_dict(self) -> dict[str, Any]: ...


def finish(report: Reportable, as_json: bool, ok: bool) -> NoReturn:
    """Print a report, and exit with 1 unless all is well."""
    print(json.dumps(report.to_dict(), indent=2) if as_json else printable(str(report)))
    raise typer.Exit(0 if ok else 1)
