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
        code = getattr(inspect.unwrap(vars(owner)[_METHOD]), "__code__", None)
        if not issubclass(owner, mixin) and code is not None and "super" not in code.co_names:
            raise unsupported(owner, f"its {_METHOD} does not go through a chat template in transformers' way")


def unsupported(cls: type, reason: str) -> UnsupportedProcessorError:
    return UnsupportedProcessorError(
        f"{cls.__name__} cannot be served exactly: {reason}. For that, use transformers' own AutoProcessor."
    )
