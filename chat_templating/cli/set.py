"""`chat-templating set`: store a template in a model's folder."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from chat_templating.cli.terminal import printable
from chat_templating.errors import ChatTemplateError

if TYPE_CHECKING:
    from chat_templating.storage.candidate import Candidate

Template = Annotated[
    str, typer.Argument(metavar="TEMPLATE", help="A template file, a built-in format's name or another model.")
]
TemplateRevision = Annotated[str | None, typer.Option(help="A branch, tag or commit, if TEMPLATE is on the Hub.")]
AllowMissingTokens = Annotated[
    bool, typer.Option("--allow-missing-tokens", help="Accept role markers that the model has no tokens for.")
]


def command(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="The model's folder.")],
    template: Template,
    template_revision: TemplateRevision = None,
    allow_missing_tokens: AllowMissingTokens = False,
) -> None:
    """Store a template in a model's folder, replacing every copy and changing nothing else."""
    from chat_templating.storage.local import store

    if not folder.exists():
        raise ChatTemplateError(f"There is no folder {str(folder)!r}. For a Hub repo, use `chat-templating push`.")
    changed = store(read_candidate(template, template_revision), folder, allow_missing_tokens)
    for file, content in changed.items():
        print(printable(f"{'removed' if content is None else 'wrote'} {folder / file}"))
    if not changed:
        print(printable(f"Nothing to change: {folder} already has this template."))


def read_candidate(template: str, revision: str | None) -> "Candidate":
    from chat_templating.storage.candidate import from_source

    candidate = from_source(template, revision)
    for sentence in candidate.disagreements:
        print(f"warning: {printable(sentence)}", file=sys.stderr)
    return candidate
