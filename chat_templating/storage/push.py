"""Committing a template, and nothing else, to a Hub repo."""

import os
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from huggingface_hub import CommitInfo, CommitOperationAdd, CommitOperationDelete, constants
from huggingface_hub.errors import HfHubHTTPError

from chat_templating.errors import ChatTemplateError
from chat_templating.storage.candidate import Candidate, from_tokenizer
from chat_templating.storage.changes import Changes
from chat_templating.storage.checkpoint import TOKENIZER_CONFIG, Folder
from chat_templating.storage.copies import KEY, Templates, read_checkpoint
from chat_templating.storage.hooks import LOADED_FROM
from chat_templating.storage.hub import LOG_IN, HubRepo
from chat_templating.storage.review import describe


@dataclass(frozen=True)
class Push:
    """The changes that store `candidate`, worked out against one commit of `repo`."""

    repo: HubRepo
    candidate: Candidate
    changes: Changes

    @property
    def nothing_to_change(self) -> str:
        return f"Nothing to change: {self.repo.name} already has this template."

    def send(self, create_pr: bool, message: str | None = None, description: str | None = None) -> CommitInfo:
        """Make the commit. The Hub refuses it if the branch has moved since it was read."""
        if not self.repo.token:
            raise ChatTemplateError(f"Pushing needs a Hub access token with write access, and there is none. {LOG_IN}")
        operations = [
            CommitOperationDelete(file, is_folder=False) if content is None else CommitOperationAdd(file, content)
            for file, content in self.changes.items()
        ]
        description = description or describe(self.repo, self.candidate.templates, self.changes)
        with self.repo.explaining_errors():
            try:
                return self.repo.api.create_commit(
                    self.repo.name,
                    operations,
                    commit_message=message or "Set the chat template",
                    commit_description=description,
                    revision=self.repo.revision,
                    parent_commit=self.repo.commit,
                    create_pr=create_pr,
                    token=self.repo.token,
                )
            except HfHubHTTPError as error:
                if refusal := self._refusal(error.response.status_code, create_pr):
                    raise ChatTemplateError(refusal) from None
                raise

    def _refusal(self, status: int, create_pr: bool) -> str | None:
        if status in (409, 412):
            return (
                f"Conflict: {self.repo.name} changed after commit {self.repo.commit[:7]} was read, so nothing was "
                "pushed. Look at the new commit, then push again."
            )
        if status == 403 and create_pr:
            return (
                f"Your token has no permission to open a pull request on {self.repo.name}. "
                "Use a token with write access, and check that the repo takes pull requests."
            )
        if status == 403:
            return (
                f"Your token has no permission to write to {self.repo.name}. "
                "Propose the change with --pr (create_pr=True), or use a token with write access."
            )
        return None


def plan_push(candidate: Candidate, repo: HubRepo, allow_missing_tokens: bool) -> Push:
    repo.require_full_listing()
    changes = candidate.plan(repo, allow_missing_tokens)
    # Every reader finds the template in the config, so adding only its `.jinja` twin is not worth a commit.
    if all(file.endswith(".jinja") for file in changes) and not any(file.endswith(".jinja") for file in repo.files()):
        changes = {}
    return Push(repo, candidate, changes)


def push_tokenizer_template(
    tok: Any,
    repo_id: str,
    create_pr: bool = False,
    *,
    revision: str | None = None,
    token: str | bool | None = None,
    commit_message: str | None = None,
    commit_description: str | None = None,
    allow_missing_tokens: bool = False,
) -> CommitInfo | None:
    push = plan_push(from_tokenizer(tok), HubRepo(repo_id, revision, token=token), allow_missing_tokens)
    if not push.changes:
        warnings.warn(push.nothing_to_change, stacklevel=4)
        return None
    loaded_from = getattr(tok, LOADED_FROM, None)
    if create_pr or loaded_from is None or loaded_from[:2] != push.repo.position[:2]:
        return push.send(create_pr, commit_message, commit_description)
    _refuse_unseen_template(push.repo, loaded_from[2], push.candidate.templates)
    commit = push.send(create_pr, commit_message, commit_description)
    setattr(tok, LOADED_FROM, (*loaded_from[:2], commit.oid))
    return commit


def finish_upload(
    tok: Any, commit: CommitInfo, folder: str | os.PathLike[str], repo_id: str, options: dict[str, Any]
) -> CommitInfo:
    """transformers uploads a saved folder and deletes nothing, so older `.jinja` files would win on the next load."""
    saved = Folder(Path(folder))
    if not saved.json(TOKENIZER_CONFIG).get(KEY):
        return commit
    branch = commit.pr_revision if options.get("create_pr") else options.get("revision")
    repo = HubRepo(repo_id, commit.oid, token=options.get("token"))
    repo.require_full_listing()
    head = commit
    if stale := sorted(set(repo.template_files()) - set(saved.template_files())):
        operations = [CommitOperationDelete(file, is_folder=False) for file in stale]
        with repo.explaining_errors():
            head = repo.api.create_commit(
                repo_id,
                operations,
                commit_message="Remove stale chat templates",
                revision=branch,
                parent_commit=commit.oid,
            )
    position = (repo_id, branch or constants.DEFAULT_REVISION)
    if getattr(tok, LOADED_FROM, ())[:2] == position:
        setattr(tok, LOADED_FROM, (*position, head.oid))
    # Only the first commit knows the pull request's address.
    return commit if options.get("create_pr") else head


def _refuse_unseen_template(repo: HubRepo, loaded_commit: str, pushed: Templates) -> None:
    """A tokenizer can be hours old by the time it is pushed, and someone else's new template must survive that."""
    if loaded_commit == repo.commit:
        return
    loaded = read_checkpoint(HubRepo(repo.name, loaded_commit, token=repo.api.token))
    if read_checkpoint(repo).templates not in (loaded.templates, pushed):
        raise ChatTemplateError(
            f"Conflict: the template in {repo.name} changed after this tokenizer was loaded from commit "
            f"{loaded_commit[:7]}, so nothing was pushed. Load the tokenizer again, or pass create_pr=True."
        )
