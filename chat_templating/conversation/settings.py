"""What a conversation is started with, apart from its messages."""

from datetime import datetime
from difflib import get_close_matches
from functools import cache
from typing import Annotated

import msgspec

from chat_templating.errors import ChatTemplateError
from chat_templating.messages import Json


class ChatSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Plain data, as a state stores it. The tokenizer's defaults are already applied."""

    tools: list[Json] | None
    documents: list[object] | None
    variables: Json
    # Only if the caller chose one.
    chat_template: str | None
    keep_history: bool
    max_length: Annotated[int, msgspec.Meta(ge=1)] | None
    allow_dropped: bool
    sanitize_control_tokens: bool
    rearrange: bool
    now: datetime | None


def refuse_misplaced_option(name: str) -> None:
    """For a keyword that the template does not read."""
    if get_close_matches(name, ["keep_history"], cutoff=0.85):
        raise ChatTemplateError(f"Unknown argument {name!r}. Did you mean 'keep_history'?")
    if name in ("tool_choice", "continue_final_message"):
        raise ChatTemplateError(f"{name} is for one turn. Pass it to send() or prompt_ids().")
    if name in _generation_options():
        raise ChatTemplateError(f"{name} is an option of generate(), not a template variable. Pass it to send().")


@cache
def _generation_options() -> frozenset[str]:
    from transformers import GenerationConfig

    return frozenset(vars(GenerationConfig()))
