"""Made-up replies, rendered to see how a template writes them."""

import re
from collections.abc import Mapping

from chat_templating.errors import ChatTemplateError
from chat_templating.messages import Json
from chat_templating.template import ChatTemplate
from chat_templating.template.profile.probes import (
    ANSWER,
    CALL_ID,
    FUNCTION,
    FUNCTION_SCHEMA,
    KEY,
    NOW,
    OTHER_CALL_ID,
    OTHER_FUNCTION,
    QUESTION,
    RESULT,
    VALUE,
)

# Some templates sort arguments, so these keys sort after `KEY`, and in the order in which they are given.
LAST_KEY = "zqlaterqz"
NUMBER_KEY, OTHER_NUMBER_KEY = "zqnumberqz", "zqotherqz"
NUMBER, OTHER_NUMBER = 7310731, 8420842

HARD_TEXT = 'She said "it\'s 5 < 6, {ok}" (twice)\nC:\\new é 東京'
EASY_ARGUMENTS: Json = {KEY: "two words", LAST_KEY: "42", NUMBER_KEY: -1.5}
HARD_ARGUMENTS: Json = EASY_ARGUMENTS | {
    KEY: HARD_TEXT,
    "zqflagqz": False,
    "zqobjectqz": {"inner": {"list": [1, True, HARD_TEXT]}},
}
_PARAMETERS: dict[str, Json] = {
    KEY: {"type": "string"},
    LAST_KEY: {"type": "string"},
    NUMBER_KEY: {"type": "number"},
    OTHER_NUMBER_KEY: {"type": "number"},
    "zqflagqz": {"type": "boolean"},
    "zqobjectqz": {"type": "object", "properties": {}, "additionalProperties": {"type": "string"}},
}
_PROPERTIES = {key: {**schema, "description": "A value."} for key, schema in _PARAMETERS.items()}
TOOLS = [
    {
        "type": "function",
        "function": {
            **FUNCTION_SCHEMA,
            "name": name,
            "parameters": {"type": "object", "properties": _PROPERTIES, "required": []},
        },
    }
    for name in (FUNCTION, OTHER_FUNCTION)
]


def answering(content: str = ANSWER, **fields: str) -> Json:
    return {"role": "assistant", "content": content, **fields}


def calling(*arguments: Json, **fields: str) -> Json:
    """An assistant message with one call for each set of arguments."""
    calls = [
        {"type": "function", "id": call_id, "function": {"name": name, "arguments": values}}
        for values, name, call_id in zip(arguments, (FUNCTION, OTHER_FUNCTION), (CALL_ID, OTHER_CALL_ID), strict=False)
    ]
    return {"role": "assistant", "content": "", **fields, "tool_calls": calls}


def trials(arguments: Json) -> list[Json]:
    """Replies that a parser must read back as they were written."""
    return [calling(arguments), calling({}), calling({KEY: VALUE}, arguments)]


def split(text: str, *words: object) -> list[str] | None:
    """The markup before, between and after `words`, or None unless they all occur in that order."""
    found = re.fullmatch("(.*?)" + "(.*?)".join(map(str, words)) + "(.*)", text, re.DOTALL)
    return list(found.groups()) if found else None


class ReplyProber:
    """Renders what follows a question. A chat that the template refuses gives no text."""

    def __init__(self, template: ChatTemplate, variables: Mapping[str, str]) -> None:
        self.template = template
        self._options = {**variables, "allow_dropped": True, "rearrange": False, "now": NOW}
        self.refusal = ""

    def after_question(self, *messages: Json, prompt: bool = False) -> str:
        chat = [{"role": "user", "content": QUESTION}, *messages]
        # Some templates need tools, and some cannot describe ours.
        for tools in (TOOLS, None):
            try:
                text = self.template.render(chat, tools=tools, add_generation_prompt=prompt, **self._options)
            except ChatTemplateError as error:
                self.refusal = str(error)
            else:
                return text.rpartition(QUESTION)[2]
        return ""

    def after_tool_result(self) -> str:
        """The end of a prompt whose last message is a tool's."""
        result = {"role": "tool", "name": FUNCTION, "tool_call_id": CALL_ID, "content": RESULT}
        _, found, rest = self.after_question(calling({KEY: VALUE}), result, prompt=True).rpartition(RESULT)
        return rest if found else ""
