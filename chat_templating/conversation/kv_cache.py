"""Keeping a model's KV cache between turns, where going on from it equals reading the whole prompt again."""

from typing import NamedTuple

from transformers import Cache, PreTrainedModel

from chat_templating.compat import holds_only_keys_and_values
from chat_templating.conversation.model_fingerprint import Fingerprint, fingerprint
from chat_templating.conversation.sequences import common_length


class _Kept(NamedTuple):
    cache: Cache
    ids: list[int]
    model: Fingerprint


class CacheKeeper:
    """Call `take` before generating, and `keep` after it."""

    def __init__(self, model: PreTrainedModel) -> None:
        self._model = model
        self._kept: _Kept | None = None
        self._model_at_start: Fingerprint | None = None

    def take(self, prompt: list[int]) -> Cache | None:
        """The cache, cut back to what the prompt starts with. It is given up, since a failed call would spoil it."""
        kept, self._kept = self._kept, None
        self._model_at_start = fingerprint(self._model) if _reads_forwards(self._model) else None
        if kept is None or kept.model != self._model_at_start:
            return None
        # The model needs at least one new token to predict from.
        shared = min(common_length(kept.ids, prompt), len(prompt) - 1)
        if not shared or not _rotates_alike(self._model, shared, max(len(prompt), len(kept.ids))):
            return None
        if shared < len(kept.ids):
            if any(0 < getattr(layer, "sliding_window", 0) <= len(kept.ids) for layer in kept.cache.layers):
                # The window has moved past keys that the shorter text needs.
                return None
            kept.cache.crop(shared - len(kept.ids))
        return kept.cache

    def keep(self, cache: Cache | None, ids: list[int], prompt_length: int) -> None:
        """`ids` are all that the model has read."""
        # A recurrent state cannot be cut back, and some models forget theirs when given several tokens at once.
        if (
            self._model_at_start is not None
            and cache is not None
            and holds_only_keys_and_values(cache)
            and cache.get_seq_length() == len(ids)
            and _rotates_alike(self._model, prompt_length, len(ids))
        ):
            self._kept = _Kept(cache, ids, self._model_at_start)

    def drop(self) -> None:
        self._kept = None


def _reads_forwards(model: PreTrainedModel) -> bool:
    """Whether a token's keys depend only on the tokens before it."""
    config = model.config.get_text_config()
    adapters = getattr(model, "peft_config", {}).values()
    return (
        getattr(config, "is_causal", True)
        and getattr(config, "use_bidirectional_attention", False) not in (True, "all")
        # An activated LoRA applies from the last place where the prompt invokes it.
        and not any(getattr(adapter, "alora_invocation_tokens", None) for adapter in adapters)
    )


def _rotates_alike(model: PreTrainedModel, shorter: int, longer: int) -> bool:
    """Whether sequences of both lengths get the same rotary frequencies. Some kinds of RoPE choose them by length."""
    config = model.config.get_text_config()
    parameters = getattr(config, "rope_parameters", None) or {}
    # There may be one set for each type of layer.
    for rope in (parameters, *(value for value in parameters.values() if isinstance(value, dict))):
        kind = rope.get("rope_type") or ""
        if "dynamic" in kind and longer >= config.max_position_embeddings:
            return False
        if kind == "longrope" and shorter <= rope["original_max_position_embeddings"] < longer:
            return False
    return True
