"""The changes to a checkpoint's files that leave every copy of its template equal."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from chat_templating.errors import ChatTemplateError
from chat_templating.storage.atomic import replace_files
from chat_templating.storage.checkpoint import (
    NAMED_FOLDER,
    PROCESSOR_CONFIG,
    PROCESSOR_TEMPLATE,
    TEMPLATE_FILE,
    TOKENIZER_CONFIG,
    Checkpoint,
    Folder,
)
from chat_templating.storage.copies import KEY, as_attribute
from chat_templating.storage.json_patch import with_key
from chat_templating.storage.response_template import ResponseTemplate, settings_for
from chat_templating.template.selection import DEFAULT, Templates

# The new content of each file that changes; None removes the file.
Changes = dict[str, bytes | None]

_FILE_NAME = re.compile(r'[^./\\:*?"<>|\x00-\x1f][^/\\:*?"<>|\x00-\x1f]{0,99}')


def plan(
    checkpoint: Checkpoint,
    templates: Templates,
    keep_processor_copies: bool = False,
    response_template: ResponseTemplate | None = None,
) -> Changes:
    """Every change that storing `templates` takes. Empty if they are stored already."""
    settings = {KEY: config_value(templates)}
    settings |= settings_for(checkpoint.json(TOKENIZER_CONFIG), templates, response_template)
    wanted = _encoded({TOKENIZER_CONFIG: _patched(checkpoint, TOKENIZER_CONFIG, settings)})
    wanted |= beside_the_config(checkpoint, templates, keep_processor_copies)
    return {file: content for file, content in wanted.items() if content != checkpoint.read(file)}


def beside_the_config(
    checkpoint: Checkpoint, templates: Templates, keep_processor_copies: bool, as_jinja_files: bool = True
) -> Changes:
    """What becomes of every copy but that in the tokenizer's config, changed or not."""
    _check_names(templates)
    # A processor refuses to load its older file beside named `.jinja` files. The tokenizer finds them in its config.
    if keep_processor_copies and PROCESSOR_TEMPLATE in checkpoint.files() and set(templates) != {DEFAULT}:
        as_jinja_files = False
    wanted: dict[str, str | None] = dict.fromkeys([TEMPLATE_FILE, *checkpoint.named_template_files()])
    if as_jinja_files:
        wanted |= {_file_for(name): source for name, source in templates.items()}
    if not keep_processor_copies:
        wanted |= _processor_files(checkpoint, templates)
    return _encoded(wanted)


def _processor_files(checkpoint: Checkpoint, templates: Templates) -> dict[str, str | None]:
    """A processor prefers its own copies. Those that exist follow, and none is created."""
    wanted: dict[str, str | None] = {}
    single = {KEY: templates[DEFAULT] if set(templates) == {DEFAULT} else None}
    if checkpoint.read(PROCESSOR_TEMPLATE) is not None:
        wanted[PROCESSOR_TEMPLATE] = None if single[KEY] is None else _patched(checkpoint, PROCESSOR_TEMPLATE, single)
    if checkpoint.json(PROCESSOR_CONFIG).get(KEY) is not None:
        wanted[PROCESSOR_CONFIG] = _patched(checkpoint, PROCESSOR_CONFIG, single)
    return wanted


def config_value(templates: Templates) -> Any:
    """The form that `tokenizer_config.json` takes."""
    value = as_attribute(templates)
    if isinstance(value, dict):
        return [{"name": name, "template": source} for name, source in value.items()]
    return value


def apply(folder: Folder, changes: Changes) -> None:
    """Make all of the changes, or none."""
    try:
        replace_files({folder.path(file): content for file, content in changes.items()})
    finally:
        if any(file.startswith(NAMED_FOLDER) for file in changes):
            with suppress(OSError):  # It goes only if it is empty.
                folder.path(NAMED_FOLDER).rmdir()


def _file_for(name: str) -> str:
    return TEMPLATE_FILE if name == DEFAULT else f"{NAMED_FOLDER}/{name}.jinja"


def _check_names(names: Iterable[str]) -> None:
    for name in names:
        if not _FILE_NAME.fullmatch(name):
            raise ChatTemplateError(f"The template name {name!r} cannot be a file name. Use letters, digits, _ and -.")
        if name == "file":
            raise ChatTemplateError("transformers would load a template named 'file' as the default one. Rename it.")


def _patched(checkpoint: Checkpoint, file: str, settings: Mapping[str, Any]) -> str:
    checkpoint.json(file)  # Refuses a file that is not a JSON object.
    text = checkpoint.text(file) or "{}"
    for key, value in settings.items():
        text = with_key(text, key, value)
    return text


def _encoded(texts: dict[str, str | None]) -> Changes:
    try:
        return {file: None if text is None else text.encode() for file, text in texts.items()}
    except UnicodeEncodeError as error:
        raise ChatTemplateError(f"UTF-8 cannot store the template's {error.object[error.start]!r}.") from None
