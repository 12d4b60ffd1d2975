"""The copies of a template in one checkpoint: which one loads, and which ones differ from it."""

import warnings
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

from chat_templating.errors import ChatTemplateError
from chat_templating.storage.checkpoint import (
    NAMED_FOLDER,
    PROCESSOR_CONFIG,
    PROCESSOR_TEMPLATE,
    TEMPLATE_FILE,
    TOKENIZER_CONFIG,
    Checkpoint,
    decode,
)
from chat_templating.storage.tokens import read_special_tokens
from chat_templating.template.selection import DEFAULT, Templates, named_templates

KEY = "chat_template"
PROCESSOR_FILES = (PROCESSOR_CONFIG, PROCESSOR_TEMPLATE)


@dataclass(frozen=True)
class StoredTemplates:
    """What a source holds. `templates` is by name, the main one being "default", and is empty if there is none."""

    templates: Templates
    special_tokens: dict[str, str] = field(default_factory=dict)
    commit: str | None = None
    disagreements: list[str] = field(default_factory=list)


def normalize(source: str) -> str:
    """Drop a byte-order mark, which would reach the prompt, and give line ends as Jinja reads them."""
    return source.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def by_name(value: Any, where: str) -> Templates:
    return {name: normalize(source) for name, source in named_templates(value, where).items()}


def as_attribute(templates: Templates) -> str | Templates | None:
    """The form that `tokenizer.chat_template` takes."""
    return templates[DEFAULT] if set(templates) == {DEFAULT} else dict(templates) or None


def read_checkpoint(checkpoint: Checkpoint, for_processor: bool = False) -> StoredTemplates:
    """The templates that transformers' tokenizer would load, or else its processor; `for_processor` swaps the two."""
    copies = find_copies(checkpoint)
    if for_processor:
        copies = {place: copies[place] for place in PROCESSOR_FILES if place in copies} | copies
    return StoredTemplates(
        next(iter(copies.values()), {}),
        read_special_tokens(checkpoint),
        checkpoint.commit,
        _disagreements(copies, checkpoint.name),
    )


def find_copies(checkpoint: Checkpoint) -> dict[str, Templates]:
    """Each place that holds templates, in order of precedence. Any `.jinja` file hides all of the config's."""
    return _copies(checkpoint, passing_over=())


def readable_copies(checkpoint: Checkpoint) -> dict[str, Templates]:
    """As `find_copies`, for those who are about to replace them, and to whom a damaged one is worth nothing."""
    return _copies(checkpoint, passing_over=(ChatTemplateError,))


def is_tokenizers_own(checkpoint: Checkpoint, templates: Templates) -> bool:
    """Whether a tokenizer that is loaded from the checkpoint has just these templates."""
    copies = readable_copies(checkpoint)
    if not templates:
        return all(place in PROCESSOR_FILES for place in copies)
    return are_same(templates, next(iter(copies.values()), {}))


def are_same(first: Templates, second: Templates) -> bool:
    return first.keys() == second.keys() and all(_same(first[name], second[name]) for name in first)


def warn_of(sentences: list[str], stacklevel: int = 4) -> None:
    """By default the warnings point past this function, its caller and the tokenizer's method, at the user's line."""
    for sentence in sentences:
        warnings.warn(sentence, stacklevel=stacklevel)


def _copies(checkpoint: Checkpoint, passing_over: tuple[type[Exception], ...]) -> dict[str, Templates]:
    files = {DEFAULT: TEMPLATE_FILE} | {PurePosixPath(file).stem: file for file in checkpoint.named_template_files()}
    # A file that cannot be fetched is not damaged, so it is never passed over.
    contents = {file: checkpoint.read(file) for file in (*files.values(), TOKENIZER_CONFIG, *PROCESSOR_FILES)}
    texts = {}
    for name, file in files.items():
        with suppress(*passing_over):
            if (content := contents[file]) is not None:
                texts[name] = decode(content, checkpoint.where(file))
    place = " with ".join(dict.fromkeys(TEMPLATE_FILE if name == DEFAULT else f"{NAMED_FOLDER}/" for name in texts))
    copies = {place: by_name(texts, place)}
    for file in (TOKENIZER_CONFIG, *PROCESSOR_FILES):
        with suppress(*passing_over):
            copies[file] = by_name(checkpoint.json(file).get(KEY), f'"{KEY}" in {checkpoint.where(file)}')
    return {place: templates for place, templates in copies.items() if templates}


def _disagreements(copies: dict[str, Templates], checkpoint_name: str) -> list[str]:
    sentences = []
    winner = next(iter(copies), "")
    for place, templates in copies.items():
        used = copies[winner]
        names = templates if place in PROCESSOR_FILES else used | templates
        if differing := [name for name in names if not _same(used.get(name), templates.get(name))]:
            which = "" if differing == [DEFAULT] else f" ({', '.join(differing)})"
            sentences.append(
                f"In {checkpoint_name}, {winner} and {place} hold different templates{which}. We use {winner}; "
                f"a program that reads {place} gets another prompt. `chat-templating set` or `push` makes them equal."
            )
    return sentences


def _same(first: str | None, second: str | None) -> bool:
    # Jinja ignores one final newline, which editors add to files.
    return first is not None and second is not None and first.removesuffix("\n") == second.removesuffix("\n")
