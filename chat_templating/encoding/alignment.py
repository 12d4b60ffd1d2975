"""Ranges of characters to ranges of tokens, without offsets, which fastokens does not have."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from chat_templating.encoding.batching import Row
from chat_templating.encoding.encoder import Encoder
from chat_templating.template.markers import common_start
from chat_templating.template.spans import Range

# A piece with more bounds than this is encoded once with offsets, and not once more for each.
_FEW_BOUNDS = 4


def labelled_row(encoder: Encoder, text: str, learned: Sequence[Range]) -> Row:
    """The row of a text whose `learned` characters are known."""
    ids, ranges = encode_with_ranges(encoder, text, learned)
    return Row(text, ids, [(start, end) for start, end in ranges if start < end])


def encode_with_ranges(encoder: Encoder, text: str, ranges: Sequence[Range]) -> tuple[list[int], list[Range]]:
    """The ids, and for each range those that overlap it. The ranges are in order.

    Text after an added token encodes alike whatever came before. So the text is cut there, just before each bound,
    and only the short way from the cut to the bound has to be counted.
    """
    cut_before, encode, length = encoder.cuts.before, encoder.encode, len(text)
    ids: list[int] = []
    # How many ids lie before each bound. Starts and ends alternate.
    counts: list[int] = []
    # The piece that is not yet encoded: where it starts, and how far into it its bounds lie.
    start = position = 0
    inner: list[int] = []
    for bounds in ranges:
        for bound in bounds:
            if bound > position:
                cut = cut_before(text, bound, position) if bound < length else length
                position = bound
                if cut > start:
                    piece, before = text[start:cut], len(ids)
                    ids += encode(piece, start > 0)
                    if inner:
                        _count_within(encoder, piece, start > 0, inner, ids, before, counts)
                        inner = []
                    start = cut
            if position > start:
                inner.append(position - start)
            else:
                counts.append(len(ids))
    if start < length:
        piece, before = text[start:], len(ids)
        ids += encode(piece, start > 0)
        if inner:
            _count_within(encoder, piece, start > 0, inner, ids, before, counts)
    return ids, list(zip(counts[::2], counts[1::2], strict=True))


def _count_within(
    encoder: Encoder, piece: str, continues: bool, bounds: list[int], ids: list[int], before: int, counts: list[int]
) -> None:
    """Extend `counts` by the `bounds` of a piece, whose ids are `ids[before:]`."""
    # The start of an escaped token, without the rest, is not seen to be one, and would keep its mark.
    if len(bounds) > _FEW_BOUNDS or encoder.escaper.mark in piece[: bounds[-1]]:
        offsets = encoder.offsets(piece, continues)
        for bound in bounds:
            counts.append(before + _count_by_offsets(offsets, bound, is_end=len(counts) % 2 == 1))
        return
    for bound in bounds:
        head = encoder.encode_header(piece[:bound], continues)
        count = before + len(head)
        if ids[before:count] != head:
            count = _count_by_lengths(encoder, ids, before, head, is_end=len(counts) % 2 == 1)
        counts.append(count)


def _count_by_lengths(encoder: Encoder, ids: list[int], count: int, head: list[int], is_end: bool) -> int:
    """How many of `ids` reach as far as `head` does, which encodes the start of the same text as `ids[count:]`.

    A token that straddles the bound counts before an end, and not before a start.
    """
    shared = len(common_start(head, ids[count : count + len(head)]))
    count += shared
    # From here the two group the same characters differently, so the lengths of their tokens can be compared.
    remaining = sum(len(encoder.token(token_id)) for token_id in head[shared:])
    while count < len(ids) and len(encoder.token(ids[count])) <= remaining:
        remaining -= len(encoder.token(ids[count]))
        count += 1
    if is_end and remaining > 0:
        count += 1
    return min(count, len(ids))


def _count_by_offsets(offsets: list[Range], position: int, is_end: bool) -> int:
    if is_end:
        return bisect_left(offsets, position, key=lambda offset: offset[0])
    return bisect_right(offsets, position, key=lambda offset: offset[1])
