"""What a checkpoint's files say about its tokens, read without building a tokenizer."""

import codecs
from collections.abc import Iterable
from typing import Any

from chat_templating.errors import ChatTemplateError
from chat_templating.storage.checkpoint import TOKENIZER_CONFIG, TOKENIZER_FILE, Checkpoint

# For rendering where no tokenizer is at hand to supply them.
STAND_IN_TOKENS = {"bos_token": "<bos_token>", "eos_token": "<eos_token>"}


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


def listed_tokens(checkpoint: Checkpoint) -> dict[str, bool]:
    """The added tokens that the small files list, and whether each is special."""
    settings = token_settings(checkpoint)
    tokens = dict.fromkeys(checkpoint.json("added_tokens.json"), False)
    if isinstance(decoder := settings.get("added_tokens_decoder"), dict):
        tokens |= _by_text(decoder.values())
    for key in ("additional_special_tokens", "extra_special_tokens"):
        if isinstance(settings.get(key), list):
            tokens |= {text: True for value in settings[key] if (text := _token_text(value))}
    return tokens | dict.fromkeys(named_tokens(settings).values(), True)


def added_tokens(checkpoint: Checkpoint) -> dict[str, bool] | None:
    """Every added token, and whether it is special. None if the files do not tell."""
    content = checkpoint.read(TOKENIZER_FILE)
    if content is not None:
        return _by_text(_added_in_vocabulary(content, checkpoint.where(TOKENIZER_FILE))) | listed_tokens(checkpoint)
    # A SentencePiece model can hold markers of its own, which only a config's full list repeats.
    is_complete = "vocab.json" in checkpoint.files() or "added_tokens_decoder" in token_settings(checkpoint)
    return listed_tokens(checkpoint) if is_complete else None


def _added_in_vocabulary(content: bytes, where: str) -> list[Any]:
    import msgspec

    try:
        # Raw values are stepped over, so the vocabulary is never built.
        parts = msgspec.json.decode(content.removeprefix(codecs.BOM_UTF8), type=dict[str, msgspec.Raw])
        return msgspec.json.decode(parts.get("added_tokens", b"[]"), type=list[Any])
    except msgspec.DecodeError as error:
        raise ChatTemplateError(f"{where} is not a tokenizer file: {error}") from None


def _by_text(entries: Iterable[Any]) -> dict[str, bool]:
    described = (entry for entry in entries if isinstance(entry, dict))
    return {text: bool(entry.get("special")) for entry in described if (text := _token_text(entry))}


def _token_text(value: Any) -> str | None:
    text = value.get("content") if isinstance(value, dict) else value
    return text if isinstance(text, str) else None
