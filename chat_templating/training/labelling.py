"""One example to its sequences of ids, each with the ranges that are learned."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from chat_templating.encoding import ChatCodec, codec_for
from chat_templating.encoding.alignment import labelled_row
from chat_templating.encoding.batching import Row
from chat_templating.errors import ChatTemplateError, DroppedInputError, RefusedError
from chat_templating.messages import Json, Message
from chat_templating.template import RenderOptions
from chat_templating.template.fitting import Rearrangement
from chat_templating.template.profile import Profile
from chat_templating.template.profile.switches import THINKING_SWITCH
from chat_templating.template.renderer import Renderer
from chat_templating.template.spans import Rendering
from chat_templating.training import learnable
from chat_templating.training.markup import MarkupReader, unlisted_tools
from chat_templating.training.readers.examples import Example, numbered
from chat_templating.training.splitting import (
    Labelled,
    Splitter,
    ends_each_reply,
    moves_context,
    split_for_a_later_answer,
)
from chat_templating.training.table import Outcome, TrainingRow

if TYPE_CHECKING:
    from chat_templating.tokenizer import ChatTemplateMixin


class _Extras(NamedTuple):
    """What a template gets beside the messages."""

    variables: Json
    tools: list[Json] | None
    documents: list[Any] | None


@dataclass(frozen=True)
class Labeller:
    tok: "ChatTemplateMixin"
    options: RenderOptions
    variables: Json
    train_on: str
    per_turn: bool
    inline_reasoning: bool

    def usual_row(self, messages: list[Json], outcome: Outcome) -> TrainingRow | None:
        """For turns of plain text, which go to the renderer as they are. None where the chat needs a closer look."""
        codec = codec_for(self.tok)
        renderer = codec.renderer(self.options, self.variables)
        if self.per_turn or moves_context(renderer, messages[0]["role"] == "system", has_extras=False):
            return None
        try:
            whole = renderer.trace(messages)
            labelled = self._in_one_row(renderer, whole)
        except ChatTemplateError:
            return None  # The general way knows the places in the row that the error should name.
        if labelled is None or not labelled.learned:
            return None
        _note(renderer, whole, outcome)
        return (labelled_row(codec.encoder, labelled.text, labelled.learned),)

    def rows(self, example: Example, outcome: Outcome) -> list[TrainingRow]:
        """Adds to `outcome` what the summary should say of the example."""
        if example.media:
            self._drop_media(f"The row has `{min(example.media)}`", outcome)
        tools = example.tools and (unlisted_tools(example.tools, example.messages) or None)
        codec = codec_for(self.tok, None, tools)
        variables = {**self.variables, **example.variables}
        profile = codec.renderer(self.options, variables, tools, example.documents).profile
        chats = [self._learnable(chat, profile, outcome) for chat in (example.messages, example.rejected) if chat]
        if any(learnable.has_reasoning_to_learn(message) for chat in chats for message in chat):
            variables = with_thinking_on(variables, profile)

        def sequences(chat: list[Message]) -> list[Row]:
            return self._sequences(codec, _Extras(variables, tools, example.documents), chat, outcome)

        if len(chats) == 1:
            return [(sequence,) for sequence in sequences(chats[0])]
        if self.per_turn:
            raise ChatTemplateError("A preference pair cannot be split into one row per turn.")
        chosen = sequences(chats[0])
        try:
            rejected = sequences(chats[1])
        except ChatTemplateError as error:
            raise type(error)(f"In the rejected chat: {error}") from error
        if len(chosen) > 1 or len(rejected) > 1:
            raise ChatTemplateError(
                "The template cannot show all of this pair's replies in one row, and a pair cannot be split. "
                "Use `--train-on last` to compare only the last replies."
            )
        return [(chosen[0], rejected[0])]

    def _learnable(self, messages: list[Message], profile: Profile, outcome: Outcome) -> list[Message]:
        learnable.check_turns(messages, profile)
        if medium := learnable.first_medium(messages):
            self._drop_media(f"{medium.path} is {'a' if medium.kind == 'video' else 'an'} {medium.kind}", outcome)
            messages = list(map(learnable.without_media, messages))
        messages = MarkupReader(profile, self._parse_reply, outcome.counted).read(messages)
        if self.train_on == "last":
            messages = learnable.with_only_last_reply(messages)
        reasoned = next(filter(learnable.has_reasoning_to_learn, messages), None)
        if reasoned and profile.reasoning is None:
            if self.inline_reasoning:
                outcome.counted.add("rows_markup_as_text")
                messages = list(map(learnable.with_reasoning_inline, messages))
            elif self.options.allow_dropped:
                outcome.counted.add("rows_reasoning_dropped")
                messages = list(map(learnable.without_reasoning, messages))
            else:
                raise learnable.no_format_error(reasoned)
        return numbered(messages)

    def _parse_reply(self, text: str) -> Json:
        reply: Json = self.tok.parse_response(text, prefix="")
        return reply

    def _drop_media(self, what: str, outcome: Outcome) -> None:
        if not self.options.allow_dropped:
            raise learnable.media_error(what)
        outcome.counted.add("rows_media_dropped")

    def _sequences(self, codec: ChatCodec, extras: _Extras, messages: list[Message], outcome: Outcome) -> list[Row]:
        renderer = codec.renderer(self.options, *extras)
        try:
            whole = renderer.trace(messages)
        except (DroppedInputError, RefusedError) as error:
            if advice := learnable.advice_on_stray_result(messages):
                raise type(error)(f"{error}{advice}") from error
            raise
        _note(renderer, whole, outcome)
        has_extras = bool(extras.tools or extras.documents)
        context_moves = len(messages) > 2 and moves_context(renderer, messages[0].role == "system", has_extras)
        may_be_rewritten = context_moves or any(message.calls and message.content for message in messages)
        if not self.per_turn and not may_be_rewritten and (labelled := self._in_one_row(renderer, whole)):
            rows = [labelled]
        else:
            # The whole chat has passed the checks. A prompt is what the template makes of its beginning.
            prompting = self.options._replace(add_generation_prompt=True, write_reasoning=False, allow_dropped=True)
            splitter = Splitter(renderer, codec.renderer(prompting, *extras), messages, self.train_on, context_moves)
            rows = splitter.rows(whole, self.per_turn)
            if splitter.dropped_reasoning:
                outcome.counted.add("rows_reasoning_dropped")
        sequences = [labelled_row(codec.encoder, row.text, row.learned) for row in rows]
        sequences = [sequence for sequence in sequences if sequence.learned]
        if not sequences:
            raise ChatTemplateError("The chat has nothing to learn: no assistant message, or only ones with weight 0.")
        return sequences

    def _in_one_row(self, renderer: Renderer, whole: Rendering) -> Labelled | None:
        """The whole chat as one row, where a quick look shows that to be right."""
        if whole.lost_reasoning:
            return None
        learned = renderer.learned(whole, self.train_on)
        return Labelled(whole.text, learned) if ends_each_reply(renderer, whole.text, learned) else None


def with_thinking_on(variables: Json, profile: Profile) -> Json:
    """A model reasons only where its prompt says so. Some templates' prompts do not by default."""
    own_switch = profile.switches.thinking
    is_set = THINKING_SWITCH in variables or (own_switch is not None and own_switch[0] in variables)
    return variables if is_set else variables | {THINKING_SWITCH: True}


def _note(renderer: Renderer, whole: Rendering, outcome: Outcome) -> None:
    if whole.escaped:
        outcome.counted.add("rows_escaped")
    if not whole.rearranged:
        return
    # These replies are learned whole, in a row that ends before the answer.
    undone = {Rearrangement("text_split", reply.path) for reply in split_for_a_later_answer(renderer, whole)}
    if kinds := {change.kind for change in whole.rearranged if change not in undone}:
        outcome.counted.add("rows_rearranged")
        outcome.rearranged = kinds.union(outcome.rearranged)
