"""The text of a reply as it is streamed."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from typing import NamedTuple

from chat_templating.conversation.sequences import common_length
from chat_templating.messages import Json


class Piece(NamedTuple):
    """Some text of a reply. `field` is "content" or "reasoning_content"."""

    field: str
    text: str


class NewText:
    """Turns a parser's deltas into pieces. For a reply that goes on, it skips what the message already held."""

    def __init__(self, earlier: Json) -> None:
        self._to_skip = {field: earlier.get(field) or "" for field in ("reasoning_content", "content")}

    def pieces(self, deltas: Iterable[Json]) -> Iterator[Piece]:
        for delta in deltas:
            for field, known in self._to_skip.items():
                if not (text := delta.get(field)):
                    continue
                # What seemed to be text when the reply was cut off may have turned out to be markup.
                same = common_length(known, text)
                self._to_skip[field] = known[same:] if same == len(text) else ""
                if same < len(text):
                    yield Piece(field, text[same:])


def content_of(pieces: Generator[Piece, None, None]) -> Generator[str, None, None]:
    with closing(pieces):
        yield from (text for field, text in pieces if field == "content")
