"""What a processor's `apply_chat_template` returns with `tokenize=True`."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any, TypeVar

import numpy

from chat_templating import compat
from chat_templating.encoding import BoundChat
from chat_templating.encoding.batching import OutputOptions, Row
from chat_templating.encoding.binding import for_each_chat
from chat_templating.errors import ChatTemplateError
from chat_templating.multimodal.adapter import Adapter
from chat_templating.multimodal.arguments import CallOptions
from chat_templating.multimodal.chats import RenderedChat, is_plain_text, render, with_media
from chat_templating.multimodal.opening import Opener
from chat_templating.multimodal.running import StopAfterMeasuring, TokenizerCall, opener_for, run_processor
from chat_templating.multimodal.support import unsupported
from chat_templating.multimodal.text_only import text_layout, zeros_like
from chat_templating.multimodal.tokenizing import ends_for, output_options, packed, rows_of
from chat_templating.multimodal.truncation import cut_spares_media, shortened

_Result = TypeVar("_Result")
_LEARNED_COLUMNS = ("assistant_masks", "labels")
# With no others than these, the processor's options change nothing for a chat that has only text.
_LAYOUT_OPTIONS = frozenset({"return_tensors", "padding"})


def usual_inputs(adapter: Adapter, chat: BoundChat, return_tensors: Any) -> Any | None:
    """`inputs_of` for one chat of plain text and the default output. None for any other."""
    codec, renderer, conversation = chat
    layout = text_layout(adapter)
    if layout is None or not layout.is_usual or return_tensors not in ("auto", None):
        return None
    if not (renderer.options.sanitize_control_tokens and is_plain_text(conversation)):
        return None
    text = renderer.text(conversation)
    for placeholder in adapter.placeholders.values():
        if placeholder in text:
            return None
    ids = codec.encoder.encode(text)
    if layout.options.get("add_special_tokens", True):
        before, after = ends_for(adapter, text, renderer.is_prompt)
        ids[:0] = before
        ids += after
    data = {"input_ids": [ids], "attention_mask": [[1] * len(ids)]}
    for name in layout.zero_columns:
        data[name] = [[0] * len(ids)]
    return compat.batch_feature(data)


def inputs_of(adapter: Adapter, chats: list[BoundChat], call: CallOptions) -> Any:
    with closing(opener_for(adapter, call)) as opener:
        return _Call(adapter, call, opener).inputs(chats)


class _Call:
    def __init__(self, adapter: Adapter, call: CallOptions, opener: Opener) -> None:
        self._adapter, self._call, self._opener = adapter, call, opener
        # As in transformers, `max_length` alone asks for truncation.
        self._limit = replace(OutputOptions(truncation=None), **call.text).limit(adapter.tokenizer)

    def inputs(self, given: list[BoundChat]) -> Any:
        adapter, call = self._adapter, self._call
        images = [None] * len(given) if call.images is None else call.images if call.is_batch else [call.images]
        if len(images) != len(given):
            raise ChatTemplateError(f"There are {len(given)} chats, so `images` must hold {len(given)} lists.")
        chats = self._each(lambda chat, own: with_media(adapter, chat, own, call.load_audio_from_video), given, images)
        rendered = self._each(self._render, chats)
        try:
            return self._run(rendered, call, self._stop_if_too_long)
        except StopAfterMeasuring as measured:
            rendered = self._each(self._within_limit, chats, rendered, measured.rows)
        return self._run(rendered, call, lambda chats, rows: None)

    def _each(self, function: Callable[..., _Result], *columns: Sequence[Any]) -> list[_Result]:
        if self._call.is_batch:
            return for_each_chat(lambda each: function(*each), zip(*columns, strict=True))
        return [function(*(column[0] for column in columns))]

    def _render(self, chat: BoundChat) -> RenderedChat:
        return render(self._adapter, chat, self._call.learning)

    def _needs_fewer_turns(self, chat: RenderedChat, row: Row) -> bool:
        if self._limit is None or len(row.ids) <= self._limit:
            return False
        return chat.is_prompt or (bool(chat.media) and not cut_spares_media(self._adapter, row.ids, self._limit))

    def _stop_if_too_long(self, chats: list[RenderedChat], rows: list[Row]) -> None:
        if self._limit is not None and any(map(self._needs_fewer_turns, chats, rows)):
            raise StopAfterMeasuring(rows)

    def _within_limit(self, chat: BoundChat, rendered: RenderedChat, row: Row) -> RenderedChat:
        if self._limit is None or not self._needs_fewer_turns(rendered, row):
            return rendered
        return self._render(shortened(self._adapter, chat, self._ids_of, self._limit))

    def _ids_of(self, chat: BoundChat) -> list[int]:
        def stop(chats: list[RenderedChat], rows: list[Row]) -> None:
            raise StopAfterMeasuring(rows)

        try:
            self._run([render(self._adapter, chat, None)], replace(self._call, is_batch=False), stop)
        except StopAfterMeasuring as measured:
            return measured.rows[0].ids
        raise self._unseen()

    def _run(
        self, chats: list[RenderedChat], call: CallOptions, look: Callable[[list[RenderedChat], list[Row]], None]
    ) -> Any:
        """`look` sees the rows before they are cut and padded."""
        adapter = self._adapter
        encoded: dict[str, Any] = {}

        def encode(asked: TokenizerCall) -> Any:
            rows = rows_of(adapter, chats, asked.texts, asked.options, asked.expansions)
            look(chats, rows)
            output = output_options(chats, call, asked.options)
            is_converted_later = asked.expansions and adapter.has_generic_call and (len(rows) == 1 or output.padding)
            if output.return_tensors == "pt" and is_converted_later:
                # The processor counts ids one by one, which is far quicker in an array.
                output.return_tensors = "np"
            result = packed(adapter, rows, output, self._limit, asked.is_batch)
            encoded.update(result)
            for name in _LEARNED_COLUMNS:
                result.data.pop(name, None)
            return result

        has_only_text = call.processor.keys() <= _LAYOUT_OPTIONS and not any(chat.media for chat in chats)
        if has_only_text and (layout := text_layout(adapter)):
            texts = [chat.text for chat in chats]
            encode(TokenizerCall(texts, call.is_batch or layout.nests, layout.options | call.processor, []))
            zeros = {name: zeros_like(encoded["input_ids"]) for name in layout.zero_columns}
            return compat.batch_feature(encoded | zeros)
        result = run_processor(adapter, chats, call, self._opener, encode)
        if not encoded and (call.learning or call.text or call.is_batch):
            raise self._unseen()
        return self._with_learned_columns(result, encoded) if call.learning else result

    def _with_learned_columns(self, result: Any, encoded: dict[str, Any]) -> Any:
        ids = result["input_ids"]
        if _as_lists(ids) != _as_lists(encoded["input_ids"]):
            raise unsupported(type(self._adapter.processor), "it changes the ids, so masks and labels cannot follow")
        result.update({name: encoded[name] for name in _LEARNED_COLUMNS if name in encoded})
        # Some processors make their tensors only at the end.
        kind = None if type(ids) is list else "np" if isinstance(ids, numpy.ndarray) else "pt"
        return result.convert_to_tensors(kind)

    def _unseen(self) -> ChatTemplateError:
        reason = "it encodes a chat piece by piece, so batches, padding, truncation, masks and labels cannot be checked"
        return unsupported(type(self._adapter.processor), reason)


def _as_lists(ids: Any) -> list[Any]:
    rows = ids if type(ids) is list else ids.tolist()
    return [row.tolist() if hasattr(row, "tolist") else row for row in rows]
