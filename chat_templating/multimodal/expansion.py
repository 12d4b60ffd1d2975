"""Following a chat's text through the processor, which puts many tokens in the place of each placeholder."""

import re
from collections.abc import Collection, Sequence

from chat_templating.template.fitting.stand_ins import Edit, apply_edits, mover
from chat_templating.template.markers import any_of
from chat_templating.template.ranges import subtract
from chat_templating.template.spans import Range


def find_expansions(
    text: str, expanded: str, media_tokens: Collection[str], reported: Sequence[Edit]
) -> Sequence[Edit] | None:
    """The edits that make `expanded` of `text`. None if more than the placeholders has changed.

    `reported` are the processor's own account, which not every class gives.
    """
    if apply_edits(text, reported) == expanded:
        return reported
    places = [found.span() for found in re.finditer(f"(?:{any_of(media_tokens)})+", text)]
    if not places or not expanded.startswith(text[: places[0][0]]):
        return None
    edits, position = [], places[0][0]
    for (start, end), following in zip(places, [*(start for start, _ in places[1:]), None], strict=True):
        between = text[end:following]
        # An expansion is never empty, and the last one reaches as far as the text after it leaves room.
        found = len(expanded) - len(between) if following is None else expanded.find(between, position + 1)
        if found <= position or not expanded.startswith(between, found):
            return None
        edits.append(Edit(start, end, expanded[position:found]))
        position = found + len(between)
    return edits


def ranges_after(ranges: Sequence[Range], edits: Sequence[Edit]) -> list[Range]:
    """Where `ranges` of the text are after the edits, without what those wrote."""
    moved = mover(edits)
    kept = subtract(list(ranges), [(edit.start, edit.end) for edit in edits])
    return [(moved(start), moved(start) + end - start) for start, end in kept]
