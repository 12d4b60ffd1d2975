"""Callers repeat their settings and tools from call to call, so what was worked out for them is kept."""

from collections.abc import Collection
from datetime import datetime
from typing import TYPE_CHECKING, Any

from chat_templating.messages.plain import collect_strings
from chat_templating.template.control import ControlGuard
from chat_templating.template.prefill import field_to_continue
from chat_templating.template.request import Request
from chat_templating.template.tools import serialize

if TYPE_CHECKING:
    from chat_templating.template.chat_template import ChatTemplate

_MAX_REQUESTS = 512
_MAX_BYTES = 1 << 20


class RequestCache:
    """The keys hold the whole content of the tools and variables, so one changed in place is never stale."""

    def __init__(
        self, template: "ChatTemplate", special_tokens: dict[str, str], control_tokens: Collection[str]
    ) -> None:
        self._template = template
        self._tokens = {
            name: token for name, token in special_tokens.items() if name in template.variables or name == "eos_token"
        }
        self._guard = ControlGuard(control_tokens, template.literals, template.profile.result_markers)
        self._kept: dict[tuple[Any, ...], Request] = {}
        self._bytes = 0

    def request(
        self,
        variables: dict[str, Any] | None = None,
        tools: Any = None,
        documents: Any = None,
        add_generation_prompt: bool = False,
        continue_final_message: bool | str = False,
        allow_dropped: bool = False,
        sanitize: bool = True,
        now: datetime | None = None,
    ) -> Request:
        if type(continue_final_message) is not bool:
            continue_final_message = field_to_continue(continue_final_message)
        of_tools = b"" if tools is None else serialize(tools) if type(tools) is list else None
        of_variables = "" if not variables else repr(variables) if collect_strings(variables, []) else None
        key = (of_tools, of_variables, add_generation_prompt, continue_final_message, allow_dropped, sanitize)
        may_keep = documents is None and now is None
        if may_keep and (request := self._kept.get(key)):
            return request
        request = Request(
            self._template,
            self._tokens | variables if variables else self._tokens,
            tools,
            documents,
            add_generation_prompt,
            continue_final_message,
            allow_dropped,
            self._guard if sanitize else None,
            now,
            of_tools,
        )
        if may_keep and of_tools is not None and of_variables is not None:
            size = len(of_tools) + len(of_variables)
            self._bytes += size
            if self._bytes > _MAX_BYTES or len(self._kept) >= _MAX_REQUESTS:
                self._kept, self._bytes = {}, size
            self._kept[key] = request
        return request
