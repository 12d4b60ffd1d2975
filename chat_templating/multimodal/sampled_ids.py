"""Expanding the placeholders in a conversation's own ids, which may spell a reply as the model did."""

from collections.abc import Collection
from itertools import groupby

from chat_templating.conversation.sequences import common_length


def with_expansions(
    own: list[int], canonical: list[int], expanded: list[int], control_ids: Collection[int], media_ids: frozenset[int]
) -> list[int]:
    """Change `own` as the processor changed `canonical` to `expanded`. Where that cannot be followed, `expanded`.

    An expansion can merge with the text beside it, but not past a control token. So ids are compared between those.
    """
    if own == canonical:
        return expanded
    if expanded == canonical:
        return own
    bounds = set(control_ids).intersection(canonical) - media_ids
    of_own, before, after = (
        [list(run) for _, run in groupby(ids, key=bounds.__contains__)] for ids in (own, canonical, expanded)
    )
    changes = [(old, new) for old, new in zip(before, after, strict=False) if old != new]
    places = [at for at, run in enumerate(of_own) if not media_ids.isdisjoint(run)]
    if len(before) != len(after) or len(places) != len(changes):
        return expanded
    for at, (old, new) in zip(places, changes, strict=True):
        of_own[at] = _changed(of_own[at], old, new, media_ids)
    return [token for run in of_own for token in run]


def _changed(own: list[int], old: list[int], new: list[int], media_ids: frozenset[int]) -> list[int]:
    """Where a template has no token between turns, a sampled reply shares its stretch with a medium."""
    start = common_length(old, new)
    kept_end = common_length(old[start:][::-1], new[start:][::-1])
    end = len(old) - kept_end
    own_first, old_first = (next((at for at, token in enumerate(ids) if token in media_ids), 0) for ids in (own, old))
    shift = own_first - old_first
    if start + shift < 0 or own[start + shift : end + shift] != old[start:end]:
        return new
    return own[: start + shift] + new[start : len(new) - kept_end] + own[end + shift :]
