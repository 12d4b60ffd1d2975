"""Splitting CSV into rows, as spreadsheets and pandas save it."""

import csv
import itertools
from collections.abc import Iterator
from typing import Any, TextIO

from chat_templating.errors import ChatTemplateError
from chat_templating.messages import is_message, read_messages
from chat_templating.training.readers.batches import MAX_ROW_CHARACTERS, CsvRow, Unreadable
from chat_templating.training.readers.cells import Cell, is_chat
from chat_templating.training.readers.columns import EXPECTED, RowMapping, field_name

_SEPARATORS = ",;\t|"
_LINES_ABOVE_HEADER = 50


def csv_rows(file: TextIO, name: str, mapping: RowMapping) -> Iterator[tuple[int, CsvRow | Unreadable]]:
    """Each row with its first line. The header is the first line whose columns can hold a chat."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
    lines = _bounded_lines(file, name)
    head = list(itertools.islice(lines, _LINES_ABOVE_HEADER))
    header_line, header, separator, padded = _find_header(head, name, mapping)
    lines = itertools.chain(head[header_line:], lines)
    columns = [field_name(column) for column in header]
    if repeated := {column for column in columns if column and columns.count(column) > 1}:
        raise ChatTemplateError(f"{name}, line {header_line}: The header has `{min(repeated)}` twice.")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=padded, strict=True)
    line = header_line + 1
    try:
        for cells in reader:
            # Files joined with `cat` repeat the header.
            if any(cell.strip() for cell in cells) and not _repeats(columns, cells):
                yield line, _row(columns, cells, separator)
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        raise ChatTemplateError(f"{name}, line {line}: Not valid CSV: {error}. Check the row's quotes.") from None


def decode_cells(cells: CsvRow) -> dict[str, Any]:
    """An empty cell is a missing value, and a cell that spells out messages is those messages."""
    return {column: _decode_cell(text, column) for column, text in cells.values.items()}


def _decode_cell(text: str, column: str) -> Any:
    value = Cell(column, text).perhaps_structured()
    # A reply in JSON may have a key such as "role", but will not read as a message.
    if value is not text and (is_chat(value) or (is_message(value) and _reads_as_a_message(value))):
        return value
    return text if text.strip() else None


def _reads_as_a_message(value: Any) -> bool:
    try:
        return bool(read_messages([value]))
    except ChatTemplateError:
        return False


def _bounded_lines(file: TextIO, name: str) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_ROW_CHARACTERS + 1), ""), 1):
        if len(line) > MAX_ROW_CHARACTERS:
            raise ChatTemplateError(f"{name}, line {number}: A row may have {MAX_ROW_CHARACTERS:,} characters at most.")
        yield line


def _find_header(head: list[str], name: str, mapping: RowMapping) -> tuple[int, list[str], str, bool]:
    """The header's line and cells, the separator, and whether the file puts spaces after separators."""
    found = []
    for (number, line), separator in itertools.product(enumerate(head, 1), _SEPARATORS):
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        if mapping.names_a_shape(cells):
            found.append((number, cells, separator, line.count(f"{separator} ") >= max(1, len(cells) - 1)))
            # One cell alone, such as "Conversations", may be a title.
            if sum(map(bool, cells)) > 1:
                return found[-1]
    if found:
        return found[0]
    start = "".join(head).strip().partition("\n")[0][:80]
    raise ChatTemplateError(f"{name}: Found no header with known columns. The file starts {start!r}. {EXPECTED}")


def _repeats(columns: list[str], cells: list[str]) -> bool:
    return len(cells) == len(columns) and all(
        field_name(cell[:200].strip("\ufeff")) == column for cell, column in zip(cells, columns, strict=True)
    )


def _row(columns: list[str], cells: list[str], separator: str) -> CsvRow | Unreadable:
    named = max(index for index, column in enumerate(columns) if column) + 1
    if len(cells) < named or any(cell.strip() for cell in cells[named:]):
        reason = (
            f"The row's number of cells is {len(cells)}, but the header has {named}. "
            f"Text with a {separator!r} or a line break needs double quotes around it."
        )
        return Unreadable(reason, separator.join(cells))
    return CsvRow({column: cell for column, cell in zip(columns, cells, strict=False) if column})
