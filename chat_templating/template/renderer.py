"""One call's settings, and the way from its messages to checked text."""

from functools import cached_property
from typing import Any

from chat_templating.engine import Run
from chat_templating.messages import Message
from chat_templating.messages.plain import unshared
from chat_templating.template.checks.control import Exposure
from chat_templating.template.checks.dropped import dropped_error, is_reasoning, lost_reasoning_error
from chat_templating.template.checks.proof import proves_written
from chat_templating.template.continuation import Continuer
from chat_templating.template.extras import ToolsAndDocuments
from chat_templating.template.fitting import FittedChat
from chat_templating.template.fitting.stand_ins import restore, restoring_edits
from chat_templating.template.history import ReplyWriter, with_final_stop
from chat_templating.template.mask_lane import locate, locate_blocks
from chat_templating.template.masks import LearnedText
from chat_templating.template.profile import Profile, TurnFormat, TurnOrder
from chat_templating.template.profile.probes import TEXT
from chat_templating.template.runner import Runner
from chat_templating.template.settings import Settings
from chat_templating.template.spans import Range, Rendering
from chat_templating.template.tracing import TracingRunner
from chat_templating.template.turns import Turn, find_turns

# Looking up a member of an enum takes longer than most calls do.
_MARKER = Exposure.MARKER


