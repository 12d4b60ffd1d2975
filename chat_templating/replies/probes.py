"""Small made-up chats, rendered to see how a template writes a reply."""

import re
from collections.abc import Mapping
from typing import Any

from chat_templating.errors import ChatTemplateError
from chat_templating.template import ChatTemplate

# Words that no template writes by itself. They are plain letters, so that no filter changes them.
QUESTION, ANSWER, THOUGHT, RESULT = "probequestion", "probeanswer", "probethought", "proberesult"
NAME, OTHER_NAME = "probetool", "probeother"
KEY, OTHER_KEY = "probekeya", "probekeyb"
VALUE, OTHER_VALUE = "probevaluea", "probevalueb"
NUMBER_KEY, OTHER_NUMBER_KEY = "probenumbera", "probenumberb"
NUMBER, OTHER_NUMBER = 7310731, 8420842
# Nine letters, which is all that the strictest templates accept.
CALL_ID, OTHER_CALL_ID = "probeidaa", "probeidbb"

HARD_TEXT = 'She said "it\'s 5 < 6, {ok}" (twice)\nC:\\new é 東京'
HARD_ARGUMENTS: dict[str, Any] = {
    KEY: HARD_TEXT,
    OTHER_KEY: "42",
    NUMBER_KEY: -1.5,
    "probeflag": False,
    "probeobject": {"inner": {"list": [1, True, HARD_TEXT]}},
}
# The calls of each reply that must read back as it was written.
TRIALS: list[list[dict[str, Any]]] = [[HARD_ARGUMENTS], [{}], [{KEY: VALUE}, HARD_ARGUMENTS]]
_PARAMETERS: dict[str, dict[str, Any]] = {
    KEY: {"type": "string"},
    OTHER_KEY: {"type": "string"},
    NUMBER_KEY: {"type": "number"},
    OTHER_NUMBER_KEY: {"type": "number"},
    "probeflag": {"type": "boolean"},
    "probeobject": {"type": "object", "properties": {}, "additionalProperties": {"type": "string"}},
}
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "description": "A tool.",
            "parameters": {
                "type": "object",
                "properties": {key: {**schema, "description": "A value."} for key, schema in _PARAMETERS.items()},
                "required": [],
            },
        },
    }
    for name in (NAME, OTHER_NAME)
]


def calling(*arguments: Mapping[str, Any], **fields: str) -> dict[str, Any]:
    """An assistant message with one call for each set of arguments."""
    calls = [
        {"type": "function", "id": call_id, "function": {"name": name, "arguments": values}}
        for values, name, call_id in zip(arguments, (NAME, OTHER_NAME), (CALL_ID, OTHER_CALL_ID), strict=False)
    ]
    return {"role": "assistant", "content": "", **fields, "tool_calls": calls}


def answering(content: str = ANSWER, **fields: str) -> dict[str, Any]:
    return {"role": "assistant", "content": content, **fields}


def split(text: str, *words: object) -> list[str] | None:
    """The markup before, between and after `words`, or None unless they all occur in that order."""
    found = re.fullmatch("(.*?)" + "(.*?)".join(map(str, words)) + "(.*)", text, re.DOTALL)
    return list(found.groups()) if found else None


class Prober:
    """Renders what follows a question. A chat that the template refuses gives no text."""

    def __init__(self, template: ChatTemplate, variables: Mapping[str, Any]) -> None:
        self.template, self._variables = template, variables
        self.refusal = ""

    def after_question(self, *messages: Mapping[str, Any], prompt: bool = False) -> str:
        chat = [{"role": "user", "content": QUESTION}, *messages]
        # Some templates need tools, and some cannot describe ours.
        for tools in (TOOLS, None):
            try:
                text = self.template.render(
                    chat, tools=tools, add_generation_prompt=prompt, allow_dropped=True, **self._variables
                )
            except ChatTemplateError as error:
                self.refusal = str(error)
            else:
                return text.rpartition(QUESTION)[2]
        return ""

    def after_tool_result(self) -> str:
        """The end of a prompt whose last message is a tool's."""
        result = {"role": "tool", "name": NAME, "tool_call_id": CALL_ID, "content": RESULT}
        _, found, rest = self.after_question(calling({KEY: VALUE}), result, prompt=True).rpartition(RESULT)
        return rest if found else ""
