"""The tokens of a chat that has been through a processor."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from chat_templating.analysis.inspection.tokens import Token, tokens_of_rendering, tokens_of_row
from chat_templating.encoding import BoundChat
from chat_templating.multimodal.adapter import adapter_for
from chat_templating.multimodal.expanded import expand
from chat_templating.template import Rendering

if TYPE_CHECKING:
    from transformers import ProcessorMixin


def expanded_tokens(
    processor: "ProcessorMixin", chat: BoundChat, train_on: str, check_ids: Callable[[list[int]], None]
) -> tuple[Rendering, list[Token]]:
    adapter = adapter_for(processor)
    rendering, row, media, _ = expand(adapter, chat, train_on)
    check_ids(row.ids)
    first, last = row.added[0], len(row.ids) - row.added[1]
    learned = {position - first for start, end in row.learned for position in range(start, end)}
    tokens = list(tokens_of_rendering(adapter.tokenizer, chat.codec, rendering, row.ids[first:last], learned))
    offsets, fitted = chat.codec.encoder.offsets(rendering.text), rendering.chat
    turns = {id(part): turn for (turn, _), part in (fitted.media or {}).items()}
    for (start, end), parts in media:
        if not parts:
            continue
        turn, source = turns.get(id(parts[0])), ", ".join(part.path for part in parts)
        message, role = (None, None) if turn is None else (fitted.index(turn), fitted.role(turn))
        # A token that also holds some of the text beside the medium is shown by itself.
        low = bisect_left(offsets, start, key=lambda offset: offset[0])
        for at in range(low, bisect_right(offsets, end, key=lambda offset: offset[1])):
            tokens[at] = replace(tokens[at], message=message, role=role, source=source, medium=parts[0].kind)
    before, after = (list(tokens_of_row(adapter.tokenizer, ids, ids, ())) for ids in (row.ids[:first], row.ids[last:]))
    return rendering, before + tokens + after
