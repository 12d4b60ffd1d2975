"""The names that chat formats and data sets give to roles."""

from chat_templating.messages.keys import keys_of
from chat_templating.messages.request import open_request

STANDARD_ROLES = ("system", "user", "assistant", "tool")
# Roles of a message whose content is a call.
CALL_ROLES = ("function_call", "tool_call")

_ALIASES = {
    "developer": "system",
    "human": "user",
    **dict.fromkeys(("gpt", "bot", "chatbot", "model", "ai"), "assistant"),
    **dict.fromkeys(("function", "function_response", "ipython", "observation"), "tool"),
    **dict.fromkeys(("tool_output", "tool_response", "tool_result", "tool_results"), "tool"),
}
_ASSISTANTS_ITEMS = (*CALL_ROLES, "custom_tool_call", "reasoning", "AIMessageChunk")


def standard_role(role: str) -> str:
    """The standard role that `role` means, or `role` itself if it means none."""
    if role in STANDARD_ROLES:
        return role
    name = role.strip().lower()
    return name if name in STANDARD_ROLES else _ALIASES.get(name, role)


def assistant_spoke_last(given: object) -> bool:
    """For a conversation or a request as the caller gave it, in any dialect."""
    items = open_request(given).items
    if not items:
        return False
    last = items[-1]
    keys = {"role": last[0]} if isinstance(last, tuple) and last else keys_of(last) or {}
    if keys.get("type") == "constructor":
        keys = keys_of(keys.get("kwargs")) or {}
    speaker = str(keys.get("role") or keys.get("from") or keys.get("type"))
    return speaker in _ASSISTANTS_ITEMS or standard_role(speaker) == "assistant"
