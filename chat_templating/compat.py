"""Every use of a private name of transformers, and every difference between its versions."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from transformers import Cache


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
