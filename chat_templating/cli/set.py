"""`chat-templating set`: store a template in a model's folder."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from chat_templating.cli.options import Subfolder
from chat_templating.cli.terminal import printable
from chat_templating.errors import ChatTemplateError

if TYPE_CHECKING:
    from chat_templating.storage.candidate import Candidate
    from chat_templating.storage.response_template import ResponseTemplate

Template = Annotated[
    str, typer.Argument(metavar="TEMPLATE", help="A template file, a built-in format's name or another model.")
]
TemplateRevision = Annotated[str | None, typer.Option(help="A branch, tag or commit, if TEMPLATE is on the Hub.")]
TemplateSubfolder = Annotated[str | None, typer.Option(help="The folder inside TEMPLATE, if that is a model.")]
AllowMissingTokens = Annotated[
    bool, typer.Option("--allow-missing-tokens", help="Accept role markers that the model has no tokens for.")
]
AllowDroppedMedia = Annotated[
    bool, typer.Option("--allow-dropped", help="Accept a template that drops media which the present one writes.")
]
WithResponseTemplate = Annotated[
    bool, typer.Option("--response-template", help="Also store how replies are parsed, for transformers and servers.")
]


def command(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="The model's folder.")],
    template: Template,
    subfolder: Subfolder = None,
    template_revision: TemplateRevision = None,
    template_subfolder: TemplateSubfolder = None,
    allow_missing_tokens: AllowMissingTokens = False,
    allow_dropped: AllowDroppedMedia = False,
    response_template: WithResponseTemplate = False,
) -> None:
    """Store a template in a model's folder, replacing every copy and changing nothing else."""
    from chat_templating.storage.checkpoint import TOKENIZER_CONFIG, Folder, inner_folder
    from chat_templating.storage.local import store
    from chat_templating.storage.planning import StoreOptions, refuse_stray_files

    folder = folder.expanduser() / inner_folder(subfolder)
    if not folder.exists():
        raise ChatTemplateError(f"There is no folder {str(folder)!r}. For a Hub repo, use `chat-templating push`.")
    target = Folder(folder)
    refuse_stray_files(target, (path.relative_to(folder).as_posix() for path in folder.glob(f"*/{TOKENIZER_CONFIG}")))
    candidate = read_candidate(template, template_revision, template_subfolder)
    derived = derive_response_template(candidate, folder) if response_template else None
    plan = store(candidate, target, StoreOptions(allow_missing_tokens, allow_dropped, derived))
    print_warnings(plan.notes)
    for file, content in plan.changes.items():
        print(printable(f"{'removed' if content is None else 'wrote'} {folder / file}"))
    if not plan.changes:
        print(printable(f"Nothing to change: {folder} already has this template."))


def read_candidate(template: str, revision: str | None, subfolder: str | None) -> "Candidate":
    from chat_templating.loading import with_revision
    from chat_templating.storage.candidate import from_source

    candidate = from_source(*with_revision(template, revision), subfolder=subfolder)
    print_warnings(candidate.disagreements)
    return candidate


def derive_response_template(
    candidate: "Candidate", model: str | Path, revision: str | None = None, subfolder: str | None = None
) -> "ResponseTemplate":
    """The format of replies depends on the model's tokens as well as on the template."""
    from chat_templating.loading import load_tokenizer
    from chat_templating.replies import export_response_template
    from chat_templating.storage.copies import as_attribute

    tokenizer = load_tokenizer(model, revision, subfolder=subfolder, chat_template=as_attribute(candidate.templates))
    return export_response_template(tokenizer)


def print_warnings(sentences: list[str]) -> None:
    for sentence in sentences:
        print(f"warning: {printable(sentence)}", file=sys.stderr)
