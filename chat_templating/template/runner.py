"""Running a template on a fitted chat, and saying which message it fails on."""

from bisect import bisect_left
from time import monotonic
from typing import Any

from chat_templating.engine import Run
from chat_templating.errors import RenderError
from chat_templating.template.fitting import FittedChat
from chat_templating.template.profile.probes import TemplateMessage
from chat_templating.template.settings import Settings

_BLAME_SECONDS = 0.25
_BLAME_DEPTH = 8


class Runner:
    def __init__(self, settings: Settings, extras: dict[str, Any]) -> None:
        """`extras` are the variables for tools and documents."""
        self._template, self._program, self._now = settings.template, settings.template.program, settings.options.now
        self.variables = settings.variables | extras
        self._values = self._program.bind(self.variables)
        self._position = self._program.positions.get("messages")

    def run(self, chat: FittedChat, messages: list[TemplateMessage], traced: dict[str, Any] | None = None) -> Run:
        """A plain run on `messages`, which stand for those of `chat`. With `traced` variables, a traced one."""
        program = self._program
        values = self._values.copy() if traced is None else program.bind(traced)
        if self._position is not None:
            values[self._position] = messages
        if chat.has_usual_kinds and messages is chat.messages:
            program = self._template.usual_program or self._template.count_usual_run()
        try:
            return program.run_bound(values, traced is not None, self._now)
        except RenderError as error:
            raise self._blame(error, chat) from None

    def attempt(self, messages: list[TemplateMessage], variables: dict[str, Any]) -> str | RenderError:
        try:
            return self._program.run(variables | {"messages": messages}, now=self._now).text
        except RenderError as error:
            return error

    def _blame(self, error: RenderError, chat: FittedChat) -> RenderError:
        """Name the message from which on the template fails like this, if that can be found soon."""
        deadline, messages = monotonic() + _BLAME_SECONDS, chat.messages

        def outcome(kept: list[TemplateMessage]) -> str | RenderError:
            if monotonic() > deadline:
                raise error
            return self.attempt(kept, self.variables)

        def fails_alike(count: int) -> bool:
            return isinstance(other := outcome(messages[:count]), RenderError) and str(other) == str(error)

        turn = bisect_left(range(1, len(messages)), True, key=fails_alike)
        if turn and isinstance(outcome(messages[:turn]), RenderError):
            # Another complaint, as of a missing user, hid this one until here. The chat works without the cause.
            earlier = range(turn - 1, max(turn - _BLAME_DEPTH, -1), -1)
            turn = next(
                (at for at in earlier if isinstance(outcome(messages[:at] + messages[at + 1 : turn + 1]), str)), turn
            )
        return type(error)(f"{error}\n  It fails from {chat.path(turn)} (role {messages[turn]['role']!r}) on.")
