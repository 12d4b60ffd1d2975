"""The keys of a contract file."""

import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, StrictInt

from chat_templating.messages import Json

FORMAT_VERSION = 2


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
    messages: list[Json] = Field(min_length=1)
    tools: list[Json] | None = None
    documents: list[Json] | None = None
    add_generation_prompt: bool
    text: str
    ids: list[StrictInt]


class RecordedArray(Section):
    shape: list[StrictInt]
    mean: float
    deviation: float


class RecordedMedium(Section):
    """What a processor makes of a chat with one made-up picture or sound."""

    # With spaces between them, and "7x64" for 64 times the id 7.
    ids: str
    arrays: dict[str, RecordedArray]


class Terms(Section):
    """The keys in the order of the file. Those with a default may be missing from a file typed by hand."""

    format_version: int | None = Field(default=None, ge=1, le=FORMAT_VERSION)
    model_id: str | None
    requested_revision: str | None = None
    subfolder: str | None = None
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
    # Only in the contract of a processor.
    media: dict[str, RecordedMedium] | None = None
    libraries: dict[str, str] | None = None

    @property
    def is_version_1(self) -> bool:
        """Also true of a file that states no version, since version 1 allowed that."""
        return self.format_version in (None, 1)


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
