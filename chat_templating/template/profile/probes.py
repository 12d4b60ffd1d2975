"""The made-up conversations from which a template's ways are learned."""

from datetime import datetime
from time import monotonic, thread_time
from typing import Any

from chat_templating.engine import Program
from chat_templating.engine.limits import BASE_SECONDS
from chat_templating.errors import LimitError, RenderError

# A message as a template sees it.
TemplateMessage = dict[str, Any]

# Texts that no template holds, and that neither escaping nor a change of case touches.
SYSTEM, QUESTION, ANSWER, FOLLOW_UP, RESULT, THOUGHT, TEXT, MORE_TEXT, VALUE, LAST_VALUE = (
    f"7_39{number}_93_7" for number in range(10)
)
KEY, OTHER_KEY = "zqkeyqz", "zqinnerqz"
FUNCTION, OTHER_FUNCTION = "zqfunctionqz", "zqothertoolqz"
# Some templates insist on nine characters.
CALL_ID, OTHER_CALL_ID = "zqcallid1", "zqcallid2"
CALL_IDS = (CALL_ID, OTHER_CALL_ID)
INVENTED_ROLE = "zqroleqz"
NOW = datetime(2025, 1, 2, 3, 4, 5)

_SLOW_SECONDS = 0.002
_QUICK_REFUSAL_SECONDS = 0.02
_MEMORY_SECONDS = 10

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


def word(number: int) -> str:
    """Any number of further texts."""
    return f"7_48{number}_84_7"


def call(arguments: Any, call_id: str = CALL_ID) -> dict[str, Any]:
    return {"id": call_id, "type": "function", "function": {"name": FUNCTION, "arguments": arguments}}


def text_part(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}


def is_text_part(part: Any) -> bool:
    return type(part) is dict and part.get("type") == "text" and isinstance(part.get("text"), str)


class Prober:
    """Renders probes. A template that is slow on each would hold a call up for long, so they share one limit."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._slow: list[tuple[float, float]] = []

    def attempt(self, variables: dict[str, Any]) -> str:
        """The text, or "" if the template refuses."""
        start = thread_time()
        try:
            text = self._program.run(variables, now=NOW).text
        except RenderError:
            text = ""
        except LimitError:
            # Some templates recurse without end on input that they do not expect.
            if thread_time() - start > _QUICK_REFUSAL_SECONDS:
                raise
            text = ""
        if (seconds := thread_time() - start) > _SLOW_SECONDS:
            now = monotonic()
            recent = [(then, took) for then, took in self._slow if now - then < _MEMORY_SECONDS]
            self._slow = [*recent, (now, seconds)]
            # The slowest may only have met the garbage collector.
            if sum(sorted(seconds for _, seconds in self._slow)[:-1]) > BASE_SECONDS:
                raise LimitError(f"The template worked on small chats for more than its limit of {BASE_SECONDS} s.")
        return text


def after(text: str, first: str, until: str | None = None) -> str:
    """What `text` holds after the last `first`, up to `until`. Empty if `first` is not there."""
    _, found, rest = text.rpartition(first)
    return "" if not found else rest if until is None else rest.partition(until)[0]
