"""One chat as the model will see it, for the tools that show or record that."""

from contextlib import closing
from typing import Any, NamedTuple

from chat_templating.encoding import BoundChat
from chat_templating.encoding.batching import OutputOptions, Row
from chat_templating.messages.model import Part
from chat_templating.multimodal.adapter import Adapter
from chat_templating.multimodal.arguments import CallOptions
from chat_templating.multimodal.chats import rendered_from, with_media
from chat_templating.multimodal.running import TokenizerCall, opener_for, run_processor
from chat_templating.multimodal.support import unsupported
from chat_templating.multimodal.tokenizing import expansions_of, packed, rows_of
from chat_templating.template.spans import Range, Rendering


class ExpandedChat(NamedTuple):
    # With each placeholder expanded.
    rendering: Rendering
    row: Row
    # The characters that each medium became. Media that the processor joins share theirs.
    media: list[tuple[Range, list[Part]]]
    # The processor's result, as arrays.
    inputs: Any


def expand(adapter: Adapter, chat: BoundChat, train_on: str | None) -> ExpandedChat:
    chat = with_media(adapter, chat, None, load_audio_from_video=False)
    rendering = chat.renderer.trace(chat.conversation, with_extras=True)
    rendered, call = rendered_from(adapter, chat, rendering, train_on), CallOptions(processor={"return_tensors": "np"})
    seen: list[tuple[TokenizerCall, Row]] = []

    def encode(asked: TokenizerCall) -> Any:
        rows = rows_of(adapter, [rendered], asked.texts, asked.options, asked.expansions)
        seen.append((asked, rows[0]))
        return packed(adapter, rows, OutputOptions(), limit=None, is_batch=asked.is_batch)

    with closing(opener_for(adapter, call)) as opener:
        inputs = run_processor(adapter, [rendered], call, opener, encode)
    if not seen:
        raise unsupported(type(adapter.processor), "it encodes a chat piece by piece")
    asked, row = seen[0]
    edits = expansions_of(adapter, rendered, row.text, asked.expansions[0] if asked.expansions else ())
    waiting, media, shift = list(rendered.media), [], 0
    for start, end, new in edits:
        parts = []
        for kind, placeholder in adapter.placeholders.items():
            parts += [part for part in waiting if part.kind == kind][: rendered.text.count(placeholder, start, end)]
        if not parts:
            # The template writes another of the processor's tokens than the one that it calls the placeholder.
            parts = waiting[: sum(rendered.text.count(token, start, end) for token in adapter.media_tokens)]
        waiting = [part for part in waiting if not any(part is taken for taken in parts)]
        media.append(((start + shift, start + shift + len(new)), parts))
        shift += len(new) - (end - start)
    return ExpandedChat(rendering.edited(edits), row, media, inputs)
