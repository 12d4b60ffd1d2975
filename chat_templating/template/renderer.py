"""One call's settings, and the way from its messages to checked text."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from copy import copy
from datetime import datetime
from functools import cached_property
from time import monotonic
from typing import TYPE_CHECKING, Any

from chat_templating.engine import Run
from chat_templating.errors import ChatTemplateError, DroppedInputError, RenderError
from chat_templating.messages.plain import plain
from chat_templating.template.adapt import Chat
from chat_templating.template.checks.control import ControlGuard
from chat_templating.template.checks.dropped import WAYS_OUT, dropped_error
from chat_templating.template.checks.proof import proves_written
from chat_templating.template.checks.tracing import trace
from chat_templating.template.continuation import continue_plainly, continue_traced
from chat_templating.template.extras import Extras
from chat_templating.template.masks import Turn, find_turns, learned_ranges
from chat_templating.template.options import PASSED_APART, check_option
from chat_templating.template.prefill import field_to_continue
from chat_templating.template.profile.probes import Message
from chat_templating.template.profile.turn_format import TurnFormat
from chat_templating.template.prompt_text import OpenPromptText, PromptText
from chat_templating.template.spans import Edit, Range, Rendering

if TYPE_CHECKING:
    from chat_templating.template.chat_template import ChatTemplate

_BLAME_SECONDS = 0.25


def as_list(value: Any, name: str) -> Sequence[Any]:
    """Messages, tools or documents in whatever sequence the caller holds them."""
    if value is None or isinstance(value, (list, tuple)):
        return value or ()
    if isinstance(value, (str, bytes, Mapping)) or not hasattr(value, "__iter__"):
        raise ChatTemplateError(f"`{name}` must be a list, not a {type(value).__name__}.")
    return list(value)


def messages_of(conversation: Any) -> Sequence[Any]:
    messages = as_list(getattr(conversation, "messages", conversation), "messages")
    if not messages:
        raise ChatTemplateError("There are no messages: the conversation is empty. Pass at least one.")
    return messages


class Renderer:
    """It holds no state of any chat, so it serves a whole batch, and any number of threads."""

    def __init__(
        self,
        template: "ChatTemplate",
        options: dict[str, Any],
        tools: Any = None,
        documents: Any = None,
        add_generation_prompt: bool = False,
        continue_final_message: bool | str = False,
        allow_dropped: bool = False,
        guard: ControlGuard | None = None,
        now: datetime | None = None,
        serialized_tools: bytes | None = None,
    ) -> None:
        """`options` are the template's variables, special tokens among them. Without `guard`, tokens stay tokens."""
        if add_generation_prompt and continue_final_message:
            raise ChatTemplateError(
                "add_generation_prompt and continue_final_message exclude each other: the first starts a new "
                "assistant message, and the second goes on with the final one."
            )
        if now is not None and not hasattr(now, "strftime"):
            raise ChatTemplateError(f"`now` must be a datetime, not a {type(now).__name__}.")
        self.template, self.guard, self.now, self.allow_dropped = template, guard, now, allow_dropped
        self.options = {}
        for name, value in options.items():
            if name in template.variables and name not in PASSED_APART:
                self.options[name] = value if type(value) is str else plain(value)
            elif name == "eos_token":
                self.options[name] = value
            else:
                check_option(name, template.variables)
        self.prefill = field_to_continue(continue_final_message)
        self.is_prompt = bool(add_generation_prompt or continue_final_message)
        self.text_type = OpenPromptText if self.is_prompt else PromptText
        self.profile = template.profile if template.profile.works else template.profile_under(self.options)
        tools, documents = as_list(tools, "tools"), as_list(documents, "documents")
        if documents and "documents" not in template.variables and not allow_dropped:
            raise DroppedInputError(f"The template reads no documents, so it leaves out documents[0]. {WAYS_OUT}")
        self.extras = Extras(tools, serialized_tools, documents, self.options, self.profile, guard)
        self.variables = self.extras.variables
        self.variables["add_generation_prompt"] = add_generation_prompt
        self._program = template.program
        self._values = self._program.bind(self.variables)

    def allowing_drops(self) -> "Renderer":
        lenient = copy(self)
        lenient.allow_dropped = True
        return lenient

    @cached_property
    def turn_format(self) -> TurnFormat:
        return self.template.turn_format_under(self.profile, self.options, self.guard)

    def read(self, conversation: Any) -> list[Message]:
        """The messages in the form that `text` and `truncate_prompt` take. Raises if one is no message."""
        return Chat(messages_of(conversation), self.profile, self.allow_dropped).messages

    def text(self, conversation: Any) -> str:
        if type(conversation) is not list or not conversation:
            conversation = messages_of(conversation)
        chat = Chat(conversation, self.profile, self.allow_dropped)
        if not self.prefill:
            run = self.run(chat.messages)
            is_whole = proves_written(run, chat.needed, self.extras.needed)
            # Text that is not proved whole may have been cut and joined again, into a token.
            if (is_whole or self.allow_dropped) and not self.is_suspect(chat, run.rewrote or not is_whole):
                return run.text
        elif (continued := continue_plainly(self, chat)) is not None:
            return continued
        return self._trace(chat).text

    def trace(self, conversation: Any, with_extras: bool = False) -> Rendering:
        """Spans for tools and documents are certain only `with_extras`."""
        return self._trace(Chat(messages_of(conversation), self.profile, self.allow_dropped), with_extras)

    def _trace(self, chat: Chat, with_extras: bool = False) -> Rendering:
        if self.prefill:
            rendering = continue_traced(self, chat.messages, with_extras)
        else:
            rendering, losses = trace(self, chat.messages, with_extras)
            if losses:
                raise dropped_error(losses, rendering)
        if self.guard is not None and self.is_suspect(chat, True):
            ranges = self.guard.literal_ranges(rendering, self.turn_format)
            rendering = rendering.edited([Edit(start + 1, start + 1, self.guard.escaper.mark) for start, _ in ranges])
        return rendering

    def turns(self, rendering: Rendering) -> list[Turn]:
        """What a model would write of `rendering`, for each reply, whether it is learned or not."""
        return find_turns(rendering, self.turn_format, bool(self.prefill))

    def learned(self, rendering: Rendering, train_on: str) -> list[Range]:
        marked = self._program.constants.has_generation_blocks
        return learned_ranges(rendering, self.turn_format, train_on, marked, bool(self.prefill))

    def is_suspect(self, chat: Chat, rewritten: bool) -> bool:
        """Whether the input may have put a control token into the prompt."""
        guard = self.guard
        return guard is not None and (
            guard.suspects(chat.needed, rewritten)
            or chat.has_invented_role
            or (bool(chat.others) and guard.suspects(chat.others, rewritten))
            or self.extras.is_suspect
            or (rewritten and guard.suspects(self.extras.texts, True))
        )

    def run(self, messages: list[Message], traced_variables: dict[str, Any] | None = None) -> Run:
        """A plain run, or with `traced_variables` a traced one."""
        values = self._values.copy() if traced_variables is None else self._program.bind(traced_variables)
        if (position := self.template.messages_position) is not None:
            values[position] = messages
        try:
            return self._program.run_bound(values, traced_variables is not None, self.now)
        except RenderError as error:
            raise self._blame(error, messages) from None

    def _blame(self, error: RenderError, messages: list[Message]) -> RenderError:
        """Name the message from which on the template fails like this, if that can be found soon."""
        deadline = monotonic() + _BLAME_SECONDS

        def fails(count: int) -> bool:
            if monotonic() > deadline:
                raise error
            try:
                self._program.run(self.variables | {"messages": plain(messages[:count])})
            except RenderError as other:
                return str(other) == str(error)
            return False

        index = bisect_left(range(1, len(messages)), True, key=fails)
        return type(error)(f"{error}\n  It fails from messages[{index}] (role {messages[index]['role']!r}) on.")
