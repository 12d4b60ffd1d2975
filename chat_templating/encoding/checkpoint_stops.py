"""The stop ids that a checkpoint lists for its model. They are read once, and kept on the tokenizer."""

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from chat_templating.errors import ChatTemplateError
from chat_templating.storage.checkpoint import TOKENIZER_CONFIG, Checkpoint, Folder
from chat_templating.storage.copies import by_name, find_copies

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

GENERATION_CONFIG, MODEL_CONFIG = "generation_config.json", "config.json"
_CONFIGS = (GENERATION_CONFIG, MODEL_CONFIG)
# In tokenizer_config.json, for a tokenizer that is saved without its model.
SAVED_KEY = "checkpoint_stop_token_ids"
# Holds the ids, or else why they cannot be read. As an attribute, it is copied and pickled with the tokenizer.
_ATTRIBUTE = "_checkpoint_stops"


def checkpoint_stop_ids(tokenizer: "PreTrainedTokenizerBase") -> tuple[int, ...]:
    """Empty where the checkpoint lists none, or where its configs are neither cached nor within reach."""
    if _ATTRIBUTE not in vars(tokenizer):
        read_checkpoint_stops(tokenizer)
    ids = vars(tokenizer)[_ATTRIBUTE]
    if isinstance(ids, str):
        raise ChatTemplateError(f"The checkpoint's stop ids cannot be read: {ids}")
    return ids


def read_checkpoint_stops(tokenizer: "PreTrainedTokenizerBase", load_options: dict[str, Any] | None = None) -> None:
    """Read the ids now, while the files are there. `load_options` are those of `from_pretrained`, if they are known."""
    if load_options is None and _ATTRIBUTE in vars(tokenizer):
        return
    try:
        folder = _folder_of(tokenizer, load_options)
        listed = (stops_listed_in(folder, file) for file in _CONFIGS if folder is not None)
        ids = next(filter(None, listed), None) or _as_ids(
            tokenizer.init_kwargs.get(SAVED_KEY), f"{SAVED_KEY} in the config"
        )
        # Some configs hold -1 for "none".
        vars(tokenizer)[_ATTRIBUTE] = tuple(token_id for token_id in ids or () if token_id >= 0)
    except ChatTemplateError as error:
        # A damaged config of the model is no reason to refuse the tokenizer.
        vars(tokenizer)[_ATTRIBUTE] = str(error)


def with_checkpoint_stops(tokenizer: "PreTrainedTokenizerBase", config: dict[str, Any]) -> dict[str, Any]:
    """The tokenizer's config as it is saved: with the ids, where EOS is not the only one."""
    config = {key: value for key, value in config.items() if key != SAVED_KEY}
    ids = vars(tokenizer).get(_ATTRIBUTE)
    return config | {SAVED_KEY: list(ids)} if isinstance(ids, tuple) and set(ids) - {tokenizer.eos_token_id} else config


def stops_listed_in(checkpoint: Checkpoint, file: str) -> list[int] | None:
    """The `eos_token_id` of one of a model's configs. None if there is no such file or key."""
    config = checkpoint.json(file)
    ids, of_text_model = config.get("eos_token_id"), config.get("text_config")
    if ids is None and isinstance(of_text_model, dict):
        ids = of_text_model.get("eos_token_id")
    return _as_ids(ids, f"eos_token_id in {checkpoint.where(file)}")


def _as_ids(value: object, where: str) -> list[int] | None:
    if value is None:
        return None
    ids: list[Any] = value if isinstance(value, list) else [value]
    if not all(type(token_id) is int for token_id in ids):
        raise ChatTemplateError(f"{where} must be a token id or a list of them, not {value!r:.80}.")
    return ids


def _folder_of(tokenizer: "PreTrainedTokenizerBase", load_options: dict[str, Any] | None) -> Folder | None:
    """The folder that the tokenizer was loaded from. For a Hub repo, the model's configs are downloaded into it."""
    name = os.fspath(tokenizer.name_or_path)
    if not name or os.path.isfile(name):
        return None
    if not os.path.isdir(name):
        with suppress(ChatTemplateError):
            return _downloaded(name, _guess_hub_options(tokenizer) if load_options is None else load_options)
        return None
    if load_options is None:
        return Folder(_likeliest_folder(tokenizer, [Path(name)]) or Path(name))
    return Folder(Path(name, load_options.get("subfolder") or ""))


def _downloaded(repo_id: str, options: dict[str, Any]) -> Folder:
    from chat_templating.storage.hub import HubRepo

    place: dict[str, Any] = {key: options.get(key) for key in ("subfolder", "cache_dir")}
    # Loading the tokenizer has left its commit in the cache. Raises for a name that was never loaded from the Hub.
    cached = HubRepo(repo_id, options.get("revision"), token=False, local_files_only=True, **place)
    folder = Folder(cached.on_disk, name=repo_id)
    if not options.get("local_files_only") and GENERATION_CONFIG not in folder.files():
        with suppress(ChatTemplateError):
            repo = HubRepo(repo_id, cached.commit, token=options.get("token"), **place)
            for file in _CONFIGS:
                # Reading a file downloads it.
                if stops_listed_in(repo, file):
                    break
    return folder


def _guess_hub_options(tokenizer: "PreTrainedTokenizerBase") -> dict[str, Any]:
    """Plain transformers keeps neither the revision nor the subfolder, so they are looked up in the cache."""
    from huggingface_hub import constants, try_to_load_from_cache

    repo_id = os.fspath(tokenizer.name_or_path)
    snapshots = Path(constants.HF_HUB_CACHE, "--".join(["models", *repo_id.split("/")]), "snapshots")
    commits = sorted(snapshots.glob("*"))
    if commits and isinstance(on_main := try_to_load_from_cache(repo_id, TOKENIZER_CONFIG), str):
        commits.insert(0, Path(on_main).parent)
    folder = _likeliest_folder(tokenizer, commits)
    options = {"local_files_only": tokenizer.init_kwargs.get("local_files_only")}
    if folder is None:
        return options
    for snapshot in [folder, *folder.parents]:
        if snapshot.parent.name == "snapshots":
            subfolder = folder.relative_to(snapshot).as_posix()
            return options | {"cache_dir": snapshot.parents[2], "revision": snapshot.name, "subfolder": subfolder}
    return options


def _likeliest_folder(tokenizer: "PreTrainedTokenizerBase", roots: list[Path]) -> Path | None:
    """The folder of a file that the tokenizer remembers, or else the first in `roots` that holds its templates."""
    for key in tokenizer.vocab_files_names:
        if isinstance(file := tokenizer.init_kwargs.get(key), str) and os.path.isfile(file):
            return Path(file).parent
    patterns = ["*/" * depth + TOKENIZER_CONFIG for depth in range(3)]
    folders = [file.parent for root in roots for pattern in patterns for file in sorted(root.glob(pattern))]
    templates = by_name(tokenizer.init_kwargs.get("chat_template"), "chat_template")
    for folder in folders:
        with suppress(ChatTemplateError):
            if templates in find_copies(Folder(folder)).values():
                return folder
    return folders[0] if folders else None
