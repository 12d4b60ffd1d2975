"""Reading templates from whatever a user names: a file, a built-in format, a folder or a Hub repo."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from chat_templating.errors import ChatTemplateError
from chat_templating.formats import FORMAT_NAMES, Format, find_format, get_format
from chat_templating.storage import gguf
from chat_templating.storage.checkpoint import TOKENIZER_CONFIG, Checkpoint, Folder, decode, inner_folder
from chat_templating.storage.copies import KEY, StoredTemplates, by_name, normalize, read_checkpoint
from chat_templating.storage.tokens import named_tokens
from chat_templating.template.selection import DEFAULT

if TYPE_CHECKING:
    from chat_templating.storage.hub import HubRepo


class HubFile(NamedTuple):
    repo: "HubRepo"
    file: str


Source = str | os.PathLike[str]
Place = Format | Path | Checkpoint | HubFile

FORMAT_PREFIX = "format:"
_HUB_OPTIONS = ("subfolder", "token", "cache_dir", "local_files_only")
MAX_FILE_BYTES = 16 * 2**20
_FILE_SUFFIXES = (".jinja", ".jinja2", ".j2", ".json", ".txt")


def read_templates(source: Source, revision: str | None = None, **hub_options: Any) -> StoredTemplates:
    """The templates in a template file, built-in format, folder, GGUF file or Hub repo. Loads no vocabulary.

    `hub_options` are `subfolder`, `token`, `cache_dir` and `local_files_only`.
    """
    return read_place(locate(source, revision, **hub_options))


def resolve_commit(source: Source, revision: str | None = None, **hub_options: Any) -> str | None:
    """The commit that `revision` of a Hub repo names now. None for any other source."""
    place = locate(source, revision, **hub_options)
    if isinstance(place, HubFile):
        return place.repo.commit
    return place.commit if isinstance(place, Checkpoint) else None


def locate(source: Source, revision: str | None = None, *, subfolder: str | None = None, **hub_options: Any) -> Place:
    """What `source` names. A path that exists comes first, as in transformers."""
    subfolder = inner_folder(subfolder)
    place = _locate(source, revision, hub_options | {"subfolder": subfolder})
    if subfolder and isinstance(place, Format | Path):
        raise ChatTemplateError(f"{source} is not a folder or a Hub repo, so it has no subfolder {subfolder!r}.")
    if subfolder and isinstance(place, Folder):
        if not (place.on_disk / subfolder).is_dir():
            raise ChatTemplateError(f"{place.name} has no subfolder {subfolder!r}.")
        return Folder(place.on_disk / subfolder)
    return place


def _locate(source: Source, revision: str | None, hub_options: dict[str, Any]) -> Place:
    if not isinstance(source, str | os.PathLike):
        raise ChatTemplateError(
            f"A template's source is a path, a built-in format's name or a Hub id, not a {type(source).__name__}."
        )
    name = os.fspath(source)
    if name.startswith(FORMAT_PREFIX):
        return get_format(name.removeprefix(FORMAT_PREFIX))
    if os.path.exists(path := os.path.expanduser(name)):
        return Folder(Path(path)) if os.path.isdir(path) else Path(path)
    if "{{" in name or "{%" in name:
        raise ChatTemplateError("This is a template's text. Save it to a file, or assign it to `tok.chat_template`.")
    if isinstance(source, str) and (built_in := find_format(name)):
        return built_in
    parts = name.split("/", 2)
    is_gguf = name.lower().endswith(".gguf")
    # `owner/repo/file.gguf` is the only Hub source with more than one slash.
    has_hub_shape = len(parts) == 3 if is_gguf else len(parts) < 3 and not name.lower().endswith(_FILE_SUFFIXES)
    if not isinstance(source, str) or not has_hub_shape or not name[:1].isalnum():
        raise ChatTemplateError(f"There is no file or folder {name!r}.")
    repo = _open_repo("/".join(parts[:2]), revision, hub_options)
    return HubFile(repo, parts[2]) if is_gguf else repo


def hub_options_in(options: dict[str, Any]) -> dict[str, Any]:
    """Those of `from_pretrained`'s options that `locate` takes too."""
    return {key: options[key] for key in _HUB_OPTIONS if options.get(key) is not None}


def read_place(place: Place) -> StoredTemplates:
    if isinstance(place, Format):
        return StoredTemplates({DEFAULT: place.source})
    if isinstance(place, Path):
        return _read_file(place)
    if isinstance(place, HubFile):
        with place.repo.open(place.file) as opened:
            return gguf.read_gguf(opened, place.repo.where(place.file), place.repo.commit)
    stored = read_checkpoint(place)
    if not stored.templates and (file := gguf_instead_of_tokenizer(place)):
        # The files of one repo can hold different templates, so the user picks.
        raise ChatTemplateError(f"{place.name} keeps its template in GGUF files. Name one, such as {place.where(file)}")
    return stored


def gguf_instead_of_tokenizer(checkpoint: Checkpoint) -> str | None:
    """A GGUF file of a checkpoint that has no tokenizer config."""
    files = checkpoint.files()
    return None if TOKENIZER_CONFIG in files else next((file for file in files if file.lower().endswith(".gguf")), None)


def _open_repo(repo_id: str, revision: str | None, hub_options: dict[str, Any]) -> "HubRepo":
    from chat_templating.storage.hub import HubRepo, UnknownRepoError

    try:
        return HubRepo(repo_id, revision, **hub_options)
    except UnknownRepoError as error:
        formats = "" if "/" in repo_id else f", or built-in format ({', '.join(FORMAT_NAMES)})"
        raise ChatTemplateError(f"{error} Nor is there such a file or folder{formats}.") from None


def _read_file(path: Path) -> StoredTemplates:
    with path.open("rb") as file:
        if path.suffix.lower() == ".gguf" or file.peek(4).startswith(gguf.MAGIC):
            return gguf.read_gguf(file, str(path))
        content = file.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise ChatTemplateError(f"{path} is over {MAX_FILE_BYTES // 2**20} MB, too large to be a template or a config.")
    if path.suffix.lower() == ".json":
        config = Folder(path.parent).json(path.name)
        return StoredTemplates(by_name(config.get(KEY), f'"{KEY}" in {path}'), named_tokens(config))
    return StoredTemplates({DEFAULT: normalize(decode(content, str(path)))})
