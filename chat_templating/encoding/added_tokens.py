"""Where a text holds a tokenizer's added tokens. Each text between two of them is encoded on its own."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from chat_templating.template.markers import any_of
from chat_templating.template.spans import Range

# Rust's idea of whitespace, which lacks four control characters that Python's has.
_WHITESPACE = re.compile(r"[^\S\x1c-\x1f]*")
_WORD = re.compile(r"\w")


class AddedTokens:
    def __init__(self, by_id: Mapping[int, Any], has_normalizer: bool) -> None:
        self.by_id = dict(sorted(by_id.items()))
        self.ids = {token.content: token_id for token_id, token in self.by_id.items()}
        self.special_ids = frozenset(token_id for token_id, token in by_id.items() if token.special)
        self._with_rules = {
            token.content: token for token in by_id.values() if token.lstrip or token.rstrip or token.single_word
        }
        # Whether these match depends on the text around them, so a text is never cut apart there.
        self.uncertain = {
            token_id for token_id, token in by_id.items() if token.single_word or (token.normalized and has_normalizer)
        }

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        return re.compile(any_of(self.ids))

    def cuts(self, text: str, literal: Sequence[Range]) -> tuple[list[int], list[int]]:
        """The start of the text, then where each certain token ends: without, and with, the whitespace it takes."""
        if not (literal or self._with_rules or self.uncertain):
            ends = [0, *map(re.Match.end, self.pattern.finditer(text))]
            return ends, ends
        found = [token for token in self.find(text, literal) if token[3] not in self.uncertain]
        return [0, *(token[1] for token in found)], [0, *(token[2] for token in found)]

    def find(self, text: str, literal: Sequence[Range] = ()) -> Iterator[tuple[int, int, int, int]]:
        """For each token outside `literal`: its start, its end, the end of the whitespace it takes, and its id."""
        at, taken = 0, 0
        for match in self.pattern.finditer(text):
            start, end = match.span()
            while at < len(literal) and literal[at][1] <= start:
                at += 1
            if (at < len(literal) and literal[at][0] < end) or start < taken:
                continue
            reach = end
            if rules := self._with_rules.get(match[0]):
                if rules.single_word and (_WORD.match(text, end) or (start and _WORD.match(text, start - 1))):
                    continue
                while rules.lstrip and start > taken and _WHITESPACE.fullmatch(text, start - 1, start):
                    start -= 1
                if rules.rstrip and (space := _WHITESPACE.match(text, end)):
                    reach = space.end()
            taken = reach
            yield start, end, reach, self.ids[match[0]]
