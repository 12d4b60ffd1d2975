"""Reading a template's own text as markers, words and punctuation."""

import re
from collections.abc import Iterable
from itertools import groupby
from operator import itemgetter
from os.path import commonprefix
from typing import Any

# What formats use to mark turns and blocks: <|end|>, </think>, [INST].
MARKER = re.compile(r"<[^<>\s]{1,64}>|\[/?[A-Za-z_]\w{0,63}\]|◁[^◁▷\s]{1,64}▷")


def markers_in(texts: Iterable[str]) -> set[str]:
    return {marker for text in texts for marker in MARKER.findall(text)}


def closing_of(marker: str) -> str:
    """`</think>` for `<think>`."""
    return f"{marker[0]}/{marker[1:]}"


def any_of(texts: Iterable[str]) -> str:
    """A pattern for the longest of `texts` at a position. As a tree, it stays quick for thousands of tokens."""
    return _branches(sorted(set(texts) - {""})) or "(?!)"


def _branches(texts: list[str]) -> str:
    branches = []
    for _, group in groupby(filter(None, texts), key=itemgetter(0)):
        alike = list(group)
        shared = commonprefix(alike)
        rest = _branches([text[len(shared) :] for text in alike])
        if rest:
            # The shared start may be one of the texts, which then sorts first.
            rest = f"(?:{rest})?" if alike[0] == shared else f"(?:{rest})"
        branches.append(re.escape(shared) + rest)
    return "|".join(branches)


class Units:
    """Splits text into the units that a format's structure is never cut within."""

    def __init__(self, tokens: Iterable[str]) -> None:
        self._tokens = frozenset(filter(None, tokens))
        self._pattern = re.compile(rf"{any_of(self._tokens)}|{MARKER.pattern}|\w+|.", re.DOTALL)

    def split(self, text: str) -> list[str]:
        return self._pattern.findall(text)

    def visible(self, text: str) -> list[str]:
        return [unit for unit in self.split(text) if not unit.isspace()]

    def is_marker(self, unit: str) -> bool:
        return unit in self._tokens or MARKER.fullmatch(unit) is not None

    def markers(self, text: str) -> list[str]:
        return [unit for unit in self.split(text) if self.is_marker(unit)]


def common_start(first: list[Any], second: list[Any]) -> list[Any]:
    return list(commonprefix([first, second]))
