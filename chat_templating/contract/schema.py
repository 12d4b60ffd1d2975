"""The keys of a contract file."""

import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StrictInt

FORMAT_VERSION = 1


class Section(BaseModel):
    # A misspelt key must not switch its check off. YAML reads a short commit such as 1234567 as a number.
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, protected_namespaces=())


class Roles(Section):
    system: str | None
    user: str | None
    assistant: str | None


class SpecialTokens(Section):
    bos: str | None
    eos: str | None


class RecordedConversation(Section):
    name: str
    messages: list[dict[str, Any]] = Field(min_length=1)
    tools: list[dict[str, Any]] | None = None
    documents: list[dict[str, Any]] | None = None
    add_generation_prompt: bool
    text: str
    ids: list[StrictInt]


class Terms(Section):
    """The keys in the order of the file. Those with a default may be missing from a file typed by hand."""

    format_version: int | None = Field(default=None, ge=1, le=FORMAT_VERSION)
    model_id: str | None
    requested_revision: str | None = None
    tokenizer_revision: str | None
    roles: Roles
    special_tokens: SpecialTokens
    control_tokens: dict[str, StrictInt] | None = None
    stop_token_ids: list[StrictInt] | None = None
    add_generation_prompt_on_inference: bool
    add_generation_prompt_on_training: bool
    generation_prompt_has_effect: bool | None = None
    continue_final_message: Literal["prefill-only"]
    chat_template_source: str
    chat_template_text: str | None
    named_templates: dict[str, str] | None = None
    date: datetime.date | None = None
    conversations: list[RecordedConversation] | None = Field(default=None, min_length=1)
    libraries: dict[str, str] | None = None


# `libraries` comes last, so a recorded file that was cut short always lacks one of these.
RECORDED_KEYS = (
    "control_tokens",
    "stop_token_ids",
    "generation_prompt_has_effect",
    "named_templates",
    "date",
    "conversations",
    "libraries",
)
