"""The end of a prompt that is already part of the reply: an opened reasoning block, or a prefill."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from chat_templating.encoding import ChatCodec
from chat_templating.replies.decoding import IdDecoder
from chat_templating.replies.ids import as_ids
from chat_templating.replies.parsing.cursor import SPELLED
from chat_templating.replies.reply_format import reply_format

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

# In tokens or characters. A prompt's last header is nearly always within this many of its end.
_FIRST_WINDOW = 32


def reply_start(tokenizer: "PreTrainedTokenizerBase", codec: ChatCodec, prompt: Any) -> str:
    """What `prompt`, as text or ids, holds of the reply. Only its end is read."""
    replies = reply_format(codec)
    if isinstance(prompt, Mapping):
        prompt = prompt.get("input_ids")
    if not isinstance(prompt, str) and not (type(prompt) is list and prompt and type(prompt[0]) is int):
        prompt = as_ids(prompt, "The prompt")
    window = _FIRST_WINDOW
    while True:
        text = _text_of(tokenizer, codec, prompt[-window:])
        # The window may have cut a longer mark that stands later, or an escaped one.
        start = replies.start_in(text)
        if start is not None and (window >= len(prompt) or len(start) < len(text) // 2):
            return start
        if window >= len(prompt):
            # With no header, it is all prompt, unless it is just the reasoning that the prompt opened.
            return text if replies.grammar.reasoning_opening.match(text) else ""
        window *= 8


def _text_of(tokenizer: "PreTrainedTokenizerBase", codec: ChatCodec, prompt: str | list[int]) -> str:
    if not isinstance(prompt, str):
        decoder = IdDecoder(tokenizer, codec, (), continues=True)
        return decoder.decode(as_ids(prompt, "The prompt")) + decoder.flush()
    text, protected = codec.encoder.escaper.unescape(prompt)
    cuts = [place + 1 for place in protected]
    return SPELLED.join(text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True))
