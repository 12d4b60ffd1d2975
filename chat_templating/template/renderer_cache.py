"""Callers repeat their settings and tools from call to call, so what was worked out for them is kept."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

from chat_templating.errors import ChatTemplateError
from chat_templating.messages.plain import collect_strings
from chat_templating.messages.tools import serialize
from chat_templating.template.checks.control import ControlGuard
from chat_templating.template.checks.token_rules import TokenRules
from chat_templating.template.compiled import CompiledTemplate
from chat_templating.template.escaping import Escaper
from chat_templating.template.extras import Extras
from chat_templating.template.inputs import Inputs
from chat_templating.template.options import DEFAULT_OPTIONS, RenderOptions, check_options, read_variables
from chat_templating.template.renderer import Renderer

_MAX_RENDERERS = 512
_MAX_BYTES = 1 << 20


class RendererCache:
    """The keys hold the whole content of the tools and variables, so one changed in place is never stale."""

    def __init__(
        self,
        template: CompiledTemplate,
        special_tokens: dict[str, str],
        control_tokens: Collection[str],
        escaper: Escaper,
        declared: Sequence[str] | None = None,
    ) -> None:
        """`declared` is the tokenizer's `chat_control_tokens`."""
        self._template, self._special_tokens, self._escaper = template, special_tokens, escaper
        self._token_variables = {
            name: token for name, token in special_tokens.items() if name in template.variables or name == "eos_token"
        }
        self._control_tokens, self._declared = frozenset(control_tokens), declared
        self._kept: dict[tuple[Any, ...], Renderer] = {}
        self._bytes = 0

    @cached_property
    def _guard(self) -> ControlGuard:
        template, tokens = self._template, self._control_tokens
        turn_format = template.turn_format_under(self._token_variables, tokens)
        rules = TokenRules(template.program, template.profile, turn_format, self._special_tokens, self._declared)
        return ControlGuard(tokens, self._escaper, template.profile, rules)

    @cached_property
    def _idle_guard(self) -> ControlGuard:
        """With `sanitize_control_tokens=False`."""
        return ControlGuard(frozenset(), self._escaper, self._template.profile, None)

    def bind(self, inputs: Inputs) -> tuple[Renderer, Any]:
        """The renderer for a call, and the conversation to give it."""
        if "system" in inputs.variables and not self._template.profile.writes_variable("system"):
            inputs = inputs.with_system_message()
        conversation, options, variables, tools, documents, tools_path = inputs
        return self.renderer(options, variables, tools, documents, tools_path), conversation

    def renderer(
        self,
        options: RenderOptions = DEFAULT_OPTIONS,
        variables: dict[str, Any] | None = None,
        tools: Any = None,
        documents: Any = None,
        tools_path: str = "tools",
    ) -> Renderer:
        of_tools = b"" if tools is None else serialize(tools) if type(tools) is list else None
        of_variables = "" if not variables else repr(variables) if collect_strings(variables, []) else None
        key = (of_tools, of_variables, options, tools_path)
        may_keep = documents is None and options.now is None
        if type(options.continue_final_message) is not bool:
            check_options(options)
        if may_keep and (renderer := self._kept.get(key)):
            return renderer
        check_options(options)
        template, guard = self._template, self._guard if options.sanitize_control_tokens else self._idle_guard
        if variables and options.locked:
            self._refuse_other_tokens(variables)
        settings = self._token_variables | read_variables(variables, template.variables) if variables else None
        extras = Extras(template, options, guard, settings or self._token_variables, self._special_tokens)
        extras.add_tools(tools, tools_path, of_tools)
        extras.add_documents(documents)
        renderer = Renderer(template, options, guard, extras, self._control_tokens)
        if may_keep and of_tools is not None and of_variables is not None:
            size = len(of_tools) + len(of_variables)
            self._bytes += size
            if self._bytes > _MAX_BYTES or len(self._kept) >= _MAX_RENDERERS:
                self._kept, self._bytes = {}, size
            self._kept[key] = renderer
        return renderer

    def _refuse_other_tokens(self, variables: dict[str, Any]) -> None:
        for name in variables.keys() & {"bos_token", "eos_token", *self._special_tokens}:
            if variables[name] != self._special_tokens.get(name):
                raise ChatTemplateError(f"This tokenizer is locked, so a call cannot set its special token `{name}`.")
