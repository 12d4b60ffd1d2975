"""Ranges of characters to ranges of tokens, without offsets, which fastokens does not have."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from chat_templating.encoding.encoder import Encoder, literal_ranges
from chat_templating.template.markers import common_start
from chat_templating.template.spans import Range

# A piece with more boundaries than this is encoded once with offsets, and not once more for each.
_FEW = 4


def encode_with_ranges(encoder: Encoder, text: str, ranges: Sequence[Range]) -> tuple[list[int], list[Range]]:
    """The ids, and for each range those that overlap it. The ranges are in order.

    Text after an added token encodes alike whatever came before. So the text is cut there, just before each boundary,
    and only the short way from the cut to the boundary has to be counted.
    """
    literal: Sequence[Range] = ()
    if encoder.escaper.mark in text:
        unescaped = encoder.escaper.unescape(text)
        text, literal = unescaped.text, literal_ranges(unescaped)
        ranges = [(unescaped.position_of(start), unescaped.position_of(end)) for start, end in ranges]
    ends, reaches = encoder.added.cuts(text, literal)
    by_cut: dict[int, list[int]] = {0: []}
    position = 0
    for bounds in ranges:
        for bound in bounds:
            position = max(position, bound)
            cut = reaches[bisect_right(ends, position) - 1]
            by_cut.setdefault(cut, []).append(position - cut)
    ids: list[int] = []
    # Starts and ends alternate. A token that straddles a boundary counts before an end, and not before a start.
    counts: list[int] = []
    cuts = [*by_cut, len(text)]
    for at, positions in enumerate(by_cut.values()):
        low, high = cuts[at], cuts[at + 1]
        piece, own = text[low:high], _within(literal, low, high) if literal else ()
        before = len(ids)
        ids += encoder.encode_piece(piece, own, low > 0)
        offsets = encoder.literal_offsets(piece, own, low > 0) if len(positions) > _FEW else None
        for position in positions:
            if position <= 0:
                counts.append(before)
            elif offsets is not None:
                counts.append(before + _count_by_offsets(offsets, position, len(counts) % 2 == 1))
            else:
                head = encoder.encode_piece(piece[:position], own, low > 0)
                counts.append(_count_by_encoding(encoder, ids, before, head, len(counts) % 2 == 1))
    return ids, list(zip(counts[::2], counts[1::2], strict=True))


def _within(literal: Sequence[Range], low: int, high: int) -> list[Range]:
    inside = literal[bisect_left(literal, (low, 0)) : bisect_left(literal, (high, 0))]
    return [(start - low, end - low) for start, end in inside]


def _count_by_encoding(encoder: Encoder, ids: list[int], count: int, head: list[int], is_end: bool) -> int:
    """How many of `ids` reach as far as `head` does, which encodes the start of the same text as `ids[count:]`."""
    if ids[count : count + len(head)] == head:
        return count + len(head)
    shared = len(common_start(head, ids[count : count + len(head)]))
    count += shared
    # From here the two group the same characters differently, so the lengths of their tokens can be compared.
    remaining = sum(len(encoder.token(token_id)) for token_id in head[shared:])
    while count < len(ids) and len(encoder.token(ids[count])) <= remaining:
        remaining -= len(encoder.token(ids[count]))
        count += 1
    return min(count + (is_end and remaining > 0), len(ids))


def _count_by_offsets(offsets: list[Range], position: int, is_end: bool) -> int:
    if is_end:
        return bisect_left(offsets, position, key=lambda offset: offset[0])
    return bisect_right(offsets, position, key=lambda offset: offset[1])
