"""A conversation as plain, versioned data, and the check that a tokenizer fits it."""

import hashlib
import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Literal

import msgspec

from chat_templating.conversation.settings import ChatSettings
from chat_templating.encoding import ChatCodec, codec_for
from chat_templating.errors import ChatTemplateError
from chat_templating.messages import Json

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

VERSION = 1
# Its ids tell vocabularies apart even before anything was sampled. It is part of the format, so it must not change.
_VOCABULARY_PROBE = "What is 12345 + 6?\n\n  It's Zürich, 東京 🌊"

_Count = Annotated[int, msgspec.Meta(ge=0)]
_Ids = list[Annotated[int, msgspec.Meta(ge=0, lt=2**32)]]


class SavedSample(msgspec.Struct, forbid_unknown_fields=True):
    """As `Sample`, with its message as a position in `messages`. That is None if the message was removed."""

    message: _Count | None
    shared: _Count
    new: _Ids
    opening: _Count
    sampled: _Ids
    logprobs: list[float] | None


class SavedEnding(msgspec.Struct, forbid_unknown_fields=True):
    """How the last sample ended."""

    finish_reason: Literal["stop", "length"]
    stop: str
    has_stop_token: bool
    # How many ids of its prompt follow the last ones that the encoder would spell differently.
    after_patches: _Count | None


class PromptChoice(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The arguments of `prompt_ids` that shape one prompt."""

    tool_choice: str | Json | None = None
    continue_final_message: bool = False


class Snapshot(msgspec.Struct, forbid_unknown_fields=True):
    """All that a conversation needs in order to go on, apart from its tokenizer and model."""

    settings: ChatSettings
    messages: list[Json]
    samples: list[SavedSample]
    ending: SavedEnding | None
    # Of the prompt that is waiting for its reply.
    pending: PromptChoice


class _State(Snapshot):
    version: int
    template_sha256: str
    vocabulary_sha256: str


def state_of(snapshot: Snapshot, tokenizer: "PreTrainedTokenizerBase", codec: ChatCodec) -> Json:
    for index, message in enumerate(snapshot.messages):
        _check_is_json(message, f"messages[{index}]")
    for name, value in snapshot.settings.variables.items():
        _check_is_json(value, name)
    return {
        "version": VERSION,
        "template_sha256": _sha256(codec.template.source),
        "vocabulary_sha256": _vocabulary_digest(snapshot, tokenizer, codec),
        **msgspec.json.decode(msgspec.json.encode(snapshot)),
    }


def snapshot_of(state: object, tokenizer: "PreTrainedTokenizerBase") -> Snapshot:
    """Read a state, and refuse it unless its ids mean to this tokenizer what they meant when it was made."""
    if not isinstance(state, Mapping) or "version" not in state:
        raise ChatTemplateError(
            f"This is no state of a conversation: {state!r:.60}. Pass what chat.state() returned, after json.loads "
            "if it is text. To go on from messages alone, use start_chat(messages=...)."
        )
    if state["version"] != VERSION:
        raise ChatTemplateError(
            f"This state has version {state['version']!r}, and this release reads version {VERSION}. "
            "Upgrade chat-templating."
        )
    try:
        saved = msgspec.convert(state, _State)
        _check_consistency(saved)
    except msgspec.ValidationError as error:
        raise ChatTemplateError(f"The state is damaged: {error}") from None
    codec = codec_for(tokenizer, saved.settings.chat_template, saved.settings.tools)
    fits = {
        "vocabulary": saved.vocabulary_sha256 == _vocabulary_digest(saved, tokenizer, codec),
        "chat template": saved.template_sha256 == _sha256(codec.template.source),
    }
    if differing := [name for name, is_same in fits.items() if not is_same]:
        raise ChatTemplateError(
            f"This state was made with another {' and '.join(differing)}, so its ids do not fit this tokenizer. Resume "
            "it with its own, or go on without the sampled ids: start_chat(messages=state['messages'])."
        )
    return saved


def _check_consistency(saved: Snapshot) -> None:
    replies = {index for index, message in enumerate(saved.messages) if message.get("role") == "assistant"}
    length = 0
    for index, sample in enumerate(saved.samples):
        if (
            sample.shared > length
            or sample.opening > sample.shared + len(sample.new)
            or (sample.message is not None and sample.message not in replies)
            or (sample.message is None and saved.settings.keep_history)
            or (sample.logprobs is None) != (saved.samples[0].logprobs is None)
            or (sample.logprobs is not None and len(sample.logprobs) != len(sample.sampled))
        ):
            raise msgspec.ValidationError(f"samples[{index}] does not fit the messages or the samples before it.")
        length = sample.shared + len(sample.new) + len(sample.sampled)
    if bool(saved.samples) != (saved.ending is not None):
        raise msgspec.ValidationError("`ending` does not fit the samples.")


def _check_is_json(value: object, path: str) -> None:
    try:
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except (TypeError, ValueError) as error:
        raise ChatTemplateError(f"A state is JSON, but {path} is not: {error}.") from None


def _vocabulary_digest(snapshot: Snapshot, tokenizer: "PreTrainedTokenizerBase", codec: ChatCodec) -> str:
    """Of the entries that the ids use. Reading them all would take far longer, and adding a token changes none."""
    used = set(codec.encoder.encode(_VOCABULARY_PROBE))
    for sample in snapshot.samples:
        used.update(sample.new, sample.sampled)
    ids = sorted(used)
    return _sha256(json.dumps([tokenizer.vocab_size, ids, list(map(codec.encoder.token, ids))]))


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
