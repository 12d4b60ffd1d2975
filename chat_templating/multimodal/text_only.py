"""Chats with no media need no call of the processor, once a probe has shown what it would add to their ids."""

from typing import Any, NamedTuple

import numpy

from chat_templating.errors import ChatTemplateError
from chat_templating.multimodal.adapter import Adapter
from chat_templating.multimodal.arguments import CallOptions
from chat_templating.multimodal.chats import RenderedChat
from chat_templating.multimodal.running import TokenizerCall, opener_for, run_processor

_PROBE = ' A "probe": <b>\n\n  text é \n'
_USUAL_COLUMNS = ["input_ids", "attention_mask"]


class TextLayout(NamedTuple):
    # What the processor passes to its tokenizer.
    options: dict[str, Any]
    # Whether one chat comes back as a batch of one.
    nests: bool
    # The columns that it adds, which mark media and so are 0 for text.
    zero_columns: list[str]
    # Whether one chat gives only its ids and a mask of ones, besides those.
    is_usual: bool


def text_layout(adapter: Adapter) -> TextLayout | None:
    """None for a processor that does more with text than that."""
    if adapter.text_layout is None:
        adapter.text_layout = _probe(adapter) or False
    return adapter.text_layout or None


def _probe(adapter: Adapter) -> TextLayout | None:
    calls: list[tuple[TokenizerCall, dict[str, Any]]] = []

    def encode(asked: TokenizerCall) -> Any:
        encoded = adapter.tokenizer(asked.texts if asked.is_batch else asked.texts[0], **asked.options)
        calls.append((asked, dict(encoded)))
        return encoded

    call = CallOptions()
    try:
        result = run_processor(
            adapter, [RenderedChat(_PROBE, is_prompt=False)], call, opener_for(adapter, call), encode
        )
    except ChatTemplateError:
        return None
    if not calls or calls[0][0].texts != [_PROBE]:
        return None
    asked, encoded = calls[0]
    if not all(type(result.get(name)) is list and result[name] == value for name, value in encoded.items()):
        return None
    added = [name for name in result if name not in encoded]
    zeros = numpy.zeros_like(encoded["input_ids"]).tolist()
    if not all(type(result[name]) is list and result[name] == zeros for name in added):
        return None
    pads = asked.options.get("padding") == "max_length" or asked.options.get("pad_to_multiple_of")
    is_usual = asked.is_batch and list(encoded) == _USUAL_COLUMNS and not pads
    return TextLayout(asked.options, asked.is_batch, added, is_usual)


def zeros_like(ids: Any) -> Any:
    if type(ids) is not list:
        return ids * 0
    return [[0] * len(row) for row in ids] if ids and type(ids[0]) is list else [0] * len(ids)
