"""Getting text past a template that would cut it, skip it or encode it again.

A stand-in goes through the template, and the real text is put back in the result. The stand-ins are digits, which no
filter changes, and are drawn anew by each process, so that no input can hold one.
"""

import re
import secrets
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec

from chat_templating.template.fitting.fitted_chat import FittedChat

_SECRET = f"{secrets.randbelow(10**30):030d}"
# Put into a word, it keeps the template from recognising that word.
DISGUISE = _SECRET + "000000000"
_STAND_IN = re.compile(rf"{_SECRET}(\d{{9}})")
_check_json = msgspec.json.Decoder(msgspec.Raw).decode


class Edit(NamedTuple):
    start: int
    end: int
    new: str


def keep_verbatim(text: str, chat: FittedChat) -> str:
    """A stand-in if `text` is a JSON object or array, and else `text`."""
    if len(text) < 2 or not text.lstrip().startswith(("{", "[")):
        return text
    try:
        _check_json(text)
    except (ValueError, RecursionError):
        return text
    if chat.verbatim is None:
        chat.verbatim = []
    chat.verbatim.append(text)
    return f"{_SECRET}{len(chat.verbatim):09d}"


def _replacements(text: str, verbatim: Sequence[str] | None) -> Iterator[tuple[int, int, str, bool]]:
    """Each stand-in's start and end, its real text, and whether the quotes around it go too."""
    # `str.find` skips through a long prompt many times faster than a pattern does.
    start = text.find(_SECRET)
    while start >= 0:
        end = start + 1
        if found := _STAND_IN.match(text, start):
            end, number = found.end(), int(found[1])
            if number and verbatim is not None:
                yield start, end, verbatim[number - 1], text[start - 1 : start] == text[end : end + 1] == '"'
            else:
                yield start, end, "", False
        start = text.find(_SECRET, end)


def restoring_edits(text: str, verbatim: Sequence[str] | None) -> Iterator[Edit]:
    """Quotes get edits of their own, because spans end within them."""
    for start, end, real, is_quoted in _replacements(text, verbatim):
        if is_quoted:
            yield from (Edit(start - 1, start, ""), Edit(start, end, real), Edit(end, end + 1, ""))
        else:
            yield Edit(start, end, real)


def apply_edits(text: str, edits: Iterable[tuple[int, int, str]]) -> str:
    """The edits are in order."""
    pieces: list[str] = []
    position = 0
    for start, end, new in edits:
        pieces += (text[position:start], new)
        position = end
    pieces.append(text[position:])
    return "".join(pieces)


def mover(edits: Sequence[Edit]) -> Callable[[int], int]:
    """Gives the place after the edits of a place before them. Inserted text joins what is before it."""
    ends, shifts = [edit.end for edit in edits], [0]
    for start, end, new in edits:
        shifts.append(shifts[-1] + len(new) - (end - start))
    return lambda place: place + shifts[bisect_right(ends, place)]


def restore(text: str, verbatim: Sequence[str] | None) -> str:
    edits = [
        (start - 1, end + 1, real) if is_quoted else (start, end, real)
        for start, end, real, is_quoted in _replacements(text, verbatim)
    ]
    return apply_edits(text, edits)
