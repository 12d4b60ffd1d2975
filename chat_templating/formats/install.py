"""Making a base model's tokenizer, embeddings and stop settings ready for a chat format."""

from typing import Any

from chat_templating.formats.catalog import Format, get_format

_NEW_EOS = "<|eos|>"
_NEW_PAD = "<|pad|>"


def use_format(tok: Any, name: str, model: Any = None) -> None:
    """Give `tok`, and `model` if passed, the built-in format `name`. A second call changes nothing."""
    chosen = get_format(name)
    former_eos = tok.eos_token
    _add_control_tokens(tok, chosen.control_tokens)
    _set_eos(tok, chosen)
    _set_pad(tok, former_eos)
    tok.chat_template = chosen.source
    if model is not None:
        _grow_embeddings(model, max(tok.get_vocab().values()) + 1)
        _set_stops(model, tok, chosen)


def _add_control_tokens(tok: Any, tokens: tuple[str, ...]) -> None:
    # A token that is already added keeps its settings, such as stripping the space after it.
    added = tok.get_added_vocab()
    if missing := [token for token in tokens if token not in added]:
        tok.add_tokens(missing, special_tokens=True)


def _set_eos(tok: Any, chosen: Format) -> None:
    """Servers stop at EOS, so the end of turn becomes EOS, unless the format writes both."""
    if chosen.end_of_turn and "eos_token" not in chosen.source:
        tok.eos_token = chosen.end_of_turn
    elif tok.eos_token is None:
        tok.add_special_tokens({"eos_token": _NEW_EOS})


def _set_pad(tok: Any, former_eos: str | None) -> None:
    """Keep padding apart from EOS: collators that mask by the pad id would never teach the model to stop."""
    candidates = (tok.pad_token, former_eos, tok.unk_token, _NEW_PAD)
    pad = next(token for token in candidates if token not in (None, tok.eos_token))
    _add_control_tokens(tok, (pad,))
    if pad != tok.pad_token:
        tok.pad_token = pad


def _grow_embeddings(model: Any, size: int) -> None:
    # Many checkpoints have spare rows, which stay.
    if model.get_input_embeddings().num_embeddings < size:
        model.resize_token_embeddings(size)


def _set_stops(model: Any, tok: Any, chosen: Format) -> None:
    config = model.config.get_text_config()
    config.eos_token_id, config.pad_token_id = tok.eos_token_id, tok.pad_token_id
    generation = getattr(model, "generation_config", None)
    if generation is not None:
        earlier = generation.eos_token_id if isinstance(generation.eos_token_id, list) else [generation.eos_token_id]
        stops = [tok.convert_tokens_to_ids(chosen.end_of_turn or tok.eos_token), tok.eos_token_id, *earlier]
        generation.eos_token_id = [stop for stop in dict.fromkeys(stops) if stop is not None]
        generation.pad_token_id = tok.pad_token_id
