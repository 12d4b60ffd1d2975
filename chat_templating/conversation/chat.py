"""`Conversation`: messages, and the exact ids in which a model saw and wrote them."""

from collections.abc import Generator
from contextlib import closing
from copy import deepcopy
from typing import TYPE_CHECKING, Any, NamedTuple

from chat_templating.conversation.appended import AppendedHistory
from chat_templating.conversation.renderer import ConversationRenderer
from chat_templating.conversation.replies import Piece, ReplyReader
from chat_templating.conversation.rewritten import RewrittenHistory
from chat_templating.conversation.samples import Example, SampleLog, packed
from chat_templating.conversation.stopping import Stops, as_ids, before_stop
from chat_templating.encoding import codec_for
from chat_templating.errors import ChatTemplateError, import_extra
from chat_templating.messages.plain import plain
from chat_templating.template.profile.probes import Message
from chat_templating.template.renderer import as_list

if TYPE_CHECKING:
    from chat_templating.conversation.generation import ModelRunner, Watcher


class _Turn(NamedTuple):
    """A reply that is yet to come. The conversation does not change until it has."""

    before: list[Message]
    asked: list[Message]
    prompt: Any
    ids: list[int]
    options: dict[str, Any]


class Conversation:
    """A chat with one tokenizer, and perhaps a model. `tokenizer.start_chat()` makes one.

    A copy is an independent branch that shares the tokenizer and the model.

    Args:
        messages: The chat so far.
        keep_history: Only ever append to the ids, even where the template would rewrite earlier turns.
        max_length: The size of the context, in tokens. With a model, the default is its own.
        options: Template variables, and `documents`, `allow_dropped`, `sanitize_control_tokens`,
            `chat_template_kwargs` and `now` as in `apply_chat_template`.
    """

    def __init__(
        self,
        tokenizer: Any,
        model: Any = None,
        system: str | None = None,
        tools: Any = None,
        *,
        messages: Any = None,
        keep_history: bool = False,
        max_length: int | None = None,
        chat_template: str | None = None,
        **options: Any,
    ) -> None:
        if max_length is not None and (type(max_length) is not int or max_length < 1):
            raise ChatTemplateError(f"max_length must be a positive number of tokens, not {max_length!r}.")
        self.tokenizer, self.model = tokenizer, model
        self.tools = list(as_list(tools, "tools")) or None
        # Plain messages. Each prompt is made from them, so they may be edited, unless history is kept.
        self.messages: list[Message] = []
        # "stop" if the last reply ended by itself, and "length" if it was cut off.
        self.finish_reason: str | None = None
        self._log = SampleLog()
        self._source = codec_for(tokenizer, chat_template, self.tools).template.source
        self._options = {"allow_dropped": getattr(tokenizer, "allow_dropped", False), **options}
        self._keep_history = keep_history
        self._build_parts()
        self.max_length = max_length or (self._runner.context_length(tokenizer) if self._runner else None)
        # The prompt that `prompt_ids` last gave, with the messages that it was for.
        self._given: tuple[list[Message], Any] | None = None
        if system is not None:
            self.add({"role": "system", "content": system})
        for message in as_list(messages, "messages"):
            self.add(message)

    def _build_parts(self) -> None:
        """What holds compiled code or a cache, and so is made anew for a copy."""
        codec = codec_for(self.tokenizer, self._source)
        self._renderer = ConversationRenderer(codec, self._log.messages, tools=self.tools, **self._options)
        self._stops = Stops(self.tokenizer, self._renderer)
        self._runner = None if self.model is None else _runner_for(self.model)
        self._history: Any = (
            AppendedHistory(self._renderer) if self._keep_history else RewrittenHistory(self.tokenizer, self._renderer)
        )

    def __getstate__(self) -> tuple[dict[str, Any], Any]:
        parts = ("_renderer", "_stops", "_runner", "_history")
        return {name: value for name, value in vars(self).items() if name not in parts}, self._history.kept

    def __setstate__(self, state: tuple[dict[str, Any], Any]) -> None:
        vars(self).update(state[0])
        self._build_parts()
        self._history.kept = state[1]

    def __deepcopy__(self, memo: dict[int, Any]) -> "Conversation":
        for shared in (self.tokenizer, self.model, *(self.tools or ())):
            memo.setdefault(id(shared), shared)
        branch = object.__new__(type(self))
        branch.__setstate__(deepcopy(self.__getstate__(), memo))
        return branch

    def __copy__(self) -> "Conversation":
        return deepcopy(self)

    @property
    def stop_token_ids(self) -> list[int]:
        """The ids that end a reply: the template's, and the model's own."""
        return self._stops.ids(self._runner.setting("eos_token_id", {}) if self._runner else None)

    def add(self, message: Any) -> None:
        """Append a copy of a message, such as a tool's result. A string is the user's message."""
        self.messages.append(self._checked(message))

    def prompt_ids(self) -> list[int]:
        """The ids after which the next reply is to be generated."""
        prompt = self._history.prompt(self.messages, self._room({}))
        self._history.keep(prompt)
        self._given = (self.messages.copy(), prompt)
        return prompt.ids()

    def add_reply(self, ids: Any) -> Message:
        """Append the ids that a model sampled after `prompt_ids()`, and return them parsed as a message."""
        reply = as_ids(ids, "The reply")
        given = self._given
        if given and given[0] == self.messages:
            prompt = given[1]
        else:
            prompt = self._history.prompt(self.messages, self._room({}))
        prompt_ids = prompt.ids()
        # generate() returns the prompt too.
        if len(reply) >= len(prompt_ids) and reply[: len(prompt_ids)] == prompt_ids:
            reply = reply[len(prompt_ids) :]
        return self._finish(_Turn(self.messages, [], prompt, prompt_ids, {}), reply)

    def send(self, text: Any = None, **options: Any) -> Message:
        """Add the user's text or a message, and return the model's reply. `options` are those of `generate`.

        With no text, the model answers the messages as they are, as after a tool's result.
        """
        runner, turn = self._start(text, options)
        return self._finish(turn, runner.generate(turn.ids, turn.options, self._watcher()))

    def stream(self, text: Any = None, **options: Any) -> Generator[str, None, None]:
        """As `send`, but yield the reply's content as it comes. The turn is kept only if it is read to its end."""
        return _content_of(self.stream_pieces(text, **options))

    def stream_pieces(self, text: Any = None, **options: Any) -> Generator[Piece, None, None]:
        """As `stream`, with the reasoning too: yield (field, text), for "reasoning_content" and "content"."""
        return self._stream(*self._start(text, options))

    def training_examples(self) -> list[Example]:
        """`input_ids` and `labels` that learn each sampled id after the ids that it was sampled after.

        There is one, and one more each time the template rewrote history or old turns left the prompt.
        """
        return self._log.examples(self.messages)

    def training_example(self) -> Example:
        """`training_examples()` as one row. If there are several, they are packed, with `position_ids`."""
        return packed(self.training_examples())

    def drop_cache(self) -> None:
        """Free the KV cache. Needed only after changing the model in a way that leaves its parameters as they are."""
        if self._runner:
            self._runner.cache.drop()

    def _checked(self, message: Any) -> Message:
        message = {"role": "user", "content": message} if isinstance(message, str) else message
        copy = plain(message)
        try:
            self._renderer.adapted([copy])
        except ChatTemplateError:
            # Once more among the others, for an error that gives its index.
            self._renderer.adapted([*self.messages, message])
            raise
        return copy

    def _room(self, options: dict[str, Any]) -> int | None:
        """The longest prompt. It leaves room for the reply, but gives up at most half of the context for that."""
        if self.max_length is None or self._runner is None:
            return self.max_length
        return self.max_length - max(min(self._runner.reserve(options, self.max_length), self.max_length // 2), 1)

    def _start(self, text: Any, options: dict[str, Any]) -> tuple["ModelRunner", _Turn]:
        if self._runner is None:
            raise ChatTemplateError(
                "This conversation has no model. Use start_chat(model), or generate from prompt_ids() "
                "and pass the result to add_reply()."
            )
        asked = [] if text is None else [self._checked(text)]
        prompt = self._history.prompt(self.messages + asked, self._room(options))
        ids = prompt.ids()
        stop_ids = self._stops.ids(self.stop_token_ids, self._runner.setting("eos_token_id", options))
        options = self._runner.completed(options, len(ids), self.max_length, stop_ids, self.tokenizer)
        return self._runner, _Turn(self.messages.copy(), asked, prompt, ids, options)

    def _watcher(self) -> "Watcher | None":
        return (lambda reply: bool(self._stops.text_at_end(reply))) if self._stops.texts else None

    def _reader(self, turn: _Turn) -> ReplyReader:
        return ReplyReader(self.tokenizer, self._renderer.codec, turn.prompt.text, self.tools)

    def _stream(self, runner: "ModelRunner", turn: _Turn) -> Generator[Piece, None, None]:
        reader, stop_ids = self._reader(turn), turn.options["eos_token_id"]
        reply: list[int] = []
        with closing(runner.stream(turn.ids, turn.options, self._watcher())) as steps:
            for ids in steps:
                reply += ids
                yield from reader.feed(before_stop(ids, stop_ids))
        yield from reader.rest(reader.message(self._stops.reply(reply, stop_ids)))
        self._finish(turn, reply)

    def _finish(self, turn: _Turn, ids: list[int]) -> Message:
        if not ids:
            raise ChatTemplateError("The reply has no ids. An empty reply still has its stop token.")
        if turn.before != self.messages:
            raise ChatTemplateError("The conversation changed while this reply was generated, so it is not kept.")
        reply = self._stops.reply(ids, turn.options.get("eos_token_id") or self.stop_token_ids)
        message = self._reader(turn).message(reply)
        self._history.add_reply(turn.prompt, reply, [*self.messages, *turn.asked, message])
        self._log.add(message, turn.ids, reply.ids)
        self.messages += [*turn.asked, message]
        self._given = None
        is_short = len(ids) < turn.options.get("max_new_tokens", 0)
        self.finish_reason = "stop" if reply.ending or is_short else "length"
        return message


def _content_of(pieces: Generator[Piece, None, None]) -> Generator[str, None, None]:
    with closing(pieces):
        yield from (text for field, text in pieces if field == "content")


def _runner_for(model: Any) -> "ModelRunner":
    import_extra("torch", "torch")
    from chat_templating.conversation.generation import ModelRunner

    return ModelRunner(model)
