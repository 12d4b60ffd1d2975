"""Where on the Hub a tokenizer was loaded from."""

from typing import NamedTuple

from chat_templating.storage.hooks import LOADED_FROM


class Origin(NamedTuple):
    name: str
    branch: str
    commit: str
    subfolder: str = ""


def origin_of(tok: object) -> Origin | None:
    return Origin(*getattr(tok, LOADED_FROM)) if hasattr(tok, LOADED_FROM) else None
