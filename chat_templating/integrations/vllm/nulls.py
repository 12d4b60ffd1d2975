"""vLLM gives a tool a null for its description or parameters if it has none, and most templates print that.

We read such a null as no value. So that the ids stay vLLM's, a stand-in takes its place while we render.
"""

import secrets
from collections.abc import Sequence

from chat_templating.messages import Json

_STAND_IN = f"x{secrets.token_hex(12)}"
_KEYS = ("description", "parameters")


def hide_nulls(tools: Sequence[Json]) -> list[Json] | None:
    """None if no tool has such a null."""
    changed, has_nulls = list(tools), False
    for at, tool in enumerate(tools):
        function = tool.get("function") if isinstance(tool, dict) else None
        if isinstance(function, dict) and (keys := [key for key in _KEYS if function.get(key, "") is None]):
            changed[at], has_nulls = tool | {"function": function | dict.fromkeys(keys, _STAND_IN)}, True
    return changed if has_nulls else None


def restore_nulls(text: str) -> str | None:
    """None if the template wrote a stand-in in another way than as JSON, where vLLM's prompt would say `None`."""
    restored = text.replace(f'"{_STAND_IN}"', "null")
    return None if _STAND_IN in restored else restored
