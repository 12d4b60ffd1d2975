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
from chat_templating.template.extras import ToolsAndDocuments
from chat_templating.template.inputs import Inputs
from chat_templating.template.options import DEFAULT_OPTIONS, RenderOptions, check_options, read_variables
from chat_templating.template.renderer import Renderer
from chat_templating.template.settings import Settings

_MAX_KEPT = 1024
_MAX_SEEN = 8192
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
        unnormalized: Collection[str] = (),
    ) -> None:
        """`declared` is the tokenizer's `chat_control_tokens`. It finds its `unnormalized` added tokens first."""
        self._unnormalized = unnormalized
        self._template, self._special_tokens, self._escaper = template, special_tokens, escaper
        self._token_variables = {
            name: token for name, token in special_tokens.items() if name in template.variables or name == "eos_token"
        }
        self._control_tokens, self._declared = frozenset(control_tokens), declared
        # Renderers, and the settings and tools that they are made of.
        self._kept: dict[tuple[Any, ...], Any] = {}
        self._bytes = 0
        self._seen_tools: set[int] = set()
        # The latest renderer that was found, after what it is for. Comparing tools is quicker than hashing them.
        self._latest: tuple[RenderOptions | None, bytes | None, str, Any] = (None, None, "", None)

    @cached_property
    def _guard(self) -> ControlGuard:
        template, tokens = self._template, self._control_tokens
        turn_format = template.turn_format_under(self._token_variables, tokens)
        rules = TokenRules(template.program, template.profile, turn_format, self._special_tokens, self._declared)
        initials = {token[0] for token in tokens}
        rivals = [token for token in self._unnormalized if token not in tokens and not initials.isdisjoint(token[1:])]
        return ControlGuard(tokens, self._escaper, template.profile, rules, rivals)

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
        latest_options, latest_tools, latest_path, renderer = self._latest
        is_alike = options is latest_options and of_tools == latest_tools and tools_path is latest_path
        if is_alike and documents is None and not variables:
            return renderer
        of_variables = "" if not variables else repr(variables) if collect_strings(variables, []) else None
        if type(options.continue_final_message) is not bool or options.now is not None:
            check_options(options)
        key = (of_tools, tools_path, of_variables, options)
        if documents is None and (renderer := self._kept.get(key)):
            if not variables:
                self._latest = (options, of_tools, tools_path, renderer)
            return renderer
        settings = self._settings(options, variables or {}, of_variables)
        keeps = documents is None and of_tools is not None and (tools is None or self._came_before(of_tools))
        renderer = Renderer(settings, self._extras(settings, tools, tools_path, of_tools, documents, keeps))
        if keeps and options.now is None and of_variables is not None:
            self._keep(key, renderer, 0)
        return renderer

    def _came_before(self, of_tools: bytes) -> bool:
        """Many tools are sent only once. Keeping them would cost more than reading them does."""
        digest = hash(of_tools)
        if digest in self._seen_tools:
            return True
        if len(self._seen_tools) >= _MAX_SEEN:
            self._seen_tools.clear()
        self._seen_tools.add(digest)
        return False

    def _keep(self, key: tuple[Any, ...], value: Any, size: int) -> None:
        self._bytes += size
        if self._bytes > _MAX_BYTES or len(self._kept) >= _MAX_KEPT:
            self._kept, self._bytes = {}, size
        self._kept[key] = value

    def _settings(self, options: RenderOptions, variables: dict[str, Any], of_variables: str | None) -> Settings:
        key = (of_variables, options)
        if settings := self._kept.get(key):
            return settings
        check_options(options)
        if options.locked:
            self._refuse_other_tokens(variables)
        variables = self._token_variables | read_variables(variables, self._template.variables)
        guard = self._guard if options.sanitize_control_tokens else self._idle_guard
        settings = Settings(self._template, options, variables, guard, self._special_tokens, self._control_tokens)
        if of_variables is not None:
            self._keep(key, settings, len(of_variables))
        return settings

    def _extras(
        self, settings: Settings, tools: Any, path: str, of_tools: bytes | None, documents: Any, keeps: bool
    ) -> ToolsAndDocuments:
        """Renderers with equal tools share them, and so the text that the template made of them."""
        key = (of_tools, path, settings.profile, settings.guard, "tools")
        if keeps and (extras := self._kept.get(key)):
            return extras
        extras = ToolsAndDocuments()
        if tools is not None:
            extras.add_tools(settings, tools, path, of_tools)
        if documents is not None:
            extras.add_documents(settings, documents)
        if keeps:
            self._keep(key, extras, len(of_tools or b""))
        return extras

    def _refuse_other_tokens(self, variables: dict[str, Any]) -> None:
        for name in variables.keys() & {"bos_token", "eos_token", *self._special_tokens}:
            if variables[name] != self._special_tokens.get(name):
                raise ChatTemplateError(f"This tokenizer is locked, so a call cannot set its special token `{name}`.")
