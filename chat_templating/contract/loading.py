"""From what a user names to a subject, a tokenizer or weights."""

import os
import warnings
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from chat_templating.contract.subject import Subject
from chat_templating.errors import ChatTemplateError
from chat_templating.formats import FORMAT_NAMES, find_format
from chat_templating.storage.checkpoint import Checkpoint, Folder
from chat_templating.storage.copies import DEFAULT
from chat_templating.storage.sources import locate, read_place
from chat_templating.storage.tokens import STAND_IN_TOKENS
from chat_templating.template.chat_template import compile_template

_VOCABULARY_FILES = ("tokenizer.json", "vocab.json", "vocab.txt")
# Some classes fill an empty vocabulary with an entry or two, such as the mark for a space.
_PLACEHOLDER_ENTRIES = 4


@dataclass(frozen=True)
class Opened:
    subject: Subject
    checkpoint: Checkpoint | None = None
    disagreements: list[str] = field(default_factory=list)

    def on_tokenizer_of(self, other: "Opened") -> "Opened":
        """These templates, as if they were stored in the other's checkpoint."""
        subject = replace(other.subject, name=self.subject.name, templates=self.subject.templates)
        return Opened(subject, other.checkpoint, self.disagreements)


def is_name(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def with_revision(source: Any, revision: str | None = None) -> tuple[Any, str | None]:
    """Split `owner/model@revision`. `revision` is for a name that has none of its own."""
    if isinstance(source, str) and "@" in source and not os.path.exists(source):
        source, _, revision = source.rpartition("@")
    if revision and is_name(source) and (os.path.exists(source) or find_format(os.fspath(source))):
        raise ChatTemplateError(f"{os.fspath(source)} is not on the Hub, so it has no revision {revision!r}.")
    return source, revision or None


def load_tokenizer(source: Any, revision: str | None = None) -> Any:
    """The tokenizer of a Hub id or a folder. A tokenizer stays as it is."""
    if not is_name(source):
        return source
    from chat_templating.tokenizer import AutoChatTokenizer

    name, revision = with_revision(os.fspath(source), revision)
    if os.path.isfile(name):
        raise ChatTemplateError(f"{name} is a file. This needs a vocabulary, so name a model's folder or a Hub id.")
    tokenizer = AutoChatTokenizer.from_pretrained(name, revision=revision)
    # From a config alone, transformers builds a tokenizer that knows nothing but its special tokens.
    is_bare = len(tokenizer) <= len(tokenizer.added_tokens_decoder) + _PLACEHOLDER_ENTRIES
    if is_bare and not _has_vocabulary(Folder(Path(name))):
        raise ChatTemplateError(f"{name} has no vocabulary, such as a tokenizer.json, so its ids would mean nothing.")
    return tokenizer


def open_source(source: Any, revision: str | None = None, needs_template: bool = True) -> Opened:
    """A tokenizer, a model, a GGUF file, a template file or a built-in format. Only a model's vocabulary is loaded."""
    if not is_name(source):
        opened = Opened(Subject.of(source))
    else:
        source, revision = with_revision(source, revision)
        place, name = locate(source, revision), os.fspath(source) + (f"@{revision}" if revision else "")
        stored = read_place(place)
        checkpoint = place if isinstance(place, Checkpoint) else None
        subject = Subject(name, stored.templates, stored.special_tokens or STAND_IN_TOKENS)
        if checkpoint is not None and (stored.templates or not needs_template) and _has_vocabulary(checkpoint):
            with warnings.catch_warnings():
                # The caller reports them.
                warnings.filterwarnings("ignore", message=".* hold different templates")
                subject = Subject.of(load_tokenizer(checkpoint.name, checkpoint.commit), name)
        opened = Opened(subject, checkpoint, stored.disagreements)
    if needs_template and not opened.subject.templates:
        raise ChatTemplateError(
            f"{opened.subject.name} has no chat template. `chat-templating detect` tells whether a built-in format "
            f"fits ({', '.join(FORMAT_NAMES)})."
        )
    if needs_template:
        _compile(opened.subject)
    return opened


def _compile(subject: Subject) -> None:
    """A template that does not compile is unusable input. The error says which one it is."""
    for name, source in subject.templates.items():
        try:
            compile_template(source)
        except ChatTemplateError as error:
            which = subject.name if name == DEFAULT else f"{subject.name}, template {name!r}"
            raise type(error)(f"{which}: {error}") from None


def open_tokenizer(source: Any) -> Opened:
    opened = open_source(source, needs_template=False)
    if opened.subject.tokenizer is None:
        raise ChatTemplateError(f"{opened.subject.name} has no vocabulary. Name a Hub id or a tokenizer's folder.")
    return opened


def _has_vocabulary(checkpoint: Checkpoint) -> bool:
    return any(file in _VOCABULARY_FILES or file.endswith((".model", ".tiktoken")) for file in checkpoint.files())
