"""A call's options and variables, with all that follows from them alone."""

from functools import cached_property
from typing import Any

from chat_templating.template.checks.control import ControlGuard, Exposure
from chat_templating.template.compiled import CompiledTemplate
from chat_templating.template.fitting import Fitter
from chat_templating.template.fitting.variables import fit_switches
from chat_templating.template.mask_lane import Backoff
from chat_templating.template.options import RenderOptions, field_to_continue
from chat_templating.template.profile import TurnFormat
from chat_templating.template.prompt_text import OpenPromptText, PromptText


class Settings:
    def __init__(
        self,
        template: CompiledTemplate,
        options: RenderOptions,
        variables: dict[str, Any],
        guard: ControlGuard,
        special_tokens: dict[str, str],
        control_tokens: frozenset[str],
    ) -> None:
        """`variables` are the special tokens that the template reads, and the caller's own."""
        self.template, self.options, self.guard = template, options, guard
        self._special_tokens, self._control_tokens = special_tokens, control_tokens
        self.profile = template.profile_under(variables)
        self._variables = variables = fit_switches(variables, self.profile)
        # All that the template is given, but the messages, tools and documents.
        self.variables = self.profile.empty | variables | {"add_generation_prompt": options.add_generation_prompt}
        self.prefill = field_to_continue(options.continue_final_message)
        self.is_prompt = bool(options.add_generation_prompt or self.prefill)
        self.text_type = OpenPromptText if self.is_prompt else PromptText
        self.adds_to_replies = options.keep_history or options.write_reasoning or options.write_stop
        self.is_marked = template.program.constants.has_generation_blocks
        self.has_plain_blocks = template.program.has_plain_blocks
        self.backoff, self.backoff_with_calls = Backoff(), Backoff()
        exposures = {name: guard.exposure_of(value) for name, value in variables.items() if self._is_text(name, value)}
        # The variables that may bring a control token into the prompt.
        self.exposed = [name for name, exposure in exposures.items() if exposure]
        self.exposure = max(exposures.values(), default=Exposure.NONE)

    def _is_text(self, name: str, value: Any) -> bool:
        """A variable that is one token, or is named as one, is there to choose that token."""
        chooses_a_token = name.endswith("_token") or (isinstance(value, str) and value.strip() in self.guard.tokens)
        return name not in self._special_tokens and (self.options.locked or not chooses_a_token)

    @cached_property
    def allowing_drops(self) -> "Settings":
        options = self.options._replace(allow_dropped=True)
        return Settings(self.template, options, self._variables, self.guard, self._special_tokens, self._control_tokens)

    @cached_property
    def turn_format(self) -> TurnFormat:
        return self.template.turn_format_under(self._variables, self._control_tokens)

    @cached_property
    def fitter(self) -> Fitter:
        return Fitter(self.profile, self.template.turn_order_under(self._variables, has_tools=False), self.options)

    @cached_property
    def fitter_with_tools(self) -> Fitter:
        return Fitter(self.profile, self.template.turn_order_under(self._variables, has_tools=True), self.options)
