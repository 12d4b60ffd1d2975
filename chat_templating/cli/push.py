"""`chat-templating push`: commit a template to a Hub repo."""

import os
import sys
from typing import Annotated

import typer

from chat_templating.cli.options import Subfolder
from chat_templating.cli.set import (
    AllowDroppedMedia,
    AllowMissingTokens,
    Template,
    TemplateRevision,
    TemplateSubfolder,
    WithResponseTemplate,
    derive_response_template,
    print_warnings,
    read_candidate,
)
from chat_templating.cli.terminal import printable
from chat_templating.errors import ChatTemplateError


def command(
    repo: Annotated[str, typer.Argument(metavar="REPO", help="The Hub id of a model.")],
    template: Template,
    pr: Annotated[bool, typer.Option("--pr", help="Open a pull request instead of committing to the branch.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the diff and push nothing.")] = False,
    revision: Annotated[str | None, typer.Option(help="The branch of REPO to push to.", show_default="main")] = None,
    subfolder: Subfolder = None,
    message: Annotated[str | None, typer.Option("--message", "-m", help="The commit's title.")] = None,
    template_revision: TemplateRevision = None,
    template_subfolder: TemplateSubfolder = None,
    allow_missing_tokens: AllowMissingTokens = False,
    allow_dropped: AllowDroppedMedia = False,
    response_template: WithResponseTemplate = False,
) -> None:
    """Commit a template, and nothing else, to a Hub repo."""
    from chat_templating.storage.hub import HubRepo, UnknownRepoError
    from chat_templating.storage.planning import StoreOptions
    from chat_templating.storage.push import plan_push
    from chat_templating.storage.review import diff

    candidate = read_candidate(template, template_revision, template_subfolder)
    try:
        target = HubRepo(repo, revision, subfolder=subfolder, trust_cache="never")
    except UnknownRepoError as error:
        hint = " For a folder, use `chat-templating set`." if os.path.isdir(repo) else ""
        raise ChatTemplateError(f"{error}{hint}") from None
    derived = derive_response_template(candidate, repo, target.commit, target.subfolder) if response_template else None
    push = plan_push(candidate, target, StoreOptions(allow_missing_tokens, allow_dropped, derived))
    print_warnings(push.notes)
    if not push.changes:
        print(printable(push.nothing_to_change))
    elif dry_run:
        print(printable(diff(push.repo, push.changes)), end="")
        print(f"Dry run against commit {push.repo.commit[:7]}: nothing was pushed.", file=sys.stderr)
    else:
        commit = push.send(pr, message)
        print(printable(commit.pr_url or commit.commit_url))
