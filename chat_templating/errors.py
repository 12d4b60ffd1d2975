"""The errors that this package raises, and the import of optional dependencies, which raises one."""

import importlib
from types import ModuleType

from jinja2 import TemplateError


class ChatTemplateError(ValueError, TemplateError):
    """A template, a chat or an argument cannot give a right result. The message says why, and what to do."""


class InvalidTemplateError(ChatTemplateError):
    """The template does not compile."""


class RenderError(ChatTemplateError):
    """The template failed on this input."""


class RefusedError(RenderError):
    """The template refused this input with `raise_exception`."""


class LimitError(ChatTemplateError):
    """The template went past a limit on size, nesting, work or output."""


class DroppedInputError(ChatTemplateError):
    """The template leaves part of the input out of the prompt."""


class MediaError(ChatTemplateError):
    """An image, a sound or a video is missing, broken, too large, or from a source that is not allowed."""


class UnsupportedProcessorError(ChatTemplateError):
    """A processor's class works in a way of its own, for which no exact result can be given."""


class LoadError(ChatTemplateError, OSError):
    """A tokenizer could not be loaded. Also an `OSError`, which is what transformers raises."""


class MissingExtraError(ChatTemplateError, ImportError):
    """An optional dependency is not installed."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs {module}, which the `{extra}` extra installs. "
            f'In a clone of chat-templating, run: pip install ".[{extra}]"'
        ) from error
