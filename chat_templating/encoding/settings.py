"""A tokenizer's own defaults for a call's options, and what a locked one refuses."""

from datetime import datetime
from typing import Any

from chat_templating.template.options import RenderOptions


def options_for(
    tokenizer: Any,
    *,
    add_generation_prompt: bool = False,
    continue_final_message: bool | str = False,
    allow_dropped: bool | None = None,
    sanitize_control_tokens: bool | None = None,
    rearrange: bool | None = None,
    keep_history: bool = False,
    now: datetime | None = None,
) -> RenderOptions:
    """The options of one call. Those that are None are the tokenizer's."""
    return RenderOptions(
        add_generation_prompt=add_generation_prompt,
        continue_final_message=continue_final_message,
        allow_dropped=getattr(tokenizer, "allow_dropped", False) if allow_dropped is None else allow_dropped,
        sanitize_control_tokens=sanitize_control_tokens is None or sanitize_control_tokens,
        rearrange=getattr(tokenizer, "rearrange", True) if rearrange is None else rearrange,
        keep_history=keep_history,
        now=now,
    )
