"""Moving a template between a tokenizer or a processor and the disk, while every other file stays as it is."""

import os
from pathlib import Path
from typing import Any

from chat_templating.errors import ChatTemplateError
from chat_templating.storage import changes
from chat_templating.storage.candidate import Candidate, from_holder, from_source
from chat_templating.storage.checkpoint import Folder, inner_folder
from chat_templating.storage.copies import as_attribute, warn_of
from chat_templating.storage.holders import Holder, tokenizer_of
from chat_templating.storage.origin import origin_of
from chat_templating.storage.planning import Plan, StoreOptions, make_plan
from chat_templating.storage.response_template import drop_stale_response_template
from chat_templating.storage.sources import Source


def load_chat_template(holder: Holder, source: Source, *, revision: str | None = None, **hub_options: Any) -> None:
    """Give a tokenizer, or a processor and its tokenizer, the templates of a file, a built-in format or a model.

    `hub_options` are those of `read_templates`.
    """
    tok, candidate = tokenizer_of(holder), from_source(source, revision, **hub_options)
    added = tok.get_added_vocab()
    missing = [token for token in candidate.needed_tokens(tok.special_tokens_map) if token not in added]
    # Adding the tokens may be the caller's next step, so the refusal waits until the template is stored.
    warn_of(candidate.disagreements + ([candidate.complaint(missing, "This tokenizer")] if missing else []))
    holder.chat_template, tok.chat_template = as_attribute(candidate.templates), as_attribute(candidate.templates)
    drop_stale_response_template(holder)


def save_chat_template(
    holder: Holder, folder: str | os.PathLike[str], *, subfolder: str | None = None, **options: Any
) -> list[str]:
    """Store a tokenizer's or a processor's templates in `folder`. Returns the paths of the files that changed.

    In the folder that it was loaded from, `subfolder` is by default the one that it was loaded from. The `options` are
    `allow_missing_tokens`, `allow_dropped` and `response_template`.
    """
    root, origin = Path(folder).expanduser(), origin_of(holder)
    if subfolder is None and origin is not None and origin.is_folder(root):
        subfolder = origin.subfolder
    target = Folder(root / inner_folder(subfolder))
    plan = store(from_holder(holder), target, StoreOptions(**options))
    warn_of(plan.notes)
    return [str(target.path(file)) for file in plan.changes]


def store(candidate: Candidate, folder: Folder, options: StoreOptions) -> Plan:
    """Make every copy in the folder equal to the candidate. Returns what was done."""
    if folder.on_disk.exists() and not folder.on_disk.is_dir():
        raise ChatTemplateError(f"{folder.name} is a file. Name the model's folder.")
    plan = make_plan(candidate, folder, options)
    changes.apply(folder, plan.changes)
    return plan
