"""Our own `tokenizers` backends on a tokenizer's model. Its own holds the padding and truncation of its last call."""

import copy
import json
from enum import Enum, auto
from functools import cached_property

from tokenizers import Encoding, Tokenizer, models, normalizers, pre_tokenizers

from chat_templating.encoding.added_tokens import AddedTokens, Token
from chat_templating.errors import ChatTemplateError

_NO_TOKEN = ""


class Place(Enum):
    """Where a piece stands in its text, which decides whether SentencePiece puts a space before it."""

    START = auto()
    AFTER_TOKEN = auto()
    # The text on both sides of such a token is normalized as one.
    AFTER_NORMALIZED_TOKEN = auto()


class Backends:
    def __init__(self, source: Tokenizer, added: AddedTokens) -> None:
        self._source, self._added = source, added
        self._made: dict[tuple[Place, bool], Tokenizer] = {}

    def ids(self, texts: list[str], place: Place, with_added: bool) -> list[list[int]]:
        try:
            encodings = self._backend(place, with_added).encode_batch_fast(texts, add_special_tokens=False)
        except (TypeError, UnicodeError):
            _refuse_surrogates(texts)
            raise
        return [encoding.ids for encoding in encodings]

    def encoding(self, text: str, place: Place, with_added: bool) -> Encoding:
        return _encode(self._backend(place, with_added), text)

    def find_added(self, text: str) -> list[Token]:
        """The added tokens that `tokenizers` matches, by all of its rules."""
        finder, real_ids = self._finder
        found = _encode(finder, text)
        return [Token(real_ids[at], *span) for at, span in zip(found.ids, found.offsets, strict=True) if at in real_ids]

    @cached_property
    def _finder(self) -> tuple[Tokenizer, dict[int, int]]:
        """A backend with the added tokens and no vocabulary, and the real id for each of its ids."""
        finder = Tokenizer(models.WordLevel({_NO_TOKEN: 0}, _NO_TOKEN))
        finder.normalizer = self._source.normalizer
        finder.add_tokens(list(self._added.by_id.values()))
        return finder, {finder.token_to_id(text): token_id for text, token_id in self._added.ids.items()}

    def _backend(self, place: Place, with_added: bool) -> Tokenizer:
        backend = self._made.get((place, with_added))
        if backend is None:
            backend = self._new_backend(with_added)
            if place is not Place.START:
                backend.pre_tokenizer = _without_first_space(backend.pre_tokenizer)
            if place is Place.AFTER_NORMALIZED_TOKEN:
                backend.normalizer = _without_prepending(backend.normalizer)
            self._made[place, with_added] = backend
        return backend

    def _new_backend(self, with_added: bool) -> Tokenizer:
        source = self._source
        backend = Tokenizer(source.model)
        backend.normalizer, backend.pre_tokenizer = source.normalizer, source.pre_tokenizer
        if with_added:
            backend.add_tokens(list(self._added.by_id.values()))
            if any(backend.token_to_id(content) != token_id for content, token_id in self._added.ids.items()):
                backend = copy.deepcopy(source)
                backend.no_padding()
                backend.no_truncation()
                backend.encode_special_tokens = False
        backend.post_processor = source.post_processor
        return backend


def tokens_of(encoding: Encoding) -> list[Token]:
    words = encoding.word_ids
    columns = zip(encoding.ids, encoding.offsets, words, [None, *words], strict=False)
    return [Token(token_id, start, end, word != previous) for token_id, (start, end), word, previous in columns]


def encoding_of(tokens: list[Token], spellings: list[str]) -> Encoding:
    """`Encoding` has no constructor for this, so it is made as `pickle` makes it."""
    words: list[int] = []
    word = -1
    for token in tokens:
        if token.opens_word or not words:
            word += 1
        words.append(word)
    state = {
        "ids": [token.id for token in tokens],
        "type_ids": [0] * len(tokens),
        "tokens": spellings,
        "words": words,
        "offsets": [(token.start, token.end) for token in tokens],
        "special_tokens_mask": [0] * len(tokens),
        "attention_mask": [1] * len(tokens),
        "overflowing": [],
        "sequence_ranges": {"0": {"start": 0, "end": len(tokens)}},
    }
    encoding = Encoding()
    encoding.__setstate__(json.dumps(state).encode())
    return encoding


def _encode(backend: Tokenizer, text: str) -> Encoding:
    try:
        return backend.encode(text, add_special_tokens=False)
    except (TypeError, UnicodeError):
        _refuse_surrogates([text])
        raise


def _without_first_space(step: pre_tokenizers.PreTokenizer | None) -> pre_tokenizers.PreTokenizer | None:
    if isinstance(step, pre_tokenizers.Sequence):
        return pre_tokenizers.Sequence([_without_first_space(inner) for inner in step])
    if isinstance(step, pre_tokenizers.Metaspace) and step.prepend_scheme == "first":
        return pre_tokenizers.Metaspace(step.replacement, "never", step.split)
    return step


def _without_prepending(step: normalizers.Normalizer | None) -> normalizers.Normalizer | None:
    if isinstance(step, normalizers.Sequence):
        return normalizers.Sequence([_without_prepending(inner) for inner in step])
    return normalizers.Sequence([]) if isinstance(step, normalizers.Prepend) else step


def _refuse_surrogates(texts: list[str]) -> None:
    for text in texts:
        try:
            text.encode()
        except UnicodeEncodeError as error:
            around = text[max(error.start - 20, 0) : error.end + 20]
            raise ChatTemplateError(
                f"The input holds half of a surrogate pair, which is no character and has no token: {around!r}."
            ) from None
