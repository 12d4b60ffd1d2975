"""Where media may come from, and how large they may be."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, TypeAlias

from chat_templating.errors import ChatTemplateError, MediaError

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


def too_large(max_bytes: int) -> MediaError:
    return MediaError(f"it has more than {max_bytes:,} bytes, which is the max_bytes of media_sources")
