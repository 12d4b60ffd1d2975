"""`Conversation`: messages, and the exact ids in which a model saw and wrote them."""

from collections.abc import Generator, Mapping
from contextlib import closing
from datetime import datetime
from typing import TYPE_CHECKING, Any

from chat_templating.conversation.intake import Intake, copied
from chat_templating.conversation.pickles_0_1 import arguments_of, samples_of
from chat_templating.conversation.pieces import NewText, Piece, content_of
from chat_templating.conversation.rollout import PendingTurn, Rollout
from chat_templating.conversation.samples import Example, as_logprobs, packed
from chat_templating.conversation.settings import ChatSettings, refuse_misplaced_option
from chat_templating.conversation.state import PromptChoice, SavedEnding, Snapshot, snapshot_of, state_of
from chat_templating.encoding import codec_for, options_for
from chat_templating.errors import ChatTemplateError, import_extra
from chat_templating.messages import Json, as_list, open_request, read_tools
from chat_templating.messages.plain import plain
from chat_templating.replies.ids import as_ids
from chat_templating.template.inputs import Inputs
from chat_templating.template.options import merged

if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

    from chat_templating.conversation.generation import ModelRunner, Watcher


class Conversation:
    """A chat with one tokenizer, and perhaps a model. `tokenizer.start_chat()` makes one.

    A copy is an independent branch that shares the tokenizer and the model.

    Args:
        system: The system message.
        tools: Schemas in any dialect, or functions.
        messages: The chat so far, in any dialect: a list, or a whole request with its system text and tools.
        keep_history: Only ever append to the ids, even where the template would rewrite earlier turns.
        max_length: The size of the context, in tokens. With a model, the default is its own.
        variables: Template variables. The other arguments are those of `apply_chat_template`.

    Attributes:
        messages: Plain messages. Each prompt is made from them, so they may be edited, unless history is kept.
    """

    # The turn that `prompt_ids` last began.
    _pending: PendingTurn | None

    def __init__(
        self,
        tokenizer: "PreTrainedTokenizerBase",
        model: "PreTrainedModel | None" = None,
        system: str | None = None,
        tools: object = None,
        *,
        messages: object = None,
        keep_history: bool = False,
        max_length: int | None = None,
        chat_template: str | None = None,
        documents: object = None,
        allow_dropped: bool | None = None,
        sanitize_control_tokens: bool | None = None,
        rearrange: bool | None = None,
        chat_template_kwargs: Mapping[str, object] | None = None,
        now: datetime | None = None,
        **variables: object,
    ) -> None:
        if max_length is not None and (type(max_length) is not int or max_length < 1):
            raise ChatTemplateError(f"max_length must be a positive number of tokens, not {max_length!r}.")
        options = options_for(
            tokenizer,
            allow_dropped=allow_dropped,
            sanitize_control_tokens=sanitize_control_tokens,
            rearrange=rearrange,
            keep_history=keep_history,
        )
        variables = merged(chat_template_kwargs or {}, variables)
        inputs = Inputs(messages, options, variables, tools, documents).with_request_body()
        if inputs.options.continue_final_message:
            refuse_misplaced_option("continue_final_message")
        settings = ChatSettings(
            tools=[tool.schema for tool in read_tools(inputs.tools, inputs.tools_path)] or None,
            documents=plain(list(as_list(inputs.documents, "documents"))) or None,
            variables=copied(inputs.variables),
            chat_template=chat_template,
            keep_history=bool(keep_history),
            max_length=max_length,
            allow_dropped=options.allow_dropped,
            sanitize_control_tokens=options.sanitize_control_tokens,
            rearrange=options.rearrange,
            now=now,
        )
        template = codec_for(tokenizer, chat_template, settings.tools).template
        for name in variables.keys() - template.variables:
            refuse_misplaced_option(name)
        self._restore(tokenizer, model, template.source, Snapshot(settings, [], [], None, PromptChoice()))
        if system is not None:
            self.add({"role": "system", "content": system})
        self.messages += self._intake.of_request(open_request(inputs.conversation))

    @property
    def stop_token_ids(self) -> list[int]:
        """The ids that end a reply: the template's, and the model's own."""
        return self._rollout.stops.ids(self._runner.setting("eos_token_id", {}) if self._runner else None)

    @property
    def finish_reason(self) -> str | None:
        """How the last reply ended: "stop" by itself, or "length" if it was cut off."""
        return self._rollout.finish_reason

    def add(self, message: object) -> None:
        """Append a copy of a message in any dialect, such as a tool's result. A string is the user's message.

        One item may become several messages, as Anthropic's tool results do.
        """
        may_join_last = bool(self.messages) and not self._rollout.was_sampled(self.messages[-1])
        self._intake.add(message, self.messages, may_join_last)

    def prompt_ids(self, *, tool_choice: str | Json | None = None, continue_final_message: bool = False) -> list[int]:
        """The ids after which the next reply is to be generated.

        Args:
            tool_choice: "required", or a tool's name. The prompt then ends with the start of a call.
            continue_final_message: Go on with the last reply, which was cut off.
        """
        turn = self._next_turn([], PromptChoice(tool_choice, continue_final_message), {})
        self._rollout.keep(turn)
        self._pending = turn
        return turn.ids()

    def add_reply(self, ids: object, logprobs: object = None) -> Json:
        """Append the ids that a model sampled after `prompt_ids()`, and return them parsed as a message.

        Args:
            ids: A list, an array or a tensor, with or without the prompt before the reply.
            logprobs: One for each sampled id. Training examples then have them.
        """
        sampled = given = as_ids(ids, "The reply")
        turn = self._pending
        if turn is None or (turn.before != self.messages and turn.choice == PromptChoice()):
            turn = self._next_turn([], PromptChoice(), {})
        # generate() returns the prompt too.
        if len(given) >= len(turn) and given[: len(turn)] == turn.ids():
            sampled = given[len(turn) :]
        values = None if logprobs is None else as_logprobs(logprobs)
        if values is not None and len(values) == len(given):
            values = values[len(given) - len(sampled) :]
        return self._finish(turn, sampled, self.stop_token_ids, logprobs=values)

    def send(
        self,
        text: object = None,
        *,
        tool_choice: str | Json | None = None,
        continue_final_message: bool = False,
        **options: Any,
    ) -> Json:
        """Add the user's text or a message, and return the model's reply.

        With no text, the model answers the messages as they are, as after a tool's result. `options` are those of
        `generate`, and the other arguments those of `prompt_ids`.
        """
        runner, turn, options = self._start(text, PromptChoice(tool_choice, continue_final_message), options)
        sampled = runner.generate(turn.ids(), options, self._watcher())
        return self._finish(turn, sampled, options["eos_token_id"], stopped=len(sampled) < options["max_new_tokens"])

    def stream(self, text: object = None, **options: Any) -> Generator[str, None, None]:
        """As `send`, but yield the reply's content as it comes. The turn is kept only if it is read to its end."""
        return content_of(self.stream_pieces(text, **options))

    def stream_pieces(
        self,
        text: object = None,
        *,
        tool_choice: str | Json | None = None,
        continue_final_message: bool = False,
        **options: Any,
    ) -> Generator[Piece, None, None]:
        """As `stream`, with the reasoning too: yield (field, text), for "reasoning_content" and "content"."""
        return self._stream(*self._start(text, PromptChoice(tool_choice, continue_final_message), options))

    def training_examples(self, *, return_message_indices: bool = False) -> list[Example]:
        """`input_ids` and `labels` that learn each sampled id after the ids that it was sampled after.

        There is one, and one more each time the template rewrote history or old turns left the prompt. They have
        `logprobs` if the replies came with them.

        Args:
            return_message_indices: Add `message_indices`: each token's position in `messages`, or -1 for the
                template's own text.
        """
        return self._rollout.examples(self.messages, return_message_indices)

    def training_example(self, *, return_message_indices: bool = False) -> Example:
        """`training_examples()` as one row. If there are several, they are packed, with `position_ids`."""
        return packed(self.training_examples(return_message_indices=return_message_indices))

    def state(self) -> Json:
        """The messages, settings and sampled ids as JSON-ready data, for `tokenizer.resume_chat`."""
        return state_of(self._snapshot(), self.tokenizer, self._rollout.codec)

    def drop_cache(self) -> None:
        """Free the KV cache. The next turn reads its whole prompt."""
        if self._runner:
            self._runner.cache.drop()

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (type(self), self.tokenizer, self.model, self._source, self._snapshot())

    def __setstate__(self, state: tuple[Json, object]) -> None:
        """Only a pickle of release 0.1 comes this way."""
        attributes = state[0]
        Conversation.__init__(self, **arguments_of(attributes))
        samples, ending = samples_of(attributes), None
        if samples:
            reply = self._rollout.stops.reply([], samples[-1].sampled, self.stop_token_ids)
            ending = SavedEnding(attributes["finish_reason"], reply.ending, reply.has_stop_token, after_patches=0)
        saved = Snapshot(self._settings, attributes["messages"], samples, ending, PromptChoice())
        self._restore(self.tokenizer, self.model, self._source, saved)

    def __copy__(self) -> "Conversation":
        return _restored(type(self), self.tokenizer, self.model, self._source, self._snapshot())

    def __deepcopy__(self, memo: dict[int, object]) -> "Conversation":
        return self.__copy__()

    def _snapshot(self) -> Snapshot:
        turn = self._pending
        pending = turn.choice if turn is not None and turn.before == self.messages else PromptChoice()
        return Snapshot(self._settings, self.messages, *self._rollout.saved(self.messages), pending)

    def _restore(
        self, tokenizer: "PreTrainedTokenizerBase", model: "PreTrainedModel | None", source: str, saved: Snapshot
    ) -> None:
        self.tokenizer, self.model, self.tools = tokenizer, model, saved.settings.tools
        self.messages: list[Json] = copied(saved.messages)
        self._source, self._settings = source, saved.settings
        self._rollout = Rollout(tokenizer, codec_for(tokenizer, source), saved, self.messages)
        self._intake = Intake(self.tools, self._rollout.template_names)
        self._runner = None if model is None else _runner_for(model)
        self.max_length = saved.settings.max_length
        if self.max_length is None and self._runner is not None:
            self.max_length = self._runner.context_length(tokenizer)
        self._pending = None if saved.pending == PromptChoice() else self._next_turn([], saved.pending, {})

    def _next_turn(self, asked: list[Json], choice: PromptChoice, options: Mapping[str, Any]) -> PendingTurn:
        room = self.max_length
        if room is not None and self._runner is not None:
            # Leave room for the reply, but give up at most half of the context for that.
            room -= max(min(self._runner.reserve(options, room), room // 2), 1)
        return self._turn_within(asked, choice, room)

    def _turn_within(self, asked: list[Json], choice: PromptChoice, room: int | None) -> PendingTurn:
        return self._rollout.next_turn(self.messages, asked, choice, room)

    def _start(self, text: object, choice: PromptChoice, options: Json) -> tuple["ModelRunner", PendingTurn, Json]:
        if self._runner is None:
            raise ChatTemplateError(
                "This conversation has no model. Use start_chat(model), or generate from prompt_ids() "
                "and pass the result to add_reply()."
            )
        self._rollout.log.check_logprobs(given=False)
        turn = self._next_turn([] if text is None else self._intake.of_item(text, self.messages), choice, options)
        stops = self._rollout.stops
        stop_ids = stops.final_ids(stops.ids(self.stop_token_ids, self._runner.setting("eos_token_id", options)))
        return self._runner, turn, self._runner.completed(options, len(turn), self.max_length, stop_ids, self.tokenizer)

    def _watcher(self) -> "Watcher | None":
        stops = self._rollout.stops
        return stops.has_ended if stops.needs_watching else None

    def _stream(self, runner: "ModelRunner", turn: PendingTurn, options: Json) -> Generator[Piece, None, None]:
        stop_ids = options["eos_token_id"]
        parser = self._rollout.parser(turn.prompt, stop_ids)
        new_text = NewText(turn.before[-1] if turn.choice.continue_final_message else {})
        sampled: list[int] = []
        yield from new_text.pieces(parser.feed(turn.opening))
        with closing(runner.stream(turn.ids(), options, self._watcher())) as steps:
            for ids in steps:
                sampled += ids
                yield from new_text.pieces(parser.feed(ids))
        stopped = len(sampled) < options["max_new_tokens"]
        yield from new_text.pieces(parser.finish(stopped))
        self._finish(turn, sampled, stop_ids, stopped=stopped)

    def _finish(
        self,
        turn: PendingTurn,
        sampled: list[int],
        stop_ids: list[int],
        *,
        stopped: bool = False,
        logprobs: list[float] | None = None,
    ) -> Json:
        if turn.before != self.messages:
            raise ChatTemplateError("The conversation changed while this reply was generated, so it is not kept.")
        self.messages[:] = self._rollout.add_reply(turn, self.messages, sampled, stop_ids, stopped, logprobs)
        self._pending = None
        return self.messages[-1]


def resume_chat(
    tokenizer: "PreTrainedTokenizerBase", state: Mapping[str, Any], model: "PreTrainedModel | None" = None
) -> Conversation:
    """Go on from `chat.state()`. The tokenizer must have the vocabulary and the chat template that it was made with."""
    saved = snapshot_of(state, tokenizer)
    return _restored(Conversation, tokenizer, model, source_of(tokenizer, saved), saved)


def source_of(tokenizer: "PreTrainedTokenizerBase", saved: Snapshot) -> str:
    """The template that a saved conversation uses."""
    return codec_for(tokenizer, saved.settings.chat_template, saved.settings.tools).template.source


def _restored(
    kind: type[Conversation],
    tokenizer: "PreTrainedTokenizerBase",
    model: "PreTrainedModel | None",
    source: str,
    saved: Snapshot,
) -> Conversation:
    chat = object.__new__(kind)
    chat._restore(tokenizer, model, source, saved)
    return chat


def _runner_for(model: "PreTrainedModel") -> "ModelRunner":
    import_extra("torch", "torch")
    from chat_templating.conversation.generation import ModelRunner

    return ModelRunner(model)
