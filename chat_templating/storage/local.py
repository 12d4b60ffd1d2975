"""Moving a template between a tokenizer and the disk, while every other file stays as it is."""

import os
from pathlib import Path
from typing import Any

from chat_templating.errors import ChatTemplateError
from chat_templating.storage import changes
from chat_templating.storage.candidate import Candidate, from_source, from_tokenizer
from chat_templating.storage.checkpoint import Folder
from chat_templating.storage.copies import as_attribute, warn_of
from chat_templating.storage.sources import Source


def load_chat_template(tok: Any, source: Source, *, revision: str | None = None, **hub_options: Any) -> None:
    """Give `tok` the templates of a file, a built-in format or another model, once they are known to work."""
    candidate = from_source(source, revision, **hub_options)
    added = tok.get_added_vocab()
    missing = [token for token in candidate.needed_tokens(tok.special_tokens_map) if token not in added]
    # Adding the tokens may be the caller's next step, so the refusal waits until the template is stored.
    warn_of(candidate.disagreements + ([candidate.complaint(missing, "This tokenizer")] if missing else []))
    tok.chat_template = as_attribute(candidate.templates)


def save_chat_template(tok: Any, folder: str | os.PathLike[str], *, allow_missing_tokens: bool = False) -> list[str]:
    """Store the tokenizer's templates in `folder`. Returns the paths of the files that changed."""
    changed = store(from_tokenizer(tok), folder, allow_missing_tokens)
    return [str(Path(folder).expanduser() / file) for file in changed]


def store(candidate: Candidate, path: str | os.PathLike[str], allow_missing_tokens: bool) -> changes.Changes:
    """Make every copy in the folder equal to the candidate. Returns what changed."""
    folder = Folder(Path(path).expanduser())
    if folder.on_disk.exists() and not folder.on_disk.is_dir():
        raise ChatTemplateError(f"{folder.name} is a file. Name the model's folder.")
    planned = candidate.plan(folder, allow_missing_tokens)
    changes.apply(folder, planned)
    return planned
