"""`parse_response`: whole replies, one or a batch."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from chat_templating.errors import ChatTemplateError
from chat_templating.messages import Json, as_list
from chat_templating.replies.shipped import shipped_template
from chat_templating.replies.stream import ReplyStream

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase


def parse_response(
    tokenizer: "PreTrainedTokenizerBase",
    base_parse: Callable[..., Any] | None,
    response: Any,
    schema: Json | None = None,
    *,
    prefix: Any = None,
    tools: Any = None,
) -> Any:
    """The message of a reply, or a list of them for a batch. `base_parse` serves a response template."""
    if base_parse and (schema is not None or shipped_template(tokenizer)):
        return base_parse(response, schema, prefix=prefix, tools=tools)
    check_prefix(prefix)
    tools = as_list(tools, "tools")
    replies, is_batch = _rows(response)
    prompts, has_many = _rows(prefix.get("input_ids") if isinstance(prefix, Mapping) else prefix)
    if not has_many or not prompts:
        prompts = (prompts or [""]) * len(replies)
    if len(prompts) != len(replies):
        raise ChatTemplateError(
            f"There are {len(replies)} replies, but {len(prompts)} prompts. Pass one as `prefix`, or one for each."
        )
    messages = []
    for reply, prompt in zip(replies, prompts, strict=True):
        stream = ReplyStream(tokenizer, prompt, tools)
        stream.feed(reply)
        stream.finish()
        messages.append(stream.message)
    return messages if is_batch else messages[0]


def check_prefix(prefix: Any) -> None:
    if prefix is None:
        raise ChatTemplateError(
            "Pass the prompt as `prefix`: it may have opened a reasoning block, or hold a prefill. "
            'If it did neither, pass prefix="".'
        )


def _rows(given: Any) -> tuple[list[Any], bool]:
    """Texts or sequences of ids, and whether `given` is a batch of them."""
    rows = given.tolist() if hasattr(given, "tolist") else given
    is_batch = isinstance(rows, (list, tuple)) and (
        not rows or isinstance(rows[0], (str, list, tuple)) or getattr(rows[0], "ndim", 0) > 0
    )
    return (list(rows), True) if is_batch else ([rows], False)
