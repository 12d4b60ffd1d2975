"""Folders and Hub repos, whose files make up configurations and splits.

`datasets` says which files belong to a split. Files of a format that we read are then read as any other, because its
own loaders guess one type per column: they turn "007" into 7, and refuse rows that differ in shape.
"""

import dataclasses
import functools
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from huggingface_hub import metadata_load

from chat_templating.errors import ChatTemplateError, import_extra
from chat_templating.loading import with_revision
from chat_templating.training.readers.files import SUFFIXES, Source, suffix_of

# The files that describe a data set, and hold none of its rows.
_DESCRIPTIONS = ("config.json", "dataset_dict.json", "dataset_info.json", "dataset_infos.json")
# Files that may well hold rows. Others, such as notes and images, are passed over.
_UNREAD_SUFFIXES = (".arrow", ".bz2", ".ods", ".tar", ".xls", ".xlsx", ".xz", ".zip", ".zst")
# The settings of a configuration that say nothing on how its files are parsed.
_GENERAL_SETTINGS = ("name", "version", "data_dir", "data_files", "description", "features")


@dataclasses.dataclass
class Selection:
    """The split and configuration that the caller asked for, and whether any source had such a thing."""

    split: str | None = None
    config: str | None = None
    _split_used: bool = False
    _config_used: bool = False

    def choose_split(self, splits: Collection[str], source: str) -> str:
        """The split that was asked for, or else "train", or else the only one that is meant for training."""
        self._split_used = True
        names = [str(name) for name in splits]
        wanted = self.split or (names[0] if len(names) == 1 and "train" in names[0] else "train")
        if wanted not in names:
            raise ChatTemplateError(f"{source} has no split {wanted!r}. Name one with --split: {', '.join(names)}.")
        return wanted

    def choose_config(self) -> str | None:
        self._config_used = True
        return self.config

    def check_used(self) -> None:
        if self.split is not None and not self._split_used:
            raise ChatTemplateError("--split is for a Hub id or a folder. None of these sources has splits.")
        if self.config is not None and not self._config_used:
            raise ChatTemplateError("--config is for a data set with a card. None of these sources has configurations.")


def hub_sources(name: str, selection: Selection) -> list[Source]:
    repo, revision = with_revision(name)
    with _blaming(f"{name} is no file or folder here, and cannot be loaded from the Hub"):
        return _configured(repo, revision, selection)


def folder_sources(folder: Path, selection: Selection) -> list[Source]:
    with _blaming(f"{folder} cannot be read as a data set"):
        if saved := sorted(state.parent.name for state in folder.glob("*/state.json")):
            folder /= selection.choose_split(saved, str(folder))
        if (folder / "state.json").is_file():
            return [Source(str(folder), rows=import_extra("datasets", "data").load_from_disk(str(folder)))]
        card = folder / "README.md"
        if card.is_file() and "configs" in (metadata_load(card) or {}):
            return _configured(str(folder.resolve()), None, selection)
        return [Source(str(path), path) for path in _files_of_split(folder, selection)]


@contextmanager
def _blaming(what_failed: str) -> Iterator[None]:
    try:
        yield
    except ChatTemplateError:
        raise
    except Exception as error:  # `datasets` has an exception for each format, and for each failure of the Hub.
        raise ChatTemplateError(f"{what_failed}: {error}") from error


def _configured(name: str, revision: str | None, selection: Selection) -> list[Source]:
    datasets = import_extra("datasets", "data")
    builder = datasets.load_dataset_builder(name, selection.choose_config(), revision=revision)
    splits = builder.config.data_files or builder.info.splits
    split = selection.choose_split(splits, name)
    files = list((builder.config.data_files or {}).get(split, ()))
    if not files or _has_own_settings(builder.config) or any(suffix_of(file) not in SUFFIXES for file in files):
        return [Source(f"{name}, split {split}", rows=builder.as_streaming_dataset(split))]
    return [_file_of(name, file) for file in files]


def _has_own_settings(config: Any) -> bool:
    """Whether a card says how to parse the files, such as with `column_names` for a CSV file without a header."""
    fields = (field for field in dataclasses.fields(config) if field.name not in _GENERAL_SETTINGS)
    return any(getattr(config, field.name) != field.default for field in fields if field.init and field.name != "sep")


def _file_of(repo: str, location: str) -> Source:
    if "://" not in location:
        return Source(location, Path(location))
    # The location is hf://datasets/OWNER/NAME@COMMIT/PATH.
    name = f"{repo}/{location.partition('@')[2].partition('/')[2]}" if "@" in location else location
    return Source(name, download=functools.partial(_download, location, name))


def _download(location: str, name: str) -> str:
    with _blaming(f"{name} cannot be downloaded"):
        return str(import_extra("datasets", "data").DownloadManager().download(location))


def _files_of_split(folder: Path, selection: Selection) -> list[Path]:
    """Every data file, unless their names tell splits apart, as train.jsonl and test.jsonl do."""
    files = _data_files(folder)
    data_files, base = import_extra("datasets.data_files", "data"), folder.resolve().as_posix()
    splits = data_files.DataFilesDict.from_patterns(data_files.get_data_patterns(base), base)
    members = {str(split): {Path(file).resolve() for file in found} for split, found in splits.items()}
    by_split = {split: [file for file in files if file.resolve() in found] for split, found in members.items()}
    by_split = {split: found for split, found in by_split.items() if found}
    if set(by_split) <= {"train"}:
        by_split = {"train": files}
    elif stray := set(files).difference(*by_split.values()):
        raise ChatTemplateError(
            f"{folder} has files named for the splits {', '.join(by_split)}, but {min(stray)} belongs to none of them. "
            "Name the files to prepare, or give a pattern."
        )
    return by_split[selection.choose_split(by_split, str(folder))]


def _data_files(folder: Path) -> list[Path]:
    visible = [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file() and not any(part.startswith((".", "__", "~$")) for part in path.relative_to(folder).parts)
    ]
    known = ", ".join(SUFFIXES)
    for path in visible:
        if suffix_of(path.name) in _UNREAD_SUFFIXES:
            raise ChatTemplateError(f"{path}: Unknown kind of file. Convert it to one of {known}, or give a pattern.")
    files = [path for path in visible if suffix_of(path.name) in SUFFIXES and path.name not in _DESCRIPTIONS]
    if not files:
        raise ChatTemplateError(f"{folder} has no data file. Expected one of: {known}.")
    return files
