"""Where a tokenizer came from, and with which libraries it runs."""

import hashlib
import re
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING

from chat_templating.errors import ChatTemplateError
from chat_templating.storage import checkpoint
from chat_templating.storage.origin import origin_of

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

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


def place_in_repo(tokenizer: "PreTrainedTokenizerBase") -> dict[str, str]:
    """The `requested_revision` and `subfolder` that the tokenizer was loaded with, unless they are the default."""
    origin = origin_of(tokenizer)
    if origin is None:
        return {}
    place = {"requested_revision": None if origin.branch == "main" else origin.branch, "subfolder": origin.subfolder}
    return {key: value for key, value in place.items() if value}


def revision_of(tokenizer: "PreTrainedTokenizerBase") -> str | None:
    """The commit, or a hash of a folder's tokenizer files. None for a tokenizer that was built in memory."""
    name, origin = str(tokenizer.name_or_path), origin_of(tokenizer)
    if origin and origin.commit:
        return origin.commit
    if name and Path(name).is_dir():
        folder = checkpoint.Folder(Path(name, origin.subfolder if origin else ""))
        return _content_hash(folder, _TOKENIZER_FILES | {*tokenizer.vocab_files_names.values()})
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
