"""What a tokenizer's own class does differently from transformers' base classes, and so must keep doing."""

_STOCK_MODULES = (
    "transformers.tokenization_utils_base",
    "transformers.tokenization_utils_tokenizers",
    "transformers.processing_utils",
    "chat_templating.processor",
    "chat_templating.tokenizer",
    "chat_templating.compat",
)


def classes_defining(cls: type, *names: str) -> list[type]:
    own = [base for base in cls.__mro__ if base.__module__ not in _STOCK_MODULES]
    return [base for base in own if not vars(base).keys().isdisjoint(names)]


def encodes_its_own_way(cls: type) -> bool:
    return bool(classes_defining(cls, "__call__", "_encode_plus"))
