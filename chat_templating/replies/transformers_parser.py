"""transformers' own parser of response templates, which older versions lack."""

import importlib
from typing import Any


def chat_parsing() -> Any:
    """The module, or None."""
    try:
        return importlib.import_module("transformers.utils.chat_parsing")
    except ModuleNotFoundError:
        return None
