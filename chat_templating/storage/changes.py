"""The changes to a checkpoint's files that leave every copy of its template equal."""

import re
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from typing import Any

from chat_templating.errors import ChatTemplateError
from chat_templating.storage.atomic import replacing
from chat_templating.storage.checkpoint import (
    NAMED_FOLDER,
    PROCESSOR_CONFIG,
    PROCESSOR_TEMPLATE,
    TEMPLATE_FILE,
    TOKENIZER_CONFIG,
    Checkpoint,
    Folder,
)
from chat_templating.storage.copies import DEFAULT, KEY, Templates, as_attribute
from chat_templating.storage.json_patch import with_key

# The new content of each file that changes; None removes the file.
Changes = dict[str, bytes | None]

_FILE_NAME = re.compile(r'[^./\\:*?"<>|\x00-\x1f][^/\\:*?"<>|\x00-\x1f]{0,99}')


def plan(checkpoint: Checkpoint, templates: Templates) -> Changes:
    """Every change that storing `templates` takes. Empty if they are stored already."""
    config = _encoded({TOKENIZER_CONFIG: _patched(checkpoint, TOKENIZER_CONFIG, config_value(templates))})
    wanted = config | jinja_files(checkpoint, templates) | processor_files(checkpoint, templates)
    return {file: content for file, content in wanted.items() if content != checkpoint.read(file)}


def jinja_files(checkpoint: Checkpoint, templates: Templates) -> Changes:
    """A file for each template, and the removal of any other."""
    _check_names(templates)
    stale: dict[str, str | None] = dict.fromkeys([TEMPLATE_FILE, *checkpoint.named_template_files()])
    return _encoded(stale | {file_for(name): source for name, source in templates.items()})


def processor_files(checkpoint: Checkpoint, templates: Templates) -> Changes:
    """A processor prefers its own copies. Those that exist follow, and none is created."""
    wanted: dict[str, str | None] = {}
    single = templates[DEFAULT] if set(templates) == {DEFAULT} else None
    if checkpoint.read(PROCESSOR_TEMPLATE) is not None:
        # A processor refuses to load this file beside named templates.
        wanted[PROCESSOR_TEMPLATE] = None if single is None else _patched(checkpoint, PROCESSOR_TEMPLATE, single)
    if checkpoint.json(PROCESSOR_CONFIG).get(KEY) is not None:
        wanted[PROCESSOR_CONFIG] = _patched(checkpoint, PROCESSOR_CONFIG, single)
    return _encoded(wanted)


def config_value(templates: Templates) -> Any:
    """The form that `tokenizer_config.json` takes."""
    value = as_attribute(templates)
    if isinstance(value, dict):
        return [{"name": name, "template": source} for name, source in value.items()]
    return value


def apply(folder: Folder, changes: Changes) -> None:
    """Write every new file in full before any takes its place, so that a full disk changes nothing."""
    try:
        with ExitStack() as drafts:
            for file, content in changes.items():
                if content is not None:
                    folder.path(file).parent.mkdir(parents=True, exist_ok=True)
                    drafts.enter_context(replacing(folder.path(file))).write_bytes(content)
        for file, content in changes.items():
            if content is None:
                folder.path(file).unlink(missing_ok=True)
    finally:
        if any(file.startswith(NAMED_FOLDER) for file in changes):
            with suppress(OSError):  # It goes only if it is empty.
                folder.path(NAMED_FOLDER).rmdir()


def file_for(name: str) -> str:
    return TEMPLATE_FILE if name == DEFAULT else f"{NAMED_FOLDER}/{name}.jinja"


def _check_names(names: Iterable[str]) -> None:
    for name in names:
        if not _FILE_NAME.fullmatch(name):
            raise ChatTemplateError(f"The template name {name!r} cannot be a file name. Use letters, digits, _ and -.")
        if name == "file":
            raise ChatTemplateError("transformers would load a template named 'file' as the default one. Rename it.")


def _patched(checkpoint: Checkpoint, file: str, value: Any) -> str:
    checkpoint.json(file)  # Refuses a file that is not a JSON object.
    return with_key(checkpoint.text(file) or "{}", KEY, value)


def _encoded(texts: dict[str, str | None]) -> Changes:
    try:
        return {file: None if text is None else text.encode() for file, text in texts.items()}
    except UnicodeEncodeError as error:
        raise ChatTemplateError(f"UTF-8 cannot store the template's {error.object[error.start]!r}.") from None
