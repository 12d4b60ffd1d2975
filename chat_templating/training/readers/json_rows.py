"""Splitting JSON and JSON Lines into rows, without holding the file in memory."""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from chat_templating.errors import ChatTemplateError
from chat_templating.messages import is_message
from chat_templating.training.readers.batches import BATCH_CHARACTERS, MAX_ROW_CHARACTERS
from chat_templating.training.readers.cells import is_chat
from chat_templating.training.readers.columns import NO_MAPPING, RowMapping

_ROW_TOO_LONG = (
    f"One value is longer than {MAX_ROW_CHARACTERS:,} characters, the limit for a row. "
    "If it wraps the whole data set, save the rows as a list or as JSON Lines."
)
_NOT_BLANK = re.compile(r"[^ \t\r\n\ufeff]")
_DECODER = json.JSONDecoder()

NumberedRows = Iterator[tuple[int, str]]


def json_rows(file: TextIO, name: str, mapping: RowMapping = NO_MAPPING) -> NumberedRows:
    """Each row with its line. The content tells the two formats apart: `datasets` writes JSON Lines to .json files."""
    head = file.read(BATCH_CHARACTERS)
    head += file.readline(BATCH_CHARACTERS)
    if _has_a_row_per_line(head):
        return _lines(head, file, name)
    return _Document(head, file, name, mapping).rows()


def describe_syntax_error(error: json.JSONDecodeError) -> str:
    rest = error.doc[error.pos : error.pos + 30].partition("\n")[0]
    return f"Not valid JSON: {error.msg.removesuffix(' at')} at {repr(rest) if rest else 'the end of the line'}."


def _has_a_row_per_line(head: str) -> bool:
    lines = [line for line in head.split("\n", 200)[:200] if line.strip()][:10]
    if len(lines) < 2 or (lines[0].lstrip()[0] == "[" and not _is_row(lines[0])):
        return False
    # A broken first line is one bad row, if later lines are whole.
    return _is_row(lines[0]) or (lines[0].strip() != "{" and sum(map(_is_row, lines)) * 2 >= len(lines))


def _is_row(line: str) -> bool:
    try:
        value = json.loads(line)
    except (ValueError, RecursionError):
        return False
    return isinstance(value, dict) or is_chat(value)


def _lines(head: str, file: TextIO, name: str) -> NumberedRows:
    number = 0
    while head:
        lines = head.split("\n")
        if not lines[-1]:
            lines.pop()
        elif len(rest := file.readline(MAX_ROW_CHARACTERS)) + len(lines[-1]) > MAX_ROW_CHARACTERS:
            raise ChatTemplateError(f"{name}, line {number + len(lines)}: {_ROW_TOO_LONG}")
        else:
            lines[-1] += rest
        for line in lines:
            number += 1
            # Files joined with `cat` keep each part's byte order mark.
            if line := line.strip(" \t\n\ufeff"):
                yield number, line
        head = file.read(BATCH_CHARACTERS)


class _Document:
    """A moving window on a series of JSON values. The items of a list are taken one at a time."""

    def __init__(self, head: str, file: TextIO, name: str, mapping: RowMapping) -> None:
        self._text, self._file, self._name, self._mapping = head, file, name, mapping
        self._position = 0
        self._line = 1

    def rows(self) -> NumberedRows:
        while character := self._peek():
            if character == "[":
                yield from self._list()
                continue
            line, text, value = self._value()
            if (key := _key_of_rows(value, self._mapping)) is None:
                yield line, text
            else:
                yield from self._wrapped(text, line, key)

    def _wrapped(self, text: str, line: int, key: str) -> NumberedRows:
        """Go back into the object just read, so that its rows get their own line numbers."""
        self._position, self._line = self._position - len(text), line
        while self._take("{,}") != "}":
            name = self._value()[2]
            self._take(":")
            if name == key:
                yield from self._list()
            else:
                self._value()

    def _list(self) -> NumberedRows:
        first_line = self._line
        items = self._items()
        for line, text, value in items:
            if is_message(value) and not self._mapping.names_a_shape(value, surely=True):
                yield first_line, self._whole_chat(text, items)
                return
            yield line, text
            break
        for line, text, _ in items:
            yield line, text

    def _whole_chat(self, first: str, items: Iterator[tuple[int, str, Any]]) -> str:
        texts, size = [first], len(first)
        for _, text, _ in items:
            texts.append(text)
            if (size := size + len(text)) > MAX_ROW_CHARACTERS:
                raise self._error(_ROW_TOO_LONG)
        return f"[{','.join(texts)}]"

    def _items(self) -> Iterator[tuple[int, str, Any]]:
        self._take("[")
        while self._peek() != "]":
            yield self._value()
            if self._take(",]") == "]":
                return
        self._take("]")

    def _value(self) -> tuple[int, str, Any]:
        """The next value's line, text and meaning."""
        self._peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._position)
            except json.JSONDecodeError as error:
                # Where the window ends, the error is close to its end, or at the start of an open string.
                cut_short = error.pos > len(self._text) - 16 or error.msg.startswith("Unterminated")
                if cut_short and self._read_more():
                    continue
                self._advance(error.pos)
                raise self._error(describe_syntax_error(error)) from None
            except (ValueError, RecursionError) as error:
                raise self._error(f"Not usable JSON: {error}.") from None
            if end < len(self._text) or not self._read_more():
                line, text = self._line, self._text[self._position : end]
                self._advance(end)
                return line, text, value

    def _take(self, expected: str) -> str:
        character = self._peek()
        if not character or character not in expected:
            found = repr(character) if character else "the end of the file"
            raise self._error(f"Not valid JSON: expected {' or '.join(map(repr, expected))}, but found {found}.")
        self._position += 1
        return character

    def _peek(self) -> str:
        """Skip blank space and return the next character, or "" at the end."""
        while (match := _NOT_BLANK.search(self._text, self._position)) is None:
            self._advance(len(self._text))
            if not self._read_more():
                return ""
        self._advance(match.start())
        return match[0]

    def _advance(self, position: int) -> None:
        self._line += self._text.count("\n", self._position, position)
        self._position = position

    def _read_more(self) -> bool:
        pending = len(self._text) - self._position
        if pending > MAX_ROW_CHARACTERS:
            raise self._error(_ROW_TOO_LONG)
        # Doubling keeps the time spent on a long value linear.
        more = self._file.read(max(BATCH_CHARACTERS, min(pending, MAX_ROW_CHARACTERS + 1 - pending)))
        if more:
            self._text, self._position = self._text[self._position :] + more, 0
        return bool(more)

    def _error(self, cause: str) -> ChatTemplateError:
        return ChatTemplateError(f"{self._name}, line {self._line}: {cause}")


def _key_of_rows(value: Any, mapping: RowMapping) -> str | None:
    """Where an object such as {"version": 1, "data": [...]} keeps its rows. None if it may be a row itself."""
    if not isinstance(value, dict):
        return None
    firsts = {key: items[0] for key, items in value.items() if isinstance(items, list) and items}
    keys = [key for key, first in firsts.items() if _looks_like_a_row(first, mapping, surely=True)]
    keys = keys or [key for key, first in firsts.items() if _looks_like_a_row(first, mapping, surely=False)]
    if len(keys) != 1:
        return None  # Several splits, say: the row's error lists them.
    return None if mapping.names_a_shape(set(value) - set(keys), surely=True) else keys[0]


def _looks_like_a_row(value: Any, mapping: RowMapping, surely: bool) -> bool:
    if not isinstance(value, dict):
        return is_chat(value)
    return not is_message(value) and mapping.names_a_shape(value, surely=surely)
