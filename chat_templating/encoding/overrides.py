"""What the class of a tokenizer or a processor does differently from transformers' base classes."""

from chat_templating.compat import BASE_MODULES, ENCODING_HOOKS

_STOCK_MODULES = (*BASE_MODULES, "chat_templating.processor", "chat_templating.tokenizer", "chat_templating.compat")


def classes_defining(cls: type, *names: str) -> list[type]:
    """Those among `cls` and its bases that have their own version of one of these methods."""
    own = [base for base in cls.__mro__ if base.__module__ not in _STOCK_MODULES]
    return [base for base in own if not vars(base).keys().isdisjoint(names)]


def encodes_its_own_way(cls: type) -> bool:
    return bool(classes_defining(cls, *ENCODING_HOOKS))
