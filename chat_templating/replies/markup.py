"""Comparing the markup that a template writes, and turning it into patterns that a model's version of it matches."""

import re
from collections.abc import Iterable

from chat_templating.template import markers

# A template's markers, and tags whose names hold spaces.
MARKER = re.compile(rf"{markers.MARKER.pattern}|<[^<>\s\"'=][^<>\n\"'=]{{0,63}}>")
_PIECE = re.compile(rf"{MARKER.pattern}|\s+|\w+|.", re.DOTALL)
# Bounded, so that searching a long run of blanks takes linear time.
BLANKS = r"\s{0,16}"


def pieces(text: str) -> list[str]:
    """Split into markers, words, runs of whitespace and single signs: the units that markup is compared in."""
    return _PIECE.findall(text)


def common_start(first: str, second: str) -> str:
    return "".join(markers.common_start(pieces(first), pieces(second)))


def common_end(first: str, second: str) -> str:
    return "".join(reversed(markers.common_start(pieces(first)[::-1], pieces(second)[::-1])))


def leading_space(text: str) -> str:
    return text[: len(text) - len(text.lstrip())]


def trailing_space(text: str) -> str:
    return text[len(text.rstrip()) :]


def last_mark(text: str) -> str:
    """The last line of `text` from its last marker on, such as `<|im_start|>assistant` or `### Response:`."""
    line = text.strip().rpartition("\n")[2].lstrip()
    return line[max((marker.start() for marker in MARKER.finditer(line)), default=0) :]


def first_mark(text: str) -> str:
    """The marker that `text` starts with, or else its first line."""
    marker = MARKER.match(text.lstrip())
    return marker[0] if marker else text.strip().partition("\n")[0].rstrip()


def loose(text: str) -> str:
    """A pattern for `text` with any spacing inside it and any number where it counts. Outer space is left out."""
    return BLANKS.join(
        re.escape(piece) if MARKER.fullmatch(piece) else re.sub(r"\d+", r"\\d+", re.escape(piece))
        for piece in pieces(text)
        if not piece.isspace()
    )


def optional(pattern: str) -> str:
    return f"(?:{pattern})?" if pattern else ""


def either(patterns: Iterable[str]) -> str:
    """One of the patterns that are not empty. With none, a pattern that never matches."""
    return f"(?:{'|'.join(dict.fromkeys(filter(None, patterns))) or '(?!)'})"


def padding(space: str, *, least: int = 0) -> str:
    """A pattern for the whitespace that the template adds, and no more: the rest belongs to the text."""
    return f"[{re.escape(''.join(sorted(set(space))))}]{{{least},{len(space)}}}" if space else ""


def spacing(space: str) -> str:
    """A pattern for the whitespace between two blocks, of which models write more or less than the template."""
    return padding(space * 4)
