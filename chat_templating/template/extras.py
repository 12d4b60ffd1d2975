"""The input beside the messages: tools, documents and the caller's variables."""

from collections.abc import Sequence
from typing import Any

from chat_templating.engine import frozen
from chat_templating.errors import DroppedInputError
from chat_templating.messages import Tool, as_list, read_tools
from chat_templating.messages.plain import collect_strings
from chat_templating.template.checks.control import ControlGuard, Exposure
from chat_templating.template.checks.dropped import WAYS_OUT
from chat_templating.template.compiled import CompiledTemplate
from chat_templating.template.fitting.documents import fit_documents, main_texts
from chat_templating.template.fitting.schemas import SchemaFitter
from chat_templating.template.fitting.variables import fit_switches
from chat_templating.template.options import RenderOptions

# The byte that starts a float in MessagePack. Where it is absent, so are floats.
_FLOAT = 0xCB


class Extras:
    tools: Sequence[Tool] = ()
    has_hidden_text = False
    exposure = Exposure.NONE

    def __init__(
        self,
        template: CompiledTemplate,
        options: RenderOptions,
        guard: ControlGuard,
        settings: dict[str, Any],
        special_tokens: dict[str, str],
    ) -> None:
        """`settings` are the special tokens and the caller's variables."""
        self._template, self._options, self._guard = template, options, guard
        self.profile = template.profile_under(settings)
        self.settings = settings = fit_switches(settings, self.profile)
        # All that the template is given, but the messages.
        self.variables = self.profile.empty | settings | {"add_generation_prompt": options.add_generation_prompt}
        # What must reach the prompt.
        self.needed: list[Any] = []
        # The variables whose text is the caller's, and may hold a control token.
        self.to_trace = ["tools", "documents"]
        for name, value in settings.items():
            if name not in special_tokens and (options.locked or not self._chooses_a_token(name, value)):
                self._screen_variable(name, value)

    def _chooses_a_token(self, name: str, value: Any) -> bool:
        return name.endswith("_token") or (isinstance(value, str) and value.strip() in self._guard.tokens)

    def _screen_variable(self, name: str, value: Any) -> None:
        if self._screen(value):
            self.to_trace.append(name)

    def _screen(self, value: Any) -> Exposure:
        texts: list[str] = []
        collect_strings(value, texts)
        exposure = self._guard.exposure(texts)
        if any(self._guard.escaper.mark in text for text in texts):
            exposure = Exposure.MARKER
        self.exposure = max(self.exposure, exposure)
        return exposure

    def add_tools(self, tools: Any, path: str, serialized: bytes | None) -> None:
        """`serialized` is `serialize(tools)`."""
        if tools is None:
            return
        self.tools = read_tools(tools, path)
        if not self.tools:
            return
        fitter, has_floats = SchemaFitter(self.profile), serialized is None or _FLOAT in serialized
        fitted = self.variables["tools"] = [frozen(fitter.fit(tool), has_floats) for tool in self.tools]
        self.needed += fitted
        self.needed += fitter.needed
        self.has_hidden_text = fitter.has_hidden_text
        # Serialized tools hold their text as it is, so one look there mostly saves the walk.
        if not serialized or self._guard.may_concern(serialized.decode(errors="replace")):
            self._screen(fitted)

    def add_documents(self, documents: Any) -> None:
        if documents is None or not (documents := as_list(documents, "documents")):
            return
        if "documents" not in self._template.variables and not self._options.allow_dropped:
            raise DroppedInputError(f"The template reads no documents, so it leaves out documents[0]. {WAYS_OUT}")
        fitted = self.variables["documents"] = fit_documents(documents)
        self.needed += [text for document in fitted for text in main_texts(document)]
        self._screen(fitted)
