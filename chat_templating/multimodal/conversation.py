"""A conversation with a processor. It keeps one placeholder for each medium, and expands them for each prompt."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from chat_templating.conversation import Conversation
from chat_templating.conversation.chat import source_of
from chat_templating.conversation.rollout import PendingTurn
from chat_templating.conversation.samples import Example
from chat_templating.conversation.state import PromptChoice, Snapshot, snapshot_of
from chat_templating.encoding import BoundChat
from chat_templating.encoding.batching import OutputOptions
from chat_templating.errors import ChatTemplateError
from chat_templating.messages import Json
from chat_templating.multimodal.adapter import adapter_for
from chat_templating.multimodal.arguments import CallOptions
from chat_templating.multimodal.chats import media_in, render, with_media
from chat_templating.multimodal.opening import Opener
from chat_templating.multimodal.running import TokenizerCall, opener_for, run_processor
from chat_templating.multimodal.sampled_ids import with_expansions
from chat_templating.multimodal.support import unsupported
from chat_templating.multimodal.tokenizing import ends_for, packed, rows_of
from chat_templating.multimodal.truncation import shortened

if TYPE_CHECKING:
    from transformers import BatchFeature, PreTrainedModel, ProcessorMixin

    from chat_templating.conversation.generation import ModelRunner

_CALL = CallOptions(is_batch=True, processor={"return_tensors": "pt"})


@dataclass(frozen=True, slots=True)
class _ExpandedTurn(PendingTurn):
    expanded: list[int]
    inputs: "BatchFeature"

    def ids(self) -> list[int]:
        return self.expanded.copy()

    def __len__(self) -> int:
        return len(self.expanded)


class MediaConversation(Conversation):
    """A `Conversation` whose messages may hold images, sound and video. `processor.start_chat()` makes one."""

    def __init__(self, processor: "ProcessorMixin", *args: Any, **options: Any) -> None:
        self.processor = processor
        super().__init__(adapter_for(processor).tokenizer, *args, **options)

    def model_inputs(self, **choice: Any) -> "BatchFeature":
        """As `prompt_ids`, with all else that the model needs, as tensors: `model.generate(**chat.model_inputs())`."""
        self.prompt_ids(**choice)
        assert isinstance(self._pending, _ExpandedTurn)
        return self._pending.inputs

    def training_examples(self, *, return_message_indices: bool = False) -> list[Example]:
        """As in `Conversation`, for a chat that has only text, and a template that writes all of the prompt."""
        text = self._rollout.renderer.prompt(self.messages)[0]
        adds_ids = any(ends_for(adapter_for(self.processor), text, is_prompt=True))
        if adds_ids or any(media_in(self._rollout.renderer.lenient.read(self.messages))):
            raise ChatTemplateError(
                "The model saw more than this chat's own ids: what its processor added. To train on it, pass "
                '[{"messages": chat.messages}] to ChatCollator.'
            )
        return super().training_examples(return_message_indices=return_message_indices)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (type(self), self.processor, self.model, self._source, self._snapshot())

    def __copy__(self) -> "MediaConversation":
        return _restored(type(self), self.processor, self.model, self._source, self._snapshot())

    def _start(self, text: object, choice: PromptChoice, options: Json) -> tuple["ModelRunner", PendingTurn, Json]:
        runner, turn, options = super()._start(text, choice, options)
        assert isinstance(turn, _ExpandedTurn)
        # The keys in a cache depend on pixels, and some models keep the positions of their last images to themselves.
        runner.cache.drop()
        inputs = turn.inputs.to(runner.model.device, dtype=runner.model.dtype)
        others = {name: value for name, value in inputs.items() if name not in ("input_ids", "attention_mask")}
        return runner, turn, others | options

    def _turn_within(self, asked: list[Json], choice: PromptChoice, room: int | None) -> PendingTurn:
        adapter, limit = adapter_for(self.processor), room
        with closing(opener_for(adapter, _CALL)) as opener:
            while True:
                turn = super()._turn_within(asked, choice, limit)
                chat = self._chat_of(turn)
                inputs = self._inputs(chat, opener, turn)
                expanded = inputs["input_ids"][0].tolist()
                if room is None or len(expanded) <= room:
                    return _ExpandedTurn(turn.before, asked, choice, turn.prompt, turn.opening, expanded, inputs)
                if self._settings.keep_history:
                    limit = room - (len(expanded) - len(turn))
                    continue

                def ids_of(shorter: BoundChat) -> list[int]:
                    return self._inputs(shorter, opener)["input_ids"][0].tolist()

                _, renderer, kept = shortened(adapter, chat, ids_of, room - len(turn.opening))
                limit = min(len(chat.codec.row(renderer, kept, None).ids) + len(turn.opening), len(turn) - 1)

    def _chat_of(self, turn: PendingTurn) -> BoundChat:
        """The messages that are in the turn's prompt."""
        renderers, shown = self._rollout.renderer, turn.prompt.shown
        if shown is None:
            shown = renderers.writable(
                turn.before[:-1] if turn.choice.continue_final_message else turn.before + turn.asked
            )
        chat = BoundChat(self._rollout.codec, renderers.checked, shown)
        complete = with_media(adapter_for(self.processor), chat, None, load_audio_from_video=False)
        return complete._replace(renderer=renderers.lenient)

    def _inputs(self, chat: BoundChat, opener: Opener, turn: PendingTurn | None = None) -> "BatchFeature":
        """With a `turn`, they keep its sampled ids, and end with its opening."""
        adapter = adapter_for(self.processor)
        rendered, encoded = render(adapter, chat, None), []

        def encode(asked: TokenizerCall) -> Any:
            [row] = rows_of(adapter, [rendered], asked.texts, asked.options)
            if turn is not None:
                start, canonical = row.added[0], chat.codec.encoder.encode(rendered.text)
                control_ids = chat.codec.control_tokens.values()
                own = with_expansions(turn.prompt.ids(), canonical, row.ids[start:], control_ids, adapter.media_ids)
                row.ids[start:] = own + turn.opening
            encoded.append(row)
            return packed(
                adapter,
                [row],
                OutputOptions(return_tensors=asked.options.get("return_tensors")),
                limit=None,
                is_batch=True,
            )

        inputs = run_processor(adapter, [rendered], _CALL, opener, encode)
        if not encoded:
            raise unsupported(type(self.processor), "it encodes a chat piece by piece, so sampled ids cannot be kept")
        return inputs


def resume_chat(
    processor: "ProcessorMixin", state: Mapping[str, Any], model: "PreTrainedModel | None"
) -> MediaConversation:
    tokenizer = adapter_for(processor).tokenizer
    saved = snapshot_of(state, tokenizer)
    return _restored(MediaConversation, processor, model, source_of(tokenizer, saved), saved)


def _restored(
    kind: type[MediaConversation],
    processor: "ProcessorMixin",
    model: "PreTrainedModel | None",
    source: str,
    saved: Snapshot,
) -> MediaConversation:
    chat = object.__new__(kind)
    chat.processor = processor
    chat._restore(adapter_for(processor).tokenizer, model, source, saved)
    return chat
