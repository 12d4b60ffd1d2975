"""The one way from a name or a folder to a usable tokenizer, processor or model.

Importing transformers takes seconds, so it happens only inside the functions that need it.
"""

import os
import sys
import warnings
from typing import TYPE_CHECKING, Any, TypeGuard

from chat_templating import compat
from chat_templating.errors import ChatTemplateError, import_extra
from chat_templating.formats import find_format
from chat_templating.storage.checkpoint import PROCESSOR_SETTINGS, TOKENIZER_FILE, Checkpoint
from chat_templating.storage.sources import Source, hub_options_in, locate

if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerBase, ProcessorMixin

_VOCABULARY_FILES = (TOKENIZER_FILE, "vocab.json", "vocab.txt", "tekken.json")
_VOCABULARY_SUFFIXES = (".model", ".spm", ".tiktoken")
# Some classes fill a missing vocabulary with a few entries. One that needs no file has at least the 256 bytes.
_MAX_PLACEHOLDER_ENTRIES = 200


def is_name(source: object) -> TypeGuard[Source]:
    """Whether `source` names something to load, as a Hub id or a path does."""
    return isinstance(source, str | os.PathLike)


def with_revision(source: Any, revision: str | None = None) -> tuple[Any, str | None]:
    """Split `owner/model@revision`. `revision` is for a name that has none of its own."""
    if isinstance(source, str) and "@" in source and not _is_on_disk(source):
        source, _, revision = source.rpartition("@")
    if revision and is_name(source) and (_is_on_disk(source) or find_format(os.fspath(source))):
        raise ChatTemplateError(f"{os.fspath(source)} is not on the Hub, so it has no revision {revision!r}.")
    return source, revision or None


def load_tokenizer(
    source: "Source | PreTrainedTokenizerBase",
    revision: str | None = None,
    *,
    subfolder: str | None = None,
    **options: Any,
) -> "PreTrainedTokenizerBase":
    """The tokenizer of a Hub id or a folder, with the mixin. A tokenizer is returned as it is.

    A checkpoint with no vocabulary is refused. `options` go to `AutoChatTokenizer.from_pretrained`.
    """
    if not is_name(source):
        return source
    name, revision = with_revision(os.path.expanduser(source), revision)
    if os.path.isfile(name):
        raise ChatTemplateError(f"{name} is a file. This needs a vocabulary, so name a model's folder or a Hub id.")
    from chat_templating.tokenizer import AutoChatTokenizer

    tokenizer = AutoChatTokenizer.from_pretrained(name, revision=revision, subfolder=subfolder or "", **options)
    # From a config alone, transformers builds a tokenizer that knows nothing but its special tokens.
    if len(tokenizer) - len(tokenizer.added_tokens_decoder) <= _MAX_PLACEHOLDER_ENTRIES:
        place = locate(name, revision, subfolder=subfolder, **hub_options_in(options))
        has_file = isinstance(place, Checkpoint) and (
            has_vocabulary(place) or any(file in place.files() for file in tokenizer.vocab_files_names.values())
        )
        if not has_file or not tokenizer.encode("a", add_special_tokens=False):
            raise ChatTemplateError(
                f"{name} has no vocabulary, such as a tokenizer.json, so its ids would mean nothing."
            )
    return tokenizer


def load_processor(
    name: Source, revision: str | None = None, *, subfolder: str | None = None, **options: Any
) -> "ProcessorMixin":
    """The processor of a Hub id or a folder, with the mixin. `options` go to `AutoChatProcessor.from_pretrained`."""
    name, revision = with_revision(os.path.expanduser(name), revision)
    if has_processor(name, revision, subfolder=subfolder):
        from chat_templating.processor import AutoChatProcessor, ChatProcessorMixin

        place = {key: value for key, value in {"revision": revision, "subfolder": subfolder}.items() if value}
        processor = AutoChatProcessor.from_pretrained(name, **place, **options)
        if isinstance(processor, ChatProcessorMixin):
            return processor
    raise ChatTemplateError(f"{name} has no processor that can be loaded here, so it takes only text.")


