"""Reading and writing templates: folders, files, GGUF and the Hub."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from chat_templating.storage.copies import StoredTemplates
from chat_templating.storage.holders import Holder
from chat_templating.storage.hooks import after_load, after_processor_save, load_with, save_with_tokenizer
from chat_templating.storage.local import load_chat_template, save_chat_template
from chat_templating.storage.mistral_common import is_mistral_common, with_jinja_backend
from chat_templating.storage.origin import Origin, origin_of
from chat_templating.storage.response_template import drop_stale_response_template
from chat_templating.storage.sources import read_templates, resolve_commit

if TYPE_CHECKING:
    from huggingface_hub import CommitInfo

__all__ = [
    "Origin",
    "StoredTemplates",
    "after_load",
    "after_processor_save",
    "drop_stale_response_template",
    "is_mistral_common",
    "load_chat_template",
    "load_with",
    "origin_of",
    "push_chat_template",
    "read_templates",
    "resolve_commit",
    "save_chat_template",
    "save_with_tokenizer",
    "upload_with_processor",
    "upload_with_tokenizer",
    "with_jinja_backend",
]


def push_chat_template(holder: Holder, repo_id: str, create_pr: bool = False, **options: Any) -> "CommitInfo | None":
    """Commit a tokenizer's or a processor's templates, and nothing else. Returns None if the repo has them already.

    The options are `revision`, `token`, `commit_message`, `commit_description`, and those of `save_chat_template`.
    """
    # The Hub client is slow to import, and reading a folder does not need it.
    from chat_templating.storage.push import push_held_template

    return push_held_template(holder, repo_id, create_pr, **options)


def upload_with_tokenizer(
    holder: Holder,
    base_upload: Callable[..., "CommitInfo"],
    folder: str | os.PathLike[str],
    repo_id: str,
    *arguments: Any,
    **options: Any,
) -> "CommitInfo":
    """Upload a saved tokenizer with transformers' own method, then remove the repo's stale template files."""
    from chat_templating.storage.push import finish_upload

    return finish_upload(holder, base_upload(folder, repo_id, *arguments, **options), folder, repo_id, options)


def upload_with_processor(
    processor: Holder,
    base_upload: Callable[..., "CommitInfo"],
    folder: str | os.PathLike[str],
    *arguments: Any,
    **options: Any,
) -> "CommitInfo":
    """As `upload_with_tokenizer`, for a saved processor. Every copy in the repo becomes the processor's template."""
    # `save_pretrained(push_to_hub=True)` uploads before it returns.
    after_processor_save(processor, folder)
    return upload_with_tokenizer(processor, base_upload, folder, *arguments, **options)
