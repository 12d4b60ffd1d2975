"""From a call's arguments to the template and the renderer for each of its chats."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from chat_templating.encoding.codec import ChatCodec
from chat_templating.encoding.registry import codec_for
from chat_templating.errors import ChatTemplateError
from chat_templating.template.inputs import Inputs
from chat_templating.template.renderer import Renderer

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

Item = TypeVar("Item")
Result = TypeVar("Result")


class BoundChat(NamedTuple):
    codec: ChatCodec
    renderer: Renderer
    # What to give the renderer.
    conversation: Any


def bind_chat(tokenizer: "PreTrainedTokenizerBase", chat_template: str | None, inputs: Inputs) -> BoundChat:
    """`inputs.conversation` is one list of messages or one whole request, whose tools may choose the template."""
    inputs = inputs.with_request_body()
    codec = codec_for(tokenizer, chat_template, inputs.tools)
    return BoundChat(codec, *codec.bind(inputs))


def bind_batch(tokenizer: "PreTrainedTokenizerBase", chat_template: str | None, inputs: Inputs) -> list[BoundChat]:
    """`inputs.conversation` is a batch. Its plain lists share one renderer."""
    shared: BoundChat | None = None

    def bind(conversation: Any) -> BoundChat:
        nonlocal shared
        if type(conversation) is not list or "system" in inputs.variables:
            return bind_chat(tokenizer, chat_template, inputs._replace(conversation=conversation))
        shared = shared or bind_chat(tokenizer, chat_template, inputs._replace(conversation=conversation))
        return BoundChat(shared.codec, shared.renderer, conversation)

    return for_each_chat(bind, inputs.conversation)


def for_each_chat(function: Callable[[Item], Result], batch: Iterable[Item]) -> list[Result]:
    """Apply `function` to each chat of a batch, so that an error says which one."""
    results: list[Result] = []
    try:
        results.extend(map(function, batch))
    except ChatTemplateError as error:
        raise type(error)(f"In conversation[{len(results)}]: {error}") from None
    return results
