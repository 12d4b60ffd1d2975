"""Finding where sampled ids spell the same text as other ids, in other tokens."""

import re
from collections.abc import Callable, Container, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from chat_templating.conversation.sequences import common_length

_BYTE_TOKEN = re.compile(r"<0x([0-9A-F]{2})>")
# Vocabularies write a space as Ġ or ▁, and a line break as Ċ.
_SPACES = b"|".join(space.encode() for space in "ĠĊ▁")
_WORD = re.compile(rb"(?:(?!%b)[\w\x80-\xff])+|%b|." % (_SPACES, _SPACES), re.DOTALL)


class Patch(NamedTuple):
    """`ids` stand for the tokens from `start` to `end`, and spell the same bytes."""

    start: int
    end: int
    ids: list[int]


class _Block(NamedTuple):
    old_start: int
    new_start: int
    size: int


def patched(ids: list[int], patches: Sequence[Patch], start: int = 0) -> list[int]:
    """A copy of `ids` from `start` on, with the patches in place."""
    result = ids[start:]
    for patch in reversed(patches):
        result[patch.start - start : patch.end - start] = patch.ids
    return result


class Aligner:
    """Compares tokens by their entries in the vocabulary, because decoded text is lossy and splits characters."""

    def __init__(self, tokenizer: Any, control_ids: Container[int]) -> None:
        self._tokenizer, self._control_ids = tokenizer, control_ids
        self._spellings: dict[int, bytes] = {}

    def patches(self, old: list[int], new: list[int], offset: int, should_search: Callable[[], bool]) -> list[Patch]:
        """What puts the tokens of `old` into `new`, which starts at `offset`.

        That is the text that both start with and, if it `should_search`, the text they share after a difference.
        """
        skipped = common_length(old, new)
        if skipped == len(old):
            return []
        old, offset = old[skipped:], offset + skipped
        new, search = new[skipped:], should_search()
        if not search and not self._start_alike(old, new):
            return []
        (old_text, old_edges), (new_text, new_edges) = self._spell(old), self._spell(new)
        shared = common_length(old_text, new_text)
        blocks = [_Block(0, 0, shared)]
        if search and shared < len(old_text):
            blocks += _shared_blocks(
                old_text, new_text, max(edge for edge in old_edges if edge <= shared and edge in new_edges)
            )
        patches: list[Patch] = []
        for block in blocks:
            for (old_start, start), (old_end, end) in pairwise(_shared_edges(block, old_edges, new_edges)):
                ids, replaced = old[old_start:old_end], new[start:end]
                taken = patches and patches[-1].end > start + offset
                # Text found by search may be a user's, so it neither gains nor loses a control token.
                risky = block is not blocks[0] and any(token in self._control_ids for token in (*ids, *replaced))
                if ids != replaced and not taken and not risky:
                    patches.append(Patch(start + offset, end + offset, ids))
        return patches

    def _start_alike(self, old: list[int], new: list[int]) -> bool:
        return bool(new) and self._spelling(old[0])[:1] == self._spelling(new[0])[:1]

    def _spell(self, ids: list[int]) -> tuple[bytes, dict[int, int]]:
        """The bytes of `ids`, and for each byte at which a token starts, the token's index."""
        spellings = [self._spelling(token) for token in ids]
        edges = accumulate(map(len, spellings), initial=0)
        return b"".join(spellings), {edge: index for index, edge in enumerate(edges)}

    def _spelling(self, token: int) -> bytes:
        if token not in self._spellings:
            # A model may have more rows than the vocabulary has entries. No text holds the byte 0xFF.
            entry = self._tokenizer.convert_ids_to_tokens(token)
            byte = _BYTE_TOKEN.fullmatch(entry or "<0xFF>")
            self._spellings[token] = bytes.fromhex(byte[1]) if byte else entry.encode()
        return self._spellings[token]


def _shared_blocks(old: bytes, new: bytes, start: int) -> list[_Block]:
    # Read backwards, difflib prefers the later of two equal matches: reasoning, which templates drop, comes first.
    old_words, new_words = (_WORD.findall(text, start)[::-1] for text in (old, new))
    old_after, new_after = (list(accumulate(map(len, words), initial=0)) for words in (old_words, new_words))
    matches = SequenceMatcher(None, old_words, new_words).get_matching_blocks()[-2::-1]
    return [
        _Block(len(old) - old_after[a + size], len(new) - new_after[b + size], old_after[a + size] - old_after[a])
        for a, b, size in matches
    ]


def _shared_edges(block: _Block, old: dict[int, int], new: dict[int, int]) -> Iterator[tuple[int, int]]:
    """The places in the block where both sides have the edge of a token, as token indexes."""
    for step in range(block.size + 1):
        if block.old_start + step in old and block.new_start + step in new:
            yield old[block.old_start + step], new[block.new_start + step]
