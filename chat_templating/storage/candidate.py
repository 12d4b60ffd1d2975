"""A template on its way into a checkpoint, with what is known of where it comes from."""

import os
from dataclasses import dataclass, field, replace
from typing import Any

from chat_templating.errors import ChatTemplateError
from chat_templating.formats import FORMAT_NAMES, Format, find_format, get_format
from chat_templating.storage.checkpoint import Checkpoint
from chat_templating.storage.copies import PROCESSOR_FILES, are_same, find_copies
from chat_templating.storage.holders import Holder, templates_held_by, tokenizer_of
from chat_templating.storage.sources import FORMAT_PREFIX, Source, locate, read_place
from chat_templating.storage.tokens import STAND_IN_TOKENS, added_tokens, named_tokens, token_settings
from chat_templating.storage.trial import try_templates
from chat_templating.template.selection import Templates


@dataclass(frozen=True)
class Candidate:
    """`control_tokens` are single tokens where the templates come from. `remedy` says how a model can get them.

    `is_only_a_tokenizers` is for templates that come from a tokenizer, and so say nothing about a processor's.
    `checkpoint` is the folder or repo that they were read from, if any.
    """

    origin: str
    templates: Templates
    control_tokens: frozenset[str]
    remedy: str
    disagreements: list[str] = field(default_factory=list)
    is_only_a_tokenizers: bool = False
    checkpoint: Checkpoint | None = None

    def needed_tokens(self, special_tokens: dict[str, str]) -> list[str]:
        """Compile and try each template. Returns the control tokens that an ordinary chat holds."""
        samples = try_templates(self.templates, special_tokens, self.origin).values()
        return sorted(token for token in self.control_tokens if any(token in sample for sample in samples))

    def complaint(self, missing: list[str], target: str) -> str:
        return (
            f"{target} has no token for {', '.join(missing)}, which {self.origin} needs. "
            f"As ordinary text, such markers can be forged by a message and do not stop generation. {self.remedy}"
        )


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
    candidate = Candidate(origin, stored.templates, tokens, _remedy(built_in), stored.disagreements)
    if not isinstance(place, Checkpoint):
        return candidate
    processors = [copy for file, copy in find_copies(place).items() if file in PROCESSOR_FILES]
    is_shared = bool(processors) and are_same(processors[0], stored.templates)
    return replace(candidate, checkpoint=place, is_only_a_tokenizers=not is_shared)


def from_holder(holder: Holder) -> Candidate:
    """The templates of a tokenizer or a processor."""
    tok, templates = tokenizer_of(holder), templates_held_by(holder)
    kind = "tokenizer" if tok is holder else "processor"
    if not templates:
        raise ChatTemplateError(
            f"This {kind} has no chat template. Give it one with `load_chat_template(source)` or `use_format(name)`."
        )
    tokens = frozenset(token.content for token in tok.added_tokens_decoder.values() if token.special)
    remedy = f"Store the whole {kind}, and the resized model, with `save_pretrained` or `push_to_hub`."
    built_in = _format_with_markers_of(templates)
    if built_in and not tok.get_added_vocab().keys() >= set(built_in.control_tokens):
        tokens, remedy = tokens | set(built_in.control_tokens), _remedy(built_in)
    return Candidate(f"this {kind}'s template", templates, tokens, remedy, is_only_a_tokenizers=tok is holder)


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
