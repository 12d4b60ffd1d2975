"""Committing a template, and nothing else, to a Hub repo."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from huggingface_hub import CommitInfo, CommitOperationAdd, CommitOperationDelete, constants
from huggingface_hub.errors import HfHubHTTPError

from chat_templating.errors import ChatTemplateError
from chat_templating.storage import changes
from chat_templating.storage.candidate import Candidate, from_holder
from chat_templating.storage.changes import Changes
from chat_templating.storage.checkpoint import PROCESSOR_SETTINGS, TOKENIZER_CONFIG, Folder
from chat_templating.storage.copies import KEY, PROCESSOR_FILES, by_name, read_checkpoint, readable_copies, warn_of
from chat_templating.storage.holders import Holder, is_tokenizer
from chat_templating.storage.hub import LOG_IN, HubRepo
from chat_templating.storage.origin import Origin, origin_of, record_origin
from chat_templating.storage.planning import StoreOptions, make_plan, refuse_stray_files
from chat_templating.storage.review import describe
from chat_templating.template.selection import Templates


@dataclass(frozen=True)
class Push:
    """The changes that store `candidate`, worked out against one commit of `repo`."""

    repo: HubRepo
    candidate: Candidate
    changes: Changes
    notes: list[str]

    @property
    def nothing_to_change(self) -> str:
        return f"Nothing to change: {self.repo.name} already has this template."

    def send(self, create_pr: bool, message: str | None = None, description: str | None = None) -> CommitInfo:
        """Make the commit. The Hub refuses it if the branch has moved since it was read."""
        if not self.repo.token:
            raise ChatTemplateError(f"Pushing needs a Hub access token with write access, and there is none. {LOG_IN}")
        description = description or describe(self.repo, self.candidate.templates, self.changes)
        with self.repo.explaining_errors():
            try:
                return self.repo.api.create_commit(
                    self.repo.name,
                    _operations(self.repo, self.changes),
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


def plan_push(candidate: Candidate, repo: HubRepo, options: StoreOptions) -> Push:
    """`repo` must not have trusted the cache, which may be behind the Hub."""
    refuse_stray_files(repo, repo.files())
    plan = make_plan(candidate, repo, options)
    return Push(repo, candidate, _worth_a_commit(repo, plan.changes), plan.notes)


def push_held_template(
    holder: Holder,
    repo_id: str,
    create_pr: bool = False,
    *,
    revision: str | None = None,
    subfolder: str | None = None,
    token: str | bool | None = None,
    commit_message: str | None = None,
    commit_description: str | None = None,
    **options: Any,
) -> CommitInfo | None:
    store_options, origin = StoreOptions(**options), origin_of(holder)
    if subfolder is None and origin is not None and origin.is_repo(repo_id):
        subfolder = origin.subfolder
    repo = HubRepo(repo_id, revision, subfolder=subfolder, token=token, trust_cache="never")
    push = plan_push(from_holder(holder), repo, store_options)
    warn_of(push.notes + ([] if push.changes else [push.nothing_to_change]), stacklevel=5)
    if not push.changes:
        return None
    if create_pr or origin is None or not origin.is_same_place(repo.origin):
        return push.send(create_pr, commit_message, commit_description)
    _refuse_unseen_template(repo, origin, push.candidate.templates)
    commit = push.send(create_pr, commit_message, commit_description)
    record_origin(holder, origin._replace(commit=commit.oid))
    return commit


def finish_upload(
    holder: Holder, commit: CommitInfo, folder: str | os.PathLike[str], repo_id: str, options: dict[str, Any]
) -> CommitInfo:
    """transformers uploads a saved folder and deletes nothing, so an older copy could win on the next load."""
    templates = by_name(Folder(Path(folder)).json(TOKENIZER_CONFIG).get(KEY), KEY)
    if not templates:
        return commit
    branch = (commit.pr_revision if options.get("create_pr") else options.get("revision")) or constants.DEFAULT_REVISION
    repo = HubRepo(repo_id, commit.oid, token=options.get("token"), trust_cache="never")
    head = commit
    if stale := _worth_a_commit(repo, changes.plan(repo, templates, keep_processor_copies=is_tokenizer(holder))):
        with repo.explaining_errors():
            head = repo.api.create_commit(
                repo_id,
                _operations(repo, stale),
                commit_message="Remove stale chat templates",
                revision=branch,
                parent_commit=commit.oid,
            )
    pushed = Origin(repo_id, branch, head.oid)
    if (origin := origin_of(holder)) and origin.is_same_place(pushed):
        record_origin(holder, pushed)
    # Only the first commit knows the pull request's address.
    return commit if options.get("create_pr") else head


def _operations(repo: HubRepo, planned: Changes) -> list[CommitOperationAdd | CommitOperationDelete]:
    by_path = {repo.path_in_repo(file): content for file, content in planned.items()}
    return [
        CommitOperationDelete(path, is_folder=False) if content is None else CommitOperationAdd(path, content)
        for path, content in by_path.items()
    ]


def _worth_a_commit(repo: HubRepo, planned: Changes) -> Changes:
    """A tokenizer finds the template in its config, so only a processor can need its `.jinja` twin."""
    only_adds_twins = all(file.endswith(".jinja") for file in planned) and not repo.template_files()
    has_processor = any(file in PROCESSOR_SETTINGS for file in repo.files())
    needs_twin = has_processor and not any(place in PROCESSOR_FILES for place in readable_copies(repo))
    return {} if only_adds_twins and not needs_twin else planned


def _refuse_unseen_template(repo: HubRepo, origin: Origin, pushed: Templates) -> None:
    """A tokenizer can be hours old by the time it is pushed, and someone else's new template must survive that."""
    if origin.commit == repo.commit:
        return
    loaded = HubRepo(repo.name, origin.commit, subfolder=repo.subfolder, token=repo.api.token)
    for for_processor in (False, True):
        seen, present = (read_checkpoint(state, for_processor).templates for state in (loaded, repo))
        if present not in (seen, pushed):
            raise ChatTemplateError(
                f"Conflict: the template in {repo.name} changed after this tokenizer was loaded from commit "
                f"{loaded.commit[:7]}, so nothing was pushed. Load the tokenizer again, or pass create_pr=True."
            )
