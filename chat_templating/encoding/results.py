"""What `apply_chat_template` returns for its chats: texts, or a batch of ids."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from chat_templating import compat
from chat_templating.encoding.batching import OUTPUT_OPTIONS, Encodings, OutputOptions, Row, cut, pack
from chat_templating.encoding.binding import BoundChat, for_each_chat
from chat_templating.encoding.codec import ChatCodec
from chat_templating.encoding.tensors import packed, repeated, torch_row
from chat_templating.errors import ChatTemplateError
from chat_templating.template.masks import check_train_on
from chat_templating.template.prompt_text import PromptText
from chat_templating.template.renderer import Renderer

if TYPE_CHECKING:
    from transformers import BatchEncoding, PreTrainedTokenizerBase

_USUAL_INPUTS = ["input_ids", "attention_mask"]


def text_of(chat: BoundChat) -> PromptText:
    return chat.renderer.text_type(chat.renderer.text(chat.conversation))


def usual_ids(
    tokenizer: "PreTrainedTokenizerBase", codec: ChatCodec, renderer: Renderer, conversation: Any, return_tensors: Any
) -> "BatchEncoding":
    """`ids_of` for one chat with only its ids and attention mask, which is most calls."""
    encoder, text = codec.encoder, renderer.text(conversation)
    ids = encoder.encode(text)
    length = len(ids)
    if tokenizer.model_input_names == _USUAL_INPUTS and length <= tokenizer.model_max_length and encoder.has_encodings:
        encodings = Encodings(encoder.encoding, (text,))
        if not return_tensors:
            return compat.batch_encoding({"input_ids": ids, "attention_mask": [1] * length}, encodings)
        if return_tensors == "pt" and ids:
            tensors = {"input_ids": torch_row(packed(ids)), "attention_mask": torch_row(repeated(1, length))}
            return compat.batch_encoding(tensors, encodings)
    return pack(tokenizer, encoder, [Row(text, ids)], OutputOptions(return_tensors=return_tensors), is_batch=False)


def single_ids(
    tokenizer: "PreTrainedTokenizerBase",
    codec: ChatCodec,
    renderer: Renderer,
    conversation: Any,
    output: OutputOptions,
    train_on: str,
) -> "BatchEncoding":
    """`ids_of` for one chat that is neither padded nor cut."""
    check_train_on(train_on)
    learning = train_on if output.return_labels or output.return_assistant_tokens_mask else None
    return pack(tokenizer, codec.encoder, [codec.row(renderer, conversation, learning)], output, is_batch=False)


def ids_of(
    tokenizer: "PreTrainedTokenizerBase",
    chats: list[BoundChat],
    output: OutputOptions,
    *,
    is_batch: bool,
    train_on: str,
    tokenizer_kwargs: Mapping[str, Any] | None,
) -> "BatchEncoding":
    check_train_on(train_on)
    unknown: dict[str, Any] = {}
    if tokenizer_kwargs:
        output, unknown = _with_tokenizer_kwargs(output, tokenizer_kwargs)
    if output.padding_side is None and all(chat.renderer.is_prompt for chat in chats):
        # Generation goes on from the last position of every row.
        output = replace(output, padding_side="left")
    learning = train_on if output.return_labels or output.return_assistant_tokens_mask else None
    if unknown:
        if learning:
            raise ChatTemplateError(f"Masks and labels cannot be combined with the tokenizer_kwargs {sorted(unknown)}.")
        return _by_tokenizer(tokenizer, chats, output, unknown, is_batch)
    limit, encoder = output.limit(tokenizer), chats[0].codec.encoder

    def whole(chat: BoundChat) -> Row:
        return chat.codec.row(chat.renderer, chat.conversation, learning)

    def within_limit(pair: tuple[BoundChat, Row]) -> Row:
        (codec, renderer, conversation), row = pair
        if limit is not None and len(row.ids) > limit:
            if renderer.is_prompt:
                return codec.truncated_prompt(renderer, conversation, limit, tokenizer.truncation_side, learning)
            cut(row, limit, tokenizer.truncation_side)
        return row

    if not is_batch:
        return pack(tokenizer, encoder, [within_limit((chats[0], whole(chats[0])))], output, is_batch=False)
    if learning:
        rows = for_each_chat(whole, chats)
    else:
        texts = for_each_chat(lambda chat: chat.renderer.text(chat.conversation), chats)
        rows = list(map(Row, texts, encoder.encode_many(texts)))
    if limit is not None:
        rows = for_each_chat(within_limit, zip(chats, rows, strict=True))
    return pack(tokenizer, encoder, rows, output, is_batch=True)


def _with_tokenizer_kwargs(output: OutputOptions, given: Mapping[str, Any]) -> tuple[OutputOptions, dict[str, Any]]:
    """The output options with those among `given`, and the others of them that are switched on."""
    if not isinstance(given, Mapping):
        raise ChatTemplateError(f"tokenizer_kwargs must be a mapping, not a {type(given).__name__}.")
    known = {name: value for name, value in given.items() if name in OUTPUT_OPTIONS}
    unknown = {name: value for name, value in given.items() if name not in known and name != "add_special_tokens"}
    return replace(output, **known), unknown if any(unknown.values()) else {}


def _by_tokenizer(
    tokenizer: "PreTrainedTokenizerBase",
    chats: list[BoundChat],
    output: OutputOptions,
    options: dict[str, Any],
    is_batch: bool,
) -> "BatchEncoding":
    """For options that only the tokenizer knows, such as `return_overflowing_tokens`."""
    defaults = OutputOptions()
    given = {name: value for name in OUTPUT_OPTIONS if (value := getattr(output, name)) != getattr(defaults, name)}
    texts = for_each_chat(text_of, chats) if is_batch else text_of(chats[0])
    return tokenizer(texts, add_special_tokens=False, **{"truncation": False} | given | options)
