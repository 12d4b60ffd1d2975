"""What the two ways to keep a conversation's ids have in common: following the template, and only appending."""

from collections.abc import Sequence
from typing import Protocol, TypeVar

from chat_templating.conversation.stopping import ReplyIds
from chat_templating.messages import Json, Message


class Prompt(Protocol):
    """The ids that end with a generation prompt."""

    # Text that ends as the ids do.
    text: str
    # The messages that it was made from, of which old ones may have left. None means all of them.
    shown: Sequence[Json | Message] | None

    def ids(self) -> list[int]:
        """A new list."""

    def __len__(self) -> int: ...

    def beyond(self, logged: list[int]) -> tuple[int, list[int]]:
        """How many ids it shares with the last prompt and reply, and the rest."""


_Prompt = TypeVar("_Prompt", bound=Prompt)


class History(Protocol[_Prompt]):
    # How many ids of the last reply's prompt follow the last that only a search would find again in rewritten text.
    after_patches: int | None

    def prompt(self, messages: list[Json], limit: int | None) -> _Prompt:
        """The prompt for the next reply, of at most `limit` ids."""

    def prompt_of_last_reply(self, messages: list[Json], reply: ReplyIds, limit: int | None) -> _Prompt:
        """The prompt after which `reply`, the last of `messages`, goes on."""

    def check_unchanged(self, messages: list[Json]) -> None:
        """Refuse an edit that later prompts could not follow."""

    def keep(self, prompt: _Prompt) -> None:
        """Note a prompt that was handed out, so that the next is quick to build."""

    def add_reply(self, prompt: _Prompt, reply: ReplyIds, messages: list[Json]) -> None:
        """`messages` end with the reply. One that went on replaces its start."""

    def restore(self, prompt: list[int], reply: ReplyIds, messages: list[Json], after_patches: int | None) -> None:
        """Go on from the ids of a saved turn. `messages` end with its reply."""
