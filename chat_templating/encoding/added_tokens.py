"""A tokenizer's added tokens, and where a text holds them. Each text between two of them is encoded on its own."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from tokenizers import AddedToken

from chat_templating.template.markers import MARKER, any_of

# Rust's idea of whitespace, which lacks four control characters that Python's has.
_WHITESPACE = re.compile(r"[^\S\x1c-\x1f]*")
_WORD = re.compile(r"\w")


class Token(NamedTuple):
    """An id and the characters that it stands for."""

    id: int
    start: int
    end: int
    # False where it continues the word of the token before it.
    opens_word: bool = True


class AddedTokens:
    def __init__(self, by_id: Mapping[int, AddedToken], has_normalizer: bool) -> None:
        self.by_id = dict(sorted(by_id.items()))
        self.ids: dict[str, int] = {token.content: token_id for token_id, token in self.by_id.items()}
        self.special_ids = frozenset(token_id for token_id, token in by_id.items() if token.special)
        # These count only where the text spells them out. Added words may also be matched in another case or form.
        self.marker_ids = self.special_ids | {self.ids[text] for text in filter(MARKER.fullmatch, self.ids)}
        # Whether these match depends on the text around them, so a text is never cut apart there.
        self.uncertain = {
            token_id for token_id, token in by_id.items() if token.single_word or (token.normalized and has_normalizer)
        }
        self._with_rules = {
            token.content: token for token in by_id.values() if token.lstrip or token.rstrip or token.single_word
        }

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        return re.compile(any_of(self.ids))

    def find(self, text: str) -> Iterator[Token]:
        """The longest token at each place from the left, with the whitespace that it takes. Nothing is normalized."""
        taken = 0
        for match in self.pattern.finditer(text):
            start, end = match.span()
            if rules := self._with_rules.get(match[0]):
                if rules.single_word and (_WORD.match(text, end) or (start and _WORD.match(text, start - 1))):
                    continue
                while rules.lstrip and start > taken and _WHITESPACE.fullmatch(text, start - 1, start):
                    start -= 1
                if rules.rstrip:
                    end = end_of_whitespace(text, end)
            taken = end
            yield Token(self.ids[match[0]], start, end)


def end_of_whitespace(text: str, position: int) -> int:
    space = _WHITESPACE.match(text, position)
    return space.end() if space else position
