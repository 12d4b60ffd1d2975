"""The made-up conversations from which a template's ways are learned."""

from datetime import datetime
from typing import Any

from chat_templating.engine import Program
from chat_templating.errors import RenderError

Message = dict[str, Any]

# Texts that no template holds, and that no escaping changes.
SYSTEM, QUESTION, ANSWER, FOLLOW_UP, RESULT, THOUGHT, TEXT, MORE_TEXT, KEY, VALUE, LAST_VALUE = (
    f"zq{name}qz"
    for name in ("system", "ask", "answer", "again", "result", "thought", "text", "more", "key", "value", "last")
)
FUNCTION = "zqfunctionqz"
# Some templates insist on nine characters.
CALL_ID = "zqcallid1"
INVENTED_ROLE = "zqroleqz"
NOW = datetime(2025, 1, 2, 3, 4, 5)

FUNCTION_SCHEMA = {
    "name": FUNCTION,
    "description": "Probes.",
    "parameters": {
        "type": "object",
        "properties": {KEY: {"type": "string", "description": "A key."}},
        "required": [KEY],
    },
}
TOOL = {"type": "function", "function": FUNCTION_SCHEMA}
DOCUMENT = {"title": "Probe", "text": "A document."}


def call(arguments: Any) -> dict[str, Any]:
    return {"id": CALL_ID, "type": "function", "function": {"name": FUNCTION, "arguments": arguments}}


def text_part(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}


def attempt(program: Program, variables: dict[str, Any]) -> str:
    """The text, or "" if the template refuses. A template past its limits still raises."""
    try:
        return program.run(variables, now=NOW).text
    except RenderError:
        return ""


def after(text: str, first: str, until: str | None = None) -> str:
    """What `text` holds after the last `first`, up to `until`. Empty if `first` is not there."""
    _, found, rest = text.rpartition(first)
    return "" if not found else rest if until is None else rest.partition(until)[0]
