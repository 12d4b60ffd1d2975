"""The input beside the messages: tools, documents and the caller's variables."""

from collections.abc import Sequence
from typing import Any

from chat_templating.messages.plain import collect_strings
from chat_templating.template.checks.control import ControlGuard
from chat_templating.template.documents import adapt_documents, main_texts
from chat_templating.template.profile import Profile
from chat_templating.template.tools import adapt_tools


class Extras:
    __slots__ = ("is_suspect", "needed", "texts", "to_trace", "variables")

    def __init__(
        self,
        tools: Sequence[Any],
        serialized_tools: bytes | None,
        documents: Sequence[Any],
        options: dict[str, Any],
        profile: Profile,
        guard: ControlGuard | None,
    ) -> None:
        self.variables = profile.empty | options
        # What must reach the output.
        self.needed: list[Any] = []
        # Their text, as far as it may hold a control token.
        self.texts: list[str] = []
        self.to_trace = ["tools", "documents"]
        self.is_suspect = False
        if tools:
            self.variables["tools"] = adapt_tools(tools, profile, serialized_tools)
            self.needed += self.variables["tools"]
        if documents:
            self.variables["documents"] = adapt_documents(documents)
            self.needed += [text for document in self.variables["documents"] for text in main_texts(document)]
        if guard is None:
            return
        # Serialized tools hold their text as it is, so one look there mostly saves the walk.
        if tools and (not serialized_tools or guard.may_concern(serialized_tools.decode(errors="replace"))):
            collect_strings(self.variables["tools"], self.texts)
        if documents:
            collect_strings(self.variables["documents"], self.texts)
        for name, value in options.items():
            # A variable that is one token, and nothing else, is there to choose that token.
            if not name.endswith("_token") and not (isinstance(value, str) and value.strip() in guard.tokens):
                self._screen_variable(name, value, guard)
        self.is_suspect = bool(self.texts) and guard.suspects(self.texts, False)

    def _screen_variable(self, name: str, value: Any, guard: ControlGuard) -> None:
        strings: list[str] = []
        collect_strings(value, strings)
        if guard.suspects(strings, False):
            self.texts += strings
            self.to_trace.append(name)
