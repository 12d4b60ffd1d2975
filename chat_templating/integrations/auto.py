"""`install()`: transformers' `Auto` classes return our tokenizers and processors.

It may run while transformers is being imported, so everything that needs transformers is imported on use. For that
reason the modules to patch are named here, and not in `compat`.
"""

import copy
import functools
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from types import ModuleType
from typing import Any

from chat_templating.integrations.importing import ImportWatcher
from chat_templating.integrations.transformers_serve import guarding_requests
from chat_templating.integrations.trl import keeping_our_template

# Empty while nothing is installed.
_settings: dict[str, bool] = {}
_undo = ExitStack()


def install(
    *, locked: bool = False, allow_dropped: bool = False, rearrange: bool = True, sanitize_control_tokens: bool = True
) -> None:
    """Make `AutoTokenizer` and `AutoProcessor` return ours, for each checkpoint that has a chat template.

    The arguments are those of `wrap`. A second call replaces them, and `uninstall()` undoes any number of calls.
    """
    was_installed = is_installed()
    _settings.update(
        locked=locked, allow_dropped=allow_dropped, rearrange=rearrange, sanitize_control_tokens=sanitize_control_tokens
    )
    if was_installed:
        return
    watcher = ImportWatcher(
        {
            "transformers.models.auto.tokenization_auto": lambda module: _patch_loading(module.AutoTokenizer),
            "transformers.models.auto.processing_auto": lambda module: _patch_loading(module.AutoProcessor),
            "transformers.cli.serving.server": _patch_server,
            "trl.trainer.sft_trainer": _patch_trainer,
        }
    )
    _undo.callback(watcher.stop)
    watcher.start()


def uninstall() -> None:
    """Undo `install()`. What was loaded in the meantime stays as it is."""
    _undo.close()
    _settings.clear()


def is_installed() -> bool:
    return bool(_settings)


def _replace(owner: object, name: str, value: object) -> None:
    _undo.callback(setattr, owner, name, vars(owner)[name])
    setattr(owner, name, value)


def _patch_loading(auto_class: Any) -> None:
    load: Callable[..., Any] = auto_class.from_pretrained

    @functools.wraps(getattr(load, "__func__", load))
    def from_pretrained(cls: type, pretrained_model_name_or_path: Any, *inputs: Any, **options: Any) -> Any:
        loaded = load(pretrained_model_name_or_path, *inputs, **options)
        # A program may have kept this function past `uninstall()`.
        return _ours(loaded, pretrained_model_name_or_path, options) if is_installed() else loaded

    _replace(auto_class, "from_pretrained", classmethod(from_pretrained))


def _patch_server(module: ModuleType) -> None:
    _replace(module, "build_server", guarding_requests(module.build_server, lambda: _settings.get("locked", False)))


def _patch_trainer(module: ModuleType) -> None:
    if hasattr(module, "get_training_chat_template"):
        _replace(module, "get_training_chat_template", keeping_our_template(module.get_training_chat_template))


def _ours(loaded: Any, name_or_path: Any, options: dict[str, Any]) -> Any:
    from transformers import PreTrainedTokenizerBase

    from chat_templating import storage
    from chat_templating.tokenizer import ChatTemplateMixin, finish_loading

    if not isinstance(loaded, PreTrainedTokenizerBase):
        return _our_processor(loaded, name_or_path, options)
    # mistral-common builds its prompts without a template.
    if isinstance(loaded, ChatTemplateMixin) or storage.is_mistral_common(type(loaded)):
        return loaded
    if not loaded.chat_template:
        # transformers overlooks some copies, such as the one that is stored for a processor.
        trial = copy.copy(loaded)
        storage.after_load(trial, name_or_path, **options)
        if not trial.chat_template:
            return loaded
    return finish_loading(loaded, name_or_path, _settings, options)


def _our_processor(loaded: Any, name_or_path: Any, options: dict[str, Any]) -> Any:
    from chat_templating.errors import UnsupportedProcessorError
    from chat_templating.processor import add_processor_mixin, finish_loading_processor

    if not any(getattr(holder, "chat_template", None) for holder in (loaded, getattr(loaded, "tokenizer", None))):
        return loaded
    try:
        add_processor_mixin(loaded)
    except UnsupportedProcessorError as error:
        # The program would work without us, and may never render a chat with it.
        warnings.warn(f"This processor stays transformers' own, with no protection. {error}", stacklevel=4)
        return loaded
    return finish_loading_processor(loaded, name_or_path, _settings, options)
