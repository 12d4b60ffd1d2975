"""From what a user names to the format that it holds."""

import os
import warnings
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, TypeAlias

from chat_templating.analysis.model_format import ModelFormat
from chat_templating.errors import ChatTemplateError
from chat_templating.formats import FORMAT_NAMES
from chat_templating.loading import has_vocabulary, is_name, load_processor_or_tokenizer, with_revision
from chat_templating.storage.checkpoint import Checkpoint
from chat_templating.storage.sources import Source, locate, read_place
from chat_templating.storage.tokens import STAND_IN_TOKENS

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

NameOrTokenizer: TypeAlias = "Source | PreTrainedTokenizerBase"


@dataclass(frozen=True)
class LoadedSource:
    """A format, with the checkpoint that holds it and a sentence for each of its copies that differs."""

    model_format: ModelFormat
    checkpoint: Checkpoint | None = None
    disagreements: list[str] = field(default_factory=list)

    def on_tokenizer_of(self, other: "LoadedSource") -> "LoadedSource":
        """These templates, as if they were stored in the other's checkpoint."""
        moved = replace(other.model_format, name=self.model_format.name, templates=self.model_format.templates)
        return LoadedSource(moved, other.checkpoint, self.disagreements)


def load_templates(source: NameOrTokenizer, revision: str | None = None, subfolder: str | None = None) -> LoadedSource:
    """Of a tokenizer, a model, a GGUF file, a template file or a built-in format. A model's vocabulary comes along."""
    loaded = _load(source, revision, subfolder, needs_template=True)
    model_format = loaded.model_format
    if not model_format.templates:
        raise ChatTemplateError(
            f"{model_format.name} has no chat template. `chat-templating detect` tells whether a built-in format "
            f"fits ({', '.join(FORMAT_NAMES)})."
        )
    model_format.require_valid_templates(model_format.name_of_template)
    return loaded


def load_vocabulary(source: NameOrTokenizer, subfolder: str | None = None) -> LoadedSource:
    """Of a tokenizer or a model, which needs no template."""
    loaded = _load(source, None, subfolder, needs_template=False)
    if loaded.model_format.tokenizer is None:
        raise ChatTemplateError(f"{loaded.model_format.name} has no vocabulary. Name a Hub id or a tokenizer's folder.")
    return loaded


def subfolders_for(sources: list["NameOrTokenizer | None"], subfolder: str | None) -> list[str | None]:
    """One `subfolder` for several sources is meant for those that are folders or Hub repos."""
    if not subfolder:
        return [None] * len(sources)
    takes_one = [is_name(source) and isinstance(locate(*with_revision(source)), Checkpoint) for source in sources]
    if not any(takes_one):
        raise ChatTemplateError(f"No source is a folder or a Hub repo, so none has a subfolder {subfolder!r}.")
    return [subfolder if takes else None for takes in takes_one]


def _load(source: NameOrTokenizer, revision: str | None, subfolder: str | None, needs_template: bool) -> LoadedSource:
    if not is_name(source):
        return LoadedSource(ModelFormat.of(source))
    source, revision = with_revision(source, revision)
    place = locate(source, revision, subfolder=subfolder)
    name = source_name(source, revision, subfolder)
    stored = read_place(place)
    checkpoint = place if isinstance(place, Checkpoint) else None
    model_format = ModelFormat(name, stored.templates, stored.special_tokens or STAND_IN_TOKENS)
    if checkpoint is not None and (stored.templates or not needs_template) and has_vocabulary(checkpoint):
        with warnings.catch_warnings():
            # The caller reports them.
            warnings.filterwarnings("ignore", message=".* hold different templates")
            loaded = load_processor_or_tokenizer(source, checkpoint.commit, subfolder=subfolder)
            model_format = ModelFormat.of(loaded, name)
    return LoadedSource(model_format, checkpoint, stored.disagreements)


def source_name(source: Source, revision: str | None, subfolder: str | None) -> str:
    """How a report names a model."""
    return os.fspath(source) + (f"@{revision}" if revision else "") + (f" ({subfolder})" if subfolder else "")
