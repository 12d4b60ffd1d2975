"""The tokenizer that vLLM gets, and the one that we work with behind it."""

import copy
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from transformers import PreTrainedTokenizerBase
from vllm.tokenizers.hf import CachedHfTokenizer, get_cached_tokenizer

from chat_templating import storage
from chat_templating.errors import ChatTemplateError
from chat_templating.integrations.environment import settings_in_environment
from chat_templating.tokenizer import ChatTemplateMixin, finish_loading

_behind: WeakKeyDictionary[PreTrainedTokenizerBase, ChatTemplateMixin] = WeakKeyDictionary()


class TokenizerMode:
    """`--tokenizer-mode chat_templating`."""

    @classmethod
    def from_pretrained(cls, path_or_repo_id: str | Path, *args: Any, **options: Any) -> PreTrainedTokenizerBase:
        stock = CachedHfTokenizer.from_pretrained(path_or_repo_id, *args, **options | {"mistral_format": False})
        options["cache_dir"] = options.pop("download_dir", None)
        ours = finish_loading(_without_vllm(stock), path_or_repo_id, settings_in_environment(), options)
        return get_cached_tokenizer(ours)


def chat_tokenizer_behind(tokenizer: PreTrainedTokenizerBase) -> ChatTemplateMixin:
    """One of ours with the same vocabulary and template, whichever mode loaded `tokenizer`.

    vLLM passes each call on to one of a pool of copies, which would each have to be warmed up. This one serves all
    threads, so its methods of transformers' that change the backend, such as `__call__`, must not be used.
    """
    if tokenizer not in _behind:
        if not isinstance(tokenizer, PreTrainedTokenizerBase) or storage.is_mistral_common(type(tokenizer)):
            raise ChatTemplateError(
                f"A {type(tokenizer).__name__} has no chat template to learn from. "
                "Pass --tokenizer-mode chat_templating too."
            )
        ours = _without_vllm(tokenizer)
        if not isinstance(ours, ChatTemplateMixin):
            ours = finish_loading(ours, ours.name_or_path, settings_in_environment(), {"local_files_only": True})
        _behind[tokenizer] = ours
    return _behind[tokenizer]


def _without_vllm(tokenizer: PreTrainedTokenizerBase) -> PreTrainedTokenizerBase:
    """A shallow copy, of the class from which vLLM derived its caching and pooling ones."""
    own_class = next(cls for cls in type(tokenizer).__mro__ if cls.__module__ != get_cached_tokenizer.__module__)
    bare: Any = object.__new__(own_class)
    vars(bare).update(vars(tokenizer), init_kwargs=copy.copy(tokenizer.init_kwargs))
    return bare
