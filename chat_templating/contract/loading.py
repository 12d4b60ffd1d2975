"""From what a user names to a subject, a tokenizer or weights."""

import os
import warnings
from dataclasses import dataclass, field, replace
from typing import Any

from chat_templating.contract.subject import Subject
from chat_templating.errors import ChatTemplateError
from chat_templating.formats import FORMAT_NAMES
from chat_templating.storage.checkpoint import Checkpoint
from chat_templating.storage.sources import locate, read_place

STAND_IN_TOKENS = {"bos_token": "<bos_token>", "eos_token": "<eos_token>"}
_VOCABULARY_FILES = ("tokenizer.json", "vocab.json", "vocab.txt")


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


def with_revision(source: Any) -> tuple[Any, str | None]:
    """Split `owner/model@revision`."""
    if not isinstance(source, str) or "@" not in source or os.path.exists(source):
        return source, None
    name, _, revision = source.rpartition("@")
    return name, revision


def load_tokenizer(source: Any, revision: str | None = None) -> Any:
    """The tokenizer of a Hub id or a folder. A tokenizer stays as it is."""
    if not is_name(source):
        return source
    from chat_templating.tokenizer import AutoChatTokenizer

    return AutoChatTokenizer.from_pretrained(os.fspath(source), revision=revision)


def open_source(source: Any, revision: str | None = None, needs_template: bool = True) -> Opened:
    """A tokenizer, a model, a GGUF file, a template file or a built-in format. Only a model's vocabulary is loaded."""
    if not is_name(source):
        opened = Opened(Subject.of(source))
    else:
        place, name = locate(source, revision), os.fspath(source) + (f"@{revision}" if revision else "")
        stored = read_place(place)
        checkpoint = place if isinstance(place, Checkpoint) else None
        if revision and stored.commit is None:
            raise ChatTemplateError(f"{os.fspath(source)} is not on the Hub, so it has no revision {revision!r}.")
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
    return opened


def open_tokenizer(source: Any, revision: str | None = None) -> Opened:
    opened = open_source(source, revision, needs_template=False)
    if opened.subject.tokenizer is None:
        raise ChatTemplateError(f"{opened.subject.name} has no vocabulary. Name a Hub id or a tokenizer's folder.")
    return opened


def _has_vocabulary(checkpoint: Checkpoint) -> bool:
    """From a config alone, transformers builds a tokenizer that knows nothing but its special tokens."""
    return any(file in _VOCABULARY_FILES or file.endswith((".model", ".tiktoken")) for file in checkpoint.files())
