"""Ranges of characters to ranges of tokens, without offsets, which fastokens does not have."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from chat_templating.encoding.encoder import Encoder
from chat_templating.template.spans import Range

# A piece with more boundaries than this is encoded once with offsets, and not once more for each.
_FEW = 4


def encode_with_ranges(
    encoder: Encoder, text: str, literal: Sequence[Range], ranges: Sequence[Range]
) -> tuple[list[int], list[Range]]:
    """The ids, and for each range those that overlap it. The ranges are in order.

    Text after an added token encodes alike whatever came before. So the text is cut there, just before each boundary,
    and only the short way from the cut to the boundary has to be counted.
    """
    uncertain = encoder.added.uncertain
    tokens = [(0, 0)] + [
        (end, reach) for _, end, reach, id_ in encoder.added.find(text, literal) if id_ not in uncertain
    ]
    by_cut: dict[int, list[int]] = {0: []}
    for bounds in ranges:
        for position in bounds:
            cut = tokens[bisect_right(tokens, (position, len(text))) - 1][1]
            by_cut.setdefault(cut, []).append(position - cut)
    ids: list[int] = []
    counts: list[int] = []
    cuts = list(by_cut)
    for cut, end in zip(cuts, [*cuts[1:], len(text)], strict=True):
        piece = _Piece(encoder, text[cut:end], _within(literal, cut, end) if literal else (), cut > 0)
        positions = by_cut[cut]
        count = piece.count_by_offsets if len(positions) > _FEW else piece.count_by_encoding
        for position in positions:
            is_end = len(counts) % 2 == 1
            counts.append(len(ids) + (count(position, is_end) if position > 0 else 0))
        ids += piece.ids
    return ids, list(zip(counts[::2], counts[1::2], strict=True))


def _within(literal: Sequence[Range], low: int, high: int) -> list[Range]:
    inside = literal[bisect_left(literal, (low, 0)) : bisect_left(literal, (high, 0))]
    return [(start - low, end - low) for start, end in inside]


class _Piece:
    """Counts its tokens before a position. One that straddles it counts at an end, and not at a start."""

    __slots__ = ("_continues", "_encoder", "_literal", "_offsets", "_text", "ids")

    def __init__(self, encoder: Encoder, text: str, literal: Sequence[Range], continues: bool) -> None:
        self._encoder, self._text, self._literal, self._continues = encoder, text, literal, continues
        self._offsets: list[Range] | None = None
        self.ids = encoder.encode(text, literal, continues) if text else []

    def count_by_encoding(self, position: int, is_end: bool) -> int:
        if position >= len(self._text):
            return len(self.ids)
        head = self._encoder.encode(self._text[:position], self._literal, self._continues)
        if self.ids[: len(head)] == head:
            return len(head)
        count = next((at for at, (ours, theirs) in enumerate(zip(head, self.ids, strict=False)) if ours != theirs), 0)
        # From here the two group the same characters differently, so the lengths of their tokens can be compared.
        token = self._encoder.token
        remaining = sum(len(token(token_id)) for token_id in head[count:])
        while count < len(self.ids) and len(token(self.ids[count])) <= remaining:
            remaining -= len(token(self.ids[count]))
            count += 1
        return min(count + (is_end and remaining > 0), len(self.ids))

    def count_by_offsets(self, position: int, is_end: bool) -> int:
        if self._offsets is None:
            self._offsets = self._encoder.offsets(self._text, self._literal, self._continues)
        if is_end:
            return bisect_left(self._offsets, position, key=lambda offset: offset[0])
        return bisect_right(self._offsets, position, key=lambda offset: offset[1])
