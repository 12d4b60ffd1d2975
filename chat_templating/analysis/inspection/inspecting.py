"""Running a chat, or reading a finished row, for `Inspection` to show."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING, Any

from chat_templating.analysis.inspection.result import Inspection
from chat_templating.analysis.inspection.tokens import tokens_of_rendering, tokens_of_row
from chat_templating.analysis.model_format import ModelFormat
from chat_templating.analysis.sources import NameOrTokenizer
from chat_templating.encoding import options_for
from chat_templating.encoding.batching import IGNORED_LABEL
from chat_templating.encoding.binding import bind_chat
from chat_templating.errors import ChatTemplateError
from chat_templating.loading import load_processor_or_tokenizer
from chat_templating.messages import assistant_spoke_last, open_request
from chat_templating.replies.ids import decoded
from chat_templating.template.inputs import Inputs
from chat_templating.template.masks import check_train_on
from chat_templating.template.options import merged

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

# A page of this many tokens has about 30 MB.
MAX_TOKENS = 250_000


def inspect(
    tok: NameOrTokenizer,
    messages: object,
    tools: Any = None,
    documents: Any = None,
    *,
    chat_template: str | None = None,
    add_generation_prompt: bool | None = None,
    continue_final_message: bool | str = False,
    train_on: str = "assistant",
    allow_dropped: bool | None = None,
    sanitize_control_tokens: bool | None = None,
    rearrange: bool | None = None,
    keep_history: bool = False,
    chat_template_kwargs: dict[str, Any] | None = None,
    now: datetime | None = None,
    **variables: Any,
) -> Inspection:
    """The ids and mask that `apply_chat_template` gives. The generation prompt is added unless a reply comes last.

    `messages` is a conversation in any dialect, or a whole request. Options that are None are the tokenizer's own.
    With a processor, or the name of a model that has one, the chat's media are opened and expanded.
    """
    model_format = ModelFormat.of(load_processor_or_tokenizer(tok))
    name, tok = model_format.name, model_format.tokenizer
    check_train_on(train_on)
    request = open_request(messages)
    if add_generation_prompt is None:
        is_continued = continue_final_message or request.continue_final_message
        add_generation_prompt = False if is_continued else request.add_generation_prompt
    if add_generation_prompt is None:
        add_generation_prompt = not assistant_spoke_last(request)
    options = options_for(
        tok,
        add_generation_prompt=add_generation_prompt,
        continue_final_message=continue_final_message,
        allow_dropped=allow_dropped,
        sanitize_control_tokens=sanitize_control_tokens,
        rearrange=rearrange,
        keep_history=keep_history,
        now=now,
    )
    if getattr(tok, "completes_replies", False):
        options = options.completing_replies()
    variables = merged(chat_template_kwargs, variables) if chat_template_kwargs else variables
    # Whether a prompt is added has been settled above.
    inputs = Inputs(replace(request, add_generation_prompt=None), options, variables, tools, documents)
    codec, renderer, conversation = chat = bind_chat(tok, chat_template, inputs)
    if model_format.processor is not None:
        from chat_templating.analysis.inspection.media import expanded_tokens

        rendering, tokens = expanded_tokens(model_format.processor, chat, train_on, _check_length)
        return Inspection(name, rendering.text, tokens, [str(step) for step in rendering.rearranged])
    rendering = renderer.trace(conversation, with_extras=True)
    row = codec.row_of(renderer, rendering, train_on)
    _check_length(row.ids)
    learned = {position for start, end in row.learned for position in range(start, end)}
    tokens = list(tokens_of_rendering(tok, codec, rendering, row.ids, learned))
    return Inspection(name, rendering.text, tokens, [str(step) for step in rendering.rearranged])


def inspect_row(
    tok: "PreTrainedTokenizerBase", input_ids: Sequence[int], labels: Sequence[int], name: str | None = None
) -> Inspection:
    """A finished training row, exactly as it is stored. A label of -100 means that its token is not learned."""
    model_format, ids = ModelFormat.of(tok, name), [int(token_id) for token_id in input_ids]
    if len(ids) != len(labels):
        raise ChatTemplateError(f"The row has {len(ids):,} ids and {len(labels):,} labels. It needs one of each.")
    _check_length(ids)
    tok = model_format.tokenizer
    text = decoded(tok, ids)
    control_ids = {*model_format.control_tokens_in([text]).values(), *tok.all_special_ids}
    learned = {position for position, label in enumerate(labels) if label != IGNORED_LABEL}
    return Inspection(model_format.name, text, list(tokens_of_row(tok, ids, control_ids, learned)), has_sources=False)


def _check_length(ids: list[int]) -> None:
    if len(ids) > MAX_TOKENS:
        raise ChatTemplateError(f"This chat has {len(ids):,} tokens, and inspect shows at most {MAX_TOKENS:,}.")
