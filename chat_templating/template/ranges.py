"""Arithmetic on ranges of a text."""

from chat_templating.template.spans import Range


def merge(ranges: list[Range]) -> list[Range]:
    merged: list[Range] = []
    for start, end in sorted(ranges):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(merged[-1][1], end))
        else:
            merged.append((start, end))
    return merged


def subtract(ranges: list[Range], holes: list[Range]) -> list[Range]:
    """Both are in order, and neither overlaps itself."""
    kept, at = [], 0
    for start, end in ranges:
        while at < len(holes) and holes[at][0] < end:
            low, high = holes[at]
            if low > start:
                kept.append((start, low))
            start = max(start, high)
            if high > end:
                break
            at += 1
        if start < end:
            kept.append((start, end))
    return kept


def not_touching(ranges: list[Range], others: list[Range]) -> list[Range]:
    kept, at = [], 0
    for start, end in ranges:
        while at < len(others) and others[at][1] <= start:
            at += 1
        if at == len(others) or others[at][0] >= end:
            kept.append((start, end))
    return kept
