"""Prompts that only ever grow: each new message is rendered by the template, and added to the ids so far."""

from copy import deepcopy
from dataclasses import dataclass, field
from typing import NamedTuple

from chat_templating.conversation.parsing.reply_format import reply_format
from chat_templating.conversation.renderer import ConversationRenderer
from chat_templating.conversation.sequences import common_length
from chat_templating.conversation.stopping import Reply
from chat_templating.errors import ChatTemplateError
from chat_templating.messages.roles import standard_role
from chat_templating.template.profile.probes import Message


@dataclass(slots=True)
class AppendedPrompt:
    # The template's own prompt, which ends as the ids do.
    text: str = ""
    tokens: list[int] = field(default_factory=list)

    def ids(self) -> list[int]:
        return self.tokens.copy()


class _Fixed(NamedTuple):
    """The ids through the last reply, and copies of the messages that they hold."""

    ids: list[int]
    messages: list[Message]
    # The stop that ended the reply, if any.
    ending: str
    # The template's last prompt with the reply after it, which is how its next starts unless it rewrites history.
    text: str


class AppendedHistory:
    def __init__(self, renderer: ConversationRenderer) -> None:
        self._renderer, self._layout = renderer, reply_format(renderer.codec).layout
        self._encoder = renderer.codec.encoder
        self.kept = _Fixed([], [], "", "")

    def prompt(self, messages: list[Message], limit: int | None) -> AppendedPrompt:
        if (same := common_length(self.kept.messages, messages)) < len(self.kept.messages):
            raise ChatTemplateError(
                f"messages[{same}] was changed or removed, but with keep_history=True a conversation only grows."
            )
        text = self._renderer.prompt(messages)
        roles = [standard_role(message.get("role", message.get("from"))) for message in messages[same:]]
        for index, role in enumerate(roles[1:], same + 1):
            if role == "assistant" and roles[index - same - 1] in ("user", "tool"):
                self._add_written_reply(messages[: index + 1])
        ids = self._continued(messages, text)
        if limit is not None and len(ids) > limit:
            raise ChatTemplateError(
                f"The context is full: the prompt has {len(ids)} tokens, and there is room for {limit}. With "
                "keep_history=True no turn may leave it. End the episode, or start a conversation without that option."
            )
        return AppendedPrompt(text, ids)

    def keep(self, prompt: AppendedPrompt) -> None:
        """Nothing is fixed until a reply follows."""

    def add_reply(self, prompt: AppendedPrompt, reply: Reply, messages: list[Message]) -> None:
        text = prompt.text + reply.text + (reply.ending if len(reply.body) < len(reply.ids) else "")
        copies = self.kept.messages + deepcopy(messages[len(self.kept.messages) :])
        self.kept = _Fixed(prompt.tokens + reply.ids, copies, reply.ending, text)

    def _add_written_reply(self, messages: list[Message]) -> None:
        """Fix a reply that the caller wrote, as the model would have written it."""
        text = self._renderer.unchecked_prompt(messages[:-1])
        prompt = AppendedPrompt(text, self._continued(messages[:-1], text))
        rendering, (start, end) = self._renderer.turn(messages, len(messages) - 1, prompt=False)
        reply = self._encode(rendering.text[:end], start)
        reasoning = self._layout.reasoning
        if (
            reasoning
            and text.rstrip().endswith(reasoning.opening)
            and reasoning.closing not in rendering.text[start:end]
        ):
            reply = self._encoder.encode(reasoning.closing, continues=True) + reply
        written = Reply(reply, reply, rendering.text[start:end], self._end_of_turn(rendering.text, end))
        self.add_reply(prompt, written, messages)

    def _continued(self, messages: list[Message], text: str) -> list[int]:
        """The ids so far, and then what the template writes after the last reply."""
        if not self.kept.messages:
            return self._encoder.encode(text)
        end = len(self.kept.text)
        if not (self.kept.ending and text.startswith(self.kept.text)):
            rendering, (_, end) = self._renderer.turn(messages, len(self.kept.messages) - 1, prompt=True)
            text = rendering.text
        return self.kept.ids + self._after_reply(text, end)

    def _after_reply(self, text: str, end: int) -> list[int]:
        """The ids that follow the last reply, whose turn ends at `end` in the template's prompt."""
        token, layout = self._end_of_turn(text, end), self._layout
        start = end - len(token)
        if not self.kept.ending:
            # The reply was cut off, so the template closes it.
            closing = layout.content_closing if text.endswith(layout.content_closing, 0, start) else ""
            return self._encode(text, start - len(closing))
        if self.kept.ending != token and not layout.closes_turn:
            # Here the token is the next turn's header, and the model guessed another.
            return self._encode(text, start)
        if token in self._encoder.added.ids:
            # A token can change how the text after it is encoded, as by taking its whitespace.
            return self._encode(text, start)[1:]
        return self._encode(text, end)

    def _end_of_turn(self, text: str, end: int) -> str:
        return next((token for token in self._renderer.turn_format.ends if text.endswith(token, 0, end)), "")

    def _encode(self, text: str, start: int) -> list[int]:
        """The ids of `text` from `start` on, with no space before them, which SentencePiece would add."""
        lead = self._encoder.encode("\n")
        ids = self._encoder.encode("\n" + text[start:])
        if ids[: len(lead)] == lead:
            return ids[len(lead) :]
        return self._encoder.encode(text[start:], continues=True)
