"""Encoding for tokenizers that have no `tokenizers` backend, or that do more than call it."""

import weakref
from collections.abc import Sequence
from os.path import commonprefix
from typing import Any

from chat_templating.encoding.added_tokens import AddedTokens
from chat_templating.encoding.encoder import Encoder
from chat_templating.template.spans import Range


class PythonEncoder(Encoder):
    def __init__(self, tokenizer: Any) -> None:
        super().__init__(AddedTokens(tokenizer.added_tokens_decoder, has_normalizer=False))
        # The cache that holds this encoder must not keep the tokenizer alive.
        self._tokenizer = weakref.proxy(tokenizer)
        inert = (token for token in self.added.by_id.values() if not (token.rstrip or token.single_word))
        self._leader = next((token.content for token in inert), "")

    def encode_whole(self, text: str, continues: bool = False) -> list[int]:
        if not (continues and self._leader):
            return self._ids(text, False)
        ids = self._ids(self._leader + text, False)
        return ids[1:] if self.added.ids[self._leader] in ids[:1] else self._ids(text, False)

    def _encode_ordinary(self, text: str, continues: bool) -> list[int]:
        return self._ids(text, True)

    def _ids(self, text: str, as_text: bool) -> list[int]:
        # As a plain string, since the tokenizer hands a `PromptText` back to us.
        options = {"add_special_tokens": False, "split_special_tokens": as_text, "verbose": False}
        return self._tokenizer(str.__str__(text), **options)["input_ids"]

    def token(self, token_id: int) -> str:
        return self._tokenizer.convert_ids_to_tokens(token_id)

    def _id_of(self, token: str) -> int | None:
        token_id = self._tokenizer.convert_tokens_to_ids(token)
        return None if token_id == self._tokenizer.unk_token_id else token_id

    def literal_offsets(self, text: str, literal: Sequence[Range], continues: bool) -> list[Range]:
        """These tokenizers keep no offsets, so each token's text is matched with the source in turn."""
        offsets: list[Range] = []
        pending: list[int] = []
        position = 0
        for token_id in self.encode_literal(text, literal, continues):
            pending.append(token_id)
            spelled = self._tokenizer.decode(pending, clean_up_tokenization_spaces=False)
            # A character may take up to four tokens of one byte each.
            if (not spelled or spelled.endswith("\ufffd")) and len(pending) < 4 and not text[position:][:1].isspace():
                continue
            end = self._end_of(spelled, text, position)
            offsets += [(position, end)] * len(pending)
            pending, position = [], end
        return offsets + [(position, len(text))] * len(pending)

    @staticmethod
    def _end_of(spelled: str, text: str, position: int) -> int:
        if not text.startswith(spelled, position):
            spelled = spelled.strip()
            while text[position : position + 1].isspace() and spelled:
                position += 1
        return position + max(len(commonprefix([spelled, text[position : position + len(spelled)]])), bool(spelled))
