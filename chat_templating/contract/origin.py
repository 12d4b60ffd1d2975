"""Where a tokenizer came from, and with which libraries it runs."""

import hashlib
import re
from importlib import metadata
from pathlib import Path
from typing import Any

from chat_templating.errors import ChatTemplateError
from chat_templating.storage import checkpoint
from chat_templating.storage.hooks import LOADED_FROM

_LIBRARIES = ("chat-templating", "transformers", "tokenizers", "jinja2")
_SNAPSHOT = re.compile(r"[/\\]snapshots[/\\]([0-9a-f]{40})[/\\]")
_TOKENIZER_FILES = {
    checkpoint.TOKENIZER_CONFIG,
    checkpoint.TEMPLATE_FILE,
    checkpoint.PROCESSOR_TEMPLATE,
    "tokenizer.json",
    "special_tokens_map.json",
    "added_tokens.json",
}


def library_versions() -> dict[str, str]:
    versions = {}
    for name in _LIBRARIES:
        try:
            versions[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            versions[name] = "not installed"
    return versions


def requested_revision(tokenizer: Any) -> str | None:
    """The branch, tag or commit that the tokenizer was loaded from, unless that was the default."""
    _, revision, _ = getattr(tokenizer, LOADED_FROM, (None, "main", None))
    return None if revision == "main" else revision


def revision_of(tokenizer: Any) -> str | None:
    """The commit, or a hash of a folder's tokenizer files. None for a tokenizer that was built in memory."""
    name = str(tokenizer.name_or_path)
    if hasattr(tokenizer, LOADED_FROM):
        return getattr(tokenizer, LOADED_FROM)[2]
    if name and Path(name).is_dir():
        return _content_hash(checkpoint.Folder(Path(name)), _TOKENIZER_FILES | {*tokenizer.vocab_files_names.values()})
    # Plain transformers keeps no commit, but the paths of some files hold it.
    paths = (value for value in tokenizer.init_kwargs.values() if isinstance(value, str))
    return next((found[1] for path in paths if (found := _SNAPSHOT.search(path))), None) or _only_cached_commit(name)


def _content_hash(folder: checkpoint.Folder, names: set[str]) -> str:
    digest = hashlib.sha256()
    for file in sorted(names.intersection(folder.files()).union(folder.named_template_files())):
        digest.update(file.encode() + b"\0" + hashlib.sha256(folder.read(file) or b"").digest())
    return f"sha256:{digest.hexdigest()}"


def _only_cached_commit(repo_id: str) -> str | None:
    from chat_templating.storage.hub import HubRepo

    try:
        repo = HubRepo(repo_id, token=False, local_files_only=True)
    except ChatTemplateError:
        return None
    return repo.commit if list(repo.snapshot.parent.glob("*")) == [repo.snapshot] else None
