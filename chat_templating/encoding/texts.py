"""`tok(text)` on a rendered chat: BOS and EOS appear once, and control tokens from messages stay text."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from chat_templating.compat import SPECIAL_TOKENS_KEY
from chat_templating.encoding.batching import OUTPUT_OPTIONS, OutputOptions, Row, cut, pack
from chat_templating.encoding.registry import encoder_for
from chat_templating.errors import ChatTemplateError
from chat_templating.template.escaping import may_be_escaped
from chat_templating.template.prompt_text import OpenPromptText, PromptText

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase


def encode_texts(
    tokenizer: "PreTrainedTokenizerBase", base_encode: Callable[..., Any], text: Any, options: dict[str, Any]
) -> Any:
    """`base_encode` is the base class's `_encode_plus`, which does the work unless it would get it wrong."""
    batched = isinstance(text, (list, tuple))
    texts = text if batched else [text]
    is_single_text = options.get("text_pair") is None and not options.get("is_split_into_words")
    if not (is_single_text and texts and all(isinstance(item, str) for item in texts)):
        return base_encode(text=text, **options)
    output = OutputOptions(
        **{name: value for name, value in options.items() if name in OUTPUT_OPTIONS},
        padding=options.get("padding_strategy", False),
        truncation=options.get("truncation_strategy", False),
    )
    if options.get("truncation_strategy", "do_not_truncate") != "do_not_truncate":
        _refuse_to_cut_prompts(tokenizer, texts, output)
    adds = options.get("add_special_tokens", True)
    present = [present_ends(tokenizer, item) if adds else (True, True) for item in texts]
    is_rendered = all(isinstance(item, PromptText) for item in texts)
    has_escapes = any(may_be_escaped(item) and encoder_for(tokenizer).escaper.escaped_places(item) for item in texts)
    if not (is_rendered or has_escapes or (adds and any(map(any, present)))):
        return base_encode(text=text, **options)

    before, after = ([], []) if all(map(all, present)) else added_ends(base_encode)
    ends = [([] if has_start else before, [] if has_end else after) for has_start, has_end in present]
    # The tokenizer's own default is meant for raw text. A rendered chat has tokens that must stay tokens.
    splits = options.get("split_special_tokens") and not (is_rendered and tokenizer.split_special_tokens)
    is_unusual = options.get("return_overflowing_tokens") or splits
    if (is_unusual or not is_rendered) and not has_escapes:
        if not any(start or end for start, end in ends):
            return base_encode(text=text, **options | {"add_special_tokens": False})
        if all(end == (before, after) for end in ends):
            return base_encode(text=text, **options)
    if splits:
        return base_encode(text=text, **options)
    if is_unusual:
        raise ChatTemplateError(
            "return_overflowing_tokens cannot keep BOS, EOS and control tokens right for these texts. "
            "Encode them whole, and cut the ids into windows."
        )

    if output.padding_side is None and all(isinstance(item, OpenPromptText) for item in texts):
        output = replace(output, padding_side="left")
    encoder = encoder_for(tokenizer)
    rows = [
        Row(item, [*start, *ids, *end], added=(len(start), len(end)))
        for item, ids, (start, end) in zip(texts, encoder.encode_many(texts), ends, strict=True)
    ]
    if (limit := output.limit(tokenizer)) is not None:
        for row in rows:
            cut(row, limit, tokenizer.truncation_side)
    return pack(tokenizer, encoder, rows, output, batched)


def _refuse_to_cut_prompts(tokenizer: "PreTrainedTokenizerBase", texts: Sequence[str], output: OutputOptions) -> None:
    """Cutting a prompt from the right would remove what tells the model to answer."""
    if tokenizer.truncation_side == "left":
        return
    prompts = [text for text in texts if isinstance(text, OpenPromptText)]
    if prompts and (limit := output.limit(tokenizer)) is not None:
        longest = max(map(len, encoder_for(tokenizer).encode_many(prompts)))
        if longest > limit:
            raise ChatTemplateError(
                f"max_length={limit} would cut the end off a prompt of {longest} tokens, and so the cue to answer. "
                "Pass truncation=True and max_length to apply_chat_template, which drops old turns, "
                'or set truncation_side="left".'
            )


def present_ends(tokenizer: "PreTrainedTokenizerBase", text: str) -> tuple[bool, bool]:
    """Whether the text needs no BOS before it, and whether it needs no EOS after it."""
    if isinstance(text, PromptText):
        return True, True
    tokens = vars(tokenizer)[SPECIAL_TOKENS_KEY]
    first, last = tokens.get("bos_token") or tokens.get("cls_token"), tokens.get("eos_token") or tokens.get("sep_token")
    return bool(first) and text.lstrip().startswith(str(first)), bool(last) and text.rstrip().endswith(str(last))


def added_ends(base_encode: Callable[..., Any]) -> tuple[list[int], list[int]]:
    """The ids that the tokenizer puts before and after a text."""
    own, whole = (base_encode(text="a", add_special_tokens=adds)["input_ids"] for adds in (False, True))
    start = next(at for at in range(len(whole) + 1) if whole[at : at + len(own)] == own)
    return whole[:start], whole[start + len(own) :]
