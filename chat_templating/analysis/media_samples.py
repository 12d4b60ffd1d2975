"""A made-up picture and sound, and what a processor makes of them."""

from typing import TYPE_CHECKING

import numpy

from chat_templating.analysis.model_format import ModelFormat
from chat_templating.encoding import bind_chat, options_for
from chat_templating.errors import import_extra
from chat_templating.messages import Json
from chat_templating.multimodal.adapter import adapter_for
from chat_templating.multimodal.arguments import CallOptions
from chat_templating.multimodal.expanded import ExpandedChat, expand
from chat_templating.multimodal.running import sampling_rate
from chat_templating.template.inputs import Inputs
from chat_templating.template.samples import SampleChat

if TYPE_CHECKING:
    from PIL.Image import Image

_HEIGHT, _WIDTH = 240, 320
_PITCH_HZ = 440


def media_taken(model_format: ModelFormat) -> list[str]:
    """Those of "image" and "audio" that the model's processor takes."""
    if model_format.processor is None:
        return []
    return [kind for kind in ("image", "audio") if adapter_for(model_format.processor).preprocessor(kind) is not None]


def sample_chat(kind: str, **source: object) -> SampleChat:
    content: list[Json] = [{"type": kind, **source}, {"type": "text", "text": "What is this?"}]
    return SampleChat(f"a message with {kind}", [{"role": "user", "content": content}], True)


def expanded_sample(model_format: ModelFormat, kind: str) -> ExpandedChat:
    adapter = adapter_for(model_format.processor)
    source = _picture() if kind == "image" else _tone(sampling_rate(adapter, CallOptions()))
    options = options_for(adapter.tokenizer, add_generation_prompt=True, allow_dropped=False, now=model_format.noon)
    inputs = Inputs(sample_chat(kind, **{kind: source}).messages, options, {})
    return expand(adapter, bind_chat(adapter.tokenizer, model_format.template_for().source, inputs), None)


def _picture() -> "Image":
    """Each channel differs, so that their order matters."""
    rows, columns = numpy.indices((_HEIGHT, _WIDTH))
    channels = [rows, columns * 128 // _WIDTH, numpy.full_like(rows, 220)]
    return import_extra("PIL.Image", "vision").fromarray(numpy.dstack(channels).astype(numpy.uint8))


def _tone(rate: int) -> numpy.ndarray:
    return numpy.sin(2 * numpy.pi * _PITCH_HZ * numpy.arange(rate) / rate).astype(numpy.float32) / 2
