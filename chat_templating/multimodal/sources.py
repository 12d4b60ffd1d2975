"""Where media may come from, and reading the bytes of one that may."""

import base64
import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import unquote_to_bytes, urlsplit
from urllib.request import url2pathname

from chat_templating.errors import ChatTemplateError, MediaError

_SCHEME = re.compile(r"([a-z][a-z0-9+.-]+)://", re.IGNORECASE)
# No medium is shorter, and few paths are this long with no dot in them.
_BARE_BASE64 = re.compile(r"[A-Za-z0-9+/\s]{40,}+[=\s]*+")
_LONGEST_PATH = 4096
_LIMITS = ("timeout", "max_bytes", "max_pixels", "max_seconds")


@dataclass(frozen=True)
class MediaSources:
    """Where a processor may read media from, and how large they may be. Data within a message is always allowed.

    With `folders` or `hosts`, only what they name is allowed. With neither, everything is, unless the processor is
    locked: then nothing is.

    Args:
        folders: Files within these may be read. Links and `..` are followed first.
        hosts: These may be asked, also after a redirect: "example.com", "example.com:8443", "*.example.com" or "*".
        timeout: The seconds that one fetch may take in all.
        max_bytes: The size of one medium's file.
        max_pixels: An image's width times its height.
        max_seconds: The length of a sound file.
    """

    folders: Sequence[str | os.PathLike[str]] | None = None
    hosts: Sequence[str] | None = None
    timeout: float = 30
    max_bytes: int = 256 << 20
    max_pixels: int = 89_000_000
    max_seconds: float = 4 * 3600

    def __post_init__(self) -> None:
        for name in ("folders", "hosts"):
            given = getattr(self, name)
            if given is not None:
                # One name, taken letter by letter, would allow "/".
                names = (given,) if isinstance(given, str | os.PathLike) else tuple(given)
                if not all(isinstance(item, str | os.PathLike) and os.fspath(item) for item in names):
                    raise ChatTemplateError(f"The {name} of media_sources must be names, not {given!r}.")
                object.__setattr__(self, name, names)
        for host in self.hosts or ():
            if "/" in host:
                raise ChatTemplateError(f"A host of media_sources is a name such as example.com, not {host!r}.")
        for name in _LIMITS:
            value = getattr(self, name)
            if not isinstance(value, int | float) or not 0 < value < math.inf:
                raise ChatTemplateError(f"The {name} of media_sources must be a number above 0, not {value!r}.")

    @property
    def allows_everything(self) -> bool:
        return self.folders is None and self.hosts is None

    def allows_host(self, host: str, port: int) -> bool:
        names = (host.lower(), f"{host.lower()}:{port}")
        return self.allows_everything or any(
            fnmatchcase(name, allowed.lower()) for allowed in self.hosts or () for name in names
        )

    def allows_file(self, real_path: Path) -> bool:
        return self.allows_everything or any(
            real_path.is_relative_to(os.path.realpath(os.path.expanduser(folder))) for folder in self.folders or ()
        )


MediaSetting: TypeAlias = MediaSources | Mapping[str, Any] | str | None
_DEFAULT = MediaSources()


def read_setting(setting: MediaSetting) -> MediaSources | None:
    if setting is None or isinstance(setting, MediaSources):
        return setting
    if setting == "data":
        return MediaSources(folders=(), hosts=())
    if isinstance(setting, Mapping) and setting.keys() <= {field.name for field in fields(MediaSources)}:
        return MediaSources(**setting)
    raise ChatTemplateError(
        f'media_sources must be "data", or a MediaSources such as MediaSources(folders=["pictures"]), not {setting!r}.'
    )


def sources_in_force(setting: MediaSetting, is_locked: bool) -> MediaSources:
    sources = read_setting(setting) or _DEFAULT
    return replace(sources, folders=(), hosts=()) if is_locked and sources.allows_everything else sources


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


def too_large(max_bytes: int) -> MediaError:
    return MediaError(f"it has more than {max_bytes:,} bytes, which is the max_bytes of media_sources")


def _of_text(source: str, allowed: MediaSources) -> bytes:
    if source[:5].lower() == "data:":
        header, _, payload = source.partition(",")
        data = unquote_to_bytes(payload)
        return _of_base64(data) if header.lower().endswith("base64") else data
    scheme = found[1].lower() if (found := _SCHEME.match(source[:32])) else None
    if scheme in ("http", "https"):
        from chat_templating.multimodal.fetching import fetch

        return fetch(source, allowed)
    if scheme == "file":
        return _of_file(url2pathname(urlsplit(source).path), allowed)
    if scheme is not None:
        raise MediaError(f"a {scheme}:// address cannot be read. Pass the data, a path, or an http(s) address")
    if _BARE_BASE64.fullmatch(source) and not _is_allowed_file(source, allowed):
        return _of_base64(source.encode())
    return _of_file(source, allowed)


def _of_base64(text: bytes) -> bytes:
    try:
        # Some encoders leave the padding out, and some use the alphabet for addresses.
        return base64.urlsafe_b64decode(text + b"==")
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
