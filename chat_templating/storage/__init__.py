"""Reading and writing templates: folders, files, GGUF and the Hub."""

from chat_templating.storage.copies import StoredTemplates
from chat_templating.storage.hooks import after_load, save_with_tokenizer
from chat_templating.storage.sources import read_templates, resolve_commit

__all__ = ["StoredTemplates", "after_load", "read_templates", "resolve_commit", "save_with_tokenizer"]
