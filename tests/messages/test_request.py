from types import SimpleNamespace

import pytest
from google.genai import types as gemini

from chat_templating import ChatTemplateError
from chat_templating.messages import open_request, read_messages

ASK = {"role": "user", "content": "Tide?"}


@pytest.mark.parametrize(
    "given",
    [
        (ASK,),
        iter([ASK]),
        SimpleNamespace(messages=[ASK]),
        {"messages": [ASK], "input": None, "system": [], "top_p": 1},
        {"input": "Tide?"},
        {"contents": "Tide?"},
        {"contents": ["Tide?"]},
        {"contents": gemini.Part(text="Tide?")},
        {"contents": gemini.UserContent("Tide?")},
    ],
)
def test_ways_to_pass_a_question(given):
    assert read_messages(given) == read_messages([ASK])


def test_geminis_lone_parts_are_grouped_as_its_client_does():
    call = gemini.Part.from_function_call(name="tide", args={})
    result = gemini.Part.from_function_response(name="tide", response={"at": "06:40"})
    messages = read_messages({"contents": ["Tide ", "in Cork?", call, call, result]})
    assert [(message.role, len(message.calls)) for message in messages] == [("user", 0), ("assistant", 2), ("tool", 0)]


def test_the_pieces_of_a_body_and_their_paths():
    config = {"system_instruction": "S", "tools": ["T"]}
    request = open_request({"contents": [], "config": config, "documents": ["D"], "add_generation_prompt": False})
    assert (request.system, request.system_path) == ("S", "config.system_instruction")
    assert (request.tools, request.tools_path, request.documents) == (["T"], "config.tools", ["D"])
    assert (request.add_generation_prompt, request.continue_final_message) == (False, None)


@pytest.mark.parametrize(
    ("settings", "variables"),
    [
        ({"temperature": 0, "thinking": {"type": "adaptive"}}, {}),
        ({"reasoning_effort": "low"}, {"reasoning_effort": "low"}),
        ({"reasoning": {"effort": "high", "summary": "auto"}}, {"reasoning_effort": "high"}),
        ({"reasoning_effort": "none"}, {"enable_thinking": False}),
        ({"thinking": {"type": "enabled", "budget_tokens": 1024}}, {"enable_thinking": True}),
        ({"generationConfig": {"thinkingConfig": {"thinkingBudget": 0}}}, {"enable_thinking": False}),
        ({"extra_body": {"chat_template_kwargs": {"tone": "dry"}}}, {"tone": "dry"}),
        (
            {"chat_template_kwargs": {"enable_thinking": True}, "thinking": {"type": "disabled"}},
            {"enable_thinking": True},
        ),
    ],
)
def test_variables(settings, variables):
    assert open_request({"messages": [ASK], **settings}).variables == variables


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ([], "no messages"),
        (None, "no messages"),
        ("Hi", "must be a list, not a str"),
        (ASK, "must be a list, not a dict"),
        ({"input": "Hi", "previous_response_id": "r1"}, "previous_response_id points to"),
        ({"input": "Hi", "conversation": "c1"}, "conversation points to"),
        ({"input": "Hi", "prompt": {"id": "p1"}}, "prompt points to"),
        ({"contents": "Hi", "config": {"cached_content": "c1"}}, "config.cached_content points to"),
        ({"input": "Hi", "messages": [ASK]}, "both `messages` and `input`"),
        ({"input": "Hi", "system": "S", "instructions": "I"}, "both `system` and `instructions`"),
        ({"input": "Hi", "instruction": "Translate."}, "`instruction`"),
        ({"messages": [ASK], "chat_template": "{{ 1 }}"}, "`chat_template`"),
        ({"contents": [{"parts": [{"text": 4}]}]}, "contents[0].parts[0]"),
    ],
)
def test_bad_requests(given, words):
    with pytest.raises(ChatTemplateError) as error:
        read_messages(given)
    assert words in str(error.value)
