"""What the names of data stand for: files, patterns, folders, and data sets on the Hub."""

import glob
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from chat_templating.errors import ChatTemplateError
from chat_templating.loading import is_name
from chat_templating.training.readers.files import STANDARD_INPUT, SUFFIXES, Source, is_dataset, suffix_of
from chat_templating.training.readers.splits import Selection, folder_sources, hub_sources

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*(@.+)?")


def list_sources(data: Any, split: str | None = None, config: str | None = None) -> list[Source]:
    """Every file and data set to read, checked now so that a typo in the last one does not cost a long run."""
    is_several = isinstance(data, list | tuple) and all(is_name(item) or is_dataset(item) for item in data)
    selection = Selection(split, config)
    sources = [source for item in (data if is_several else [data]) for source in _sources_of(item, selection)]
    selection.check_used()
    return sources


def _sources_of(item: Any, selection: Selection) -> list[Source]:
    if is_name(item):
        return _named(item, selection)
    if isinstance(item, Mapping):
        if selection.split is None or not all(map(is_dataset, item.values())):
            names = ", ".join(map(str, item))
            raise ChatTemplateError(f"Pass one split of the data set, or a list of rows. It has: {names}.")
        item = item[selection.choose_split(item, "The data set")]
    if not isinstance(item, Iterable):
        raise ChatTemplateError(f"Expected files, a data set or a list of rows, not {type(item).__name__}.")
    return [Source("the data set", rows=item)]


def _named(given: str | os.PathLike[str], selection: Selection) -> list[Source]:
    name = os.path.expanduser(given)
    if name == "-":
        return [STANDARD_INPUT]
    if os.path.exists(name):
        return _on_disk(Path(name), selection)
    if glob.escape(name) != name:
        return _matching(name, selection)
    # A mistyped file name must not be sent to the Hub.
    if isinstance(given, str) and _HUB_ID.fullmatch(name) and suffix_of(name) not in SUFFIXES:
        return hub_sources(name, selection)
    raise ChatTemplateError(f"{name}: No such file or folder.")


def _matching(pattern: str, selection: Selection) -> list[Source]:
    paths = [Path(name) for name in sorted(glob.glob(pattern, recursive=True))]
    # `**` matches the folders as well as the files in them.
    paths = [path for path in paths if not ("**" in pattern and path.is_dir())]
    if not paths:
        raise ChatTemplateError(f"{pattern}: No file matches this pattern.")
    return [source for path in paths for source in _on_disk(path, selection)]


def _on_disk(path: Path, selection: Selection) -> list[Source]:
    if path.is_dir():
        return folder_sources(path, selection)
    if suffix_of(path.name) not in ("", *SUFFIXES):
        raise ChatTemplateError(f"{path}: Unknown kind of file. Expected one of: {', '.join(SUFFIXES)}.")
    return [Source(str(path), path)]