class Renderer:
    """It holds no state of any chat, so it serves a whole batch, and any number of threads.

    A `conversation` is anything that `read_messages` takes.
    """

    def __init__(self, settings: Settings, extras: ToolsAndDocuments) -> None:
        self._settings, self._extras, self._guard = settings, extras, settings.guard
        self.options, self.prefill, self.text_type = settings.options, settings.prefill, settings.text_type
        self._fitter = settings.fitter_with_tools if extras.tools else settings.fitter
        self._runner = Runner(settings, extras.variables)
        # That of the variables, tools and documents.
        self._exposure = max(settings.exposure, extras.exposure)

    def allowing_drops(self) -> "Renderer":
        return Renderer(self._settings.allowing_drops, self._extras)

    @property
    def is_prompt(self) -> bool:
        return self._settings.is_prompt

    @property
    def profile(self) -> Profile:
        return self._settings.profile

    @property
    def turn_format(self) -> TurnFormat:
        return self._settings.turn_format

    @property
    def turn_order(self) -> TurnOrder:
        return self._fitter.order

    @cached_property
    def _tracing(self) -> TracingRunner:
        return TracingRunner(self._runner, self._settings, self._extras)

    @cached_property
    def _continuer(self) -> Continuer:
        return Continuer(self.prefill, self._runner, self._tracing, self.turn_format, self.profile.literals)

    def read(self, conversation: Any) -> list[Message]:
        """The typed messages, which `text` and `trace` take too."""
        return self._fitter.read(conversation, self._extras.tools)

    def text(self, conversation: Any) -> str:
        chat, exposure = self._prepare(conversation, needs_sources=False)
        if run := self._plain_run(chat, exposure):
            text = restore(run.text, chat.verbatim) if chat.has_stand_ins else run.text
            if not chat.escaped:
                return self._guard.escape_look_alikes(text) if self._guard.mark in text else text
            if self._guard.escapes_survived(text, chat.escaped):
                return text
        if chat.lacks_sources:
            chat, exposure = self._prepare(conversation)
        return self._trace(chat, exposure, with_extras=False).text

    def text_and_learned(self, conversation: Any, train_on: str) -> tuple[str, list[Range]]:
        """What `trace` and `learned` give, without tracing where that can be spared."""
        chat, exposure = self._prepare(conversation)
        rendering = self._locate(chat, exposure, train_on) or self._trace(chat, exposure, with_extras=False)
        return rendering.text, self.learned(rendering, train_on)

    def _locate(self, chat: FittedChat, exposure: Exposure, train_on: str) -> Rendering | None:
        """A rendering from a plain run, with as much of what tracing gives as `learned` needs."""
        settings = self._settings
        if chat.sources or chat.escaped or self.prefill or chat.reasoning_markers or exposure is _MARKER:
            return None
        # Where a turn is not learned although it is marked, spans are needed to find it.
        if settings.is_marked and (train_on != "assistant" or chat.split_turns or not settings.has_plain_blocks):
            return None
        backoff = settings.backoff_with_calls if chat.call_count else settings.backoff
        if not backoff.may_try():
            return None
        run = self._plain_run(chat, exposure)
        rendering = None
        if run is not None:
            rendering = locate_blocks(run, chat) if settings.is_marked else locate(run, chat)
        backoff.note(rendering is not None)
        if rendering is not None and chat.has_stand_ins:
            rendering = rendering.edited(list(restoring_edits(rendering.text, chat.verbatim)))
        return None if rendering is None or self._guard.mark in rendering.text else rendering

    def _prepare(self, conversation: Any, needs_sources: bool = True) -> tuple[FittedChat, Exposure]:
        """The fitted chat with its typed tokens escaped, and how exposed the prompt still is."""
        chat = self._fitter.fit(conversation, self._extras.tools, needs_sources)
        if self._extras.has_stand_ins:
            chat.has_stand_ins = True
        exposure = self._guard.exposure(chat.texts)
        if exposure is _MARKER:
            exposure = self._guard.protect(chat, may_escape=self._exposure is not _MARKER)
        return chat, max(exposure, self._exposure) if self._exposure else exposure

    def _plain_run(self, chat: FittedChat, exposure: Exposure) -> Run | None:
        """A run on untraced input, or None where only tracing can tell whether its text is right."""
        if exposure is _MARKER or chat.has_invented_role or self._settings.adds_to_replies:
            return None
        needed = chat.needed
        if self.prefill:
            run = self._continuer.run_plainly(chat)
            if run is None:
                return None
            needed = needed[:-1]
        else:
            run = self._runner.run(chat, chat.messages)
        extras = self._extras.needed.left_to_prove(run)
        if proves_written(run, needed, extras) or (not self.prefill and self._only_skips_blanks(chat, run, extras)):
            # A template that takes text out of the middle can join two halves of a token.
            return None if exposure and run.rewrote else run
        return run if self.options.allow_dropped and not exposure and not self.prefill else None

    def _only_skips_blanks(self, chat: FittedChat, run: Run, extras: list[Any]) -> bool:
        """Whether all is written but empty messages, which the template would write if they had text."""
        blank = {id(text) for text in chat.needed if isinstance(text, str) and not text}
        if not blank or not proves_written(run, [item for item in chat.needed if id(item) not in blank], extras):
            return False
        turns = [turn for turn, message in enumerate(chat.messages) if id(message.get("content")) in blank]
        speaking = chat.messages.copy()
        for turn in turns:
            speaking[turn] = speaking[turn] | {"content": unshared(TEXT)}
        stand_ins = [speaking[turn]["content"] for turn in turns]
        return len(turns) == len(blank) and proves_written(self._runner.run(chat, speaking), stand_ins, [])

    def trace(self, conversation: Any, with_extras: bool = False) -> Rendering:
        """Spans for tools and documents are certain only `with_extras`."""
        return self._trace(*self._prepare(conversation), with_extras)

    def _trace(self, chat: FittedChat, exposure: Exposure, with_extras: bool) -> Rendering:
        if self.prefill:
            with_extras = with_extras or "documents" in self._extras.variables
            rendering = self._continuer.trace(chat, with_extras, self.options.allow_dropped)
        else:
            rendering, losses = self._tracing.trace(chat, with_extras)
            if losses and (self.options.keep_history or self.options.write_reasoning):
                losses = [loss for loss in losses if not is_reasoning(loss, chat)]
            if losses:
                raise dropped_error(losses, chat)
        rendering = self._restored(rendering)
        if self._settings.adds_to_replies:
            rendering = self._with_whole_replies(rendering)
        if chat.unescaped is not None and not self._guard.escapes_survived(rendering.text, chat.escaped):
            return self._trace(chat.unescaped, Exposure.MARKER, with_extras)
        if exposure or chat.has_invented_role or self._guard.mark in rendering.text:
            return self._guard.escape_rendering(rendering, trusts_variables=not self.options.locked)
        return rendering

    def _restored(self, rendering: Rendering) -> Rendering:
        return rendering.restored() if rendering.chat.has_stand_ins else rendering

    def _with_whole_replies(self, rendering: Rendering) -> Rendering:
        """Adds what the model generated and the template leaves out."""
        options, chat = self.options, rendering.chat
        last = len(chat.messages) - 1
        if options.keep_history or (options.write_reasoning and last in rendering.unwritten_reasoning()):
            lenient = TracingRunner(self._runner, self._settings.allowing_drops, self._extras)

            def as_final(turn: int) -> Rendering:
                shorter = chat.with_messages(chat.messages[: turn + 1])
                return self._restored(lenient.trace(shorter, with_extras=False, add_generation_prompt=False).rendering)

            writer = ReplyWriter(as_final, self.turn_format, self.profile.reasoning)
            if options.keep_history:
                turns = range(last) if self.prefill else range(last + 1)
            else:
                turns = range(last, last + 1)
            rendering = writer.as_generated(rendering, turns, bool(self.prefill))
            if not options.allow_dropped and (origin := rendering.unwritten_reasoning().get(last)):
                raise lost_reasoning_error(origin, options.keep_history)
        return with_final_stop(rendering, self.turn_format) if options.write_stop and not self.is_prompt else rendering

    def turns(self, rendering: Rendering) -> list[Turn]:
        """What a model would write of `rendering`, for each reply, whether it is learned or not."""
        return find_turns(rendering, self.turn_format, bool(self.prefill))

    def learned(self, rendering: Rendering, train_on: str) -> list[Range]:
        """The ranges of the text that are learned, in order."""
        learned = LearnedText(rendering, train_on)
        if not self.options.allow_dropped:
            for turn, origin in rendering.unwritten_reasoning().items():
                if learned.includes_turn(turn):
                    raise lost_reasoning_error(origin, self.options.keep_history)
        marked = rendering.generated if self._settings.is_marked else None
        return learned.ranges(self._settings.turn_format, marked, bool(self.prefill))
