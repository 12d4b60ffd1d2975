"""What runs inside the `from_pretrained` and `save_pretrained` of a tokenizer or a processor."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from chat_templating.errors import ChatTemplateError
from chat_templating.storage import changes, mistral_common
from chat_templating.storage.byte_order_mark import STAND_IN_PREFIX, loadable
from chat_templating.storage.checkpoint import Checkpoint, Folder, inner_folder
from chat_templating.storage.copies import (
    KEY,
    PROCESSOR_FILES,
    StoredTemplates,
    as_attribute,
    by_name,
    is_tokenizers_own,
    read_checkpoint,
    readable_copies,
    warn_of,
)
from chat_templating.storage.holders import Holder, is_tokenizer, templates_held_by, tokenizer_of
from chat_templating.storage.media import lost_media
from chat_templating.storage.origin import Origin, origin_of, record_origin
from chat_templating.storage.response_template import drop_stale_response_template
from chat_templating.storage.sources import Source, hub_options_in, read_place
from chat_templating.storage.tokens import STAND_IN_TOKENS, named_tokens
from chat_templating.template.selection import Templates


def load_with(from_pretrained: Callable[..., Holder], name_or_path: Source, /, *inputs: Any, **options: Any) -> Holder:
    """Call transformers' `from_pretrained`, past a byte-order mark, for a tokenizer that renders Jinja templates."""
    name = loadable(name_or_path, options.get("subfolder"))
    try:
        loaded = from_pretrained(name, *inputs, **options)
    except Exception as error:
        if not mistral_common.has_raised(error):
            raise
    else:
        if not mistral_common.is_mistral_common(type(loaded)):
            return loaded
    return mistral_common.load_instead(name, options)


def after_load(holder: Holder, name_or_path: Source, /, **options: Any) -> None:
    """Clean the template that transformers loaded, find those that it misses, and warn if copies disagree.

    `holder` is the tokenizer or the processor, and `options` are those given to `from_pretrained`.
    """
    templates, name = by_name(holder.chat_template, KEY), os.fspath(name_or_path)
    tokenizer = tokenizer_of(holder)
    if Path(tokenizer.name_or_path).name.startswith(STAND_IN_PREFIX):
        tokenizer.name_or_path = name
    try:
        checkpoint = _note_origin(holder, name, options)
        if checkpoint is not None and KEY not in options:
            stored = _read_loaded_files(checkpoint, holder, options.get("gguf_file"))
            warn_of(stored.disagreements, stacklevel=5)
            # transformers overlooks the other reader's copy, and named templates in a subfolder or a GGUF file.
            templates = stored.templates | templates
    except ChatTemplateError as error:
        # The load has succeeded, so the trouble is with a copy that transformers does not use.
        warn_of([f"A copy of the chat template cannot be read: {error}"], stacklevel=5)
    holder.chat_template = as_attribute(templates)
    if origin := origin_of(holder):
        record_origin(tokenizer, origin)
    drop_stale_response_template(holder)


def save_with_tokenizer(
    templates: Any,
    save_directory: str | os.PathLike[str],
    tokenizer_config: dict[str, Any],
    filename_prefix: str | None,
    jinja_files: bool = True,
) -> tuple[dict[str, Any], list[str]]:
    """Write the `.jinja` files and remove stale ones. Returns the config, with its own copy, and the files."""
    named = by_name(templates, KEY)
    folder = Folder(Path(save_directory), f"{filename_prefix}-" if filename_prefix else "")
    keep_processor_copies = is_tokenizers_own(folder, named) or _would_lose_media(folder, named, tokenizer_config)
    # Unchanged files are written too: `save_pretrained(push_to_hub=True)` uploads only those with a new date.
    planned = changes.beside_the_config(folder, named, keep_processor_copies, jinja_files)
    changes.apply(folder, planned)
    config = {key: value for key, value in tokenizer_config.items() if key != KEY}
    if named:
        config[KEY] = changes.config_value(named)
    written = [file for file, content in planned.items() if content is not None and file.endswith(".jinja")]
    return config, [str(folder.path(file)) for file in written]


def after_processor_save(processor: Holder, save_directory: str | os.PathLike[str]) -> None:
    """Make every copy in a folder that a processor has just saved equal to the processor's template.

    transformers leaves the tokenizer's copy as it was, and an older `chat_template.json`, which wins on the next load.
    """
    folder = Folder(Path(save_directory))
    changes.apply(folder, changes.plan(folder, templates_held_by(processor)))


def _would_lose_media(folder: Folder, templates: Templates, tokenizer_config: dict[str, Any]) -> bool:
    """`save_pretrained` must not end a training run with a refusal, so it spares the processor's copies instead."""
    copies = {file: copy for file, copy in readable_copies(folder).items() if file in PROCESSOR_FILES}
    media = lost_media(copies.values(), templates, named_tokens(STAND_IN_TOKENS | tokenizer_config))
    if media:
        kept = " and ".join(map(folder.where, copies))
        warn_of([f"The tokenizer's template writes no {' or '.join(media)} parts, so the processor's stays in {kept}."])
    return bool(media)


def _note_origin(holder: Holder, name: str, options: dict[str, Any]) -> Checkpoint | None:
    """Returns the checkpoint that was loaded, or None for a single file."""
    if os.path.isdir(name):
        subfolder = inner_folder(options.get("subfolder"))
        record_origin(holder, Origin(os.path.realpath(name), subfolder=subfolder))
        return Folder(Path(name, subfolder))
    if os.path.exists(name):
        return None
    from chat_templating.storage.hub import HubRepo, UnknownRepoError

    try:
        # The load has just recorded its commit in the cache. Asking the Hub again could give a later one.
        repo = HubRepo(name, options.get("revision"), trust_cache="always", **hub_options_in(options))
    except UnknownRepoError:
        return None  # Another library may have taught transformers to load from elsewhere.
    record_origin(holder, repo.origin)
    return repo


def _read_loaded_files(checkpoint: Checkpoint, holder: Holder, gguf_file: str | None) -> StoredTemplates:
    if gguf_file:
        return read_place(checkpoint.path(gguf_file))
    return read_checkpoint(checkpoint, for_processor=not is_tokenizer(holder))
