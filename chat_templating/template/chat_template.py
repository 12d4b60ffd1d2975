"""A compiled chat template, with what has been learned about it."""

import functools
from collections.abc import Callable
from datetime import datetime
from functools import cached_property
from typing import Any

from chat_templating.engine import Program
from chat_templating.errors import ChatTemplateError
from chat_templating.messages.plain import plain
from chat_templating.template.control import ControlGuard
from chat_templating.template.dropped import DropFinder
from chat_templating.template.frame import Frame
from chat_templating.template.options import merged
from chat_templating.template.profile import Profile
from chat_templating.template.request import Request
from chat_templating.template.request_cache import RequestCache
from chat_templating.template.spans import Rendering

_MAX_REMEMBERED = 64


class ChatTemplate:
    """Messages to text, adapted and checked, without a tokenizer.

    Special tokens are variables: `ChatTemplate(source).render(messages, eos_token="</s>")`.
    """

    def __init__(self, source: str) -> None:
        if not isinstance(source, str):
            raise ChatTemplateError(f"A chat template is Jinja source as a string, not a {type(source).__name__}.")
        self.source = source
        self.program = Program(source)
        # The names that the template reads, and its constant strings.
        self.variables = self.program.variables
        self.literals = frozenset(self.program.constants.literals)
        self.messages_position = self.program.position_of("messages")
        self._remembered: dict[Any, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.source,)

    def render(self, messages: Any, tools: Any = None, documents: Any = None, **options: Any) -> str:
        """The prompt's text.

        `options` are the template's variables, and `add_generation_prompt`, `continue_final_message`,
        `allow_dropped`, `sanitize_control_tokens`, `chat_template_kwargs` and `now` as in `apply_chat_template`.
        """
        return self._request(tools, documents, **options).text(messages)

    def trace(self, messages: Any, tools: Any = None, documents: Any = None, **options: Any) -> Rendering:
        """As `render`, with the origin of each piece of text."""
        return self._request(tools, documents, **options).trace(messages, with_extras=True)

    def render_raw(self, now: datetime | None = None, **variables: Any) -> str:
        """What the template alone makes of its variables, with no adapting and no checks."""
        defaults = {"tools": None, "documents": None, "add_generation_prompt": False}
        return self.program.run(defaults | plain(variables), now=now).text

    def frame(self, **variables: Any) -> Frame:
        """How the assistant's turns open and close under these variables."""
        return Request(self, variables).frame

    def _request(
        self,
        tools: Any,
        documents: Any,
        /,
        add_generation_prompt: bool = False,
        continue_final_message: bool | str = False,
        allow_dropped: bool = False,
        sanitize_control_tokens: bool | None = None,
        chat_template_kwargs: dict[str, Any] | None = None,
        now: datetime | None = None,
        **variables: Any,
    ) -> Request:
        if chat_template_kwargs:
            variables = merged(chat_template_kwargs, variables)
        sanitize = sanitize_control_tokens is None or sanitize_control_tokens
        return self._requests.request(
            variables, tools, documents, add_generation_prompt, continue_final_message, allow_dropped, sanitize, now
        )

    @cached_property
    def profile(self) -> Profile:
        return Profile(self.program, {})

    @cached_property
    def drop_finder(self) -> DropFinder:
        return DropFinder(self.program.constants.separators, self.literals)

    @cached_property
    def _requests(self) -> RequestCache:
        return RequestCache(self, {}, ())

    def profile_under(self, variables: dict[str, Any]) -> Profile:
        """For a template that writes nothing unless it is given some variable of its own."""
        return self._remember(("profile", repr(variables)), lambda: Profile(self.program, variables))

    def frame_under(self, profile: Profile, variables: dict[str, Any], guard: ControlGuard | None) -> Frame:
        def learn() -> Frame:
            written = "\0".join(self.literals)
            return Frame(profile, variables, [token for token in (guard.tokens if guard else ()) if token in written])

        return self._remember((guard, repr(variables)), learn)

    def _remember(self, key: Any, learn: Callable[[], Any]) -> Any:
        known = self._remembered.get(key)
        if known is None:
            if len(self._remembered) >= _MAX_REMEMBERED:
                self._remembered.clear()
            known = self._remembered[key] = learn()
        return known


# Tokenizers and calls with the same source share one compilation.
compile_template = functools.lru_cache(_MAX_REMEMBERED)(ChatTemplate)
