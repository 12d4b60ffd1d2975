"""A template on its way into a checkpoint, and the checks it passes before anything is written."""

import os
from dataclasses import dataclass, field
from typing import Any

from chat_templating.errors import ChatTemplateError
from chat_templating.formats import FORMAT_NAMES, Format, find_format, get_format
from chat_templating.storage import changes
from chat_templating.storage.checkpoint import Checkpoint
from chat_templating.storage.copies import Templates, by_name, read_checkpoint
from chat_templating.storage.sources import FORMAT_PREFIX, Source, gguf_instead_of_tokenizer, locate, read_place
from chat_templating.storage.tokens import STAND_IN_TOKENS, added_tokens, listed_tokens, named_tokens, token_settings
from chat_templating.storage.trial import try_templates


@dataclass(frozen=True)
class Candidate:
    """`control_tokens` are single tokens where the templates come from. `remedy` says how a model can get them."""

    origin: str
    templates: Templates
    control_tokens: frozenset[str]
    remedy: str
    disagreements: list[str] = field(default_factory=list)

    def needed_tokens(self, special_tokens: dict[str, str]) -> list[str]:
        """Compile and try each template. Returns the control tokens that an ordinary chat holds."""
        samples = try_templates(self.templates, special_tokens, self.origin).values()
        return sorted(token for token in self.control_tokens if any(token in sample for sample in samples))

    def complaint(self, missing: list[str], target: str) -> str:
        return (
            f"{target} has no token for {', '.join(missing)}, which {self.origin} needs. "
            f"As ordinary text, such markers can be forged by a message and do not stop generation. {self.remedy}"
        )

    def plan(self, checkpoint: Checkpoint, allow_missing_tokens: bool) -> changes.Changes:
        """The changes that store the templates in `checkpoint`, once they are known to work there."""
        if file := gguf_instead_of_tokenizer(checkpoint):
            raise ChatTemplateError(
                f"{checkpoint.name} keeps its template inside {file}, which we only read. "
                "To change it, use `gguf-new-metadata --chat-template-file` from the gguf package."
            )
        needed = self.needed_tokens(trial_tokens(checkpoint))
        if not allow_missing_tokens and (missing := _lacking(checkpoint, needed)):
            raise ChatTemplateError(
                f"{self.complaint(missing, checkpoint.name)} If the model was trained with them as text, "
                "pass --allow-missing-tokens (allow_missing_tokens=True)."
            )
        return changes.plan(checkpoint, self.templates)


def from_source(source: Source, revision: str | None = None, **hub_options: Any) -> Candidate:
    """The templates of a file, a built-in format or another model."""
    if isinstance(source, str) and os.path.exists(source) and find_format(source):
        raise ChatTemplateError(
            f"{source!r} is both a path and a built-in format. Write ./{source} or {FORMAT_PREFIX}{source}."
        )
    place = locate(source, revision, **hub_options)
    stored = read_place(place)
    if not stored.templates:
        raise ChatTemplateError(
            f"{source} has no chat template. Name a template file, a chat model or a built-in format "
            f"({', '.join(FORMAT_NAMES)})."
        )
    origin = f"the {place.name} format" if isinstance(place, Format) else os.fspath(source)
    added = added_tokens(place) if isinstance(place, Checkpoint) else None
    built_in = _format_with_markers_of(stored.templates)
    if added is not None:
        tokens = frozenset(token for token, is_special in added.items() if is_special)
    else:
        tokens = frozenset(built_in.control_tokens if built_in else ())
    return Candidate(origin, stored.templates, tokens, _remedy(built_in), stored.disagreements)


def from_tokenizer(tok: Any) -> Candidate:
    from chat_templating.encoding import templates_of

    templates = by_name(templates_of(tok), "chat_template")
    if not templates:
        raise ChatTemplateError(
            "This tokenizer has no chat template. Give it one with `load_chat_template(source)` or `use_format(name)`."
        )
    special = frozenset(token.content for token in tok.added_tokens_decoder.values() if token.special)
    built_in = _format_with_markers_of(templates)
    if built_in and not tok.get_added_vocab().keys() >= set(built_in.control_tokens):
        return Candidate(
            "this tokenizer's template", templates, special | set(built_in.control_tokens), _remedy(built_in)
        )
    remedy = "Store the whole tokenizer, and the resized model, with `save_pretrained` or `push_to_hub`."
    return Candidate("this tokenizer's template", templates, special, remedy)


def trial_tokens(checkpoint: Checkpoint) -> dict[str, str]:
    """The checkpoint's named tokens. Where its files are silent, the tokenizer's class supplies BOS and EOS."""
    return named_tokens(STAND_IN_TOKENS | token_settings(checkpoint))


def _format_with_markers_of(templates: Templates) -> Format | None:
    """A bare template does not say which of its markers are tokens, but a format that has the same ones does."""
    text = "".join(templates.values())
    formats = (entry for entry in map(get_format, FORMAT_NAMES) if entry.control_tokens)
    return next((entry for entry in formats if all(token in text for token in entry.control_tokens)), None)


def _remedy(built_in: Format | None) -> str:
    adding = f'tok.use_format("{built_in.name}", model)' if built_in else "tok.add_special_tokens(...)"
    return f"Add them with `{adding}`, train the model, then save or push both the tokenizer and the model."


def _lacking(checkpoint: Checkpoint, tokens: list[str]) -> list[str]:
    # The config usually settles it, which spares downloading the vocabulary.
    listed = listed_tokens(checkpoint)
    if all(token in listed for token in tokens):
        return []
    added = added_tokens(checkpoint)
    missing = [] if added is None else [token for token in tokens if token not in added]
    return missing and _new_markers(checkpoint, missing)


def _new_markers(checkpoint: Checkpoint, markers: list[str]) -> list[str]:
    """Some models were trained with markers as text. Their present template shows which."""
    try:
        present = "".join(read_checkpoint(checkpoint).templates.values())
    except ChatTemplateError:
        return markers
    return [marker for marker in markers if marker not in present]
