"""Arguments and options that several commands share."""

import json
from typing import Annotated, Any

import typer

from chat_templating.errors import ChatTemplateError

Model = Annotated[str, typer.Argument(metavar="MODEL", help="A Hub id or a folder.")]
Revision = Annotated[str | None, typer.Option(help="A branch, tag or commit of the Hub repo.")]
AllowDropped = Annotated[bool, typer.Option("--allow-dropped", help="Let the template leave input out.")]
NoRearrange = Annotated[
    bool, typer.Option("--no-rearrange", help="Refuse a chat that the template cannot take as it is ordered.")
]
Subfolder = Annotated[str | None, typer.Option(help="The folder within the repo that holds the tokenizer.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the report as JSON.")]
Variables = Annotated[
    list[str] | None,
    typer.Option("--var", metavar="NAME=VALUE", help="A template variable, such as enable_thinking=false."),
]


def parse_variables(assignments: list[str] | None) -> dict[str, Any]:
    """Read `--var` options. A value is JSON where it can be, and text otherwise."""
    variables = {}
    for assignment in assignments or ():
        name, equals, value = assignment.partition("=")
        if not equals or not name.isidentifier():
            raise ChatTemplateError(f"--var takes NAME=VALUE, not {assignment!r}.")
        try:
            # As text, "False" would count as true.
            variables[name] = json.loads(value.lower() if value.lower() in ("true", "false") else value)
        except ValueError:
            variables[name] = value
    return variables
