"""A conversation takes its messages in any dialect, at once or item by item."""

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage

from chat_templating import ChatTemplateError
from tests.replies.helpers import encode, template, tokenizer_for

SCHEMA = {"type": "object", "properties": {"port": {"type": "string"}}}
TIDE = {"name": "tide", "description": "The tide."}
PORTS = {"a": "Cork", "b": "Sligo"}
RESULTS = {"a": "High", "b": "Low"}
CALLS = [{"id": id_, "function": {"name": "tide", "arguments": {"port": port}}} for id_, port in PORTS.items()]
OPENAI = {
    "tools": [{"type": "function", "function": TIDE | {"parameters": SCHEMA}}],
    "messages": [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Tides?"},
        {"role": "assistant", "content": "Looking.", "reasoning_content": "Hm.", "tool_calls": CALLS},
        *({"role": "tool", "tool_call_id": id_, "content": text} for id_, text in RESULTS.items()),
    ],
}
BODIES = {
    "anthropic": {
        "system": "Be brief.",
        "tools": [TIDE | {"input_schema": SCHEMA}],
        "messages": [
            {"role": "user", "content": "Tides?"},
            {
                "role": "assistant",
                "content": [
                    {"type": "thinking", "thinking": "Hm.", "signature": "x"},
                    {"type": "text", "text": "Looking."},
                    *({"type": "tool_use", "id": i, "name": "tide", "input": {"port": p}} for i, p in PORTS.items()),
                ],
            },
            {
                "role": "user",
                "content": [{"type": "tool_result", "tool_use_id": i, "content": text} for i, text in RESULTS.items()],
            },
        ],
    },
    "responses": {
        "instructions": "Be brief.",
        "tools": [{"type": "function", **TIDE, "parameters": SCHEMA}],
        "input": [
            {"role": "user", "content": "Tides?"},
            {"type": "reasoning", "summary": [], "encrypted_content": "x"},
            {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}]},
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Looking."}]},
            *(
                {"type": "function_call", "call_id": id_, "name": "tide", "arguments": f'{{"port": "{port}"}}'}
                for id_, port in PORTS.items()
            ),
            *({"type": "function_call_output", "call_id": id_, "output": text} for id_, text in RESULTS.items()),
        ],
    },
    "langchain": {
        "tools": OPENAI["tools"],
        "messages": [
            SystemMessage("Be brief."),
            HumanMessage("Tides?"),
            AIMessage(
                "Looking.",
                additional_kwargs={"reasoning_content": "Hm."},
                tool_calls=[{"id": id_, "name": "tide", "args": {"port": port}} for id_, port in PORTS.items()],
            ),
            *(ToolMessage(text, tool_call_id=id_) for id_, text in RESULTS.items()),
        ],
    },
}


@pytest.fixture
def tok():
    return tokenizer_for(template())


@pytest.mark.parametrize("keep_history", [False, True])
@pytest.mark.parametrize("dialect", BODIES)
def test_one_conversation_gives_one_prompt(tok, dialect, keep_history):
    body = BODIES[dialect]
    expected = tok.apply_chat_template(OPENAI["messages"], OPENAI["tools"], add_generation_prompt=True)["input_ids"]
    at_once = tok.start_chat(messages=body, keep_history=keep_history)
    system = body.get("system") or body.get("instructions")
    by_item = tok.start_chat(system=system, tools=body["tools"], keep_history=keep_history)
    for item in body.get("messages") or body["input"]:
        by_item.add(item)
    for chat in (at_once, by_item):
        assert [message["role"] for message in chat.messages] == ["system", "user", "assistant", "tool", "tool"]
        assert chat.prompt_ids() == expected


def test_an_item_never_joins_a_sampled_reply(tok):
    chat = tok.start_chat(messages=["Hi"])
    reply = chat.add_reply(encode(tok, "Hello<|im_end|>"))
    chat.add(BODIES["responses"]["input"][4])
    assert chat.messages[1] is reply and "tool_calls" not in reply


def test_the_variables_of_a_request_yield_to_keywords():
    tok = tokenizer_for("{{ mood }}{{ tone }}" + template())
    body = {"messages": ["Hi"], "chat_template_kwargs": {"mood": "Glad", "tone": "Dry"}, "temperature": 0}
    assert tok.decode(tok.start_chat(messages=body, tone="Warm").prompt_ids()).startswith("GladWarm")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"messages": OPENAI, "tools": [TIDE]}, "both"),
        ({"messages": {"input": [{"role": "user", "content": "Hi"}, 7]}}, r"input\[1\]"),
        ({"messages": {"input": "Hi", "previous_response_id": "resp_1"}}, "previous_response_id"),
        ({"tool_choice": "required"}, "one turn"),
    ],
)
def test_bad_requests(tok, options, cause):
    with pytest.raises(ChatTemplateError, match=cause):
        tok.start_chat(**options)
