"""Prompts that only ever grow: each new message is rendered by the template, and added to the ids so far."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from chat_templating.conversation.intake import copied, role_of
from chat_templating.conversation.renderer import ConversationRenderer
from chat_templating.conversation.sequel import Sequel, sequel, trace_after, turns_of
from chat_templating.conversation.sequences import common_length
from chat_templating.conversation.stopping import ReplyIds
from chat_templating.conversation.window import window_for
from chat_templating.errors import ChatTemplateError
from chat_templating.messages import Json, Message
from chat_templating.replies import reply_format
from chat_templating.replies.ids import decoded
from chat_templating.template import Rendering
from chat_templating.template.profile.probes import FOLLOW_UP
from chat_templating.template.turns import Turn

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

# In tokens. It is more than any generation prompt has.
_PROMPT_END = 512
_INTERJECTION = {"role": "user", "content": FOLLOW_UP}

_Result = TypeVar("_Result")


@dataclass(slots=True)
class ExtendedPrompt:
    """The first `count` ids of the history, which are not copied, and then `new`."""

    history: list[int]
    count: int
    new: list[int]
    text: str
    shown: Sequence[Json | Message] | None = None

    def ids(self) -> list[int]:
        return self.history + self.new if self.count == len(self.history) else self.history[: self.count] + self.new

    def __len__(self) -> int:
        return self.count + len(self.new)

    def beyond(self, logged: list[int]) -> tuple[int, list[int]]:
        shared = min(len(logged), self.count)
        return shared, self.history[shared : self.count] + self.new


class AppendedHistory:
    """The ids through the last reply are fixed, and so are the messages that they hold."""

    after_patches: int | None = None

    def __init__(self, tokenizer: "PreTrainedTokenizerBase", renderer: ConversationRenderer) -> None:
        self._tokenizer, self._renderer, self._encoder = tokenizer, renderer, renderer.codec.encoder
        self._layout = reply_format(renderer.codec).layout
        self._window = window_for(renderer)
        self._line_break = self._encoder.encode("\n")
        self._ids: list[int] = []
        self._messages: list[Json] = []
        # The stop that ended the last reply, if any.
        self._ending = ""

    def prompt(self, messages: list[Json], limit: int | None) -> ExtendedPrompt:
        self.check_unchanged(messages)
        if written := self._written_replies(messages):
            # The caller's own replies are checked before any of them is fixed.
            self._after_last_reply(messages, partial(trace_after, self._renderer, self._renderer.checked))
            for index in written:
                self._add_written_reply(messages[: index + 1])
        return _within(self._prompt_after_fixed(messages), limit)

    def prompt_of_last_reply(self, messages: list[Json], reply: ReplyIds, limit: int | None) -> ExtendedPrompt:
        self.check_unchanged(messages)
        count = len(self._ids) - len(reply.ids)
        text = decoded(self._tokenizer, self._ids[max(count - _PROMPT_END, 0) : count])
        return _within(ExtendedPrompt(self._ids, count, [], text), limit)

    def check_unchanged(self, messages: list[Json]) -> None:
        if messages[: len(self._messages)] != self._messages:
            raise ChatTemplateError(
                f"messages[{common_length(self._messages, messages)}] was changed or removed, but with "
                "keep_history=True a conversation only grows."
            )

    def keep(self, prompt: ExtendedPrompt) -> None:
        """Nothing is fixed until a reply follows."""

    def add_reply(self, prompt: ExtendedPrompt, reply: ReplyIds, messages: list[Json]) -> None:
        self._ids[prompt.count :] = prompt.new + reply.ids
        first_new = min(len(self._messages), len(messages) - 1)
        self._messages[first_new:] = copied(messages[first_new:])
        self._ending = reply.ending

    def restore(self, prompt: list[int], reply: ReplyIds, messages: list[Json], after_patches: int | None) -> None:
        self.add_reply(ExtendedPrompt(self._ids, 0, prompt, ""), reply, messages)

    def _written_replies(self, messages: list[Json]) -> list[int]:
        """The new replies that the caller added, each as one turn that answers what stands before it.

        The others, such as a greeting or several calls, take their form from their neighbours, and are fixed with them.
        """
        return [
            index
            for index in range(max(len(self._messages), 1), len(messages))
            if role_of(messages[index]) == "assistant"
            and (index == len(self._messages) or role_of(messages[index - 1]) in ("user", "tool"))
            and len(messages[index].get("tool_calls") or ()) <= 1
        ]

    def _add_written_reply(self, messages: list[Json]) -> None:
        """Fix a reply that the caller wrote, as the model would have written it."""
        prompt = self._prompt_after_fixed(messages[:-1], allow_dropped=True)
        using = self._renderer.varied(allow_dropped=True, add_generation_prompt=False, write_reasoning=True)
        # After another reply, some templates would join the two.
        chat = [*messages[:-1], _INTERJECTION, messages[-1]] if len(messages) == len(self._messages) + 1 else messages

        def last_turns(chat: list[Json], reply: int) -> tuple[Rendering, list[Turn]]:
            rendering = trace_after(self._renderer, using, chat, reply)
            return rendering, turns_of(using, rendering, len(chat) - 1)

        rendering, turns = self._after_last_reply(chat, last_turns)
        text, start, end = rendering.text, turns[0].start, turns[-1].end
        ids = self._encode(text[start:end])
        reasoning = self._layout.reasoning
        if reasoning and prompt.text.rstrip().endswith(reasoning.opening) and reasoning.closing not in text[start:end]:
            ids = self._encoder.encode(reasoning.closing, continues=True) + ids
        self.add_reply(prompt, ReplyIds(ids, self._end_of_turn(text, end), has_stop_token=False), messages)

    def _prompt_after_fixed(self, messages: list[Json], **changes: bool) -> ExtendedPrompt:
        has_replies = any(role_of(message) == "assistant" for message in messages[len(self._messages) :])
        using = self._renderer.varied(keep_history=has_replies, **changes)
        if not self._messages:
            text = using.text(messages)
            return ExtendedPrompt(self._ids, 0, self._encoder.encode(text), text)
        after = self._after_last_reply(messages, partial(sequel, self._renderer, using))
        return ExtendedPrompt(self._ids, len(self._ids), self._ids_of(after), after.text)

    def _after_last_reply(self, messages: list[Json], render: Callable[[list[Json], int], _Result]) -> _Result:
        """Call `render` with as few messages as will do, and the position of the last fixed one among them."""
        reply = len(self._messages) - 1
        if reply >= 0:
            # An error is raised again among all the messages, where it gives the right index.
            with suppress(ChatTemplateError):
                return render(*self._window.around(messages, reply))
        return render(messages, reply)

    def _ids_of(self, after: Sequel) -> list[int]:
        """The ids that follow the last reply, with the end of its turn if the model did not write that."""
        text, end = after
        token, layout = self._end_of_turn(text, end), self._layout
        start = end - len(token)
        if not self._ending:
            # The reply was cut off, so the template closes it.
            closing = layout.content_closing if text.endswith(layout.content_closing, 0, start) else ""
            return self._encode(text[start - len(closing) :])
        if self._ending != token and not layout.closes_turn:
            # Here the token is the next turn's header, and the model guessed another.
            return self._encode(text[start:])
        if token in self._encoder.added.ids:
            # A token can change how the text after it is encoded, as by taking its whitespace.
            return self._encode(text[start:])[1:]
        return self._encode(text[end:])

    def _end_of_turn(self, text: str, end: int) -> str:
        return next((token for token in self._renderer.turn_format.ends if text.endswith(token, 0, end)), "")

    def _encode(self, text: str) -> list[int]:
        """The ids of `text` with no space before them, which SentencePiece would add."""
        ids = self._encoder.encode("\n" + text)
        if ids[: len(self._line_break)] == self._line_break:
            return ids[len(self._line_break) :]
        return self._encoder.encode(text, continues=True)


def _within(prompt: ExtendedPrompt, limit: int | None) -> ExtendedPrompt:
    if limit is not None and len(prompt) > limit:
        raise ChatTemplateError(
            f"The context is full: the prompt has {len(prompt)} tokens, and there is room for {max(limit, 0)}. With "
            "keep_history=True no turn may leave it. End the episode, or start a conversation without that option."
        )
    return prompt
