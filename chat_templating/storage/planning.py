"""The checks that a template passes before it is stored, and the changes that then store it."""

from collections.abc import Iterable
from dataclasses import dataclass

from chat_templating.errors import ChatTemplateError
from chat_templating.storage import changes
from chat_templating.storage.candidate import Candidate, trial_tokens
from chat_templating.storage.checkpoint import TOKENIZER_CONFIG, TOKENIZER_FILE, Checkpoint
from chat_templating.storage.copies import PROCESSOR_FILES, are_same, is_tokenizers_own, readable_copies
from chat_templating.storage.media import lost_media
from chat_templating.storage.response_template import RESPONSE_KEY, ResponseTemplate, is_derived
from chat_templating.storage.sources import gguf_instead_of_tokenizer
from chat_templating.storage.tokens import added_tokens, listed_tokens
from chat_templating.template.selection import Templates


@dataclass(frozen=True)
class StoreOptions:
    """The caller's choices. `response_template` is stored with the chat template that it was derived from."""

    allow_missing_tokens: bool = False
    allow_dropped: bool = False
    response_template: ResponseTemplate | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.response_template, dict | None):
            raise ChatTemplateError(f"response_template must be a dict here, not {self.response_template!r}.")


@dataclass(frozen=True)
class Plan:
    """`notes` tell the user of what was left as it is, and may now be out of step."""

    changes: changes.Changes
    notes: list[str]


def make_plan(candidate: Candidate, checkpoint: Checkpoint, options: StoreOptions) -> Plan:
    """The changes that store the candidate in `checkpoint`, once it is known to work there."""
    if file := gguf_instead_of_tokenizer(checkpoint):
        raise ChatTemplateError(
            f"{checkpoint.name} keeps its template inside {file}, which we only read. "
            "To change it, use `gguf-new-metadata --chat-template-file` from the gguf package."
        )
    templates, copies, tokens = candidate.templates, readable_copies(checkpoint), trial_tokens(checkpoint)
    needed = candidate.needed_tokens(tokens)
    is_unchanged = is_tokenizers_own(checkpoint, templates)
    kept = (
        _processors_own(copies, templates) if is_unchanged and _spares_processor(candidate, checkpoint, options) else []
    )
    replaced = [copy for place, copy in copies.items() if not (kept and place in PROCESSOR_FILES)]
    if not options.allow_dropped and (media := lost_media(replaced, templates, tokens)):
        raise ChatTemplateError(
            f"The template of {checkpoint.name} writes {' and '.join(media)} parts, and {candidate.origin} does not, "
            "so the model could no longer be given any. Nothing was changed. To use it for text alone, "
            "pass --allow-dropped (allow_dropped=True)."
        )
    if not options.allow_missing_tokens and (missing := _lacking(checkpoint, needed, copies.values())):
        raise ChatTemplateError(
            f"{candidate.complaint(missing, checkpoint.name)} If the model was trained with them as text, "
            "pass --allow-missing-tokens (allow_missing_tokens=True)."
        )
    notes = [
        f"{checkpoint.where(file)} keeps the processor's own template, as the tokenizer's has not changed."
        for file in kept
    ]
    if not is_unchanged and options.response_template is None and _has_authors_response_template(checkpoint):
        notes.append(
            f"{checkpoint.where(TOKENIZER_CONFIG)} keeps the {RESPONSE_KEY} that was written for its former template. "
            "If replies now look different, replace it with --response-template (response_template=True)."
        )
    return Plan(changes.plan(checkpoint, templates, bool(kept), options.response_template), notes)


def refuse_stray_files(checkpoint: Checkpoint, paths: Iterable[str]) -> None:
    """Refuse a checkpoint whose tokenizer is in a subfolder. `paths` include the configs of its subfolders."""
    if not {TOKENIZER_CONFIG, TOKENIZER_FILE}.isdisjoint(checkpoint.files()):
        return
    ending = f"/{TOKENIZER_CONFIG}"
    if subfolders := sorted(path.removesuffix(ending) for path in paths if path.endswith(ending)):
        raise ChatTemplateError(
            f"{checkpoint.where('')} has no tokenizer, so nothing would read a template there. "
            f"Name the subfolder that has one with --subfolder (subfolder=): {', '.join(subfolders[:5])}."
        )


def _spares_processor(candidate: Candidate, checkpoint: Checkpoint, options: StoreOptions) -> bool:
    """Storing a checkpoint's template in that very checkpoint, and nothing else, asks for all copies to be equal."""
    source = candidate.checkpoint
    is_itself = source is not None and source.on_disk.resolve() == checkpoint.on_disk.resolve()
    is_repair = is_itself and options.response_template is None
    return candidate.is_only_a_tokenizers and not is_repair


def _processors_own(copies: dict[str, Templates], templates: Templates) -> list[str]:
    return [file for file in PROCESSOR_FILES if file in copies and not are_same(copies[file], templates)]


def _has_authors_response_template(checkpoint: Checkpoint) -> bool:
    config = checkpoint.json(TOKENIZER_CONFIG)
    return config.get(RESPONSE_KEY) is not None and not is_derived(config)


def _lacking(checkpoint: Checkpoint, tokens: list[str], present: Iterable[Templates]) -> list[str]:
    # The config usually settles it, which spares downloading the vocabulary.
    listed = listed_tokens(checkpoint)
    if all(token in listed for token in tokens):
        return []
    added = added_tokens(checkpoint)
    # Some models were trained with markers as text. Their present template shows which.
    written = "".join(next(iter(present), {}).values())
    return [] if added is None else [token for token in tokens if token not in added and token not in written]
