"""The ids of chats whose placeholders a processor has expanded."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from chat_templating.encoding.alignment import labelled_row
from chat_templating.encoding.batching import OUTPUT_OPTIONS, OutputOptions, Row, cut, pack
from chat_templating.encoding.binding import for_each_chat
from chat_templating.encoding.registry import encoder_for
from chat_templating.encoding.texts import present_ends
from chat_templating.errors import ChatTemplateError
from chat_templating.multimodal.adapter import Adapter
from chat_templating.multimodal.arguments import CallOptions
from chat_templating.multimodal.chats import RenderedChat
from chat_templating.multimodal.expansion import find_expansions, ranges_after
from chat_templating.multimodal.support import unsupported
from chat_templating.template.fitting.stand_ins import Edit
from chat_templating.template.ranges import subtract

_UNSERVED_OPTIONS = ("return_overflowing_tokens", "is_split_into_words", "text_pair", "text_target")


def ends_for(adapter: Adapter, text: str, is_prompt: bool) -> tuple[list[int], list[int]]:
    """The BOS and EOS that the processor adds to a rendered chat. Some templates count on that."""
    before, after = adapter.added_ends
    if not (before or after):
        return before, after
    has_start, has_end = present_ends(adapter.tokenizer, text)
    # As in transformers, a template that writes BOS is taken to write all that is needed.
    return ([], []) if has_start else (before, [] if has_end or is_prompt else after)


def rows_of(
    adapter: Adapter,
    chats: Sequence[RenderedChat],
    expanded: Sequence[str],
    options: dict[str, Any],
    reported: Sequence[Sequence[Edit]] = (),
) -> list[Row]:
    """`options` are those that the processor gives its tokenizer."""
    if unserved := [name for name in _UNSERVED_OPTIONS if options.get(name)]:
        raise ChatTemplateError(f"The tokenizer's option {unserved[0]} does not apply to a processor's chat.")
    encoder = encoder_for(adapter.tokenizer)
    if any(chat.learned for chat in chats):
        edits = reported or [()] * len(chats)
        rows = [_learned_row(adapter, *each) for each in zip(chats, expanded, edits, strict=True)]
    else:
        rows = list(map(Row, expanded, encoder.encode_many(expanded)))
    if not options.get("add_special_tokens", True):
        return rows
    for chat, row in zip(chats, rows, strict=True):
        before, after = ends_for(adapter, row.text, chat.is_prompt)
        if before or after:
            row.ids, row.added = [*before, *row.ids, *after], (len(before), len(after))
            row.learned = [(start + len(before), end + len(before)) for start, end in row.learned]
    return rows


def expansions_of(adapter: Adapter, chat: RenderedChat, expanded: str, reported: Sequence[Edit]) -> Sequence[Edit]:
    edits = find_expansions(chat.text, expanded, adapter.media_tokens, reported)
    if edits is None:
        raise unsupported(type(adapter.processor), "it rewrites the chat's text, so masks and labels cannot follow")
    return edits


def _learned_row(adapter: Adapter, chat: RenderedChat, expanded: str, reported: Sequence[Edit]) -> Row:
    ranges = ranges_after(chat.learned, expansions_of(adapter, chat, expanded, reported))
    if chat.media:
        # The template itself writes some of the tokens that frame a medium.
        ranges = subtract(ranges, [found.span() for found in adapter.media_run.finditer(expanded)])
    return labelled_row(encoder_for(adapter.tokenizer), expanded, ranges)


def output_options(chats: Sequence[RenderedChat], call: CallOptions, options: dict[str, Any]) -> OutputOptions:
    """The caller's choices come before the processor's `options`, and only the caller can ask for truncation."""
    chosen = {name: value for name, value in options.items() if name in OUTPUT_OPTIONS and value is not None}
    if all(chat.is_prompt for chat in chats):
        # Generation goes on from the last position of every row.
        chosen["padding_side"] = "left"
    chosen["truncation"] = False
    output = OutputOptions(**chosen | call.text)
    return replace(
        output, return_labels=call.return_labels, return_assistant_tokens_mask=call.return_assistant_tokens_mask
    )


def packed(adapter: Adapter, rows: list[Row], output: OutputOptions, limit: int | None, is_batch: bool) -> Any:
    """Rows over the `limit` are cut, so they must be ones whose media that leaves whole."""
    tokenizer = adapter.tokenizer
    if limit is not None:
        for_each_chat(lambda row: cut(row, limit, tokenizer.truncation_side), rows)
    return pack(tokenizer, encoder_for(tokenizer), rows, output, is_batch)
