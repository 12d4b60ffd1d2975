"""Reading one chat, for the commands that show one."""

import json
import os
import sys
from pathlib import Path
from typing import Any

from chat_templating.errors import ChatTemplateError
from chat_templating.messages import BODY_KEYS, Json, is_message, to_dict
from chat_templating.training.readers.cells import is_blank, is_chat
from chat_templating.training.readers.columns import NO_MAPPING
from chat_templating.training.readers.examples import example_of, open_row

# Data sets store these as text, which a request never does.
_STRUCTURED_ROLES = ("messages", "tools", "documents", "chat_template_kwargs")


def read_chat(path: str | os.PathLike[str]) -> Json:
    """Read a JSON file that holds one chat, as the body of a request. "-" is standard input.

    A request in any dialect is returned as it is, and a list of messages under "messages". A row of any other shape
    that `prepare` knows gives "messages", and "tools", "documents" and "chat_template_kwargs" where it has them.
    """
    from_stdin = os.fspath(path) == "-"
    name = "standard input" if from_stdin else os.fspath(path)
    try:
        row = _only_row(sys.stdin.buffer.read() if from_stdin else Path(path).read_bytes())
        if isinstance(row, list) and row:
            return {"messages": row}
        return row if _is_request(row) else _as_request(row)
    except ChatTemplateError as error:
        raise ChatTemplateError(f"{name}: {error}") from None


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


def _is_request(row: Any) -> bool:
    """Whether `open_request` reads all that the row has for a chat."""
    if not isinstance(row, dict):
        return False
    roles = {name: NO_MAPPING.role_of(name) for name, value in row.items() if value is not None and not is_blank(value)}
    for name, role in roles.items():
        if role in (None, "label", "weight", "transcript"):
            continue
        is_text_for_a_list = role in _STRUCTURED_ROLES and name != "contents" and isinstance(row[name], str)
        if name not in BODY_KEYS or is_text_for_a_list or (name == "input" and isinstance(row[name], dict)):
            return False
    return "messages" in roles.values() or "input" in roles.values()


def _as_request(row: Any) -> Json:
    example = example_of(open_row(row, NO_MAPPING), NO_MAPPING)
    more = {"tools": example.tools, "documents": example.documents, "chat_template_kwargs": example.variables}
    return {"messages": list(map(to_dict, example.messages))} | {name: value for name, value in more.items() if value}
