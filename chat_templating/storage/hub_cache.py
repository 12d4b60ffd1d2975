"""What huggingface_hub's cache on disk knows about one repo."""

import json
import re
from contextlib import suppress
from pathlib import Path

from huggingface_hub import constants
from huggingface_hub.file_download import repo_folder_name

from chat_templating.storage.atomic import replace_files

COMMIT = re.compile("[0-9a-f]{40}")
# Ours, beside the client's `refs` and `snapshots`. A snapshot holds only the files that someone has downloaded.
_LISTINGS = ".listings"


class RepoCache:
    def __init__(self, repo_id: str, cache_dir: str | Path | None) -> None:
        self.cache_dir = Path(cache_dir or constants.HF_HUB_CACHE).expanduser()
        self._folder = self.cache_dir / repo_folder_name(repo_id=repo_id, repo_type="model")

    def snapshot(self, commit: str) -> Path:
        return self._folder / "snapshots" / commit

    def commit_of(self, revision: str) -> str | None:
        """The commit that `revision` named when the Hub was last asked."""
        ref = self._folder / "refs" / revision
        commit = ref.read_text().strip() if ref.is_file() else revision
        return commit if COMMIT.fullmatch(commit) else None

    def listing(self, commit: str) -> list[str] | None:
        """The path of every file in the commit, if the Hub has ever told us."""
        try:
            return json.loads((self._folder / _LISTINGS / f"{commit}.json").read_bytes())
        except (OSError, ValueError):
            return None

    def remember(self, revision: str, commit: str, listing: list[str]) -> None:
        contents = {}
        if self.commit_of(revision) != commit:
            contents[self._folder / "refs" / revision] = commit.encode()
        if self.listing(commit) is None:
            contents[self._folder / _LISTINGS / f"{commit}.json"] = json.dumps(listing).encode()
        with suppress(OSError):  # A cache may be read-only.
            # `hf cache` takes a repo's folder for corrupt if this one is missing.
            (self._folder / "snapshots").mkdir(parents=True, exist_ok=True)
            replace_files(contents)
