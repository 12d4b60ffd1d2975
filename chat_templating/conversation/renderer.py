"""A conversation's settings, applied to its messages."""

from difflib import get_close_matches
from typing import Any

from chat_templating.encoding import ChatCodec
from chat_templating.errors import ChatTemplateError, DroppedInputError
from chat_templating.template import Rendering, RenderOptions
from chat_templating.template.profile.probes import TEXT, Message
from chat_templating.template.spans import Range


class ConversationRenderer:
    def __init__(
        self,
        codec: ChatCodec,
        sampled: dict[int, Message],
        *,
        tools: Any,
        allow_dropped: bool,
        documents: Any = None,
        sanitize_control_tokens: bool | None = None,
        chat_template_kwargs: dict[str, Any] | None = None,
        now: Any = None,
        **variables: Any,
    ) -> None:
        """`sampled` holds the messages that the model wrote, by their `id`."""
        variables = (chat_template_kwargs or {}) | variables
        for name in variables.keys() - codec.template.variables:
            _refuse_misplaced_option(name)
        sanitize = sanitize_control_tokens is not False
        self.codec, self._sampled = codec, sampled
        whole = RenderOptions(allow_dropped=True, sanitize_control_tokens=sanitize, now=now)
        prompt = whole._replace(add_generation_prompt=True, allow_dropped=allow_dropped)
        self._prompt = codec.renderer(prompt, variables, tools, documents)
        self._whole = codec.renderer(whole, variables, tools, documents)
        self._lenient = self._prompt.allowing_drops()
        self.turn_format = self._prompt.turn_format

    def adapted(self, messages: list[Message]) -> list[Message]:
        """The messages as the template reads them. Raises if one is no message."""
        return self._prompt.read(messages) if messages else []

    def prompt(self, messages: list[Message]) -> str:
        try:
            return self._prompt.text(messages)
        except DroppedInputError:
            # What a template leaves out of the model's own replies is its way with history. The caller's input counts.
            self._prompt.text([_stand_in(message) if id(message) in self._sampled else message for message in messages])
            return self.unchecked_prompt(messages)

    def unchecked_prompt(self, messages: list[Message]) -> str:
        return self._lenient.text(messages)

    def last_turn(self, messages: list[Message]) -> tuple[Rendering, Range | None]:
        """The prompt, and the part of it that is its last reply."""
        rendering = self._lenient.trace(messages)
        ranges = self._lenient.turns(rendering)
        return rendering, (ranges[-1].start, ranges[-1].end) if ranges else None

    def turn(self, messages: list[Message], index: int, *, prompt: bool) -> tuple[Rendering, Range]:
        """The rendered chat, and the part of it that a model writes for `messages[index]`, end of turn included."""
        rendering = (self._lenient if prompt else self._whole).trace(messages)
        ranges = [turn for turn in self._lenient.turns(rendering) if turn.message == index]
        if not ranges:
            raise ChatTemplateError(
                f"keep_history needs to find where messages[{index}] ends, but the template does not write that reply."
            )
        return rendering, (ranges[0].start, ranges[-1].end)


def _stand_in(reply: Message) -> Message:
    """A reply of the same kind, which every template writes whole."""
    if calls := reply.get("tool_calls"):
        return {"role": "assistant", "content": "", "tool_calls": calls[:1]}
    return {"role": "assistant", "content": TEXT}


def _refuse_misplaced_option(name: str) -> None:
    from transformers import GenerationConfig

    if get_close_matches(name, ["keep_history"], cutoff=0.85):
        raise ChatTemplateError(f"Unknown argument {name!r}. Did you mean 'keep_history'?")
    if name in vars(GenerationConfig()):
        raise ChatTemplateError(f"{name} is an option of generate(), not a template variable. Pass it to send().")
