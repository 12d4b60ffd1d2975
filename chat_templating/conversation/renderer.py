"""A conversation's settings, applied to its messages."""

from dataclasses import replace
from difflib import get_close_matches
from typing import Any

from chat_templating.encoding import ChatCodec
from chat_templating.errors import ChatTemplateError, DroppedInputError
from chat_templating.template import Rendering
from chat_templating.template.adapt import Chat
from chat_templating.template.masks import learned_ranges
from chat_templating.template.probes import TEXT, Message
from chat_templating.template.spans import Range


class Renderer:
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
        self._prompt = codec.request(variables, tools, documents, True, False, allow_dropped, sanitize, now)
        self._whole = codec.request(variables, tools, documents, False, False, True, sanitize, now)
        self._lenient = self._prompt.allowing_drops()
        self.frame = self._prompt.frame

    def adapted(self, messages: list[Message]) -> list[Message]:
        """The messages as the template reads them. Raises if one is no message."""
        return Chat(messages, self._prompt.profile, self._prompt.allow_dropped).messages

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
        ranges = learned_ranges(rendering, self.frame, "last", False, False)
        return rendering, ranges[-1] if ranges else None

    def turn(self, messages: list[Message], index: int, *, prompt: bool) -> tuple[Rendering, Range]:
        """The rendered chat, and the part of it that a model writes for `messages[index]`, end of turn included."""
        rendering = (self._lenient if prompt else self._whole).trace(messages)
        only_this = [
            {"role": message["role"], "content": "", "weight": int(at == index)}
            for at, message in enumerate(rendering.messages)
        ]
        ranges = learned_ranges(replace(rendering, messages=only_this), self.frame, "assistant", False, False)
        if not ranges:
            raise ChatTemplateError(
                f"keep_history needs to find where messages[{index}] ends, but the template does not write that reply."
            )
        return rendering, (ranges[0][0], ranges[-1][1])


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
