"""The bytes of a medium, from data, a file or an address that is allowed."""

import binascii
import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote, unquote_to_bytes, urlsplit
from urllib.request import url2pathname

from chat_templating.errors import MediaError
from chat_templating.multimodal.sources import MediaSources, too_large

_SCHEME = re.compile(r"([a-z][a-z0-9+.-]+)://", re.IGNORECASE)
# No medium is shorter, and few paths are this long with no dot in them.
_BARE_BASE64 = re.compile(r"[A-Za-z0-9+/\s]{40,}+[=\s]*+")
_LONGEST_PATH = 4096


def is_encoded(source: object) -> bool:
    """Whether `source` is a file's bytes or says where they are, as opposed to being decoded already."""
    return isinstance(source, str | bytes | bytearray | memoryview | os.PathLike)


def read_bytes(source: Any, allowed: MediaSources) -> bytes:
    """The file behind a source that `is_encoded`."""
    if isinstance(source, os.PathLike):
        return _of_file(os.fspath(source), allowed)
    data = _of_text(source, allowed) if isinstance(source, str) else bytes(source)
    if len(data) > allowed.max_bytes:
        raise too_large(allowed.max_bytes)
    return data


def _of_text(source: str, allowed: MediaSources) -> bytes:
    if source[:5].lower() == "data:":
        header, _, payload = source.partition(",")
        return _of_base64(unquote(payload)) if header.lower().endswith("base64") else unquote_to_bytes(payload)
    scheme = found[1].lower() if (found := _SCHEME.match(source[:32])) else None
    if scheme in ("http", "https"):
        from chat_templating.multimodal.fetching import fetch

        return fetch(source, allowed)
    if scheme == "file":
        return _of_file(url2pathname(urlsplit(source).path), allowed)
    if scheme is not None:
        raise MediaError(f"a {scheme}:// address cannot be read. Pass the data, a path, or an http(s) address")
    if _BARE_BASE64.fullmatch(source) and not _is_allowed_file(source, allowed):
        return _of_base64(source)
    return _of_file(source, allowed)


def _of_base64(text: str) -> bytes:
    try:
        # Some encoders leave the padding out, and some use the alphabet for addresses.
        return binascii.a2b_base64(text.replace("-", "+").replace("_", "/") + ("" if text.endswith("=") else "=="))
    except ValueError as error:
        raise MediaError(f"it is neither a file nor valid base64 ({error})") from None


def _is_allowed_file(name: str, allowed: MediaSources) -> bool:
    return len(name) < _LONGEST_PATH and allowed.allows_file(Path(os.path.realpath(name))) and os.path.isfile(name)


def _of_file(name: str, allowed: MediaSources) -> bytes:
    path = Path(os.path.realpath(name[:_LONGEST_PATH]))
    # This comes first, so that the error does not tell which files exist.
    if not allowed.allows_file(path):
        raise MediaError(f"{name!r:.200} is in no folder that media_sources allows. Send the data itself")
    # Reading a pipe or a device may never end.
    if not os.path.isfile(path):
        raise MediaError(f"there is no file {name!r:.200}")
    if path.stat().st_size > allowed.max_bytes:
        raise too_large(allowed.max_bytes)
    return path.read_bytes()
