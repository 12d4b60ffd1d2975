"""Where a tokenizer or a processor was loaded from, which transformers does not keep."""

import os
from typing import NamedTuple

_ATTRIBUTE = "_chat_template_origin"


class Origin(NamedTuple):
    """`name` is a Hub id, or the real path of a folder, which has no `branch` and no `commit`.

    `branch` is the revision that was asked for, so it can also be a tag or a commit. `subfolder` is empty for the top.
    """

    name: str
    branch: str | None = None
    commit: str | None = None
    subfolder: str = ""

    def is_repo(self, repo_id: str) -> bool:
        # The Hub ignores letter case.
        return self.commit is not None and self.name.lower() == repo_id.lower()

    def is_folder(self, path: str | os.PathLike[str]) -> bool:
        return self.commit is None and self.name == os.path.realpath(path)

    def is_same_place(self, other: "Origin") -> bool:
        """Whether both are on the Hub, and differ at most in their commit."""
        return self.is_repo(other.name) and (self.branch, self.subfolder) == (other.branch, other.subfolder)


def origin_of(holder: object) -> Origin | None:
    """Where the tokenizer or processor was loaded from. None for one that was wrapped or built in memory."""
    return getattr(holder, _ATTRIBUTE, None)


def record_origin(holder: object, origin: Origin) -> None:
    setattr(holder, _ATTRIBUTE, origin)
