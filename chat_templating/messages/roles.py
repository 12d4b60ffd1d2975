"""The names that chat formats and data sets give to roles."""

from collections.abc import Mapping, Sequence
from typing import Any

STANDARD_ROLES = ("system", "user", "assistant", "tool")

_ALIASES = {
    "developer": "system",
    "human": "user",
    **dict.fromkeys(("gpt", "bot", "chatbot", "model", "ai"), "assistant"),
    **dict.fromkeys(("function", "function_response", "ipython", "observation", "tool_results"), "tool"),
}


def standard_role(role: str) -> str:
    """The standard role that `role` means, or `role` itself if it means none."""
    if role in STANDARD_ROLES:
        return role
    name = role.strip().lower()
    return name if name in STANDARD_ROLES else _ALIASES.get(name, role)


def assistant_spoke_last(messages: Sequence[Any]) -> bool:
    """For messages as the caller gave them."""
    last = messages[-1] if len(messages) else None
    role = last.get("role", last.get("from")) if isinstance(last, Mapping) else getattr(last, "role", None)
    return standard_role(str(role)) == "assistant"
