"""Callers repeat their settings and tools from call to call, so what was worked out for them is kept."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from chat_templating.messages.plain import collect_strings
from chat_templating.template.checks.control import ControlGuard
from chat_templating.template.escaping import Escaper
from chat_templating.template.options import DEFAULT_OPTIONS, RenderOptions
from chat_templating.template.prefill import field_to_continue
from chat_templating.template.renderer import Renderer
from chat_templating.template.tools import serialize

if TYPE_CHECKING:
    from chat_templating.template.chat_template import ChatTemplate

_MAX_REQUESTS = 512
_MAX_BYTES = 1 << 20


class RendererCache:
    """The keys hold the whole content of the tools and variables, so one changed in place is never stale."""

    def __init__(
        self,
        template: "ChatTemplate",
        special_tokens: dict[str, str],
        control_tokens: Collection[str],
        escaper: Escaper,
    ) -> None:
        self._template = template
        self._tokens = {
            name: token for name, token in special_tokens.items() if name in template.variables or name == "eos_token"
        }
        self._guard = ControlGuard(control_tokens, template.literals, template.profile.result_markers, escaper)
        self._kept: dict[tuple[Any, ...], Renderer] = {}
        self._bytes = 0

    def renderer(
        self,
        options: RenderOptions = DEFAULT_OPTIONS,
        variables: dict[str, Any] | None = None,
        tools: Any = None,
        documents: Any = None,
    ) -> Renderer:
        field_to_continue(options.continue_final_message)
        of_tools = b"" if tools is None else serialize(tools) if type(tools) is list else None
        of_variables = "" if not variables else repr(variables) if collect_strings(variables, []) else None
        key = (of_tools, of_variables, options)
        may_keep = documents is None and options.now is None
        if may_keep and (renderer := self._kept.get(key)):
            return renderer
        renderer = Renderer(
            self._template,
            self._tokens | variables if variables else self._tokens,
            tools,
            documents,
            options.add_generation_prompt,
            options.continue_final_message,
            options.allow_dropped,
            self._guard if options.sanitize_control_tokens else None,
            options.now,
            of_tools,
        )
        if may_keep and of_tools is not None and of_variables is not None:
            size = len(of_tools) + len(of_variables)
            self._bytes += size
            if self._bytes > _MAX_BYTES or len(self._kept) >= _MAX_REQUESTS:
                self._kept, self._bytes = {}, size
            self._kept[key] = renderer
        return renderer
