"""`ChatTemplate`: messages to text without a tokenizer."""

import functools
import re
from datetime import datetime
from typing import Any

from chat_templating.messages.plain import plain
from chat_templating.template.compiled import MAX_REMEMBERED, CompiledTemplate
from chat_templating.template.escaping import Escaper
from chat_templating.template.inputs import Inputs
from chat_templating.template.options import RenderOptions, merged
from chat_templating.template.profile import TurnFormat
from chat_templating.template.renderer import Renderer
from chat_templating.template.renderer_cache import RendererCache
from chat_templating.template.spans import Rendering

# No ordinary text has this form, so it is a token wherever a template writes it.
_BARRED_MARKER = re.compile(r"<[|｜][^<>\s]{1,64}>|<[^<>\s]{1,64}[|｜]>")


class ChatTemplate(CompiledTemplate):
    """Messages to text, fitted and checked, without a tokenizer.

    Special tokens are variables: `ChatTemplate(source).render(messages, eos_token="</s>")`. With no vocabulary to ask,
    the control tokens are those, and the markers with which the template opens and ends its turns.
    """

    def render(self, messages: Any, tools: Any = None, documents: Any = None, **options: Any) -> str:
        """The prompt's text, for a list of messages or a whole request in any dialect.

        `options` are the template's variables, and `add_generation_prompt`, `continue_final_message`,
        `allow_dropped`, `sanitize_control_tokens`, `rearrange`, `keep_history`, `chat_template_kwargs`, `system` and
        `now` as in `apply_chat_template`.
        """
        renderer, conversation = self._bind(messages, tools, documents, **options)
        return renderer.text(conversation)

    def trace(self, messages: Any, tools: Any = None, documents: Any = None, **options: Any) -> Rendering:
        """As `render`, with the origin of each piece of text."""
        renderer, conversation = self._bind(messages, tools, documents, **options)
        return renderer.trace(conversation, with_extras=True)

    def render_raw(self, now: datetime | None = None, **variables: Any) -> str:
        """What the template alone makes of its variables, with no fitting and no checks."""
        defaults = {"tools": None, "documents": None, "add_generation_prompt": False}
        return self.program.run(defaults | plain(variables), now=now).text

    def turn_format(self, **variables: Any) -> TurnFormat:
        """How the assistant's turns open and close under these variables."""
        return self.renderer(**variables).turn_format

    def renderer(self, tools: Any = None, documents: Any = None, **options: Any) -> Renderer:
        """What renders chats under these arguments of `render`."""
        return self._bind([], tools, documents, **options)[0]

    def _bind(
        self,
        messages: Any,
        tools: Any,
        documents: Any,
        /,
        add_generation_prompt: bool = False,
        continue_final_message: bool | str = False,
        allow_dropped: bool = False,
        sanitize_control_tokens: bool | None = None,
        rearrange: bool = True,
        keep_history: bool = False,
        chat_template_kwargs: dict[str, Any] | None = None,
        now: datetime | None = None,
        **variables: Any,
    ) -> tuple[Renderer, Any]:
        if chat_template_kwargs:
            variables = merged(chat_template_kwargs, variables)
        options = RenderOptions(
            add_generation_prompt=add_generation_prompt,
            continue_final_message=continue_final_message,
            allow_dropped=allow_dropped,
            sanitize_control_tokens=sanitize_control_tokens is None or sanitize_control_tokens,
            rearrange=rearrange,
            keep_history=keep_history,
            now=now,
        )
        inputs = Inputs(messages, options, variables, tools, documents).with_request_body()
        return self.renderers_without_vocabulary(inputs.variables).bind(inputs)

    def renderers_without_vocabulary(self, variables: dict[str, Any]) -> RendererCache:
        """For the special tokens among `variables`."""
        special = {name: value for name, value in variables.items() if _is_token(name, value)}

        def build() -> RendererCache:
            turn_format = self.turn_format_under(special)
            markers = [*turn_format.units.markers(turn_format.structure), *(self.profile.result_markers or ())]
            markers += _BARRED_MARKER.findall("\0".join(self.literals))
            tokens = {token for token in (*special.values(), *markers) if len(token.strip()) > 1}
            return RendererCache(self, special, tokens, Escaper(tokens))

        return self.remember(("renderers", *special.items()), build)


def _is_token(name: object, value: object) -> bool:
    return isinstance(name, str) and name.endswith("_token") and type(value) is str


# Tokenizers and calls with the same source share one compilation.
compile_template = functools.lru_cache(MAX_REMEMBERED)(ChatTemplate)
