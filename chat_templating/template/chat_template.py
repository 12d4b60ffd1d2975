"""A compiled chat template, with what has been learned about it."""

import functools
from collections.abc import Callable
from datetime import datetime
from functools import cached_property
from typing import Any

from chat_templating.engine import Program
from chat_templating.errors import ChatTemplateError
from chat_templating.messages.plain import plain
from chat_templating.template.checks.control import ControlGuard
from chat_templating.template.checks.dropped import DropFinder
from chat_templating.template.escaping import Escaper
from chat_templating.template.options import RenderOptions, merged
from chat_templating.template.profile import Profile
from chat_templating.template.profile.turn_format import TurnFormat
from chat_templating.template.renderer import Renderer
from chat_templating.template.renderer_cache import RendererCache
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
        return self._renderer(tools, documents, **options).text(messages)

    def trace(self, messages: Any, tools: Any = None, documents: Any = None, **options: Any) -> Rendering:
        """As `render`, with the origin of each piece of text."""
        return self._renderer(tools, documents, **options).trace(messages, with_extras=True)

    def render_raw(self, now: datetime | None = None, **variables: Any) -> str:
        """What the template alone makes of its variables, with no adapting and no checks."""
        defaults = {"tools": None, "documents": None, "add_generation_prompt": False}
        return self.program.run(defaults | plain(variables), now=now).text

    def turn_format(self, **variables: Any) -> TurnFormat:
        """How the assistant's turns open and close under these variables."""
        return Renderer(self, variables).turn_format

    def _renderer(
        self,
        tools: Any,
        documents: Any,
        /,
        add_generation_prompt: bool = False,
        continue_final_message: bool | str = False,
        allow_dropped: bool = False,
        sanitize_control_tokens: bool | None = None,
        rearrange: bool = True,
        chat_template_kwargs: dict[str, Any] | None = None,
        now: datetime | None = None,
        **variables: Any,
    ) -> Renderer:
        if chat_template_kwargs:
            variables = merged(chat_template_kwargs, variables)
        sanitize = sanitize_control_tokens is None or sanitize_control_tokens
        options = RenderOptions(
            add_generation_prompt, continue_final_message, allow_dropped, sanitize, rearrange, now=now
        )
        return self._renderers.renderer(options, variables, tools, documents)

    @cached_property
    def profile(self) -> Profile:
        return Profile(self.program, {})

    @cached_property
    def drop_finder(self) -> DropFinder:
        return DropFinder(self.program.constants.separators, self.literals)

    @cached_property
    def _renderers(self) -> RendererCache:
        return RendererCache(self, {}, (), Escaper(()))

    def profile_under(self, variables: dict[str, Any]) -> Profile:
        """For a template that writes nothing unless it is given some variable of its own."""
        return self._remember(("profile", repr(variables)), lambda: Profile(self.program, variables))

    def turn_format_under(self, profile: Profile, variables: dict[str, Any], guard: ControlGuard | None) -> TurnFormat:
        def learn() -> TurnFormat:
            written = "\0".join(self.literals)
            return TurnFormat(
                profile, variables, [token for token in (guard.tokens if guard else ()) if token in written]
            )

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
