"""A position in a text that is still growing.

Each step waits until no further text could change its result. So a reader sees the same, however the text was cut up.
"""

import re
from collections.abc import Callable, Generator, Iterable
from functools import cached_property
from typing import Any, TypeAlias, TypeVar

import regex

from chat_templating.replies.markup import KEY
from chat_templating.template.markers import any_of

_Result = TypeVar("_Result")
Reading = Generator[None, None, _Result]
Write = Callable[[str], None]
Match: TypeAlias = regex.Match[str]

# It stands inside a control token that the model only spelled out, so that no markup matches. No real text holds one.
SPELLED = "\udfff"
_NEVER_WRITTEN = "[\udffd\udffe]"
_LONGEST_MARKUP = 4096
_SOLID = re.compile(r"\S")


class Pattern:
    """Markup of bounded length. `regex` can tell, as `re` cannot, that a text may be the start of a match."""

    def __init__(self, source: str) -> None:
        self.source = source

    @cached_property
    def compiled(self) -> regex.Pattern[str]:
        return regex.compile(self.source, regex.DOTALL)

    @cached_property
    def unfinished(self) -> regex.Pattern[str]:
        """It never matches whole, so it matches in part exactly where some way to match reaches the text's end."""
        # `regex` reports partial matches too readily after a lazy repeat.
        return regex.compile(f"(?:{self.source.replace(KEY, KEY.removesuffix('?'))}){_NEVER_WRITTEN}", regex.DOTALL)

    def match(self, text: str, at: int = 0) -> Match | None:
        return self.compiled.match(text, at, at + _LONGEST_MARKUP)

    def is_undecided(self, text: str, at: int) -> bool:
        return len(text) - at < _LONGEST_MARKUP and self.unfinished.match(text, at, partial=True) is not None


class Literals:
    """Texts to search for."""

    def __init__(self, texts: Iterable[str]) -> None:
        texts = set(filter(None, texts))
        starts = any_of(text[:length] for text in texts for length in range(1, len(text)))
        self.search = re.compile(any_of(texts)).search
        # A match with a `lastgroup` is only the start of one, at the end of the text.
        self.search_growing = re.compile(rf"{any_of(texts)}|(?:{starts})(?P<begun>\Z)").search


class Cursor:
    """`text[at:]` is unread. What was read is set aside, so that adding text takes no longer as the reply grows."""

    __slots__ = ("_copying", "_offset", "_passed", "at", "ended", "stopped", "text")

    def __init__(self, text: str = "", ended: bool = False) -> None:
        self.text, self.at = text, 0
        # Whether all text is there, and whether the model ended it rather than a limit.
        self.ended, self.stopped = ended, False
        self._passed: list[str] = []
        self._offset = 0
        # Set while `copy_until` waits with nothing unread.
        self._copying: tuple[Literals, Write] | None = None

    def pass_on(self, text: str) -> bool:
        """Write text that the reader would only copy, which is quicker than to wake it. False if it must see it."""
        if self._copying is None:
            return False
        literals, write = self._copying
        if not text or literals.search_growing(text):
            return False
        self._passed.append(text)
        self._offset += len(text)
        write(text)
        return True

    def add(self, text: str) -> None:
        if at := self.at:
            self._passed.append(self.text[:at])
            self._offset += at
            self.text, self.at = self.text[at:] + text, 0
        else:
            self.text += text

    @property
    def position(self) -> int:
        return self._offset + self.at

    def move_to(self, position: int) -> None:
        restored = [self.text]
        while position < self._offset:
            restored.append(self._passed.pop())
            self._offset -= len(restored[-1])
        self.text, self.at = "".join(reversed(restored)), position - self._offset

    def since(self, position: int) -> str:
        end = self.position
        self.move_to(position)
        return self.take(end - position)

    def take(self, count: int) -> str:
        self.at += count
        return self.text[self.at - count : self.at]

    def peek(self, pattern: Pattern) -> Reading[Match | None]:
        while not self.ended and pattern.is_undecided(self.text, self.at):
            yield
        return pattern.match(self.text, self.at)

    def skip(self, pattern: Pattern) -> Reading[Match | None]:
        found = yield from self.peek(pattern)
        if found:
            self.at = found.end()
        return found

    def skip_text(self, literal: str) -> Reading[bool]:
        while not self.text.startswith(literal, self.at):
            if self.ended or not literal.startswith(self.text[self.at : self.at + len(literal)]):
                return False
            yield
        self.at += len(literal)
        return True

    def next_solid(self) -> Reading[str]:
        """Pass over whitespace, and show the character after it. Empty at the end."""
        while not (found := _SOLID.search(self.text, self.at)):
            self.at = len(self.text)
            if self.ended:
                return ""
            yield
        self.at = found.start()
        return found[0]

    def copy_until(self, literals: Literals, write: Write) -> Reading[bool]:
        """Write the text before the next of `literals`. False if the text ends first."""
        while True:
            text, start = self.text, self.at
            found = (literals.search if self.ended else literals.search_growing)(text, start)
            self.at = end = found.start() if found else len(text)
            if end > start:
                write(text[start:end])
            if found and not found.lastgroup:
                return True
            if self.ended:
                return False
            if not found:
                self.add("")
                self._copying = literals, write
            yield
            self._copying = None

    def wait_for_end(self) -> Reading[None]:
        """For rare cases that only the whole text settles. Afterwards, `text[at:]` is the rest of the reply."""
        position = self.position
        while not self.ended:
            self.at = len(self.text)
            yield
        self.move_to(position)


def result_of(reading: Reading[Any]) -> Any:
    """Run a reader whose text has ended."""
    try:
        next(reading)
    except StopIteration as done:
        return done.value
    raise AssertionError("A reader waited for more of a text that has ended.")
