"""Ordinary requests as clients send them, and a judge of whether a prompt says what a request meant."""

import json
import re
from typing import Literal, NamedTuple

import pydantic

from chat_templating import ChatTemplateError
from tests.chats import NOW, TIDE, TOKENS, assistant, system, user


class Place(pydantic.BaseModel):
    latitude: float = pydantic.Field(description="North of the equator.")


class Moor(pydantic.BaseModel):
    """Book a berth."""

    place: Place
    nights: int | None = None
    side: Literal["port", "starboard"] = "port"
    unit: Literal["m", "ft"] | None = None
    length: int | str = 10
    description: str = pydantic.Field(description="What the boat looks like.")


def openai_call(port, call_id):
    function = {"name": "tide_table", "arguments": json.dumps({"port": port})}
    return {"type": "function", "function": function} | ({"id": call_id} if call_id else {})


def answer(text, call_id):
    return {"role": "tool", "content": text} | ({"tool_call_id": call_id} if call_id else {})


def calling(*calls, text=None):
    return assistant(text, tool_calls=list(calls))


class Request(NamedTuple):
    messages: list
    # What the prompt must hold, in this order.
    in_order: list
    # What it must hold anywhere: a template may move a system message.
    anywhere: tuple = ()
    tools: list | None = None


FIRST, SECOND = "call_Ab3dEf6hIj9kLm2nOp5qRs8t", "call_Zy1xWv4uTs7rQp0oNm3lKj6i"
ASK, REPLY, AGAIN = user("When is high water?"), assistant("Before dawn."), user("And tomorrow?")
ASKED, REPLIED, ASKED_AGAIN = (message["content"] for message in (ASK, REPLY, AGAIN))
BRIEF, FRENCH = "Be terse.", "Answer in French."
CORK, SLIGO = openai_call("Cork", FIRST), openai_call("Sligo", SECOND)
AT_CORK, AT_SLIGO = answer("At 06:40", FIRST), answer("At 11:15", SECOND)
_ID = re.compile(r"\b(?=\w*\d)\w{9,}")
ROUND = [ASKED, "Cork", "At 06:40"]

REQUESTS = {
    "system first": Request([system(BRIEF), ASK, REPLY, AGAIN], [ASKED, REPLIED, ASKED_AGAIN], (BRIEF,)),
    "system twice": Request([system(BRIEF), system(FRENCH), ASK], [BRIEF, FRENCH], (ASKED,)),
    "system and developer": Request(
        [system(BRIEF), system(FRENCH) | {"role": "developer"}, ASK], [ASKED], (BRIEF, FRENCH)
    ),
    "system late": Request(
        [system(BRIEF), ASK, REPLY, system(FRENCH), AGAIN], [ASKED, REPLIED, ASKED_AGAIN], (BRIEF, FRENCH)
    ),
    "two users": Request([ASK, AGAIN], [ASKED, ASKED_AGAIN]),
    "two replies": Request([ASK, REPLY, assistant("Or so."), AGAIN], [ASKED, REPLIED, "Or so.", ASKED_AGAIN]),
    "a greeting first": Request([assistant("Welcome aboard."), ASK], ["Welcome aboard.", ASKED]),
    "a greeting, with tools": Request(
        [system(BRIEF), assistant("Welcome aboard."), ASK], ["Welcome aboard.", ASKED], (BRIEF,), [TIDE]
    ),
    "long ids": Request([system(BRIEF), ASK, calling(CORK), AT_CORK], ROUND, (BRIEF,), [TIDE]),
    "missing ids": Request([ASK, calling(openai_call("Cork", None)), answer("At 06:40", None)], ROUND, (), [TIDE]),
    "text beside a call": Request(
        [ASK, calling(CORK, text="Let me look."), AT_CORK, REPLY, AGAIN],
        [*ROUND, REPLIED, ASKED_AGAIN],
        ("Let me look.",),
        [TIDE],
    ),
    "parallel calls": Request([ASK, calling(CORK, SLIGO), AT_CORK, AT_SLIGO], [*ROUND, "At 11:15"], ("Sligo",), [TIDE]),
    "parallel calls, answered in reverse": Request(
        [ASK, calling(CORK, SLIGO), AT_SLIGO, AT_CORK], [*ROUND, "At 11:15"], ("Sligo",), [TIDE]
    ),
    "a JSON result": Request(
        [ASK, calling(CORK), answer('{"high":"06:40"}', FIRST)], [ASKED, "Cork", '{"high":"06:40"}'], (), [TIDE]
    ),
    "a pydantic schema": Request(
        [ASK], [ASKED], ("Moor", "place", "nights", "side", "What the boat looks like."), [Moor]
    ),
    "a bare tool": Request([ASK], [ASKED], ("sound_horn",), [{"type": "function", "function": {"name": "sound_horn"}}]),
}


def has_tools(template):
    """Whether the template alone writes a tool, a call and its result in transformers' documented shape."""
    function = {"name": "tide_table", "arguments": {"port": "Cork"}}
    for arguments in (function, openai_call("Cork", None)["function"]):
        call = {"id": "abc123def", "type": "function", "function": arguments}
        for content in ("", None):
            chat = [ASK, calling(call, text=content), answer("At 06:40", "abc123def") | {"name": "tide_table"}]
            try:
                text = template.render_raw(messages=chat, tools=[TIDE], **TOKENS)
            except ChatTemplateError:
                continue
            if all(word in text for word in ("Tides for a port.", "Cork", "At 06:40")):
                return True
    return False


def verdict(template, request):
    """ "right", "wrong", or the error."""
    tools = request.tools
    if tools is None and not _renders(template, [ASK]):
        # Named templates for tool use and for retrieval need their input.
        tools = [TIDE]
    documents = None if _renders(template, [ASK], tools) else [{"title": "Knots", "text": "A bowline."}]
    try:
        text = template.render(
            request.messages, None if documents else tools, documents, add_generation_prompt=True, now=NOW, **TOKENS
        )
    except ChatTemplateError as error:
        return str(error)
    is_whole = all(word in text for word in (*request.in_order, *request.anywhere))
    is_clean = not any(junk in text for junk in ("{'", '\\"port', "{{", "\u2060")) or "{{" in template.render_raw(
        messages=[ASK], tools=[TIDE], **TOKENS
    )
    return (
        "right"
        if is_whole and is_clean and (_in_order(request.in_order, text) or _tied_by_id(request, text))
        else "wrong"
    )


def _renders(template, messages, tools=None):
    try:
        return bool(template.render(messages, tools, **TOKENS))
    except ChatTemplateError:
        return False


def _in_order(words, text):
    position = 0
    return all(position := text.find(word, position) + 1 for word in words)


def _tied_by_id(request, text):
    """Results may stay in reverse where each stands beside an id that its call has too."""
    if request.messages[-1] is not AT_CORK or AT_SLIGO not in request.messages:
        return False
    call, result = text.index("Sligo"), text.index("At 11:15")
    call_id = min(_ID.finditer(text, 0, result), key=lambda found: abs(found.start() - call), default=None)
    result_id = min(_ID.finditer(text, call), key=lambda found: abs(found.start() - result), default=None)
    return bool(call_id and result_id) and call_id[0] == result_id[0] and call_id.start() != result_id.start()
