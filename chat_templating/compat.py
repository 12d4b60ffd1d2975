"""Every use of a private name of transformers, and every difference between its versions."""

import copy
import functools
import importlib
import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from transformers import BatchEncoding, BatchFeature, Cache, PreTrainedTokenizerBase


# What `generate` calls the KV cache, in any version.
CACHE_ARGUMENTS = ("cache", "past_key_values")


def cache_argument() -> str:
    """What `generate` calls the KV cache, as an argument and in its output. It is `past_key_values` below 5.19."""
    from transformers.generation import GenerateDecoderOnlyOutput

    return "cache" if "cache" in GenerateDecoderOnlyOutput.__dataclass_fields__ else "past_key_values"


def holds_only_keys_and_values(cache: "Cache") -> bool:
    """Whether each layer keeps attention's keys and values as they are, or nothing. Subclasses add other state."""
    from transformers import cache_utils

    # Older versions have no layer that stands for "nothing".
    plain = (cache_utils.DynamicLayer, cache_utils.DynamicSlidingWindowLayer, getattr(cache_utils, "DummyLayer", None))
    return type(cache) is cache_utils.DynamicCache and all(type(layer) in plain for layer in cache.layers)


def has_causal_model(model_type: str) -> bool:
    """Whether `AutoModelForCausalLM` loads this type of model. Asking the public mapping would import the model."""
    from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

    return model_type in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES


def response_template_of(tokenizer: "PreTrainedTokenizerBase") -> Any:
    """The tokenizer's `response_template`. Older versions leave it among the settings that it was loaded with."""
    return getattr(tokenizer, "response_template", tokenizer.init_kwargs.get("response_template"))


def response_method(base: object, name: str) -> Callable[..., Any] | None:
    """transformers' own `parse_response` or `get_response_parser`. None in versions that lack it."""
    return getattr(base, name, None)


def chat_parsing() -> Any:
    """transformers' own parser of response templates. None in versions that lack it."""
    try:
        return importlib.import_module("transformers.utils.chat_parsing")
    except ModuleNotFoundError:
        return None


@functools.cache
def _batch_encoding_class() -> type["BatchEncoding"]:
    from transformers import BatchEncoding

    return BatchEncoding


def batch_encoding(data: dict[str, Any], encodings: Sequence[Any] | None) -> "BatchEncoding":
    """A `BatchEncoding`, made without its constructor, which takes as long as rendering a short chat."""
    result = object.__new__(_batch_encoding_class())
    result.data, result._encodings, result._n_sequences = data, encodings, None if encodings is None else 1
    return result


def warn_if_too_long(tokenizer: "PreTrainedTokenizerBase", ids: list[int], verbose: bool) -> None:
    """transformers' own warning of a sequence over `model_max_length`, which it gives once."""
    tokenizer._eventual_warn_about_too_long_sequence(ids, None, verbose)


# The keys in `vars(tokenizer)` of its named special tokens, which it changes in place, and of its backend.
SPECIAL_TOKENS_KEY = "_special_tokens_map"
BACKEND_KEY = "_tokenizer"


# The methods through which a tokenizer encodes.
ENCODING_HOOKS = ("__call__", "_encode_plus")
# Where the base classes of tokenizers and processors are defined.
BASE_MODULES = (
    "transformers.tokenization_utils_base",
    "transformers.tokenization_utils_tokenizers",
    "transformers.processing_utils",
)
# The methods through which `save_pretrained` writes and uploads a template.
SAVING_HOOKS = ("save_chat_templates", "_upload_modified_files")


def with_special_token(tokenizer: "PreTrainedTokenizerBase", name: str, token: str) -> "PreTrainedTokenizerBase":
    """A view of the tokenizer with one more named token. Other threads see no change."""
    view = copy.copy(tokenizer)
    vars(view)[SPECIAL_TOKENS_KEY] = {**vars(tokenizer)[SPECIAL_TOKENS_KEY], name: token}
    return view


