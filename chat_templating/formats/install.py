"""Making a base model's tokenizer, embeddings and stop settings ready for a chat format."""

from typing import TYPE_CHECKING

from chat_templating.errors import ChatTemplateError
from chat_templating.formats.catalog import Format, get_format

if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

_NEW_EOS = "<|eos|>"
_NEW_PAD = "<|pad|>"


def use_format(tok: "PreTrainedTokenizerBase", name: str, model: "PreTrainedModel | None" = None) -> None:
    """Give `tok`, and `model` if passed, the built-in format `name`. A second call changes nothing."""
    chosen = get_format(name)
    if model is not None and not hasattr(model, "resize_token_embeddings"):
        raise ChatTemplateError(f"`model` must be a loaded transformers model, not a {type(model).__name__}.")
    former_eos = tok.eos_token
    _add_control_tokens(tok, chosen.control_tokens)
    _set_eos(tok, chosen)
    _set_pad(tok, former_eos)
    tok.chat_template = chosen.source
    if model is not None:
        stop = tok.convert_tokens_to_ids(chosen.end_of_turn or tok.eos_token)
        _grow_embeddings(model, max(tok.get_vocab().values()) + 1, stop)
        _set_stops(model, tok, stop)


def _add_control_tokens(tok: "PreTrainedTokenizerBase", tokens: tuple[str, ...]) -> None:
    # A token that is already added keeps its settings, such as stripping the space after it.
    added = tok.get_added_vocab()
    if missing := [token for token in tokens if token not in added]:
        tok.add_tokens(missing, special_tokens=True)


def _set_eos(tok: "PreTrainedTokenizerBase", chosen: Format) -> None:
    """Servers stop at EOS, so the end of turn becomes EOS, unless the format writes both."""
    if chosen.end_of_turn and "eos_token" not in chosen.source:
        tok.eos_token = chosen.end_of_turn
    elif tok.eos_token is None:
        tok.add_special_tokens({"eos_token": _NEW_EOS})


def _set_pad(tok: "PreTrainedTokenizerBase", former_eos: str | None) -> None:
    """Keep padding apart from EOS: collators that mask by the pad id would never teach the model to stop."""
    candidates = (tok.pad_token, former_eos, tok.unk_token, _NEW_PAD)
    pad = next(token for token in candidates if token not in (None, tok.eos_token))
    _add_control_tokens(tok, (pad,))
    if pad != tok.pad_token:
        tok.pad_token = pad


def _grow_embeddings(model: "PreTrainedModel", size: int, stop: int) -> None:
    # Many checkpoints have spare rows, which stay.
    rows = model.get_input_embeddings().num_embeddings
    if rows >= size:
        return
    model.resize_token_embeddings(size)
    former_stops = _as_list(getattr(model.config.get_text_config(), "eos_token_id", None))
    known_stops = [index for index in former_stops if index < rows]
    if stop >= rows and known_stops:
        # New rows start at the mean, from where a model takes long to learn to stop. It already knows its old EOS.
        _copy_row(model, known_stops[0], stop)


def _copy_row(model: "PreTrainedModel", source: int, target: int) -> None:
    for layer in (model.get_input_embeddings(), model.get_output_embeddings()):
        for parameter in (getattr(layer, "weight", None), getattr(layer, "bias", None)):
            # A parameter that is sharded across processes has no rows here.
            if parameter is not None and target < len(parameter):
                parameter.data[target] = parameter.data[source]


def _set_stops(model: "PreTrainedModel", tok: "PreTrainedTokenizerBase", stop: int) -> None:
    config = model.config.get_text_config()
    config.eos_token_id, config.pad_token_id = tok.eos_token_id, tok.pad_token_id
    generation = getattr(model, "generation_config", None)
    if generation is not None:
        generation.eos_token_id = list(dict.fromkeys([stop, tok.eos_token_id, *_as_list(generation.eos_token_id)]))
        generation.pad_token_id = tok.pad_token_id


def _as_list(ids: int | list[int] | None) -> list[int]:
    return [ids] if isinstance(ids, int) else list(ids or ())
