"""What a column of an unknown name seems to hold. A guess only ever words an error: nothing is used on one."""

import functools
import re
from collections.abc import Mapping
from typing import Any

from chat_templating.messages import BODY_KEYS, MEDIA, is_message
from chat_templating.training.readers.cells import Cell, is_chat, is_tools
from chat_templating.training.readers.columns import field_name
from chat_templating.training.readers.logs import STOP_KEYS, logged_reply

# In a `reasoning` column these say how the model was run.
_SETTINGS = frozenset({"on", "off", "true", "false", "yes", "no", "none", "minimal", "low", "medium", "high"})
_NUMBER = re.compile(r"\s*[-+]?\d[\d.,]*\s*")
# A name that ends in one of these words, such as `teacher_answer`, seems to have a role.
_LAST_WORDS = {
    **dict.fromkeys(("response", "answer", "reply", "completion", "output", "solution", "attempt"), "response"),
    **dict.fromkeys(("responses", "replies", "completions", "outputs", "generation", "generations"), "response"),
    **dict.fromkeys(("reasoning", "thinking", "think", "thought", "thoughts", "cot", "rationale"), "reasoning"),
    **dict.fromkeys(("instruction", "instructions"), "system"),
    **dict.fromkeys(("choices", "options", "passage"), "context"),
    **dict.fromkeys(("rejected", "reject"), "rejected"),
    "calls": "tool_calls",
    "tools": "tools",
}
# These may follow that word, as in `reasoning_trace` and `response_2`.
_FILLER = re.compile(r"(_(text|content|traces?|steps|process|trajectory|trajectories|[ab])|_?\d+)$")
# Alone these have a role, but not at the end of a name such as `quality_explanation`.
_WHOLE_NAMES = {"explanation": "reasoning", "analysis": "reasoning"}
_MEDIUM = re.compile(rf"({'|'.join(MEDIA)}|img)_(path|url|file)s?")
_OPTION = re.compile(r"(?:(?:option|choice)_?([a-j]|\d)|op([a-d]))|([a-e])")
# Where a row lacks a prompt or a reply, these names are worth a suggestion too.
_LIKELY = {
    **dict.fromkeys(("prompt", "question", "query", "problem", "instruction", "input", "inputs"), "prompt"),
    **dict.fromkeys(("user", "human", "q"), "prompt"),
    **dict.fromkeys(("target", "targets", "assistant", "content", "final", "a"), "response"),
}


@functools.lru_cache(maxsize=1024)
def suggested_role(column: str) -> str | None:
    name = field_name(column).rpartition(".")[2]
    if _MEDIUM.fullmatch(name):
        return "media"
    if option_label(column):
        return "choices"
    return _WHOLE_NAMES.get(name) or _LAST_WORDS.get(_last_word(name))


def likely_role(cell: Cell) -> str | None:
    """A bolder guess, for a row that has no shape without it."""
    role = seeming_role(cell)
    if isinstance(cell.value, str) and role in (None, "system", "choices"):
        return _LIKELY.get(_last_word(field_name(cell.name)), role)
    return role


def _last_word(name: str) -> str:
    return _FILLER.sub("", name).rpartition("_")[2]


def option_label(column: str) -> str | None:
    """ "B" for a column such as `B` or `option_b`, which holds one option of a multiple-choice question."""
    match = _OPTION.fullmatch(field_name(column))
    return match and match[match.lastindex or 0].upper()


def is_note(name: Any, value: Any) -> bool:
    """Such as an id, a score or the name of a source."""
    if type(name) is not str or name in BODY_KEYS or name in STOP_KEYS or suggested_role(name):
        return False
    return type(value) in (int, float, bool) or (type(value) is str and not value.lstrip().startswith(("[", "{")))


def is_setting(value: Any) -> bool:
    return isinstance(value, Mapping | bool) or (isinstance(value, str) and value.strip().lower() in _SETTINGS)


def seeming_role(cell: Cell) -> str | None:
    """By the cell's value, or by the last word of its name."""
    if is_note(*cell):
        return None
    value = cell.perhaps_structured()
    if is_tools(value):
        return "tools"
    if is_chat(value):
        return "messages"
    if is_message(value) or logged_reply(cell) or (cell.name == "content" and isinstance(value, list)):
        return "response"
    role = suggested_role(cell.name)
    items = value if isinstance(value, list) else [value]
    # Scores and counts have such names too, as in `score_rejected`. An option may well be a number.
    has_words = any(isinstance(item, str) and (role == "choices" or not _NUMBER.fullmatch(item)) for item in items)
    return role if has_words and not is_setting(value) else None


def tools_within(cell: Cell) -> Cell | None:
    """Tools that lie one step down, as in `metadata.tools`."""
    value = cell.perhaps_structured()
    for key, item in value.items() if isinstance(value, Mapping) else ():
        inner = Cell(f"{cell.name}.{key}", item)
        if is_tools(inner.perhaps_structured()):
            return inner
    return None
