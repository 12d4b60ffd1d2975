"""`tok(text)` on a rendered chat: BOS and EOS appear once, and control tokens from messages stay text."""

from collections.abc import Callable
from typing import Any

from chat_templating.encoding.batching import OUTPUT_OPTIONS, OutputOptions, Row, cut, pack
from chat_templating.encoding.registry import encoder_for
from chat_templating.errors import ChatTemplateError
from chat_templating.template.prompt_text import OpenPromptText, PromptText


def encode_texts(tokenizer: Any, base_encode: Callable[..., Any], text: Any, options: dict[str, Any]) -> Any:
    """`base_encode` is the base class's `_encode_plus`, which does the work unless it would get it wrong."""
    batched = isinstance(text, (list, tuple))
    texts = text if batched else [text]
    is_single_text = options.get("text_pair") is None and not options.get("is_split_into_words")
    if not (is_single_text and texts and all(isinstance(item, str) for item in texts)):
        return base_encode(text=text, **options)
    adds = options.get("add_special_tokens", True)
    present = [_present_ends(tokenizer, item) if adds else (True, True) for item in texts]
    is_rendered = all(isinstance(item, PromptText) for item in texts)
    encoder = encoder_for(tokenizer)
    has_escapes = any(map(encoder.escaper.escaped_places, texts))
    if not (is_rendered or has_escapes or (adds and any(map(any, present)))):
        return base_encode(text=text, **options)

    before, after = ([], []) if all(map(all, present)) else _added_ends(base_encode)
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

    output = OutputOptions(**{name: value for name, value in options.items() if name in OUTPUT_OPTIONS})
    output.padding, output.truncation = (
        options.get("padding_strategy", False),
        options.get("truncation_strategy", False),
    )
    if output.padding_side is None and all(isinstance(item, OpenPromptText) for item in texts):
        output.padding_side = "left"
    rows = [
        Row(item, [*start, *ids, *end], added=(len(start), len(end)))
        for item, ids, (start, end) in zip(texts, encoder.encode_many(texts), ends, strict=True)
    ]
    if (limit := output.limit(tokenizer)) is not None:
        for row in rows:
            cut(row, limit, tokenizer.truncation_side)
    return pack(tokenizer, encoder, rows, output, batched)


def _present_ends(tokenizer: Any, text: str) -> tuple[bool, bool]:
    """Whether the text needs no BOS before it, and whether it needs no EOS after it."""
    if isinstance(text, PromptText):
        return True, True
    tokens = tokenizer._special_tokens_map
    first, last = tokens.get("bos_token") or tokens.get("cls_token"), tokens.get("eos_token") or tokens.get("sep_token")
    return bool(first) and text.lstrip().startswith(str(first)), bool(last) and text.rstrip().endswith(str(last))


def _added_ends(base_encode: Callable[..., Any]) -> tuple[list[int], list[int]]:
    """The ids that the tokenizer puts before and after a text."""
    own, whole = (base_encode(text="a", add_special_tokens=adds)["input_ids"] for adds in (False, True))
    start = next(at for at in range(len(whole) + 1) if whole[at : at + len(own)] == own)
    return whole[:start], whole[start + len(own) :]
