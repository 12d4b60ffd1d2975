"""Encoding for tokenizers that have no `tokenizers` backend, or that do more than call it."""

import weakref
from collections import Counter
from functools import cached_property
from os.path import commonprefix
from typing import TYPE_CHECKING

from chat_templating.encoding.added_tokens import AddedTokens, Token
from chat_templating.encoding.encoder import Encoder

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

# A character may take this many tokens of one byte each.
_MAX_BYTES = 4


class PythonEncoder(Encoder):
    def __init__(self, tokenizer: "PreTrainedTokenizerBase") -> None:
        super().__init__(AddedTokens(tokenizer.added_tokens_decoder, has_normalizer=False))
        # The cache that holds this encoder must not keep the tokenizer alive.
        self._tokenizer = weakref.proxy(tokenizer)
        inert = (token for token in self.added.by_id.values() if not (token.rstrip or token.single_word))
        self._leader = next((token.content for token in inert), "")

    def token(self, token_id: int) -> str:
        return self._tokenizer.convert_ids_to_tokens(token_id)

    def _id_of(self, token: str) -> int | None:
        token_id = self._tokenizer.convert_tokens_to_ids(token)
        return None if token_id == self._unknown_id else token_id

    @property
    def _unknown_id(self) -> int | None:
        return self._tokenizer.unk_token_id

    def _whole_ids(self, text: str, continues: bool) -> list[int]:
        ids = self._own_ids(text, continues)
        if self._has_unspelled_marker(ids, text):
            return [token.id for token in self._split_tokens(text, (), continues)]
        return ids

    def _whole_tokens(self, text: str, continues: bool) -> list[Token]:
        return self._placed(self._whole_ids(text, continues), text)

    def _ordinary_ids(self, text: str, continues: bool, after: Token | None) -> list[int]:
        return self._call(text, as_text=True)

    def _ordinary_tokens(self, text: str, continues: bool, after: Token | None) -> list[Token]:
        return self._placed(self._call(text, as_text=True), text)

    def _own_ids(self, text: str, continues: bool) -> list[int]:
        if continues and self._leader:
            ids = self._call(self._leader + text)
            if self.added.ids[self._leader] in ids[:1]:
                return ids[1:]
        return self._call(text)

    def _call(self, text: str, as_text: bool = False) -> list[int]:
        # As a plain string, since the tokenizer hands a `PromptText` back to us.
        options = {"add_special_tokens": False, "split_special_tokens": as_text, "verbose": False}
        return self._tokenizer(str.__str__(text), **options)["input_ids"]

    @cached_property
    def _markers_from_text(self) -> frozenset[int]:
        """Some classes put a marker of their own before every text."""
        return self.added.marker_ids - {self._unknown_id, *self._call("a")}

    def _has_unspelled_marker(self, ids: list[int], text: str) -> bool:
        found = Counter(filter(self._markers_from_text.__contains__, ids))
        return any(count > text.count(self.added.by_id[token_id].content) for token_id, count in found.items())

    def _placed(self, ids: list[int], text: str) -> list[Token]:
        """These tokenizers keep no offsets, so each token's text is matched with the source in turn."""
        tokens: list[Token] = []
        pending: list[int] = []
        position = 0
        for token_id in ids:
            pending.append(token_id)
            spelled = self._tokenizer.decode(pending, clean_up_tokenization_spaces=False)
            is_partial = not spelled or spelled.endswith("\ufffd")
            if is_partial and len(pending) < _MAX_BYTES and not text[position : position + 1].isspace():
                continue
            end = _end_of(spelled, text, position)
            tokens += [Token(part, position, end) for part in pending]
            pending, position = [], end
        return tokens + [Token(part, position, len(text)) for part in pending]


def _end_of(spelled: str, text: str, position: int) -> int:
    if not text.startswith(spelled, position):
        spelled = spelled.strip()
        while text[position : position + 1].isspace() and spelled:
            position += 1
    return position + max(len(commonprefix([spelled, text[position : position + len(spelled)]])), bool(spelled))
