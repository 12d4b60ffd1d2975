"""A checkpoint's small files, wherever they are kept."""

import json
import os
from abc import ABC, abstractmethod
from pathlib import Path, PurePosixPath
from typing import Any

from chat_templating.errors import ChatTemplateError

TOKENIZER_CONFIG = "tokenizer_config.json"
TOKENIZER_FILE = "tokenizer.json"
TEMPLATE_FILE = "chat_template.jinja"
NAMED_FOLDER = "additional_chat_templates"
PROCESSOR_TEMPLATE = "chat_template.json"
PROCESSOR_CONFIG = "processor_config.json"
# A checkpoint with one of these has a processor.
PROCESSOR_SETTINGS = (PROCESSOR_CONFIG, "preprocessor_config.json")


def decode(content: bytes, where: str) -> str:
    """A file's text, without its byte-order mark."""
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ChatTemplateError(f"{where} is not UTF-8 text (see byte {error.start}). Save it as UTF-8.") from None


def inner_folder(subfolder: str | os.PathLike[str] | None) -> str:
    """A `subfolder` argument as the Hub spells it, such as "a/b". It is empty for the top of the checkpoint."""
    path = PurePosixPath(os.fspath(subfolder or "").replace("\\", "/"))
    if path.is_absolute() or ".." in path.parts:
        raise ChatTemplateError(f"The subfolder {subfolder!r} must lie inside the checkpoint, as 'tokenizer' does.")
    return "/".join(path.parts)


class Checkpoint(ABC):
    """Files by their name in the checkpoint, such as `additional_chat_templates/rag.jinja`."""

    name: str
    commit: str | None = None
    # The folder of the files. For a Hub repo it holds only those that were downloaded.
    on_disk: Path

    @abstractmethod
    def read(self, file: str) -> bytes | None:
        """The file's content, or None if there is no such file."""

    @abstractmethod
    def files(self) -> list[str]:
        """At least the files at the top and in the folder of named templates."""

    @abstractmethod
    def path(self, file: str) -> Path:
        """Where the file is on disk."""

    def named_template_files(self) -> list[str]:
        return [file for file in self.files() if file.startswith(f"{NAMED_FOLDER}/") and file.endswith(".jinja")]

    def template_files(self) -> list[str]:
        return [file for file in self.files() if file == TEMPLATE_FILE] + self.named_template_files()

    def where(self, file: str) -> str:
        return f"{self.name}/{file}"

    def text(self, file: str) -> str | None:
        content = self.read(file)
        return None if content is None else decode(content, self.where(file))

    def json(self, file: str) -> dict[str, Any]:
        """The file's JSON object, which is empty if there is no such file."""
        text = self.text(file)
        try:
            value = {} if text is None else json.loads(text)
        except (ValueError, RecursionError) as error:
            raise ChatTemplateError(f"{self.where(file)} is not valid JSON: {error}") from None
        if not isinstance(value, dict):
            raise ChatTemplateError(f"{self.where(file)} must hold a JSON object.")
        return value


class Folder(Checkpoint):
    """A checkpoint on disk. `prefix` is what transformers' `filename_prefix` puts before each name."""

    def __init__(self, root: Path, prefix: str = "", name: str | None = None) -> None:
        self.on_disk, self.prefix, self.name = root, prefix, name or str(root)

    def path(self, file: str) -> Path:
        return self.on_disk / (self.prefix + file)

    def read(self, file: str) -> bytes | None:
        return self.path(file).read_bytes() if self.path(file).is_file() else None

    def files(self) -> list[str]:
        paths = [*self.on_disk.glob("*"), *self.path(NAMED_FOLDER).glob("*")]
        names = (path.relative_to(self.on_disk).as_posix() for path in paths if path.is_file())
        return sorted(name.removeprefix(self.prefix) for name in names if name.startswith(self.prefix))
