"""The sample chats: those that contracts record, and the wider set that comparisons, audits and trials run."""

import datetime
from dataclasses import dataclass, field
from typing import Any

from chat_templating.messages import Json

# Templates that print today's date would otherwise break a contract every midnight.
PINNED_DATE = datetime.date(2025, 1, 15)


@dataclass(frozen=True)
class SampleChat:
    """One call's input. Reports call it by its `name`."""

    name: str
    messages: list[Json]
    add_generation_prompt: bool = False
    tools: list[Json] | None = None
    documents: list[Json] | None = None
    variables: dict[str, Any] = field(default_factory=dict)

    def arguments(self) -> dict[str, Any]:
        """As keywords of `ChatTemplate.render`."""
        inputs = {"messages": self.messages, "tools": self.tools, "documents": self.documents}
        return self.variables | inputs | {"add_generation_prompt": self.add_generation_prompt}


def say(role: str, content: str | list[Json], **fields: object) -> Json:
    return {"role": role, "content": content, **fields}


def call(city: str, call_id: str) -> Json:
    # Some templates insist on ids of nine characters.
    return {"id": call_id, "type": "function", "function": {"name": "get_weather", "arguments": {"city": city}}}


SYSTEM = say("system", "Answer briefly.")
QUESTION = say("user", "What is the capital of France?")
ANSWER = say("assistant", "Paris.")
# Digits, accents, another script and runs of whitespace show a change in the tokenizer's own rules.
FOLLOW_UP = say("user", "It's 12345 km to 東京,  isn't it?\nMerci déjà!")
SECOND_ANSWER = say("assistant", "No, about 9,700 km.")
TWO_TURNS = [QUESTION, ANSWER, FOLLOW_UP, SECOND_ANSWER]

REASONED_ANSWER = say("assistant", "Paris.", reasoning_content="The seat of government decides.")
WEATHER_QUESTION = say("user", "Is it raining in Oslo?")
TOOL_CALL = say("assistant", "", tool_calls=[call("Oslo", "call00001")])
TWO_TOOL_CALLS = say("assistant", "", tool_calls=[call("Oslo", "call00001"), call("Bergen", "call00002")])
TOOL_RESULT = say("tool", "Light rain", name="get_weather", tool_call_id="call00001")
SECOND_TOOL_RESULT = say("tool", "Heavy rain", name="get_weather", tool_call_id="call00002")
WEATHER_ANSWER = say("assistant", "Yes, lightly.")
TOOL_USE = [WEATHER_QUESTION, TOOL_CALL, TOOL_RESULT, WEATHER_ANSWER]


def _tool(name: str, description: str, required: list[str], **properties: Json) -> Json:
    parameters = {"type": "object", "properties": properties, "required": required}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


TOOLS = [_tool("get_weather", "Get the weather.", ["city"], city={"type": "string", "description": "Its name."})]
DOCUMENTS = [{"title": "Atlas", "text": "The Seine flows through the capital."}]
_TRIP_TOOL = _tool(
    "plan_trip",
    "Plan a trip.",
    ["days"],
    days={"type": "integer", "description": "How long."},
    budget={"type": "number", "description": "In euros."},
    direct={"type": "boolean", "description": "Without changes."},
    travel={"type": "string", "enum": ["train", "ship"], "description": "By what."},
    stops={"type": "array", "items": {"type": "string"}, "description": "On the way."},
    guest={"type": "object", "properties": {"name": {"type": "string"}}, "description": "Who goes."},
)
_TRIP_ARGUMENTS = {"days": 3, "direct": True, "stops": ["Malmö"], "guest": {"name": "A"}}
_TRIP_CALL = {"id": "call00003", "type": "function", "function": {"name": "plan_trip", "arguments": _TRIP_ARGUMENTS}}


def _both_ways(name: str, messages: list[Json], **inputs: Any) -> list[SampleChat]:
    """A conversation as it is trained on, and as the prompt for its last reply."""
    return [
        SampleChat(name, messages, **inputs),
        SampleChat(f"{name}, as a prompt", messages[:-1], add_generation_prompt=True, **inputs),
    ]


FIXED_CHATS = [
    *_both_ways("two turns", TWO_TURNS),
    *_both_ways("two turns with a system message", [SYSTEM, *TWO_TURNS]),
    SampleChat("tools, as a prompt", [WEATHER_QUESTION], add_generation_prompt=True, tools=TOOLS),
    SampleChat("a tool call and its result", TOOL_USE, tools=TOOLS),
]

_PADDED = [say(message["role"], f" \n{message['content']}\r\n\n<&\"'> ") for message in [SYSTEM, *TWO_TURNS]]
_IN_PARTS = [say(message["role"], [{"type": "text", "text": message["content"]}] * 2) for message in TWO_TURNS]
_THINKING = say("assistant", "<think>\nThe seat of government decides.\n</think>\n\nParis.")
PICTURE = say("user", [{"type": "image"}, {"type": "text", "text": "Which city is this?"}])

WIDER_CHATS = [
    *FIXED_CHATS,
    *_both_ways("one turn", [QUESTION, ANSWER]),
    *_both_ways("one turn with a system message", [SYSTEM, QUESTION, ANSWER]),
    *_both_ways("six turns", TWO_TURNS * 3),
    *_both_ways("text with spaces around it", _PADDED[1:]),
    SampleChat("a system message with spaces around it", [_PADDED[0], QUESTION], add_generation_prompt=True),
    SampleChat("a long message", [say("user", "Again. " * 1500)], add_generation_prompt=True),
    SampleChat("empty messages", [say("user", ""), say("assistant", "")]),
    SampleChat("an empty system message", [say("system", ""), QUESTION], add_generation_prompt=True),
    SampleChat("a later system message", [QUESTION, ANSWER, SYSTEM, FOLLOW_UP], add_generation_prompt=True),
    SampleChat("two user messages in a row", [QUESTION, FOLLOW_UP], add_generation_prompt=True),
    SampleChat("a prompt after a reply", [QUESTION, ANSWER], add_generation_prompt=True),
    SampleChat("a last user message with no prompt", [QUESTION]),
    SampleChat("content in parts", _IN_PARTS),
    SampleChat("an image", [PICTURE], add_generation_prompt=True),
    SampleChat("documents", [QUESTION], add_generation_prompt=True, documents=DOCUMENTS),
    *_both_ways("reasoning", [QUESTION, REASONED_ANSWER, FOLLOW_UP, REASONED_ANSWER]),
    *_both_ways("reasoning in the text", [QUESTION, _THINKING, FOLLOW_UP, _THINKING]),
    *_both_ways("tools with a system message", [SYSTEM, *TOOL_USE], tools=TOOLS),
    SampleChat("text beside a tool call", [WEATHER_QUESTION, {**TOOL_CALL, "content": "Let me look."}], tools=TOOLS),
    SampleChat(
        "two tool calls",
        [WEATHER_QUESTION, TWO_TOOL_CALLS, TOOL_RESULT, SECOND_TOOL_RESULT],
        add_generation_prompt=True,
        tools=TOOLS,
    ),
    SampleChat(
        "typed arguments", [QUESTION, say("assistant", "", tool_calls=[_TRIP_CALL])], tools=[*TOOLS, _TRIP_TOOL]
    ),
]

CHATS_FOR_SWITCHES = [
    SampleChat("one turn, as a prompt", [QUESTION], add_generation_prompt=True),
    SampleChat("reasoning", [SYSTEM, QUESTION, REASONED_ANSWER, FOLLOW_UP, REASONED_ANSWER]),
    SampleChat("a tool call and its result", TOOL_USE, tools=TOOLS),
]
