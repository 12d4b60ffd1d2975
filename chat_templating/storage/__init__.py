"""Reading and writing templates: folders, files, GGUF and the Hub."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from chat_templating.storage.byte_order_mark import loadable
from chat_templating.storage.copies import StoredTemplates
from chat_templating.storage.hooks import after_load, save_with_tokenizer
from chat_templating.storage.local import load_chat_template, save_chat_template
from chat_templating.storage.sources import read_templates, resolve_commit

if TYPE_CHECKING:
    from huggingface_hub import CommitInfo

__all__ = [
    "StoredTemplates",
    "after_load",
    "load_chat_template",
    "loadable",
    "push_chat_template",
    "read_templates",
    "resolve_commit",
    "save_chat_template",
    "save_with_tokenizer",
    "upload_with_tokenizer",
]


def push_chat_template(tok: Any, repo_id: str, create_pr: bool = False, **options: Any) -> "CommitInfo | None":
    """Commit the tokenizer's templates, and nothing else. Returns None if the repo has them already.

    The options are `revision`, `token`, `commit_message`, `commit_description` and `allow_missing_tokens`.
    """
    # The Hub client is slow to import, and reading a folder does not need it.
    from chat_templating.storage.push import push_tokenizer_template

    return push_tokenizer_template(tok, repo_id, create_pr, **options)


def upload_with_tokenizer(
    tok: Any, base_upload: Callable[..., "CommitInfo"], folder: Any, repo_id: str, *arguments: Any, **options: Any
) -> "CommitInfo":
    """Upload a saved tokenizer with transformers' own method, then remove the repo's stale template files."""
    from chat_templating.storage.push import finish_upload

    return finish_upload(tok, base_upload(folder, repo_id, *arguments, **options), folder, repo_id, options)
