"""Doing now what a tokenizer would otherwise do at the first request that needs it."""

from contextlib import suppress
from typing import TYPE_CHECKING

from chat_templating.encoding.codec import ChatCodec
from chat_templating.encoding.registry import codec_for, encoder_for, templates_of
from chat_templating.encoding.settings import options_for
from chat_templating.encoding.stops import stop_token_ids
from chat_templating.errors import ChatTemplateError
from chat_templating.messages import Json
from chat_templating.template import samples
from chat_templating.template.fitting import needs
from chat_templating.template.selection import named_templates

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase


def warm_up(tokenizer: "PreTrainedTokenizerBase") -> None:
    encoder_for(tokenizer).warm_up()
    for source in named_templates(templates_of(tokenizer), "chat_template").values():
        codec = codec_for(tokenizer, source)
        codec.template.specialize()
        stop_token_ids(tokenizer, codec)
        for tools in (None, samples.TOOLS):
            _rehearse(tokenizer, codec, tools)


def _rehearse(tokenizer: "PreTrainedTokenizerBase", codec: ChatCodec, tools: list[Json] | None) -> None:
    """Run the probes, and build the patterns, that unusual requests bring."""
    typed = " ".join(list(codec.control_tokens)[:2])
    chats = [
        [samples.SYSTEM, *samples.TWO_TURNS],
        [samples.QUESTION | {"content": typed}, samples.ANSWER | {"content": typed}, samples.FOLLOW_UP],
        [samples.QUESTION, samples.REASONED_ANSWER],
        samples.TOOL_USE,
    ]
    renderer = codec.renderer(options_for(tokenizer, add_generation_prompt=True), None, tools)
    needs(renderer)  # To list the rearrangements, it runs the probes of each.
    for chat in chats:
        for train_on in (None, "assistant"):
            # What the template refuses, it will refuse as quickly later.
            with suppress(ChatTemplateError):
                codec.row(renderer, chat, train_on)
