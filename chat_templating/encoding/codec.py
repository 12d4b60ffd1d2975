"""One template on one tokenizer: messages to text, ids and masks."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from chat_templating.encoding.alignment import encode_with_ranges
from chat_templating.encoding.batching import SHAPE_OPTIONS, Encodings, Row, Shape, batch_encoding, cut, pack
from chat_templating.encoding.encoder import Encoder
from chat_templating.encoding.truncation import fit_prompt
from chat_templating.errors import ChatTemplateError
from chat_templating.template import ChatTemplate
from chat_templating.template.adapt import Chat
from chat_templating.template.control import PromptText
from chat_templating.template.masks import check_train_on
from chat_templating.template.probes import Message
from chat_templating.template.request import Request, messages_of
from chat_templating.template.request_cache import RequestCache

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
        self.request = RequestCache(template, special_tokens, self.control_tokens).request

    def _find_control_tokens(self, declared: Sequence[str] | None) -> dict[str, int]:
        """The special tokens, and the other added tokens that the template writes."""
        added = self.encoder.added
        special = {token.content for token in added.by_id.values() if token.special} | set(self.special_tokens.values())
        written = "\0".join(self.template.literals)
        if declared is None and len(added.ids.keys() - special):
            # Some templates build their markers from the role's name.
            written += self.template.frame(**self.special_tokens).structure
        return {
            text: token_id
            for text, token_id in added.ids.items()
            if text in special
            or (text in declared if declared is not None else _may_be_control(text) and text in written)
        }

    @cached_property
    def stop_token_ids(self) -> list[int]:
        stops = [*self.request().frame.stops, self.special_tokens.get("eos_token")]
        ids = self.encoder.added.ids
        found = [ids[stop] if stop in ids else self._single_id(stop) for stop in stops if stop]
        return list(dict.fromkeys(token_id for token_id in found if token_id is not None))

    def _single_id(self, text: str) -> int | None:
        """A marker that is an ordinary entry of the vocabulary also stops generation."""
        ids = self.encoder.encode(text, continues=True)
        return ids[0] if len(ids) == 1 and self.encoder.token(ids[0]) == text and _may_be_control(text) else None

    def texts(self, request: Request, conversation: Any) -> PromptText | list[PromptText]:
        as_text = request.text_type
        if is_batch(conversation):
            return [text if type(text) is as_text else as_text(text) for text in _each(request.text, conversation)]
        text = request.text(conversation)
        return text if type(text) is as_text else as_text(text)

    def plain_ids(self, tokenizer: Any, request: Request, conversation: Any) -> Any:
        """`ids` for one chat and the default shape, which is most calls."""
        text = request.text(conversation)
        literal = () if type(text) is str else getattr(text, "literal", ())
        ids = self.encoder.encode(text, literal) if literal else self.encoder.encode_whole(text)
        rows = [Row(text, ids, (), literal)]
        if (
            tokenizer.model_input_names != _USUAL_INPUTS
            or len(ids) > tokenizer.model_max_length
            or not self.encoder.has_encodings
        ):
            return pack(tokenizer, self.encoder, rows, Shape(), False)
        return batch_encoding({"input_ids": ids, "attention_mask": [1] * len(ids)}, Encodings(self.encoder, rows))

    def ids(
        self,
        tokenizer: Any,
        request: Request,
        conversation: Any,
        shape: Shape,
        train_on: str,
        options: dict[str, Any] | None,
    ) -> Any:
        """`options` are further arguments of the tokenizer's `__call__`."""
        if options:
            if not isinstance(options, Mapping):
                raise ChatTemplateError(f"tokenizer_kwargs must be a mapping, not a {type(options).__name__}.")
            options = {name: value for name, value in options.items() if name != "add_special_tokens"}
            for name in SHAPE_OPTIONS.intersection(options):
                setattr(shape, name, options[name])
            if any(value for name, value in options.items() if name not in SHAPE_OPTIONS):
                return self._by_tokenizer(tokenizer, request, conversation, shape, options)
        batched = is_batch(conversation)
        limit, side = shape.limit(tokenizer), tokenizer.truncation_side
        learning = shape.return_labels or shape.return_assistant_tokens_mask
        check_train_on(train_on)

        def row_of(chat: Any, known: Row | None = None) -> Row:
            row = known or self.row(request, chat, train_on if learning else None)
            if limit is not None and len(row.ids) > limit:
                if not request.is_prompt:
                    cut(row, limit, side)
                    return row
                return self._fitted(request, chat, limit, side, train_on if learning else None)
            return row

        if not batched:
            rows = [row_of(conversation)]
        elif learning:
            rows = _each(row_of, conversation)
        else:
            texts = _each(request.text, conversation)
            rows = [
                Row(t, ids, (), getattr(t, "literal", ()))
                for t, ids in zip(texts, self.encoder.encode_many(texts), strict=True)
            ]
            if limit is not None:
                rows = _each(row_of, conversation, rows)
        if request.is_prompt and shape.padding_side is None:
            # Generation goes on from the last position of every row.
            shape.padding_side = "left"
        return pack(tokenizer, self.encoder, rows, shape, batched)

    def _by_tokenizer(
        self, tokenizer: Any, request: Request, conversation: Any, shape: Shape, options: dict[str, Any]
    ) -> Any:
        """For options that only the tokenizer knows, such as `return_overflowing_tokens`."""
        if shape.return_labels or shape.return_assistant_tokens_mask:
            unknown = sorted(options.keys() - SHAPE_OPTIONS)
            raise ChatTemplateError(f"Masks and labels cannot be combined with the tokenizer_kwargs {unknown}.")
        given = {name: getattr(shape, name) for name in ("padding", "truncation", "max_length", "return_tensors")}
        given["padding_side"] = shape.padding_side or ("left" if request.is_prompt else None)
        return tokenizer(self.texts(request, conversation), add_special_tokens=False, **given | options)

    def row(self, request: Request, chat: Any, train_on: str | None) -> Row:
        """One chat's ids, and with `train_on` those that are learned."""
        if train_on is None:
            text = request.text(chat)
            literal = getattr(text, "literal", ())
            return Row(text, self.encoder.encode(text, literal), (), literal)
        rendering = request.trace(chat)
        ranges = request.learned(rendering, train_on)
        ids, learned = encode_with_ranges(self.encoder, rendering.text, rendering.literal, ranges)
        return Row(rendering.text, ids, [(start, end) for start, end in learned if start < end], rendering.literal)

    def _fitted(self, request: Request, chat: Any, limit: int, side: str, train_on: str | None) -> Row:
        """The whole chat has passed the checks. Shortening a text may then leave only what the template strips."""
        messages = Chat(messages_of(chat), request.profile, request.allow_dropped).messages
        lenient = request.allowing_drops()

        def length_of(kept: list[Message]) -> int:
            return len(self.row(lenient, kept, None).ids)

        return self.row(
            lenient, fit_prompt(messages, length_of, limit, side == "left", bool(request.prefill)), train_on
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
