"""What runs inside a tokenizer's `from_pretrained` and `save_pretrained`."""

import os
import warnings
from pathlib import Path
from typing import Any

from chat_templating.errors import ChatTemplateError
from chat_templating.storage import changes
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
)
from chat_templating.storage.sources import read_place


def after_load(tok: Any, name_or_path: str | os.PathLike[str], /, **options: Any) -> None:
    """Clean the template that transformers loaded, find those that it misses, and warn if copies disagree.

    `options` are those given to `from_pretrained`.
    """
    templates = by_name(tok.chat_template, "chat_template")
    if KEY not in options:
        stored = _read_loaded_files(os.fspath(name_or_path), options, wants_processor=not templates)
        warn_of(stored)
        # transformers overlooks named templates in a subfolder and in a GGUF file.
        templates = stored.templates | templates
    tok.chat_template = as_attribute(templates)


def warn_of(stored: StoredTemplates) -> None:
    for sentence in stored.disagreements:
        warnings.warn(sentence, stacklevel=4)


def save_with_tokenizer(
    templates: Any,
    save_directory: str | os.PathLike[str],
    tokenizer_config: dict[str, Any],
    filename_prefix: str | None,
) -> tuple[dict[str, Any], list[str]]:
    """Write the `.jinja` files and remove stale ones. Returns the config, with its own copy, and the files."""
    named = by_name(templates, "chat_template")
    folder = Folder(Path(save_directory), f"{filename_prefix}-" if filename_prefix else "")
    planned = changes.plan_jinja_files(folder, named)
    # A processor may have a template of its own, for images. Saving its tokenizer unchanged must not lose that.
    if named != _tokenizer_templates(folder):
        planned |= changes.plan_processor(folder, named)
    changes.apply(folder, planned)
    config = {key: value for key, value in tokenizer_config.items() if key != KEY}
    if named:
        config[KEY] = changes.config_value(named)
    return config, [str(folder.path(changes.file_for(name))) for name in named]


def _tokenizer_templates(folder: Folder) -> Templates | None:
    try:
        return next((found for place, found in find_copies(folder).items() if place not in PROCESSOR_FILES), {})
    except ChatTemplateError:
        return None  # A damaged file is about to be written again.


def _read_loaded_files(name: str, options: dict[str, Any], wants_processor: bool) -> StoredTemplates:
    if os.path.isfile(name):
        return StoredTemplates({})
    subfolder = options.get("subfolder") or ""
    root = Path(name) if os.path.isdir(name) else _snapshot(name, subfolder, options, wants_processor)
    if root is None:
        return StoredTemplates({})
    if gguf_file := options.get("gguf_file"):
        return read_place(root / subfolder / gguf_file)
    return read_checkpoint(Folder(root / subfolder))


def _snapshot(repo_id: str, subfolder: str, options: dict[str, Any], wants_processor: bool) -> Path | None:
    """Where the load just put the repo's files. It also recorded the commit, so the Hub is not asked again."""
    from transformers.utils import cached_file

    from chat_templating.storage.hub import HubRepo, UnknownRepoError

    access = {key: options[key] for key in ("token", "cache_dir", "local_files_only") if key in options}
    try:
        repo = HubRepo(repo_id, options.get("revision"), **access | {"local_files_only": True})
    except UnknownRepoError:
        return None  # A read-only cache records no commit.
    if wants_processor:
        # One request the first time; the cache also remembers that a commit has no such file.
        cached_file(
            repo_id,
            PROCESSOR_TEMPLATE,
            revision=repo.commit,
            subfolder=subfolder,
            _raise_exceptions_for_missing_entries=False,
            _raise_exceptions_for_connection_errors=False,
            **access,
        )
    return repo.snapshot
