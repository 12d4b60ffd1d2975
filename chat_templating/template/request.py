"""One call's settings, and the way from its messages to checked text."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from copy import copy
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

from chat_templating.engine import Run
from chat_templating.errors import ChatTemplateError, DroppedInputError, RenderError
from chat_templating.template.adapt import Chat
from chat_templating.template.control import ControlGuard, PromptText
from chat_templating.template.dropped import dropped_error, silent_messages
from chat_templating.template.frame import Frame
from chat_templating.template.masks import learned_ranges
from chat_templating.template.options import PASSED_APART, check_option
from chat_templating.template.plain import collect_strings, plain
from chat_templating.template.prefill import Prefill, may_open_a_block
from chat_templating.template.probes import TEXT, Message
from chat_templating.template.proof import proves_written
from chat_templating.template.spans import Origin, Range, Rendering, Tracer
from chat_templating.template.tools import adapt_documents, adapt_tools, main_text

if TYPE_CHECKING:
    from chat_templating.template.chat_template import ChatTemplate

Loss = tuple[Origin, str]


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


class Request:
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
        self.prefill = (
            "content" if continue_final_message and type(continue_final_message) is not str else continue_final_message
        )
        self.is_prompt = bool(add_generation_prompt or continue_final_message)
        self.profile = template.profile if template.profile.works else template.profile_under(self.options)
        self.variables = {**self.profile.empty, **self.options, "add_generation_prompt": add_generation_prompt}
        # The tools and documents that must reach the output, and their text if it may hold a control token.
        self._extras: list[Any] = []
        self._extra_texts: list[str] = []
        self._suspects_extras = False
        if tools is not None or documents is not None:
            self._add_extras(as_list(tools, "tools"), as_list(documents, "documents"), serialized_tools)

    def _add_extras(self, tools: Sequence[Any], documents: Sequence[Any], serialized: bytes | None) -> None:
        if tools:
            self._extras = adapt_tools(tools, self.profile, serialized)
            self.variables["tools"] = self._extras.copy()
        if documents:
            self.variables["documents"] = adapt_documents(documents)
            self._extras += map(main_text, self.variables["documents"])
        # Serialized tools hold their text as it is, so one look there mostly saves the walk.
        if self.guard and (
            documents or not serialized or self.guard.suspects([serialized.decode(errors="replace")], True)
        ):
            collect_strings([self.variables["tools"], self.variables["documents"]], self._extra_texts)
            self._suspects_extras = self.guard.suspects(self._extra_texts, False)

    def allowing_drops(self) -> "Request":
        lenient = copy(self)
        lenient.allow_dropped = True
        return lenient

    @cached_property
    def frame(self) -> Frame:
        return self.template.frame_under(self.options, self.guard)

    def text(self, conversation: Any) -> str:
        """A `PromptText` if it has control tokens to keep as text, and else a plain string."""
        if type(conversation) is not list or not conversation:
            conversation = messages_of(conversation)
        chat = Chat(conversation, self.profile, self.allow_dropped)
        if not self.prefill:
            run = self._run(chat.messages, self.variables.copy(), False)
            is_whole = self.allow_dropped or proves_written(run, chat.needed, self._extras)
            if is_whole and not self._is_suspect(chat, run):
                return run.text
        elif (continued := self._plainly_continued(chat)) is not None:
            return continued
        rendering = self._trace(chat)
        if not rendering.literal:
            return rendering.text
        text = PromptText(rendering.text)
        text.literal = rendering.literal
        return text

    def trace(self, conversation: Any, with_extras: bool = False) -> Rendering:
        """Spans for tools and documents are certain only `with_extras`."""
        return self._trace(Chat(messages_of(conversation), self.profile, self.allow_dropped), with_extras)

    def learned(self, rendering: Rendering, train_on: str) -> list[Range]:
        marked = self.template.program.constants.has_generation_blocks
        return learned_ranges(rendering, self.frame, train_on, marked, bool(self.prefill))

    def _is_suspect(self, chat: Chat, run: Run) -> bool:
        guard = self.guard
        return guard is not None and (
            guard.suspects(chat.needed, run.rewrote)
            or chat.has_invented_role
            or (bool(chat.others) and guard.suspects(["\0".join(chat.others)], run.rewrote))
            or self._suspects_extras
            or (run.rewrote and guard.suspects(self._extra_texts, True))
        )

    def _run(self, messages: list[Message], variables: dict[str, Any], tracing: bool) -> Run:
        variables["messages"] = messages
        try:
            return self.template.program.run(variables, tracing, self.now)
        except RenderError as error:
            raise self._blame(error, messages) from None

    def _blame(self, error: RenderError, messages: list[Message]) -> RenderError:
        """Name the message from which on the template fails like this."""

        def fails(count: int) -> bool:
            try:
                self.template.program.run(self.variables | {"messages": plain(messages[:count])})
            except RenderError as other:
                return str(other) == str(error)
            return False

        index = bisect_left(range(1, len(messages)), True, key=fails)
        return type(error)(f"{error}\n  It fails from messages[{index}] (role {messages[index]['role']!r}) on.")

    def _trace(self, chat: Chat, with_extras: bool = False) -> Rendering:
        if self.prefill:
            rendering, run = self._continued(chat.messages, Prefill.of(chat.messages, self.prefill), with_extras)
        else:
            rendering, run, losses = self._traced(chat.messages, with_extras)
            if losses:
                raise dropped_error(losses, rendering)
        if self.guard is not None and self._is_suspect(chat, run):
            rendering.literal = self.guard.literal_ranges(rendering, self.frame)
        return rendering

    def _traced(self, messages: list[Message], with_extras: bool, **changes: Any) -> tuple[Rendering, Run, list[Loss]]:
        rendering, run, origins = self._spans(messages, with_extras, changes)
        if self._extras and not with_extras:
            # Tracing tools costs more than tracing most chats, so it waits for a reason.
            suspect = self.guard is not None and self.guard.suspects(self._extra_texts, run.rewrote)
            if suspect or not (self.allow_dropped or proves_written(run, self._extras, [])):
                rendering, run, origins = self._spans(messages, True, changes)
        if self.allow_dropped:
            return rendering, run, []
        losses = list(self.template.drop_finder.find(rendering, origins, self.variables))
        if silent := silent_messages(rendering, origins):
            losses += self._unwritten(messages, silent, changes)
        return rendering, run, losses

    def _spans(
        self, messages: list[Message], with_extras: bool, changes: dict[str, Any]
    ) -> tuple[Rendering, Run, list[Origin]]:
        tracer, variables = Tracer(), self.variables | changes
        copies = [tracer.message(index, message) for index, message in enumerate(messages)]
        if with_extras:
            for name in ("tools", "documents"):
                variables[name] = tracer.value(variables[name], None, name)
        run = self._run(copies, variables, True)
        return Rendering.of(run, messages), run, tracer.origins

    def _unwritten(self, messages: list[Message], silent: list[int], changes: dict[str, Any]) -> list[Loss]:
        """Those of the `silent` messages that the template would leave out even if they had text."""
        speaking = messages.copy()
        for index in silent:
            speaking[index] = messages[index] | {"content": self.profile.content(messages[index]["role"], TEXT)}
        heard = {span.origin.message for span in self._spans(speaking, False, changes)[0].spans}
        return [(Origin(index, "content", (), ""), "") for index in silent if index not in heard]

    def _plainly_continued(self, chat: Chat) -> str | None:
        """A prefill without tracing, where the template writes the text as it is, after everything else."""
        text = chat.messages[-1].get("content")
        if self.prefill != "content" or not isinstance(text, str) or not chat.needed or chat.needed[-1] is not text:
            return None
        if may_open_a_block(text):
            return None
        final = Prefill.of(chat.messages, "content").extended
        run = self._run([*chat.messages[:-1], final], self.variables.copy(), False)
        while run.out and run.out[-1] is not final["content"]:
            run.out.pop()
        if not run.out or not proves_written(run, chat.needed[:-1], self._extras) or self._is_suspect(chat, run):
            return None
        run.out[-1] = text
        return "".join(run.out)

    def _continued(self, messages: list[Message], prefill: Prefill, with_extras: bool) -> tuple[Rendering, Run]:
        final, literals = len(messages) - 1, self.template.literals
        with_extras = with_extras or bool(self.variables["documents"])
        whole, run, losses = self._traced([*messages[:-1], prefill.extended], with_extras)
        losses = [loss for loss in losses if prefill.comes_before(loss[0], final)]
        rendering = prefill.cut(whole, self.frame, literals)
        if rendering is not None and not self.allow_dropped:
            losses += _cut_away(whole, rendering, prefill)
        if rendering is not None and not losses:
            rendering.messages = messages
            return rendering, run
        # Some templates write the system message, the tools or the documents only when the user speaks last.
        stands_alone = final and not prefill.keys[:1] > (0,) and not messages[-1].get("reasoning_content")
        if stands_alone and prefill.field == "content" and whole.role(final) == "assistant":
            prompt, run, losses = self._traced(messages[:-1], with_extras, add_generation_prompt=True)
            prompt.messages = messages
            if not losses:
                return prefill.appended_to(prompt, len(prompt.text), self.frame, literals), run
        if losses:
            raise dropped_error(losses, whole)
        raise DroppedInputError(
            f"continue_final_message is set, but the template does not write messages[{final}].{self.prefill}."
        )


def _cut_away(whole: Rendering, cut: Rendering, prefill: Prefill) -> list[Loss]:
    """Input that the template writes only after the text to continue."""
    final, kept = len(whole.messages) - 1, {span.origin for span in cut.spans}
    return [
        (origin, origin.text)
        for origin in dict.fromkeys(span.origin for span in whole.spans)
        if origin not in kept and origin.text.strip() and prefill.comes_before(origin, final)
    ]
