"""What a checkpoint's files say about its tokens, read without building a tokenizer."""

from typing import Any

from chat_templating.storage.checkpoint import TOKENIZER_CONFIG, Checkpoint


def read_special_tokens(checkpoint: Checkpoint) -> dict[str, str]:
    """The named tokens (`bos_token`, `image_token`, ...), as in the loaded tokenizer's `special_tokens_map`."""
    return named_tokens(token_settings(checkpoint))


def named_tokens(settings: dict[str, Any]) -> dict[str, str]:
    named = {key: value for key, value in settings.items() if key.endswith("_token")}
    for key in ("model_specific_special_tokens", "extra_special_tokens"):
        if isinstance(settings.get(key), dict):
            named |= settings[key]
    return {name: text for name, value in named.items() if (text := _token_text(value)) is not None}


def token_settings(checkpoint: Checkpoint) -> dict[str, Any]:
    """The tokenizer's config. As in transformers, the older map file overrides a config that lists no added tokens."""
    config = checkpoint.json(TOKENIZER_CONFIG)
    return config if "added_tokens_decoder" in config else config | checkpoint.json("special_tokens_map.json")


def _token_text(value: Any) -> str | None:
    text = value.get("content") if isinstance(value, dict) else value
    return text if isinstance(text, str) else None
