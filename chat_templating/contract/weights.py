"""Loading a model's weights for a command."""

import sys
from pathlib import Path
from typing import Any

from chat_templating.errors import ChatTemplateError, import_extra

_WEIGHT_PATTERNS = ("model*.safetensors", "pytorch_model*.bin")


def load_model(name: str, revision: str | None = None, device: str | None = None) -> Any:
    """On `device`, or else on a GPU if there is one. No code from the checkpoint runs."""
    torch = import_extra("torch", "torch")
    from transformers import AutoModelForCausalLM
    from transformers.utils import logging

    if not sys.stderr.isatty():
        logging.disable_progress_bar()
    try:
        place = torch.empty(0, device=device or torch.accelerator.current_accelerator(check_available=True)).device
    except (RuntimeError, AssertionError) as error:
        raise ChatTemplateError(f"The device {device} cannot be used: {str(error).splitlines()[0]}") from error
    try:
        return AutoModelForCausalLM.from_pretrained(name, revision=revision, trust_remote_code=False).to(place)
    except Exception as error:  # Each weights format and Hub failure has an exception of its own.
        raise ChatTemplateError(f"Cannot load {name} as a causal language model: {error}") from error


def has_weights_on_disk(name: str, revision: str | None = None) -> bool:
    """In the folder, or in the Hub cache."""
    folder = Path(name)
    if not folder.is_dir():
        from chat_templating.storage.hub import HubRepo

        try:
            folder = HubRepo(name, revision, token=False, local_files_only=True).snapshot
        except ChatTemplateError:
            return False
    return any(any(folder.glob(pattern)) for pattern in _WEIGHT_PATTERNS)
