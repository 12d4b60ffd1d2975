"""Sorting a call's keywords: for the template, for the text's ids, and for the processor's own call."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from chat_templating.encoding import codec_for
from chat_templating.errors import ChatTemplateError
from chat_templating.multimodal.adapter import Adapter

# The processor would hand these to its sound's extractor too, where max_length=512 leaves 512 samples.
_TEXT_OPTIONS = ("padding", "truncation", "max_length", "padding_side", "pad_to_multiple_of")
_GROUPS = ("text_kwargs", "images_kwargs", "audio_kwargs", "videos_kwargs", "common_kwargs")
# Not every class names these in its signature.
_MEDIA_ARGUMENTS = ("images", "audio", "videos")


def split_keywords(
    adapter: Adapter, chat_template: str | None, keywords: dict[str, Any], processor_kwargs: Any
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The template's variables, and the processor's options. The caller's own mapping is left as it is."""
    if not isinstance(processor_kwargs or {}, Mapping):
        raise ChatTemplateError(f"processor_kwargs must be a mapping, not a {type(processor_kwargs).__name__}.")
    variables, options = {}, dict(processor_kwargs or {})
    for name, value in keywords.items():
        is_known = name in (*_TEXT_OPTIONS, *_GROUPS, *_MEDIA_ARGUMENTS) or name in adapter.option_names
        if is_known:
            options[name] = value
        if not is_known or name in codec_for(adapter.tokenizer, chat_template).template.variables:
            variables[name] = value
    if adapter.tokenizer.locked:
        # Some classes take further media as arguments of their own, and would open them themselves.
        arguments = {*inspect.signature(adapter.processor.__call__).parameters, *_MEDIA_ARGUMENTS} - {"images"}
        if own := options.keys() & arguments:
            raise ChatTemplateError(f"This processor is locked, so a call cannot pass `{min(own)}` beside the chat.")
    return variables, options


@dataclass(slots=True)
class CallOptions:
    """The form of one call's result."""

    is_batch: bool = False
    return_assistant_tokens_mask: bool = False
    return_labels: bool = False
    train_on: str = "assistant"
    load_audio_from_video: bool = False
    # The caller's own choices of padding and truncation, under the names of `OutputOptions`.
    text: dict[str, Any] = field(default_factory=dict)
    # The keywords of the processor's own call.
    processor: dict[str, Any] = field(default_factory=dict)
    # Images for the parts that have none: a list, or one for each chat of a batch.
    images: Any = None

    @classmethod
    def of(cls, processor_kwargs: Mapping[str, Any], return_tensors: Any, **others: Any) -> Self:
        options = {name: dict(value) if name in _GROUPS else value for name, value in processor_kwargs.items()}
        for name in ("text", "audio", "videos"):
            if options.pop(name, None) is not None:
                raise ChatTemplateError(f"`{name}` cannot be passed beside a chat. Put it into a message.")
        text: dict[str, Any] = {}
        for place in (options.get("common_kwargs", {}), options.get("text_kwargs", {}), options):
            text |= {name: value for name in _TEXT_OPTIONS if (value := place.pop(name, None)) is not None}
        # As in transformers, this also pads sounds to one length.
        if processor_kwargs.get("padding") in (True, "longest") and "padding" not in options.get("audio_kwargs", {}):
            options["padding"] = text["padding"]
        if return_tensors != "auto":
            options["return_tensors"] = return_tensors
        if options.get("fps") is not None or options.get("num_frames") is not None:
            options.setdefault("do_sample_frames", True)
        images = options.pop("images", None)
        return cls(text=text, processor=options, images=images, **others)

    @property
    def learning(self) -> str | None:
        """What is learned, if masks or labels are wanted."""
        return self.train_on if self.return_labels or self.return_assistant_tokens_mask else None
