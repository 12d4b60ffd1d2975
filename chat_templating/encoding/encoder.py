"""Text to ids, with no BOS or EOS added, and with escaped control tokens kept as ordinary text."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from chat_templating.encoding.added_tokens import AddedTokens
from chat_templating.errors import ChatTemplateError
from chat_templating.template.escaping import Escaper, Unescaped
from chat_templating.template.spans import Range

_SHORT = 16
_MAX_SHORT_PIECES = 1024


def literal_ranges(unescaped: Unescaped) -> list[Range]:
    return [(place, place + 1) for place in unescaped.protected]


class Encoder(ABC):
    """`continues` says that the text follows an added token, where SentencePiece may put no space before it."""

    has_encodings = False

    def __init__(self, added: AddedTokens, normalize: Callable[[str], str] | None = None) -> None:
        self.added = added
        self.escaper = Escaper(added.ids, normalize)
        self._short_pieces: dict[str, list[int]] = {}

    @abstractmethod
    def encode_whole(self, text: str, continues: bool = False) -> list[int]:
        """The tokenizer's own ids for `text`."""

    @abstractmethod
    def _encode_ordinary(self, text: str, continues: bool) -> list[int]:
        """Ids with no added token matched."""

    @abstractmethod
    def token(self, token_id: int) -> str:
        """How the vocabulary spells an id."""

    @abstractmethod
    def literal_offsets(self, text: str, literal: Sequence[Range], continues: bool) -> list[Range]:
        """The characters that each id of `encode_literal` stands for."""

    def offsets(self, text: str, continues: bool = False) -> list[Range]:
        """The characters that each id of `encode` stands for."""
        unescaped = self.escaper.unescape(text)
        offsets = self.literal_offsets(unescaped.text, literal_ranges(unescaped), continues)
        place = unescaped.escaped_position_of
        return [(place(start), place(end)) for start, end in offsets] if unescaped.protected else offsets

    def encoding(self, text: str) -> Any:
        """A `tokenizers.Encoding`, where the tokenizer has that backend."""
        return None

    def warm_up(self) -> None:  # noqa: B027
        """Wait until encoding is as fast as it gets."""

    def encode_many(self, texts: Sequence[str]) -> list[list[int]]:
        return [self.encode(text) for text in texts]

    def encode(self, text: str, continues: bool = False) -> list[int]:
        if self.escaper.mark not in text:
            return self.encode_whole(text, continues)
        unescaped = self.escaper.unescape(text)
        return self.encode_literal(unescaped.text, literal_ranges(unescaped), continues)

    def encode_literal(self, text: str, literal: Sequence[Range], continues: bool) -> list[int]:
        """Ids of unescaped text, in which no token that overlaps a range of `literal` is matched."""
        return self._encode_in_pieces(text, literal, continues) if literal else self.encode_whole(text, continues)

    def _encode_in_pieces(self, text: str, literal: Sequence[Range], continues: bool) -> list[int]:
        ids: list[int] = []
        for start, end, token_id in self._pieces(text, literal):
            if token_id is None:
                ids += self._encode_as_text(text[start:end], continues or start > 0)
            else:
                ids.append(token_id)
        return ids

    def encode_piece(self, text: str, literal: Sequence[Range], continues: bool) -> list[int]:
        """As `encode`, but the result is not to be changed: role headers recur, so short pieces are kept."""
        if literal:
            return self.encode_literal(text, literal, continues)
        if len(text) > _SHORT or not continues:
            return self.encode_whole(text, continues)
        ids = self._short_pieces.get(text)
        if ids is None:
            if len(self._short_pieces) >= _MAX_SHORT_PIECES:
                self._short_pieces.clear()
            ids = self._short_pieces[text] = self.encode_whole(text, True)
        return ids

    def _pieces(self, text: str, literal: Sequence[Range]) -> Iterator[tuple[int, int, int | None]]:
        """The added tokens that stay tokens, with their ids, and the texts between them."""
        position = 0
        for start, _, reach, token_id in self.added.find(text, literal):
            if start > position:
                yield position, start, None
            yield start, reach, token_id
            position = reach
        if position < len(text):
            yield position, len(text), None

    def _encode_as_text(self, text: str, continues: bool) -> list[int]:
        ids = self._encode_ordinary(text, continues)
        if self.added.by_id.keys().isdisjoint(ids):
            return ids
        spellings = self._spellings(text)
        return [part for token_id in ids for part in spellings.get(token_id, (token_id,))]

    def _spellings(self, text: str) -> dict[int, list[int]]:
        """A vocabulary may hold a control token as an ordinary entry too. It is then spelled letter by letter."""
        spellings = {}
        for content in set(self.added.pattern.findall(self._normalized(text))):
            token_id = self.added.ids[content]
            if self.added.by_id[token_id].single_word and not self.added.by_id[token_id].special:
                continue
            if len(content) == 1 and token_id in self._encode_ordinary(content, True):
                raise ChatTemplateError(
                    f"A message holds the control token {content!r}, which this vocabulary cannot spell as text. "
                    "Remove it, or pass sanitize_control_tokens=False."
                )
            spellings[token_id] = [part for letter in content for part in self._encode_letter(letter)]
        return spellings

    def _normalized(self, text: str) -> str:
        return text

    def _encode_letter(self, letter: str) -> list[int]:
        token_id = self._id_of(letter)
        return self._encode_ordinary(letter, True) if token_id is None else [token_id]

    @abstractmethod
    def _id_of(self, token: str) -> int | None:
        """The id of an entry of the vocabulary."""
