"""A traced render, and what it shows to be missing."""

import json
from typing import Any, NamedTuple

from chat_templating.engine import Run
from chat_templating.template.checks.dropped import Loss, silent_turns
from chat_templating.template.checks.proof import proves_written
from chat_templating.template.checks.scalars import unwritten_scalars
from chat_templating.template.extras import ToolsAndDocuments
from chat_templating.template.fitting import FittedChat
from chat_templating.template.profile.probes import TEXT, TemplateMessage, text_part
from chat_templating.template.runner import Runner
from chat_templating.template.settings import Settings
from chat_templating.template.spans import Origin, Rendering
from chat_templating.template.tracer import Tracer

# Each media part that is checked costs a render, so in a long chat only this many at each end are.
_MEDIA_CHECKED = 16


class Trace(NamedTuple):
    rendering: Rendering
    losses: list[Loss]


class _TracedRun(NamedTuple):
    rendering: Rendering
    run: Run
    # The copies that it was given.
    messages: list[TemplateMessage]


class TracingRunner:
    def __init__(self, runner: Runner, settings: Settings, extras: ToolsAndDocuments) -> None:
        self._runner, self._settings, self._extras = runner, settings, extras
        self._tool_paths = [tool.path for tool in extras.tools]
        self._is_exposed = bool(settings.exposure or extras.exposure)

    def trace(self, chat: FittedChat, with_extras: bool, add_generation_prompt: bool | None = None) -> Trace:
        extras, variables = self._extras, self._runner.variables
        if add_generation_prompt is not None:
            variables = variables | {"add_generation_prompt": add_generation_prompt}
        chat.tool_paths = self._tool_paths
        # Tracing tools costs more than tracing most chats, so it waits for a reason.
        with_extras = with_extras or self._is_exposed
        rendering, run, copies = self._spans(chat, variables, with_extras)
        if self._settings.options.allow_dropped:
            return Trace(rendering, [])
        if extras.needed.values and not with_extras and not proves_written(run, [], extras.needed.left_to_prove(run)):
            rendering, run, copies = self._spans(chat, variables, with_extras=True)
        losses = list(self._settings.template.drop_finder.find(rendering, variables))
        if silent := silent_turns(rendering):
            losses += self._unwritten(chat, variables, silent)
        if len(rendering.origins) > len(chat.messages):
            for scalar in unwritten_scalars(run, copies, lambda other: str(self._runner.attempt(other, variables))):
                text = json.dumps(scalar.value)
                losses.append(Loss(Origin(chat, scalar.turn, "tool_calls", scalar.keys, text), text))
        if chat.media:
            losses += self._unseen_media(chat, variables, run.text)
        return Trace(rendering, losses)

    def _spans(self, chat: FittedChat, variables: dict[str, Any], with_extras: bool) -> _TracedRun:
        tracer = Tracer(chat)
        messages = tracer.messages()
        if with_extras:
            names = [*self._extras.variables, *self._settings.exposed]
            variables = variables | {name: tracer.value(variables[name], None, name) for name in names}
        run = self._runner.run(chat, messages, variables)
        return _TracedRun(Rendering.of(run, chat, tracer.origins), run, messages)

    def _unwritten(self, chat: FittedChat, variables: dict[str, Any], silent: list[int]) -> list[Loss]:
        """Those of the `silent` turns that the template would leave out even if they had text."""
        speaking = chat.with_messages(chat.messages.copy())
        speaking.pieces = None
        for turn in silent:
            content = self._settings.profile.content(chat.role(turn), TEXT)
            speaking.messages[turn] = chat.messages[turn] | {"content": content}
        heard = {span.origin.turn for span in self._spans(speaking, variables, with_extras=False).rendering.spans}
        return [Loss(Origin(chat, turn, "content", (), ""), "") for turn in silent if turn not in heard]

    def _unseen_media(self, chat: FittedChat, variables: dict[str, Any], text: str) -> list[Loss]:
        """An image writes no text of its own, so it is in the prompt if the prompt differs without it."""
        messages = chat.messages
        places = [place for place in chat.media or () if place[0] < len(messages)]
        losses = []
        for turn, at in dict.fromkeys(places[:_MEDIA_CHECKED] + places[-_MEDIA_CHECKED:]):
            parts, without = messages[turn]["content"], messages.copy()
            without[turn] = messages[turn] | {"content": parts[:at] + parts[at + 1 :] or [text_part("")]}
            if self._runner.attempt(without, variables) == text:
                losses.append(Loss(Origin(chat, turn, "content", (at,), ""), str(parts[at].get("type"))))
        return losses
