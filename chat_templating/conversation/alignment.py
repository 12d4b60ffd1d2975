"""Finding where sampled ids spell the same text as other ids, in other tokens."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, NamedTuple

from chat_templating.conversation.sequences import common_length

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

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

    def __init__(self, tokenizer: "PreTrainedTokenizerBase", control_ids: set[int]) -> None:
        self._tokenizer, self._control_ids = tokenizer, control_ids
        self._spellings: dict[int, bytes] = {}

    def at_start(self, old: list[int], new: list[int], offset: int) -> tuple[list[Patch], int, int]:
        """What puts the tokens of `old` into `new`, which starts at `offset`, as far as both start with the same text.

        Also returns how many tokens of each that text takes.
        """
        at_old = at_new = common_length(old, new)
        edges = [(at_old, at_new)]
        # What each side has spelled since their last common edge.
        old_text = new_text = b""
        while old_text.startswith(new_text) or new_text.startswith(old_text):
            if len(old_text) <= len(new_text) and at_old < len(old):
                old_text, at_old = old_text + self._spelling(old[at_old]), at_old + 1
            elif len(old_text) > len(new_text) and at_new < len(new):
                new_text, at_new = new_text + self._spelling(new[at_new]), at_new + 1
            else:
                break
            if old_text == new_text:
                edges.append((at_old, at_new))
                old_text = new_text = b""
        return list(_differences(edges, old, new, offset)), *edges[-1]

    def anywhere(self, old: list[int], new: list[int], offset: int) -> list[Patch]:
        """As `at_start`, for all the text that both hold in the same order."""
        (old_text, old_edges), (new_text, new_edges) = self._spell(old), self._spell(new)
        return [
            patch
            for block in _shared_blocks(old_text, new_text)
            for patch in _differences(_shared_edges(block, old_edges, new_edges), old, new, offset)
            # A search can be wrong, so what it finds neither gains nor loses a control token.
            if self._control_ids.isdisjoint([*patch.ids, *new[patch.start - offset : patch.end - offset]])
        ]

    def places(self, old: list[int], new: list[int], stretches: Iterable[range]) -> Iterator[range]:
        """For each stretch of `new`, the tokens of `old` that hold its text. There are none unless they hold it all."""
        old_starts, new_starts = (list(accumulate(map(len, map(self._spelling, ids)), initial=0)) for ids in (old, new))
        blocks = _shared_blocks(self.spelled(old), self.spelled(new))
        for stretch in stretches:
            start, end = new_starts[stretch.start], new_starts[stretch.stop]
            block = blocks[bisect_right(blocks, start, key=lambda block: block.new_start) - 1]
            if block.new_start <= start and end <= block.new_start + block.size:
                shift = block.old_start - block.new_start
                yield range(bisect_right(old_starts, start + shift) - 1, bisect_left(old_starts, end + shift))
            else:
                yield range(0)

    def spelled(self, ids: list[int]) -> bytes:
        return b"".join(map(self._spelling, ids))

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


def _shared_blocks(old: bytes, new: bytes) -> list[_Block]:
    # Read backwards, difflib prefers the later of two equal matches: reasoning, which templates drop, comes first.
    old_words, new_words = (_WORD.findall(text)[::-1] for text in (old, new))
    old_after, new_after = (list(accumulate(map(len, words), initial=0)) for words in (old_words, new_words))
    # Most rewrites leave the end alone, which then costs difflib nothing.
    end = common_length(old_words, new_words)
    rest = SequenceMatcher(None, old_words[end:], new_words[end:]).get_matching_blocks()[:-1]
    matches = [(0, 0, end), *((a + end, b + end, size) for a, b, size in rest)][::-1]
    return [
        _Block(len(old) - old_after[a + size], len(new) - new_after[b + size], old_after[a + size] - old_after[a])
        for a, b, size in matches
    ]


def _shared_edges(block: _Block, old: dict[int, int], new: dict[int, int]) -> Iterator[tuple[int, int]]:
    """The places in the block where both sides have the edge of a token, as token indexes."""
    for step in range(block.size + 1):
        if block.old_start + step in old and block.new_start + step in new:
            yield old[block.old_start + step], new[block.new_start + step]


def _differences(edges: Iterable[tuple[int, int]], old: list[int], new: list[int], offset: int) -> Iterator[Patch]:
    for (old_start, start), (old_end, end) in pairwise(edges):
        if old[old_start:old_end] != new[start:end]:
            yield Patch(start + offset, end + offset, old[old_start:old_end])
