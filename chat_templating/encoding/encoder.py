"""Text to ids, with no BOS or EOS added, and with escaped control tokens kept as ordinary text."""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

from tokenizers import Encoding

from chat_templating.encoding.added_tokens import AddedTokens, Token
from chat_templating.encoding.cuts import Cuts
from chat_templating.errors import ChatTemplateError
from chat_templating.template.escaping import Escaper
from chat_templating.template.spans import Range

# The object replacement character.
_MASK = "\ufffc"
_LONGEST_HEADER = 16
_MAX_HEADERS = 1024
# Ordinary text, which may be empty: the token before it, its start, its end, and the token after it.
Stretch = tuple[Token | None, int, int, Token | None]


class Encoder(ABC):
    """`continues` says that the text follows an added token, where SentencePiece may put no space before it.

    A text is encoded in *runs*. Those without the escaper's mark go to the tokenizer whole. A run with it is split
    here, into the added tokens that remain tokens and the *stretches* of ordinary text between them.
    """

    has_encodings = False

    def __init__(self, added: AddedTokens, normalize: Callable[[str], str] | None = None) -> None:
        self.added = added
        self.escaper = Escaper(added.ids, normalize)
        self._normalize = normalize or str
        self._headers: dict[str, list[int]] = {}

    @cached_property
    def cuts(self) -> Cuts:
        return Cuts(self.added, self.escaper.mark)

    def encode(self, text: str, continues: bool = False) -> list[int]:
        return self._escaped_ids(text, continues) if self.escaper.mark in text else self._whole_ids(text, continues)

    def encode_many(self, texts: Sequence[str]) -> list[list[int]]:
        return list(map(self.encode, texts))

    def encode_header(self, text: str, continues: bool) -> list[int]:
        """As `encode`, but the result is not to be changed: role headers recur, so short texts are kept."""
        if len(text) > _LONGEST_HEADER or not continues:
            return self.encode(text, continues)
        ids = self._headers.get(text)
        if ids is None:
            if len(self._headers) >= _MAX_HEADERS:
                self._headers.clear()
            ids = self._headers[text] = self.encode(text, continues=True)
        return ids

    def tokens(self, text: str, continues: bool = False) -> list[Token]:
        """The ids of `encode`, each with its place in `text`."""
        tokens: list[Token] = []
        for start, end, is_marked in self._runs(text):
            tokens_of = self._marked_tokens if is_marked else self._whole_tokens
            tokens += _shifted(tokens_of(text[start:end], continues or start > 0), start)
        return tokens

    def offsets(self, text: str, continues: bool = False) -> list[Range]:
        """The characters that each id of `encode` stands for."""
        return [(token.start, token.end) for token in self.tokens(text, continues)]

    def encoding(self, text: str) -> Encoding | None:
        """The same as a `tokenizers.Encoding`, where the tokenizer has that backend."""
        return None

    @property
    def is_fast(self) -> bool:
        """Whether fastokens is in use by now."""
        return False

    def warm_up(self) -> None:
        """Do now whatever a later call would do once, and wait until encoding is as fast as it gets."""
        sample = " ".join(self.escaper.escape(text, [0]) for text in self.added.ids if len(text) > 1)[:64]
        for continues in (False, True):
            for text in ("a", f"a {sample}"):
                self.encode(text, continues)
                self.tokens(text, continues)
        self.cuts.before("a", 0, 0)

    @abstractmethod
    def token(self, token_id: int) -> str:
        """How the vocabulary spells an id."""

    @abstractmethod
    def _id_of(self, token: str) -> int | None:
        """The id of an entry of the vocabulary."""

    @property
    @abstractmethod
    def _unknown_id(self) -> int | None:
        """The id for text that the vocabulary lacks."""

    @abstractmethod
    def _whole_ids(self, text: str, continues: bool) -> list[int]:
        """The tokenizer's own ids, unless it would make a marker of text that does not spell one."""

    @abstractmethod
    def _whole_tokens(self, text: str, continues: bool) -> list[Token]:
        """The same with their places."""

    @abstractmethod
    def _ordinary_ids(self, text: str, continues: bool, after: Token | None) -> list[int]:
        """Ids with no added token matched. `after` is the token before the text, if its run has one."""

    @abstractmethod
    def _ordinary_tokens(self, text: str, continues: bool, after: Token | None) -> list[Token]:
        """The same with their places."""

    def _find_added(self, text: str, protected: Sequence[int]) -> Iterable[Token]:
        return self.added.find(masked(text, protected))

    def _runs(self, text: str) -> Iterator[tuple[int, int, bool]]:
        """Each run's start and end, and whether it holds a mark. Those that do are as short as they can be."""
        done = 0
        while (place := text.find(self.escaper.mark, done)) >= 0:
            start, end = max(done, self.cuts.before(text, place, done)), self.cuts.after(text, place)
            if start > done:
                yield done, start, False
            yield start, end, True
            done = end
        if done < len(text):
            yield done, len(text), False

    def _escaped_ids(self, text: str, continues: bool) -> list[int]:
        ids: list[int] = []
        for start, end, is_marked in self._runs(text):
            ids += (self._marked_ids if is_marked else self._whole_ids)(text[start:end], continues or start > 0)
        return ids

    def _marked_ids(self, run: str, continues: bool) -> list[int]:
        text, protected = self.escaper.unescape(run)
        ids: list[int] = []
        for before, start, end, token in self._stretches(text, protected):
            if start < end:
                stretch_ids = self._ordinary_ids(text[start:end], continues or start > 0, before)
                if not self.added.by_id.keys().isdisjoint(stretch_ids):
                    return [token.id for token in self._split_tokens(text, protected, continues)]
                ids += stretch_ids
            if token is not None:
                ids.append(token.id)
        return ids

    def _marked_tokens(self, run: str, continues: bool) -> list[Token]:
        unescaped = self.escaper.unescape(run)
        place = unescaped.escaped_position_of
        tokens = self._split_tokens(unescaped.text, unescaped.protected, continues)
        return [Token(token.id, place(token.start), place(token.end), token.opens_word) for token in tokens]

    def _split_tokens(self, text: str, protected: Sequence[int], continues: bool) -> list[Token]:
        """The tokens of unescaped text. No added one holds a `protected` character, and every marker is spelled."""
        tokens: list[Token] = []
        for before, start, end, added in self._stretches(text, protected):
            if start < end:
                for token in _shifted(self._ordinary_tokens(text[start:end], continues or start > 0, before), start):
                    tokens += self._spelled_out(token, text) if self._is_smuggled(token, text, protected) else [token]
            if added is not None:
                tokens.append(added)
        return tokens

    def _stretches(self, text: str, protected: Sequence[int]) -> Iterator[Stretch]:
        before, position = None, 0
        for token in self._find_added(text, protected):
            yield before, position, token.start, token
            before, position = token, token.end
        yield before, position, len(text), None

    def _is_smuggled(self, token: Token, text: str, protected: Sequence[int] = ()) -> bool:
        """Whether this is an added token made of protected text, or a marker made of text that only resembles it."""
        added = self.added.by_id.get(token.id)
        if added is None:
            return False
        source = text[token.start : token.end]
        if added.content.strip() in source:
            return bisect_left(protected, token.start) < bisect_left(protected, token.end)
        if token.id == self._unknown_id:
            return added.content in self._normalize(source)
        return token.id in self.added.marker_ids

    def _spelled_out(self, token: Token, text: str) -> list[Token]:
        """A vocabulary may hold a control token as an ordinary entry too. It then goes letter by letter."""
        content = self.added.by_id[token.id].content
        if len(content) == 1:
            longest = self.added.pattern.match(text, token.start)
            if longest and longest[0] != content and token.id not in self.added.special_ids:
                # It is only the first letter of the token that was escaped.
                return [token]
            raise ChatTemplateError(
                f"A message holds the control token {content!r}, which this vocabulary cannot spell as text. "
                "Remove it, or pass sanitize_control_tokens=False."
            )
        source = text[token.start : token.end]
        if token.id == self._unknown_id and content in source:
            # One such token also stands for the unknown characters next to it.
            content = source
        is_verbatim = source == content
        tokens: list[Token] = []
        for at, letter in enumerate(content, token.start):
            start, end = (at, at + 1) if is_verbatim else (token.start, token.end)
            letter_id = self._id_of(letter)
            for part in self._ordinary_ids(letter, continues=True, after=None) if letter_id is None else [letter_id]:
                tokens.append(Token(part, start, end, token.opens_word and not tokens))
        return tokens


def masked(text: str, places: Sequence[int]) -> str:
    """`text` with a character that no token holds at each of `places`."""
    pieces, start = [], 0
    for place in places:
        pieces.append(text[start:place])
        start = place + 1
    return _MASK.join([*pieces, text[start:]])


def _shifted(tokens: list[Token], shift: int) -> list[Token]:
    if not shift:
        return tokens
    return [Token(token_id, start + shift, end + shift, opens_word) for token_id, start, end, opens_word in tokens]
