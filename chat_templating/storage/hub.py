"""A Hub repo at one commit. Importing huggingface_hub is slow, so this module is imported only when needed."""

import importlib
import io
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO, Any, Literal
from urllib.parse import quote

from huggingface_hub import HfApi, HfFileSystem, constants, errors, get_token
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status, http_backoff, validate_repo_id

from chat_templating.errors import ChatTemplateError
from chat_templating.storage.checkpoint import Checkpoint, Folder, inner_folder
from chat_templating.storage.hub_cache import COMMIT, RepoCache
from chat_templating.storage.origin import Origin

# The client's HTTP library: httpx in huggingface_hub 1, and httpx2 in 2.
httpx = importlib.import_module(errors.HfHubHTTPError.__mro__[1].__module__.partition(".")[0])

LOG_IN = "Run `hf auth login`, or set HF_TOKEN."
_UNREACHABLE = (httpx.TransportError, errors.OfflineModeIsEnabled)
_logger = logging.getLogger(__name__)


class UnknownRepoError(ChatTemplateError):
    """The Hub has no such repo, or hides it."""


class HubRepo(Checkpoint):
    """Every file comes from the commit that `revision` named when this was created.

    `trust_cache` says when the cache's record of that commit will do. "if the Hub fails" is huggingface_hub's own rule
    for a download. "always" is for a load that has just asked the Hub, and "never" for a push.
    """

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
        trust_cache: Literal["if the Hub fails", "always", "never"] = "if the Hub fails",
    ) -> None:
        self.name, self.subfolder = repo_id, inner_folder(subfolder)
        self.revision = str(revision or constants.DEFAULT_REVISION)
        self.token = _checked_token(token)
        # With no token given, the client decides whether to send the saved one.
        self.api = HfApi(token=self.token if isinstance(token, str) else token)
        self._is_offline = local_files_only or constants.is_offline_mode()
        self._listing: list[str] | None = None
        with self.explaining_errors():
            validate_repo_id(repo_id)
            self._cache = RepoCache(repo_id, cache_dir)
            if trust_cache == "never":
                self.commit, self._listing = self._ask_hub(self.revision, patiently=True)
            else:
                self.commit = self._resolve(ask_first=trust_cache != "always")
        self.snapshot = self._cache.snapshot(self.commit)
        self.on_disk = self.snapshot / self.subfolder

    @property
    def origin(self) -> Origin:
        return Origin(self.name, self.revision, self.commit, self.subfolder)

    def path_in_repo(self, file: str) -> str:
        return f"{self.subfolder}/{file}" if self.subfolder else file

    def where(self, file: str) -> str:
        return f"{self.name}/{self.path_in_repo(file)}"

    def files(self) -> list[str]:
        return self._files

    def read(self, file: str) -> bytes | None:
        return self.path(file).read_bytes() if file in self._files else None

    def path(self, file: str) -> Path:
        """Downloads the file, unless the cache has it."""
        with self.explaining_errors(self.where(file)):
            options: dict[str, Any] = {"cache_dir": self._cache.cache_dir, "local_files_only": self._is_offline}
            return Path(self.api.hf_hub_download(self.name, self.path_in_repo(file), revision=self.commit, **options))

    @contextmanager
    def open(self, file: str) -> Iterator[IO[bytes]]:
        """A large file, of which only the parts that are read get downloaded."""
        if file not in self._files:
            raise ChatTemplateError(f"{self.name} has no file {self.path_in_repo(file)}.")
        with self.explaining_errors():
            if self._is_offline or (self.on_disk / file).is_file():
                opened = self.path(file).open("rb")
            else:
                remote = HfFileSystem(token=self.api.token, skip_instance_cache=True)
                opened = io.BufferedReader(remote.open(self.where(file), revision=self.commit))
            with opened:
                yield opened

    @contextmanager
    def explaining_errors(self, wanted: str | None = None) -> Iterator[None]:
        """Turn the client's errors into ours. The original is not chained, as its request holds the token."""
        try:
            yield
        except (httpx.HTTPError, OSError, errors.HFValidationError) as error:
            raise self._explain(error, wanted or self.name) from None

    def _resolve(self, ask_first: bool) -> str:
        cached = self._cache.commit_of(self.revision)
        if cached and (not ask_first or self._is_offline or cached == self.revision):
            return cached
        return self._refresh(self.revision, can_use_cache=self._has_cached(cached)) or str(cached)

    @cached_property
    def _files(self) -> list[str]:
        if self._listing is None:
            self._listing = self._cache.listing(self.commit)
        if self._listing is None:
            with self.explaining_errors():
                self._refresh(self.commit, can_use_cache=self._has_cached(self.commit))
        if self._listing is None:
            return Folder(self.on_disk).files()
        prefix = self.path_in_repo("")
        files = [path.removeprefix(prefix) for path in self._listing if path.startswith(prefix)]
        if self.subfolder and not files:
            raise ChatTemplateError(f"{self.name} has no subfolder {self.subfolder!r}.")
        return files

    def _has_cached(self, commit: str | None) -> bool:
        """A snapshot with only a model's config or weights says nothing about its template."""
        if commit is None:
            return False
        files = Folder(self._cache.snapshot(commit) / self.subfolder).files()
        return any(
            file.startswith(("tokenizer", "chat_template", "tekken")) or file.endswith(".gguf") for file in files
        )

    def _refresh(self, revision: str, can_use_cache: bool) -> str | None:
        """Learn the revision's files and return its commit, or None if the Hub fails and the cache has to do."""
        try:
            commit, self._listing = self._ask_hub(revision, patiently=not can_use_cache)
        except (errors.RevisionNotFoundError, httpx.ProxyError):
            raise
        except (errors.HfHubHTTPError, *_UNREACHABLE) as error:
            is_unreachable = isinstance(error, _UNREACHABLE)
            if not can_use_cache:
                if is_unreachable:
                    raise errors.LocalEntryNotFoundError(self.name) from None
                raise
            if not self._is_offline:
                _logger.warning("Reading %s from the cache. %s", self.name, self._explain(error, self.name))
            self._is_offline = self._is_offline or is_unreachable
            return None
        self._cache.remember(revision, commit, self._listing)
        return commit

    def _ask_hub(self, revision: str, patiently: bool) -> tuple[str, list[str]]:
        """The commit and its files. `HfApi.model_info` makes the same request, but never waits out a rate limit."""
        if self._is_offline:
            raise errors.OfflineModeIsEnabled("offline mode is on.")
        at_once: dict[str, Any] = {} if patiently else {"retry_on_status_codes": ()}
        response = http_backoff(
            "GET",
            f"{self.api.endpoint}/api/models/{self.name}/revision/{quote(revision, safe='')}",
            headers=build_hf_headers(token=self.api.token),
            timeout=constants.HF_HUB_ETAG_TIMEOUT,
            # Otherwise a mistyped name would take half a minute to fail on a machine with no network.
            retry_on_exceptions=(),
            **at_once,
        )
        hf_raise_for_status(response)
        try:
            info = response.json()
            if COMMIT.fullmatch(info["sha"]):
                return info["sha"], [file["rfilename"] for file in info["siblings"]]
        except (ValueError, KeyError, TypeError):
            pass
        # Such as the log-in page of a hotel's network.
        raise httpx.RemoteProtocolError(f"the reply of {self.api.endpoint} does not describe a repo.")

    def _explain(self, error: Exception, wanted: str) -> ChatTemplateError:
        if isinstance(error, errors.GatedRepoError):
            return ChatTemplateError(f"{self.name} is gated. Ask for access on its Hub page, then log in. {LOG_IN}")
        if isinstance(error, errors.RepositoryNotFoundError):
            hint = "your token must give access to it." if self.token else f"log in. {LOG_IN}"
            return UnknownRepoError(f"The Hub has no model repo {self.name!r}. If it is private, {hint}")
        if isinstance(error, errors.HFValidationError):
            return UnknownRepoError(f"{self.name!r} is not a valid Hub id, such as 'owner/model'.")
        if isinstance(error, errors.RevisionNotFoundError):
            return ChatTemplateError(f"{self.name} has no branch, tag or commit {self.revision!r}.")
        if isinstance(error, errors.LocalEntryNotFoundError):
            return UnknownRepoError(f"The Hub cannot be reached or is switched off, and {wanted} is not in the cache.")
        if isinstance(error, _UNREACHABLE):
            return ChatTemplateError(self._redacted(f"The Hub cannot be reached: {error}"))
        if isinstance(error, errors.HfHubHTTPError) and error.response.status_code == 401:
            return ChatTemplateError(f"The Hub rejected the access token, which may have expired. {LOG_IN}")
        return ChatTemplateError(self._redacted(f"The Hub request for {wanted} failed: {str(error).strip()}"))

    def _redacted(self, text: str) -> str:
        return text.replace(self.token, "<token>") if self.token else text


def _checked_token(token: str | bool | None) -> str | None:
    """The HTTP client's complaint about a malformed header would quote the token."""
    text = token.strip() if isinstance(token, str) else None if token is False else get_token()
    if text and not (text.isascii() and text.isprintable()):
        raise ChatTemplateError(f"The access token holds characters that no token has. Copy it again. {LOG_IN}")
    return text or None
