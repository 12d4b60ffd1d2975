"""A Hub repo at one commit. Importing huggingface_hub is slow, so this module is imported only when needed."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import httpx2
from huggingface_hub import HfApi, HfFileSystem, constants, errors, get_token
from huggingface_hub.file_download import repo_folder_name

from chat_templating.errors import ChatTemplateError
from chat_templating.storage.checkpoint import Checkpoint, Folder, inner_folder

LOG_IN = "Run `hf auth login`, or set HF_TOKEN."
_UNREACHABLE = (httpx2.TransportError, errors.OfflineModeIsEnabled)


class UnknownRepoError(ChatTemplateError):
    """The Hub has no such repo, or hides it."""


class HubRepo(Checkpoint):
    """Every file comes from the commit that `revision` named when this was created."""

    commit: str

    def __init__(
        self,
        repo_id: str,
        revision: str | None = None,
        *,
        subfolder: str | None = None,
        token: str | bool | None = None,
        cache_dir: str | Path | None = None,
        local_files_only: bool = False,
    ) -> None:
        self.name, self.revision, self.subfolder = repo_id, revision, inner_folder(subfolder)
        self.token = _checked_token(token)
        # With no token given, the client decides whether to send the saved one.
        self.api = HfApi(token=self.token if isinstance(token, str) else token)
        self.cache_dir = Path(cache_dir or constants.HF_HUB_CACHE).expanduser()
        self.local_files_only = local_files_only or constants.is_offline_mode()
        with self.explaining_errors():
            self.commit = self.api.resolve_revision(repo_id, revision=revision, **self._cache_options).resolved
        self.on_disk = self.snapshot / self.subfolder

    @property
    def position(self) -> tuple[str, str, str]:
        """The repo, the branch and the commit."""
        return self.name, str(self.revision or constants.DEFAULT_REVISION), self.commit

    @property
    def snapshot(self) -> Path:
        """The folder that holds those of this commit's files that were downloaded."""
        return self.cache_dir / repo_folder_name(repo_id=self.name, repo_type="model") / "snapshots" / self.commit

    def files(self) -> list[str]:
        return self._listing

    def read(self, file: str) -> bytes | None:
        return self.download(file).read_bytes() if file in self._listing else None

    def download(self, file: str) -> Path:
        with self.explaining_errors():
            return Path(
                self.api.hf_hub_download(self.name, self._prefix + file, revision=self.commit, **self._cache_options)
            )

    @contextmanager
    def open(self, file: str) -> Iterator[IO[bytes]]:
        """A large file, of which only the parts that are read get downloaded."""
        if file not in self._listing:
            raise ChatTemplateError(f"{self.name} has no file {file}.")
        cached = self.on_disk / file
        with self.explaining_errors():
            remote = HfFileSystem(token=self.api.token, skip_instance_cache=True)
            if cached.is_file():
                opened = cached.open("rb")
            else:
                opened = io.BufferedReader(remote.open(f"{self.name}/{self._prefix}{file}", revision=self.commit))
            with opened:
                yield opened

    @contextmanager
    def explaining_errors(self) -> Iterator[None]:
        """Turn the client's errors into ours. The original is not chained, as its request holds the token."""
        try:
            yield
        except (httpx2.HTTPError, OSError, errors.RevisionResolutionError, errors.HFValidationError) as error:
            raise self._explain(error) from None

    def redacted(self, text: str) -> str:
        return text.replace(self.token, "<token>") if self.token else text

    @property
    def _cache_options(self) -> dict[str, Any]:
        return {"cache_dir": self.cache_dir, "local_files_only": self.local_files_only}

    def require_full_listing(self) -> None:
        """Ask the Hub for the files. The cache holds only some, and a push would take the others for absent."""
        with self.explaining_errors():
            self._listing = self._list_on_hub()

    @cached_property
    def _listing(self) -> list[str]:
        with self.explaining_errors():
            if not self.local_files_only:
                try:
                    return self._list_on_hub()
                except _UNREACHABLE:
                    pass
            if not self.snapshot.is_dir():
                raise errors.LocalEntryNotFoundError("no snapshot")
            return Folder(self.on_disk).files()

    def _list_on_hub(self) -> list[str]:
        # `list_repo_files` would retry for half a minute on a machine with no network.
        paths = [file.rfilename for file in self.api.model_info(self.name, revision=self.commit).siblings or ()]
        return [path.removeprefix(self._prefix) for path in paths if path.startswith(self._prefix)]

    @property
    def _prefix(self) -> str:
        return f"{self.subfolder}/" if self.subfolder else ""

    def _explain(self, error: Exception) -> ChatTemplateError:
        if isinstance(error, errors.GatedRepoError):
            return ChatTemplateError(f"{self.name} is gated. Ask for access on its Hub page, then log in. {LOG_IN}")
        if isinstance(error, errors.RepositoryNotFoundError):
            hint = "your token must give access to it." if self.token else f"log in. {LOG_IN}"
            return UnknownRepoError(f"The Hub has no model repo {self.name!r}. If it is private, {hint}")
        if isinstance(error, errors.HFValidationError):
            return UnknownRepoError(f"{self.name!r} is not a valid Hub id, such as 'owner/model'.")
        if isinstance(error, errors.RevisionNotFoundError):
            return ChatTemplateError(f"{self.name} has no branch, tag or commit {self.revision or 'main'!r}.")
        if isinstance(error, errors.RevisionResolutionError | errors.LocalEntryNotFoundError):
            return UnknownRepoError(
                f"The Hub cannot be reached or is switched off, and {self.name} is not in the cache."
            )
        if isinstance(error, _UNREACHABLE):
            return ChatTemplateError(self.redacted(f"The Hub cannot be reached: {error}"))
        if isinstance(error, errors.HfHubHTTPError) and error.response.status_code == 401:
            return ChatTemplateError(f"The Hub rejected the access token, which may have expired. {LOG_IN}")
        return ChatTemplateError(self.redacted(f"The Hub request for {self.name} failed: {str(error).strip()}"))


def _checked_token(token: str | bool | None) -> str | None:
    """The HTTP client's complaint about a malformed header would quote the token."""
    text = token.strip() if isinstance(token, str) else None if token is False else get_token()
    if text and not (text.isascii() and text.isprintable()):
        raise ChatTemplateError(f"The access token holds characters that no token has. Copy it again. {LOG_IN}")
    return text or None
