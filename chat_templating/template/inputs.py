"""What one call renders: a conversation, and what comes with it as arguments or in a request's body."""

from dataclasses import replace
from typing import Any, NamedTuple

from chat_templating.errors import ChatTemplateError
from chat_templating.messages import open_request
from chat_templating.template.options import RenderOptions


class Inputs(NamedTuple):
    conversation: Any
    options: RenderOptions
    variables: dict[str, Any]
    tools: Any = None
    documents: Any = None
    tools_path: str = "tools"

    def with_request_body(self) -> "Inputs":
        """With the tools, documents, variables and flags of the conversation, if that is a whole request."""
        if type(self.conversation) is list:
            return self
        request, options = open_request(self.conversation), self.options
        if not (options.add_generation_prompt or options.continue_final_message):
            continues = request.continue_final_message or False
            starts = bool(request.add_generation_prompt)
            if continues or starts:
                options = options._replace(add_generation_prompt=starts, continue_final_message=continues)
        is_plain_list = request.system is None and request.items_path == "messages" and type(request.items) is list
        return Inputs(
            request.items if is_plain_list else request,
            options,
            request.variables | self.variables if request.variables else self.variables,
            _only_one("tools", self.tools, request.tools),
            _only_one("documents", self.documents, request.documents),
            request.tools_path,
        )

    def with_system_message(self) -> "Inputs":
        """With the variable `system` as the conversation's system message."""
        variables, request = dict(self.variables), open_request(self.conversation)
        system = _only_one("system", variables.pop("system") or None, request.system)
        path = "system" if request.system is None else request.system_path
        return self._replace(conversation=replace(request, system=system, system_path=path), variables=variables)


def _only_one(name: str, argument: Any, in_body: Any) -> Any:
    if in_body is None or argument is in_body:
        return argument
    if argument is not None and argument != [] and argument != in_body:
        raise ChatTemplateError(f"`{name}` is given both as an argument and in the request. Keep one of them.")
    return in_body
