"""Comparing the markup that a template writes, and turning it into patterns that a model's version of it matches."""

import re
from collections.abc import Iterable

from chat_templating.template import markers

# A template's markers, and tags whose names hold spaces.
MARKER = re.compile(rf"{markers.MARKER.pattern}|<[^<>\s\"'=][^<>\n\"'=]{{0,63}}>")
# A marker, or the start of a tag that goes on with a name, such as `<function` in `<function=add>`.
MARK = re.compile(rf"{MARKER.pattern}|<[^<>\s\"'=]{{2,64}}")
_PIECE = re.compile(rf"{MARK.pattern}|\s+|\w+|.", re.DOTALL)

# In learned markup, these private-use characters stand for what differs from call to call.
ANY_NAME, ANY_KEY, ANY_ID, ANY_WORD = STAND_INS = "\ue000", "\ue001", "\ue002", "\ue003"
# Every repeat is bounded, so that only so much text is ever held back.
BLANKS = r"\s{0,64}"
NAME = r"\w[\w./:-]{0,200}"
KEY = r"[\w$@][\w$@.:/\[\] -]{0,200}?"
_PATTERNS = str.maketrans(
    {ANY_NAME: NAME, ANY_KEY: f"(?P<key>{KEY})", ANY_ID: r"(?P<id>[\w.:-]{1,200})", ANY_WORD: r"\w{1,64}"}
)
_VARIES = re.compile(rf"[\s\"'{''.join(STAND_INS)}]")


def pieces(text: str) -> list[str]:
    """Split into marks, words, runs of whitespace and single signs: the units that markup is compared in."""
    return _PIECE.findall(text)


def solid_pieces(text: str) -> list[str]:
    return [piece for piece in pieces(text) if not piece.isspace()]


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
    found = list(MARKER.finditer(line))
    if not found or (len(found) == 1 and found[0].end() == len(line) and line[: found[0].start()].isalpha()):
        return line
    if len(found) > 1 and _ends_tags(found[-1][0], text) and line[found[-2].end() : found[-1].start()]:
        return line[found[-2].start() :]
    return line[found[-1].start() :]


def first_mark(text: str) -> str:
    """The marker that `text` starts with, or else its first line."""
    first, word, second, *_ = [*pieces(text.lstrip()), "", "", ""]
    if not MARKER.fullmatch(first):
        return text.strip().partition("\n")[0].rstrip()
    return first + word + second if word.isalpha() and _ends_tags(second, text) else first


def _ends_tags(marker: str, text: str) -> bool:
    """Some formats build each tag from two markers and a word, so that the last marker recurs and says nothing."""
    return bool(MARKER.fullmatch(marker)) and text.count(marker) > 1


def lead(markup: str) -> str:
    """The start that every spelling of `markup` has, by which it is searched for."""
    solid = markup.lstrip()
    if not solid:
        return markup[:1]
    mark = MARK.search(solid)
    start = solid[: mark.end()] if mark else re.split(r"\d", solid)[0]
    return _VARIES.split(start)[0] or solid[0]


def piece_pattern(piece: str) -> str:
    if piece in "\"'":
        return "[\"']"
    pattern = re.escape(piece)
    return (pattern if MARK.fullmatch(piece) else re.sub(r"\d+", r"\\d{1,9}", pattern)).translate(_PATTERNS)


def loose(markup: str) -> str:
    """A pattern for `markup` with any spacing inside it, either quote and any number. Outer space is left out."""
    return BLANKS.join(map(piece_pattern, solid_pieces(markup)))


def unnamed(pattern: str) -> str:
    return re.sub(r"\(\?P<\w+>", "(?:", pattern)


def optional(pattern: str) -> str:
    return f"(?:{pattern})?" if pattern else ""


def either(patterns: Iterable[str]) -> str:
    """One of the patterns that are not empty. With none, a pattern that never matches."""
    return f"(?:{'|'.join(dict.fromkeys(filter(None, patterns))) or '(?!)'})"


def padding(space: str, *, least: int = 0) -> str:
    """A pattern for the whitespace that the template adds, and no more: the rest belongs to the text."""
    return f"[{re.escape(''.join(sorted(set(space))))}]{{{least},{len(space)}}}" if space else ""
