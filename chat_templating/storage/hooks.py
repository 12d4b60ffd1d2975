"""What runs inside a tokenizer's `from_pretrained` and `save_pretrained`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from chat_templating.errors import ChatTemplateError
from chat_templating.storage import changes
from chat_templating.storage.byte_order_mark import STAND_IN_PREFIX
from chat_templating.storage.checkpoint import PROCESSOR_TEMPLATE, Folder
from chat_templating.storage.copies import (
    KEY,
    PROCESSOR_FILES,
    StoredTemplates,
    Templates,
    as_attribute,
    by_name,
    find_copies,
    read_checkpoint,
    warn_of,
)
from chat_templating.storage.sources import read_place

if TYPE_CHECKING:
    from chat_templating.storage.hub import HubRepo

# The attribute that holds the `HubRepo.position` that a tokenizer came from.
LOADED_FROM = "_chat_template_loaded_from"


def after_load(tok: Any, name_or_path: str | os.PathLike[str], /, **options: Any) -> None:
    """Clean the template that transformers loaded, find those that it misses, and warn if copies disagree.

    `options` are those given to `from_pretrained`.
    """
    templates = by_name(tok.chat_template, "chat_template")
    root = Path(name_or_path)
    if Path(tok.name_or_path).name.startswith(STAND_IN_PREFIX):
        tok.name_or_path = os.fspath(name_or_path)
    if not root.exists() and (repo := _cached_repo(os.fspath(name_or_path), options)):
        setattr(tok, LOADED_FROM, repo.position)
        root = repo.snapshot
        if not templates:
            _fetch_processor_template(repo, options)
    if root.is_dir() and KEY not in options:
        stored = _read_loaded_files(
            root / (options.get("subfolder") or ""), str(name_or_path), options.get("gguf_file")
        )
        warn_of(stored.disagreements, stacklevel=5)
        # transformers overlooks a processor's template, and named ones in a subfolder or a GGUF file.
        templates = stored.templates | templates
    tok.chat_template = as_attribute(templates)


def save_with_tokenizer(
    templates: Any,
    save_directory: str | os.PathLike[str],
    tokenizer_config: dict[str, Any],
    filename_prefix: str | None,
    jinja_files: bool = True,
) -> tuple[dict[str, Any], list[str]]:
    """Write the `.jinja` files and remove stale ones. Returns the config, with its own copy, and the files."""
    named = by_name(templates, "chat_template")
    folder = Folder(Path(save_directory), f"{filename_prefix}-" if filename_prefix else "")
    # Unchanged files are written too: `save_pretrained(push_to_hub=True)` uploads only those with a new date.
    planned = changes.jinja_files(folder, named if jinja_files else {})
    # A processor may have a template of its own, for images. Saving its tokenizer unchanged must not lose that.
    if named != _tokenizer_templates(folder):
        planned |= changes.processor_files(folder, named)
    changes.apply(folder, planned)
    config = {key: value for key, value in tokenizer_config.items() if key != KEY}
    if named:
        config[KEY] = changes.config_value(named)
    return config, [str(folder.path(changes.file_for(name))) for name in named if jinja_files]


def _tokenizer_templates(folder: Folder) -> Templates | None:
    try:
        return next((found for place, found in find_copies(folder).items() if place not in PROCESSOR_FILES), {})
    except ChatTemplateError:
        return None  # A damaged file is about to be written again.


def _read_loaded_files(folder: Path, name: str, gguf_file: str | None) -> StoredTemplates:
    try:
        return read_place(folder / gguf_file) if gguf_file else read_checkpoint(Folder(folder, name=name))
    except ChatTemplateError as error:
        # The tokenizer has loaded, so the damage is in a copy that it does not use.
        return StoredTemplates({}, disagreements=[f"A copy of the chat template cannot be read: {error}"])


def _cached_repo(repo_id: str, options: dict[str, Any]) -> "HubRepo | None":
    """The load has just recorded its commit in the cache, so the Hub is not asked again."""
    from chat_templating.storage.hub import HubRepo, UnknownRepoError

    try:
        return HubRepo(
            repo_id, options.get("revision"), token=False, cache_dir=options.get("cache_dir"), local_files_only=True
        )
    except UnknownRepoError:
        return None  # A read-only cache records no commit.


def _fetch_processor_template(repo: "HubRepo", options: dict[str, Any]) -> None:
    """One request the first time: the cache also remembers that a commit has no such file."""
    from transformers.utils import cached_file

    cached_file(
        repo.name,
        PROCESSOR_TEMPLATE,
        revision=repo.commit,
        _raise_exceptions_for_missing_entries=False,
        _raise_exceptions_for_connection_errors=False,
        **{
            key: options[key]
            for key in ("token", "cache_dir", "local_files_only", "subfolder")
            if options.get(key) is not None
        },
    )
