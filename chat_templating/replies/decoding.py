"""Sampled ids to text, one at a time."""

import re
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from chat_templating.encoding import ChatCodec
from chat_templating.replies.ids import decoded
from chat_templating.replies.parsing.cursor import SPELLED
from chat_templating.template.markers import any_of

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

_BROKEN = "\ufffd"
# Of ids in a row that end within a character. Past it, the model writes the replacement character itself.
_MAX_PENDING = 64


class _Spellings:
    """The text of each id, as far as it was needed yet."""

    def __init__(self, codec: ChatCodec) -> None:
        self.control = {token_id: text for text, token_id in codec.control_tokens.items()}
        self.ordinary: dict[int, str] = {}
        # Those of them in which no control token can start.
        self.harmless: dict[int, str] = {}
        tokens = [text for text in codec.control_tokens if len(text) > 1]
        self.control_pattern = re.compile(any_of(tokens))
        self.first_character = re.compile(any_of(text[0] for text in tokens))
        self.longest = max(map(len, tokens), default=1)
        # Some decoders treat a text's first token differently, so each is decoded after these.
        self.context = codec.encoder.encode("a")


_spellings: WeakKeyDictionary[ChatCodec, _Spellings] = WeakKeyDictionary()


class IdDecoder:
    """Holds back partial characters, and breaks each control token that ordinary tokens spell with `SPELLED`."""

    def __init__(
        self, tokenizer: "PreTrainedTokenizerBase", codec: ChatCodec, stop_ids: Collection[int], continues: bool
    ) -> None:
        """`continues` says that text stands before the first id, so that a space at its start is one."""
        if codec not in _spellings:
            _spellings[codec] = _Spellings(codec)
        self._tokenizer, self._spellings, self._stop_ids = tokenizer, _spellings[codec], stop_ids
        self._is_first = not continues
        self._pending: list[int] = []
        # The end of the ordinary text so far, from where a control token may start.
        self._tail = ""
        self.has_stopped = False

    def decode_one(self, token_id: int) -> str:
        """As `decode`, and quicker for the usual token."""
        piece = self._spellings.harmless.get(token_id)
        if piece is None or self._tail or self._pending or self._is_first or token_id in self._stop_ids:
            return self.decode([token_id])
        return piece

    def decode(self, ids: Iterable[int]) -> str:
        """The text of further ids, up to a stop."""
        spellings, stop_ids = self._spellings, self._stop_ids
        text, run = "", []
        for token_id in ids:
            if token_id in stop_ids:
                self.has_stopped = True
                break
            piece = spellings.ordinary.get(token_id)
            if piece is not None and not self._pending and not self._is_first:
                run.append(piece)
            elif token_id in spellings.control:
                text += self._unspelled("".join(run)) + self.flush() + spellings.control[token_id]
                run, self._tail, self._is_first = [], "", False
            else:
                run.append(self._decode_new(token_id))
        return text + self._unspelled("".join(run))

    def flush(self) -> str:
        """The text of the ids that are held back."""
        text = self._text_of(self._pending) if self._pending else ""
        self._pending = []
        return text

    def _decode_new(self, token_id: int) -> str:
        self._pending.append(token_id)
        text = self._text_of(self._pending)
        # Some decoders write nothing for a partial character.
        if (not text or text.endswith(_BROKEN)) and len(self._pending) < _MAX_PENDING:
            return ""
        if len(self._pending) == 1 and not self._is_first and _BROKEN not in text:
            self._spellings.ordinary[token_id] = text
            if not self._spellings.first_character.search(text):
                self._spellings.harmless[token_id] = text
        self._pending, self._is_first = [], False
        return text

    def _text_of(self, ids: list[int]) -> str:
        if self._is_first:
            return decoded(self._tokenizer, ids)
        return decoded(self._tokenizer, self._spellings.context + ids).partition("a")[2]

    def _unspelled(self, text: str) -> str:
        spellings, tail = self._spellings, self._tail
        whole = tail + text
        start = spellings.first_character.search(whole, max(len(whole) - spellings.longest, 0))
        self._tail = whole[start.start() :] if start else ""
        if not spellings.control_pattern.search(whole):
            return text
        # The mark goes before a token's last character, which is never one that was already passed on.
        ends = [found.end() - 1 for found in spellings.control_pattern.finditer(whole) if found.end() > len(tail)]
        return SPELLED.join(whole[start:end] for start, end in zip([len(tail), *ends], [*ends, None], strict=True))
