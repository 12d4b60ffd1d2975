"""The ids of a conversation: the prompt for each turn, and the record of what was sampled after it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from chat_templating import replies
from chat_templating.conversation.alignment import Aligner
from chat_templating.conversation.appended import AppendedHistory
from chat_templating.conversation.attribution import message_indices
from chat_templating.conversation.history import History, Prompt
from chat_templating.conversation.renderer import ConversationRenderer
from chat_templating.conversation.rewritten import RewrittenHistory
from chat_templating.conversation.samples import Example, Sample, SampleLog
from chat_templating.conversation.state import PromptChoice, SavedEnding, SavedSample, Snapshot
from chat_templating.conversation.stopping import ReplyIds, Stops
from chat_templating.encoding import ChatCodec
from chat_templating.errors import ChatTemplateError
from chat_templating.messages import Json

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase


@dataclass(frozen=True, slots=True)
class PendingTurn:
    """A reply that is yet to come. The conversation does not change until it has."""

    before: list[Json]
    # The messages that `send` adds with it.
    asked: list[Json]
    choice: PromptChoice
    prompt: Prompt
    # The reply's start, which the model is given: a forced call, or what it wrote before it was cut off.
    opening: list[int]

    def ids(self) -> list[int]:
        ids = self.prompt.ids()
        ids += self.opening
        return ids

    def __len__(self) -> int:
        return len(self.prompt) + len(self.opening)


class Rollout:
    """It knows no model, and holds no list of messages: the caller may edit that between any two calls."""

    def __init__(
        self, tokenizer: "PreTrainedTokenizerBase", codec: ChatCodec, saved: Snapshot, messages: list[Json]
    ) -> None:
        """`messages` are the conversation's own copy of the saved ones."""
        self._tokenizer, self.codec, self._tools = tokenizer, codec, saved.settings.tools
        self.log = SampleLog()
        self.renderer = ConversationRenderer(tokenizer, codec, saved.settings, self.log.message_ids)
        self.template_names = self.renderer.checked.profile.names
        self.stops = Stops(tokenizer, self.renderer)
        self._aligner = Aligner(tokenizer, set(codec.control_tokens.values()))
        self._history: History[Any] = (
            AppendedHistory(tokenizer, self.renderer)
            if saved.settings.keep_history
            else RewrittenHistory(tokenizer, self.renderer, self._aligner)
        )
        self._last_reply: ReplyIds | None = None
        self.finish_reason: Literal["stop", "length"] | None = None
        if saved.ending is not None:
            self._restore(saved.samples, saved.ending, messages)

    def was_sampled(self, message: Json) -> bool:
        return id(message) in self.log.message_ids

    def next_turn(
        self, messages: list[Json], asked: list[Json], choice: PromptChoice, limit: int | None
    ) -> PendingTurn:
        """A turn whose ids number at most `limit`."""
        if choice.continue_final_message:
            return self._reopened(messages, asked, choice, limit)
        prompt = self._history.prompt(messages + asked, limit)
        opening: list[int] = []
        if choice.tool_choice is not None:
            forced = replies.forced_opening(
                self._tokenizer, prompt.text, choice.tool_choice, self._tools, chat_template=self.codec.template.source
            )
            opening = self.codec.encoder.encode(forced, continues=True)
            if limit is not None and len(prompt) + len(opening) > limit:
                prompt = self._history.prompt(messages + asked, limit - len(opening))
        return PendingTurn(messages.copy(), asked, choice, prompt, opening)

    def keep(self, turn: PendingTurn) -> None:
        """Build later prompts from this one's."""
        if not turn.choice.continue_final_message:
            self._history.keep(turn.prompt)

    def parser(self, prompt: Prompt, stop_ids: list[int]) -> replies.ReplyStream:
        source = self.codec.template.source
        return replies.stream_reply(self._tokenizer, prompt.text, self._tools, chat_template=source, stop_ids=stop_ids)

    def add_reply(
        self,
        turn: PendingTurn,
        messages: list[Json],
        sampled: list[int],
        stop_ids: list[int],
        stopped: bool,
        logprobs: list[float] | None,
    ) -> list[Json]:
        """The messages after this turn. `stopped` says that the reply ended by itself, even with no stop in it."""
        if not sampled:
            raise ChatTemplateError("The reply has no ids. An empty reply still has its stop token.")
        self.log.check_logprobs(given=logprobs is not None)
        reply = self.stops.reply(turn.opening, sampled, stop_ids)
        kept = reply.ids[len(turn.opening) :]
        if logprobs is not None and len(logprobs) not in (len(sampled), len(kept)):
            raise ChatTemplateError(f"The reply has {len(sampled)} sampled ids, but {len(logprobs)} logprobs.")
        message = self._parsed(turn.prompt, reply, stop_ids, stopped)
        shared, new = turn.prompt.beyond(self.log.ids)
        if turn.choice.continue_final_message:
            self.log.replace_message(messages[-1], message)
            messages = messages[:-1]
        messages = [*messages, *turn.asked, message]
        self._history.add_reply(turn.prompt, reply, messages)
        logprobs = None if logprobs is None else logprobs[: len(kept)]
        self.log.add(Sample(message, shared, new + turn.opening, len(turn.opening), kept, logprobs))
        self._last_reply, self.finish_reason = reply, "stop" if reply.ending or stopped else "length"
        return messages

    def examples(self, messages: list[Json], with_message_indices: bool) -> list[Example]:
        examples = []
        for run in self.log.runs(messages):
            examples.append(run.example())
            if with_message_indices:
                examples[-1]["message_indices"] = message_indices(run, messages, self.renderer, self._aligner)
        return examples

    def saved(self, messages: list[Json]) -> tuple[list[SavedSample], SavedEnding | None]:
        self._history.check_unchanged(messages)
        reply = self._last_reply
        if reply is None or self.finish_reason is None:
            return [], None
        positions = {id(message): index for index, message in enumerate(messages)}
        samples = [
            SavedSample(
                positions.get(id(each.message)), each.shared, each.new, each.opening, each.sampled, each.logprobs
            )
            for each in self.log.samples
        ]
        if self.renderer.settings.keep_history and any(sample.message is None for sample in samples):
            raise ChatTemplateError(
                "A sampled reply was replaced by a copy, but with keep_history=True a conversation only grows."
            )
        return samples, SavedEnding(self.finish_reason, reply.ending, reply.has_stop_token, self._history.after_patches)

    def _restore(self, samples: list[SavedSample], ending: SavedEnding, messages: list[Json]) -> None:
        for each in samples:
            message = {} if each.message is None else messages[each.message]
            self.log.add(Sample(message, each.shared, each.new, each.opening, each.sampled, each.logprobs))
        last, ids = samples[-1], self.log.ids
        start = len(ids) - len(last.sampled) - last.opening
        self._last_reply = ReplyIds(ids[start:], ending.stop, ending.has_stop_token)
        self.finish_reason = ending.finish_reason
        through_reply = messages[: (last.message or 0) + 1]
        self._history.restore(ids[:start], self._last_reply, through_reply, ending.after_patches)

    def _reopened(
        self, messages: list[Json], asked: list[Json], choice: PromptChoice, limit: int | None
    ) -> PendingTurn:
        """The last turn again, with what the model has written so far."""
        reply = self._last_reply
        if asked or choice.tool_choice is not None:
            raise ChatTemplateError("continue_final_message goes on with a reply, so it takes no text or tool_choice.")
        if reply is None or reply.ending or not messages or messages[-1] is not self.log.samples[-1].message:
            raise ChatTemplateError(
                "continue_final_message goes on with a sampled reply that was cut off, but the last message is none."
            )
        room = None if limit is None else limit - len(reply.ids)
        prompt = self._history.prompt_of_last_reply(messages, reply, room)
        if self._parsed(prompt, reply, [], self.finish_reason == "stop") != messages[-1]:
            raise ChatTemplateError("The last reply was edited, so its sampled ids cannot go on.")
        return PendingTurn(messages.copy(), [], choice, prompt, reply.ids)

    def _parsed(self, prompt: Prompt, reply: ReplyIds, stop_ids: list[int], stopped: bool) -> Json:
        parser = self.parser(prompt, stop_ids)
        parser.feed(reply.ids)
        parser.finish(stopped)
        assert parser.message is not None
        return parser.message
