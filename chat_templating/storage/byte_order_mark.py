"""Loading a folder whose JSON files were saved with a byte-order mark, which transformers cannot parse."""

import atexit
import codecs
import os
import shutil
import tempfile
from pathlib import Path

from chat_templating.storage.checkpoint import NAMED_FOLDER, inner_folder

STAND_IN_PREFIX = "chat-templating-unmarked-"
# Copied rather than linked, as Windows, where the marks come from, needs a privilege for links.
_TOKENIZER_FILES = (
    "*.json",
    "*.jinja",
    "*.model*",
    "*.spm",
    "*.tiktoken",
    "*.txt",
    "*.codes",
    "*.py",
    f"{NAMED_FOLDER}/*",
)


def loadable(name_or_path: str | os.PathLike[str], subfolder: str | None = None) -> str | os.PathLike[str]:
    """What to give transformers' `from_pretrained`: the argument itself, or a stand-in folder without the marks."""
    folder = Path(name_or_path, subfolder or "")
    marked = [path for path in folder.glob("*.json") if _is_marked(path)] if os.path.isdir(name_or_path) else []
    if not marked:
        return name_or_path
    # It lasts as long as the process, because a tokenizer copies its vocabulary file from there when it is saved.
    stand_in = Path(tempfile.mkdtemp(prefix=STAND_IN_PREFIX))
    atexit.register(shutil.rmtree, stand_in, ignore_errors=True)
    copy = stand_in / inner_folder(subfolder)
    (copy / NAMED_FOLDER).mkdir(parents=True)
    for path in {path for pattern in _TOKENIZER_FILES for path in folder.glob(pattern) if path.is_file()}:
        content = path.read_bytes()
        (copy / path.relative_to(folder)).write_bytes(content[len(codecs.BOM_UTF8) :] if path in marked else content)
    return str(stand_in)


def _is_marked(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(codecs.BOM_UTF8)) == codecs.BOM_UTF8
