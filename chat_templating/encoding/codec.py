"""One template on one tokenizer: messages to text, ids and masks."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from chat_templating.encoding.alignment import encode_with_ranges
from chat_templating.encoding.batching import OUTPUT_OPTIONS, Encodings, OutputOptions, Row, batch_encoding, cut, pack
from chat_templating.encoding.encoder import Encoder
from chat_templating.encoding.truncation import truncate_prompt
from chat_templating.errors import ChatTemplateError
from chat_templating.template import ChatTemplate
from chat_templating.template.masks import check_train_on
from chat_templating.template.profile.probes import Message
from chat_templating.template.prompt_text import PromptText
from chat_templating.template.renderer import Renderer
from chat_templating.template.renderer_cache import RendererCache

_SEQUENCES = (list, tuple)
_USUAL_INPUTS = ["input_ids", "attention_mask"]


def is_batch(conversation: Any) -> bool:
    if not isinstance(conversation, _SEQUENCES) or not conversation or type(first := conversation[0]) is dict:
        return False
    return isinstance(first, _SEQUENCES) or hasattr(first, "messages") or getattr(first, "ndim", 0) == 1


class ChatCodec:
    def __init__(
        self, template: ChatTemplate, encoder: Encoder, special_tokens: dict[str, str], declared: Sequence[str] | None
    ) -> None:
        """`declared` is the tokenizer's `chat_control_tokens`."""
        self.template, self.encoder, self.special_tokens = template, encoder, special_tokens
        self.control_tokens = self._find_control_tokens(declared)
        self.renderer = RendererCache(template, special_tokens, self.control_tokens, encoder.escaper).renderer

    def _find_control_tokens(self, declared: Sequence[str] | None) -> dict[str, int]:
        """The special tokens, and the other added tokens that the template writes."""
        added = self.encoder.added
        special = {token.content for token in added.by_id.values() if token.special} | set(self.special_tokens.values())
        written = "\0".join(self.template.literals)
        if declared is None and len(added.ids.keys() - special):
            # Some templates build their markers from the role's name.
            written += self.template.turn_format(**self.special_tokens).structure
        return {
            text: token_id
            for text, token_id in added.ids.items()
            if text in special
            or (text in declared if declared is not None else _may_be_control(text) and text in written)
        }

    @cached_property
    def stop_token_ids(self) -> list[int]:
        stops = [*self.renderer().turn_format.stops, self.special_tokens.get("eos_token")]
        ids = self.encoder.added.ids
        found = [ids[stop] if stop in ids else self._single_id(stop) for stop in stops if stop]
        return list(dict.fromkeys(token_id for token_id in found if token_id is not None))

    def _single_id(self, text: str) -> int | None:
        """A marker that is an ordinary entry of the vocabulary also stops generation."""
        ids = self.encoder.encode(text, continues=True)
        return ids[0] if len(ids) == 1 and self.encoder.token(ids[0]) == text and _may_be_control(text) else None

    def texts(self, renderer: Renderer, conversation: Any) -> PromptText | list[PromptText]:
        as_text = renderer.text_type
        if is_batch(conversation):
            return [text if type(text) is as_text else as_text(text) for text in _each(renderer.text, conversation)]
        text = renderer.text(conversation)
        return text if type(text) is as_text else as_text(text)

    def plain_ids(self, tokenizer: Any, renderer: Renderer, conversation: Any) -> Any:
        """`ids` for one chat and the default output, which is most calls."""
        text = renderer.text(conversation)
        ids = self.encoder.encode(text)
        rows = [Row(text, ids)]
        if (
            tokenizer.model_input_names != _USUAL_INPUTS
            or len(ids) > tokenizer.model_max_length
            or not self.encoder.has_encodings
        ):
            return pack(tokenizer, self.encoder, rows, OutputOptions(), False)
        return batch_encoding({"input_ids": ids, "attention_mask": [1] * len(ids)}, Encodings(self.encoder, rows))

    def ids(
        self,
        tokenizer: Any,
        renderer: Renderer,
        conversation: Any,
        output: OutputOptions,
        train_on: str,
        options: dict[str, Any] | None,
    ) -> Any:
        """`options` are further arguments of the tokenizer's `__call__`."""
        if options:
            if not isinstance(options, Mapping):
                raise ChatTemplateError(f"tokenizer_kwargs must be a mapping, not a {type(options).__name__}.")
            options = {name: value for name, value in options.items() if name != "add_special_tokens"}
            for name in OUTPUT_OPTIONS.intersection(options):
                setattr(output, name, options[name])
            if any(value for name, value in options.items() if name not in OUTPUT_OPTIONS):
                return self._by_tokenizer(tokenizer, renderer, conversation, output, options)
        batched = is_batch(conversation)
        limit, side = output.limit(tokenizer), tokenizer.truncation_side
        learning = output.return_labels or output.return_assistant_tokens_mask
        check_train_on(train_on)

        def row_of(chat: Any, known: Row | None = None) -> Row:
            row = known or self.row(renderer, chat, train_on if learning else None)
            if limit is not None and len(row.ids) > limit:
                if not renderer.is_prompt:
                    cut(row, limit, side)
                    return row
                return self._fitted(renderer, chat, limit, side, train_on if learning else None)
            return row

        if not batched:
            rows = [row_of(conversation)]
        elif learning:
            rows = _each(row_of, conversation)
        else:
            texts = _each(renderer.text, conversation)
            rows = [Row(t, ids) for t, ids in zip(texts, self.encoder.encode_many(texts), strict=True)]
            if limit is not None:
                rows = _each(row_of, conversation, rows)
        if renderer.is_prompt and output.padding_side is None:
            # Generation goes on from the last position of every row.
            output.padding_side = "left"
        return pack(tokenizer, self.encoder, rows, output, batched)

    def _by_tokenizer(
        self, tokenizer: Any, renderer: Renderer, conversation: Any, output: OutputOptions, options: dict[str, Any]
    ) -> Any:
        """For options that only the tokenizer knows, such as `return_overflowing_tokens`."""
        if output.return_labels or output.return_assistant_tokens_mask:
            unknown = sorted(options.keys() - OUTPUT_OPTIONS)
            raise ChatTemplateError(f"Masks and labels cannot be combined with the tokenizer_kwargs {unknown}.")
        given = {name: getattr(output, name) for name in ("padding", "truncation", "max_length", "return_tensors")}
        given["padding_side"] = output.padding_side or ("left" if renderer.is_prompt else None)
        return tokenizer(self.texts(renderer, conversation), add_special_tokens=False, **given | options)

    def row(self, renderer: Renderer, chat: Any, train_on: str | None) -> Row:
        """One chat's ids, and with `train_on` those that are learned."""
        if train_on is None:
            text = renderer.text(chat)
            return Row(text, self.encoder.encode(text))
        rendering = renderer.trace(chat)
        ranges = renderer.learned(rendering, train_on)
        ids, learned = encode_with_ranges(self.encoder, rendering.text, ranges)
        return Row(rendering.text, ids, [(start, end) for start, end in learned if start < end])

    def _fitted(self, renderer: Renderer, chat: Any, limit: int, side: str, train_on: str | None) -> Row:
        """The whole chat has passed the checks. Shortening a text may then leave only what the template strips."""
        messages = renderer.read(chat)
        lenient = renderer.allowing_drops()

        def length_of(kept: list[Message]) -> int:
            return len(self.row(lenient, kept, None).ids)

        return self.row(
            lenient, truncate_prompt(messages, length_of, limit, side == "left", bool(renderer.prefill)), train_on
        )


def _may_be_control(text: str) -> bool:
    """Vocabularies also add whitespace and plain words, which templates hold as ordinary text."""
    return len(text.strip()) > 1 and not text.strip().isalnum()


def _each(function: Any, conversations: Sequence[Any], *columns: Sequence[Any]) -> list[Any]:
    """Apply `function` to each chat of a batch, so that an error says which one."""
    results: list[Any] = []
    try:
        results.extend(map(function, conversations, *columns))
    except ChatTemplateError as error:
        raise type(error)(f"In conversation[{len(results)}]: {error}") from None
    return results
