"""Reading one chat, for the commands that show one."""

import json
import os
import sys
from pathlib import Path
from typing import Any

from chat_templating.errors import ChatTemplateError
from chat_templating.training.shapes import is_chat, is_message, read_example


def read_chat(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Read a JSON file that holds one chat, in any shape that `prepare` knows. "-" is standard input.

    The result has "messages", and "tools", "documents" and "chat_template_kwargs" where the file has them.
    """
    from_stdin = os.fspath(path) == "-"
    name = "standard input" if from_stdin else os.fspath(path)
    try:
        example = read_example(_only_row(sys.stdin.buffer.read() if from_stdin else Path(path).read_bytes()))
    except ChatTemplateError as error:
        raise ChatTemplateError(f"{name}: {error}") from None
    return {"messages": example.messages, **example.arguments}


def _only_row(content: bytes) -> Any:
    try:
        row = json.loads(content)
    except json.JSONDecodeError as error:
        hint = " The file must hold one chat, not several." if error.msg == "Extra data" else ""
        raise ChatTemplateError(f"Not valid JSON: {error}.{hint}") from None
    except (ValueError, RecursionError) as error:
        raise ChatTemplateError(f"Not JSON in UTF-8: {error}.") from None
    if not isinstance(row, list) or not row or is_message(row[0]):
        return row
    if not (is_chat(row[0]) or (isinstance(row[0], dict) and "content" not in row[0])):
        return row
    if len(row) > 1:
        raise ChatTemplateError(f"Expected one chat, but this is a list of {len(row)} items that are not messages.")
    return row[0]