def load_processor_or_tokenizer(source: Any, revision: str | None = None, *, subfolder: str | None = None) -> Any:
    """For work that covers media where it can, and is of use without them. An object is returned as it is."""
    if is_name(source) and has_processor(source, revision, subfolder=subfolder):
        try:
            return load_processor(source, revision, subfolder=subfolder)
        except ChatTemplateError as error:
            # Many processors need packages that their tokenizers do without.
            reason = " ".join(str(error).split())[:300]
            warnings.warn(f"Only text is covered, since the processor cannot be used: {reason}", stacklevel=2)
    return load_tokenizer(source, revision, subfolder=subfolder)


def has_processor(name: Source, revision: str | None = None, *, subfolder: str | None = None) -> bool:
    """Whether the checkpoint has a processor's settings. Nothing is loaded."""
    try:
        place = locate(*with_revision(os.path.expanduser(name), revision), subfolder=subfolder)
        return isinstance(place, Checkpoint) and any(file in PROCESSOR_SETTINGS for file in place.files())
    except ChatTemplateError:
        return False  # Loading will say what is wrong with the name.


def has_vocabulary(checkpoint: Checkpoint) -> bool:
    """Whether the checkpoint has a file that a vocabulary is kept in. Nothing is loaded."""
    return any(file in _VOCABULARY_FILES or file.endswith(_VOCABULARY_SUFFIXES) for file in checkpoint.files())


def load_model(
    name: Source,
    revision: str | None = None,
    device: str | None = None,
    *,
    subfolder: str | None = None,
    takes_media: bool = False,
) -> "PreTrainedModel":
    """A causal language model on `device`, or else on a GPU if there is one. No code from the checkpoint runs.

    With `takes_media`, it has its parts for images and sound too.
    """
    torch = import_extra("torch", "torch")
    from transformers import AutoModelForCausalLM, AutoModelForMultimodalLM
    from transformers.utils import logging

    name, revision = with_revision(os.path.expanduser(name), revision)
    if not sys.stderr.isatty():
        logging.disable_progress_bar()
    try:
        place = torch.empty(0, device=device or torch.accelerator.current_accelerator(check_available=True)).device
    except (RuntimeError, AssertionError) as error:
        raise ChatTemplateError(f"The device {device} cannot be used: {str(error).splitlines()[0]}") from error
    try:
        model = (AutoModelForMultimodalLM if takes_media else AutoModelForCausalLM).from_pretrained(
            name, revision=revision, subfolder=subfolder or "", trust_remote_code=False
        )
        return model.to(place)
    except Exception as error:  # Each weights format and Hub failure has an exception of its own.
        kind = "multimodal" if takes_media else "causal"
        raise ChatTemplateError(f"Cannot load {name} as a {kind} language model: {error}") from error


def needs_processor(name: Source, revision: str | None = None, *, subfolder: str | None = None) -> bool:
    """Whether the checkpoint is a multimodal model that transformers cannot load for text alone."""
    if not has_processor(name, revision, subfolder=subfolder):
        return False
    place = locate(*with_revision(os.path.expanduser(name), revision), subfolder=subfolder)
    model_type = place.json("config.json").get("model_type") if isinstance(place, Checkpoint) else None
    return isinstance(model_type, str) and not compat.has_causal_model(model_type)


def has_weights_on_disk(name: Source, revision: str | None = None, *, subfolder: str | None = None) -> bool:
    """Whether `load_model` would find weights in the folder, or in the Hub cache, with no download."""
    try:
        place = locate(*with_revision(name, revision), subfolder=subfolder, token=False, local_files_only=True)
    except ChatTemplateError:
        return False
    return isinstance(place, Checkpoint) and any(
        any(place.on_disk.glob(pattern)) for pattern in ("model*.safetensors", "pytorch_model*.bin")
    )


def _is_on_disk(name: Source) -> bool:
    return os.path.exists(os.path.expanduser(name))
