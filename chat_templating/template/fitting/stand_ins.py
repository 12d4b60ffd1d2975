"""Getting text past a template that would cut it, skip it or encode it again.

A stand-in goes through the template, and the real text is put back in the result. The stand-ins are digits, which no
filter changes, and are drawn anew by each process, so that no input can hold one.
"""

import secrets
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec

from chat_templating.template.fitting.fitted_chat import FittedChat

_SECRET = f"{secrets.randbelow(10**30):030d}"
# A stand-in is the secret and a number of this many digits.
_DIGITS = 9
# Put into a word, it keeps the template from recognising that word.
DISGUISE = _SECRET + "0" * _DIGITS
_check_json = msgspec.json.Decoder(msgspec.Raw).decode


class Edit(NamedTuple):
    start: int
    end: int
    new: str


def keep_verbatim(text: str, chat: FittedChat) -> str:
    """A stand-in if `text` is a JSON object or array, and else `text`."""
    if len(text) < 2 or text.lstrip()[:1] not in ("{", "["):
        return text
    try:
        _check_json(text)
    except (ValueError, RecursionError):
        return text
    if chat.verbatim is None:
        chat.verbatim, chat.has_stand_ins = [], True
    chat.verbatim.append(text)
    return _SECRET + str(len(chat.verbatim)).zfill(_DIGITS)


def _restored_pieces(text: str, verbatim: Sequence[str] | None) -> list[str]:
    """In turn what stands between the stand-ins, and their real texts. Quotes around a result's stand-in go with it."""
    before, *rests = text.split(_SECRET)
    pieces: list[str] = []
    for rest in rests:
        digits, after = rest[:_DIGITS], rest[_DIGITS:]
        if len(digits) < _DIGITS or not digits.isdecimal():
            # The template has cut this one short.
            before += _SECRET + rest
            continue
        real = verbatim[number - 1] if verbatim and (number := int(digits)) else ""
        if real and before[-1:] == after[:1] == '"':
            before, after = before[:-1], after[1:]
        pieces += (before, real)
        before = after
    pieces.append(before)
    return pieces


def restore(text: str, verbatim: Sequence[str] | None) -> str:
    return "".join(_restored_pieces(text, verbatim))


def restoring_edits(text: str, verbatim: Sequence[str] | None) -> Iterator[Edit]:
    """What `restore` does. Quotes get edits of their own, because spans end within them."""
    pieces, position = _restored_pieces(text, verbatim), 0
    for before, real in zip(pieces[::2], pieces[1::2], strict=False):
        start = position + len(before)
        end = start + len(DISGUISE)
        if text[start] == '"':
            yield from (Edit(start, start + 1, ""), Edit(start + 1, end + 1, real), Edit(end + 1, end + 2, ""))
            position = end + 2
        else:
            yield Edit(start, end, real)
            position = end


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