class PrivateHooks:
    """Overrides the private methods of a tokenizer in which the mixin takes part, and calls the mixin's own hooks."""

    # The tokenizer, or a view of it that has a pad token.
    _view_for_padding: Callable[[], Any]
    # Each of these gets the base class's method first.
    _around_encoding: Callable[..., Any]
    _around_padding: Callable[..., Any]
    _around_upload: Callable[..., Any]
    _after_adding_tokens: Callable[[], None]

    def _base(self, *, padded: bool = False) -> Any:
        return super(PrivateHooks, self._view_for_padding() if padded else self)

    def _get_padding_truncation_strategies(self, padding: Any = False, *args: Any, **options: Any) -> Any:
        return self._base(padded=bool(padding))._get_padding_truncation_strategies(padding, *args, **options)

    def _encode_plus(self, text: Any, text_pair: Any = None, **options: Any) -> Any:
        base = self._base(padded=options.get("padding_strategy", "do_not_pad") != "do_not_pad")
        return self._around_encoding(base._encode_plus, text, {"text_pair": text_pair, **options})

    def _pad(self, encoded_inputs: Any, *args: Any, padding_side: str | None = None, **options: Any) -> Any:
        pad = functools.partial(self._base()._pad, encoded_inputs, *args, padding_side=padding_side, **options)
        return self._around_padding(pad, encoded_inputs, padding_side)

    def _upload_modified_files(self, *args: Any, **options: Any) -> Any:
        return self._around_upload(self._base()._upload_modified_files, *args, **options)

    def _add_tokens(self, *args: Any, **options: Any) -> int:
        added = self._base()._add_tokens(*args, **options)
        self._after_adding_tokens()
        return added


# The method through which a processor's `save_pretrained` uploads.
PROCESSOR_SAVING_HOOKS = ("_upload_modified_files",)
# A processor that overrides one of these takes more from a chat than its text and its media.
CHAT_READING_HOOKS = ("_multimodal_inputs_from_conversations", "_normalize_conversations")
# The method with which a processor expands its placeholders, and says where. Older versions lack it.
EXPANDING_METHOD = "get_text_with_replacements"


def expanding_method(processor: Any) -> Callable[..., Any] | None:
    """The processor's `EXPANDING_METHOD`. None in versions where each class expands within its own call."""
    return getattr(processor, EXPANDING_METHOD, None)


def names_a_part(attribute: str) -> bool:
    """Older processors name their parts in attributes such as `tokenizer_class`, sought only on the class itself."""
    return attribute.endswith("_class")


class PrivateProcessorHooks:
    """As `PrivateHooks`, for a processor."""

    _around_upload: Callable[..., Any]

    def _upload_modified_files(self, *args: Any, **options: Any) -> Any:
        base: Any = super()
        return self._around_upload(base._upload_modified_files, *args, **options)


@functools.cache
def _batch_feature_class() -> type["BatchFeature"]:
    from transformers import BatchFeature

    return BatchFeature


def batch_feature(data: dict[str, Any]) -> "BatchFeature":
    """As `batch_encoding`, for a processor's result."""
    result = object.__new__(_batch_feature_class())
    result.data, result.skip_tensor_conversion = data, None
    return result


def processor_option_names(processor: Any, preprocessors: Iterable[Any]) -> frozenset[str]:
    """The keywords of a processor's call. Older versions have no `valid_processor_kwargs`."""
    from transformers.processing_utils import ProcessingKwargs

    groups = getattr(processor, "valid_processor_kwargs", ProcessingKwargs).__annotations__
    declared = [*groups.values(), *(getattr(part, "valid_kwargs", None) for part in preprocessors)]
    names = {name for group in declared for name in getattr(group, "__annotations__", ())}
    return frozenset({*names, *groups, *inspect.signature(processor.__call__).parameters})


def load_sound(path: str, sampling_rate: int) -> Any | None:
    """A file's samples, as a processor would read them. None where transformers lacks librosa, as older ones need."""
    from transformers.audio_utils import load_audio

    try:
        return load_audio(path, sampling_rate=sampling_rate)
    except ImportError:
        return None


_OPTION_GROUPS = ("text_kwargs", "images_kwargs", "audio_kwargs", "videos_kwargs")


def in_groups(keywords: dict[str, Any]) -> dict[str, Any]:
    """The keywords of a processor's call, each in the groups that take it, if any group is used.

    Older versions empty a group such as `images_kwargs`, and ignore the keywords beside it, even `return_tensors`.
    """
    flat = {name: value for name, value in keywords.items() if name not in _OPTION_GROUPS}
    if not any(map(keywords.get, _OPTION_GROUPS)):
        return flat
    from transformers.processing_utils import ProcessingKwargs

    result = dict(flat)
    for group in _OPTION_GROUPS:
        shared = flat.keys() & ProcessingKwargs.__annotations__[group].__annotations__.keys()
        result[group] = {name: flat[name] for name in shared} | keywords.get(group, {})
        for name in shared:
            result.pop(name, None)
    return result
