"""Which processor classes can be served exactly."""

import inspect

from chat_templating import compat
from chat_templating.encoding.overrides import classes_defining
from chat_templating.errors import UnsupportedProcessorError

_METHOD = "apply_chat_template"


def check_class(cls: type, mixin: type) -> None:
    """Refuse a class that turns chats into inputs in a way of its own, which ours would silently replace."""
    for owner in classes_defining(cls, *compat.CHAT_READING_HOOKS):
        if not issubclass(owner, mixin):
            raise unsupported(owner, "it takes inputs of its own from a chat's messages")
    for owner in classes_defining(cls, _METHOD):
        if not issubclass(owner, mixin) and not _calls_super(owner, _METHOD):
            raise unsupported(owner, f"its {_METHOD} does not go through a chat template in transformers' way")


def has_generic_call(cls: type) -> bool:
    """Whether its `__call__` ends in transformers' own, which makes tensors of whatever the tokenizer returned."""
    return all(_calls_super(owner, "__call__") for owner in classes_defining(cls, "__call__"))


def _calls_super(owner: type, method: str) -> bool:
    code = getattr(inspect.unwrap(vars(owner)[method]), "__code__", None)
    return code is not None and "super" in code.co_names


def unsupported(cls: type, reason: str) -> UnsupportedProcessorError:
    return UnsupportedProcessorError(
        f"{cls.__name__} cannot be served exactly: {reason}. For that, use transformers' own AutoProcessor."
    )
