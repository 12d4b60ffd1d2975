"""Text to ids, with no BOS or EOS added, and with chosen control tokens kept as ordinary text."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

from chat_templating.encoding.added_tokens import AddedTokens
from chat_templating.errors import ChatTemplateError
from chat_templating.template.spans import Range


class Encoder(ABC):
    """`continues` says that the text follows an added token, where SentencePiece may put no space before it."""

    def __init__(self, added: AddedTokens) -> None:
        self.added = added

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
    def offsets(self, text: str, literal: Sequence[Range] = (), continues: bool = False) -> list[Range]:
        """The characters that each id of `encode` stands for."""

    def encoding(self, text: str, literal: Sequence[Range] = ()) -> Any:
        """A `tokenizers.Encoding`, where the tokenizer has that backend."""
        return None

    def warm_up(self) -> None:  # noqa: B027
        """Wait until encoding is as fast as it gets."""

    def encode_many(self, texts: Sequence[str]) -> list[list[int]]:
        return [self.encode(text, getattr(text, "literal", ())) for text in texts]

    def encode(self, text: str, literal: Sequence[Range] = (), continues: bool = False) -> list[int]:
        if not literal:
            return self.encode_whole(text, continues)
        ids: list[int] = []
        for start, end, token_id in self._pieces(text, literal):
            if token_id is None:
                ids += self._encode_as_text(text[start:end], continues or start > 0)
            else:
                ids.append(token_id)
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
        # A vocabulary may also hold a control token as an ordinary entry.
        for content in set(self.added.pattern.findall(text)):
            token_id = self.added.ids[content]
            if token_id in ids and self.added.by_id[token_id].special:
                spelled = [part for character in content for part in self._encode_ordinary(character, True)]
                if token_id in spelled and len(content) == 1:
                    raise ChatTemplateError(
                        f"A message holds the control token {content!r}, which this vocabulary cannot spell as text. "
                        "Remove it, or pass sanitize_control_tokens=False."
                    )
                ids = [part for found in ids for part in (spelled if found == token_id else (found,))]
        return ids
