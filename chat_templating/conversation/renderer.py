"""A conversation's settings, applied to its messages."""

from collections.abc import Callable, Collection
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

from chat_templating.conversation.own_replies import with_stand_ins, writable
from chat_templating.conversation.settings import ChatSettings
from chat_templating.encoding import ChatCodec, options_for
from chat_templating.errors import DroppedInputError, RenderError
from chat_templating.messages import Json
from chat_templating.template import Renderer

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

_Result = TypeVar("_Result")
_REFUSALS = (DroppedInputError, RenderError)


class ConversationRenderer:
    """The caller's input is checked as in `apply_chat_template`. The model's own replies never cause an error."""

    def __init__(
        self, tokenizer: "PreTrainedTokenizerBase", codec: ChatCodec, settings: ChatSettings, sampled: Collection[int]
    ) -> None:
        """`sampled` holds the `id` of each message that the model wrote, now and later."""
        self.codec, self.settings, self._sampled = codec, settings, sampled
        self._options = options_for(
            tokenizer,
            add_generation_prompt=True,
            allow_dropped=settings.allow_dropped,
            sanitize_control_tokens=settings.sanitize_control_tokens,
            rearrange=settings.rearrange,
            now=settings.now,
        )
        self._variants: dict[frozenset[tuple[str, bool]], Renderer] = {}
        # Both write the generation prompt.
        self.checked = self.varied()
        self.lenient = self.varied(allow_dropped=True)
        self.turn_format = self.checked.turn_format

    def varied(self, **changes: bool) -> Renderer:
        """The renderer with some of its `RenderOptions` changed."""
        key = frozenset(changes.items())
        if key not in self._variants:
            settings, options = self.settings, self._options._replace(**changes)  # type: ignore[arg-type]
            self._variants[key] = self.codec.renderer(options, settings.variables, settings.tools, settings.documents)
        return self._variants[key]

    def prompt(self, messages: list[Json]) -> tuple[str, list[Json]]:
        """The prompt, and the messages that it was made from, in which the model's replies may have another form."""
        try:
            return self.checked.text(messages), messages
        except _REFUSALS:
            if not (replies := self._own_replies(messages)):
                raise
        try:
            self.checked.text(with_stand_ins(messages, replies, one_call=False))
        except _REFUSALS:
            self.with_stand_ins(self.checked.text, messages, replies)
        else:
            # What a template leaves out of the model's own replies is its way with history.
            with suppress(RenderError):
                return self.lenient.text(messages), messages
        messages = self.writable(messages)
        return self.lenient.text(messages), messages

    def writable(self, messages: list[Json]) -> list[Json]:
        return writable(messages, self._own_replies(messages), self.lenient.text)

    def with_stand_ins(
        self, render: Callable[[list[Json]], _Result], messages: list[Json], replies: Collection[int]
    ) -> _Result:
        """Render with made-up replies at the positions `replies`, so that only the other messages can fail."""
        try:
            return render(with_stand_ins(messages, replies, one_call=False))
        except _REFUSALS:
            with suppress(*_REFUSALS):
                return render(with_stand_ins(messages, replies, one_call=True))
            raise

    def _own_replies(self, messages: list[Json]) -> list[int]:
        return [index for index, message in enumerate(messages) if id(message) in self._sampled]
