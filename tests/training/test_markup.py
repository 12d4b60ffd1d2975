"""Tags in the data become the target's own format."""

import json

import pytest

from chat_templating.errors import ChatTemplateError
from chat_templating.training import RowEncoder
from tests.support import needs_corpus, wrapped
from tests.training.support import TOOL, assistant, calling, learned_in, result, target, user

pytestmark = needs_corpus

CALL = '<tool_call>\n{"name": "tide", "arguments": {"port": "Cork"}}\n</tool_call>'
RESULT = "<tool_response>\n06:40\n</tool_response>"
REASONED = [user("Q"), assistant("A", reasoning_content="R")]


def columns_of(name, messages, **options):
    return RowEncoder(target(name), **options)([{"messages": messages, "tools": [TOOL]}])


def counted(tok, row, **options):
    return RowEncoder(tok, **options).encode_row(row).counted


@pytest.mark.parametrize("name", ["qwen3", "qwen3_6", "gptoss", "gemma4"])
@pytest.mark.parametrize(
    "reply",
    [
        assistant("<think>\nR\n</think>\n\nA"),
        assistant("R</think>A"),
        assistant([{"type": "text", "text": "<think>R</think>"}, {"type": "text", "text": "A"}]),
        assistant("<think>R</think>A", reasoning_content="R"),
        assistant("<think>\n\n</think>\n\nA", reasoning_content="<think>\nR\n</think>"),
    ],
)
def test_inline_reasoning_equals_the_field(name, reply):
    assert columns_of(name, [user("Q"), reply]) == columns_of(name, REASONED)


@pytest.mark.parametrize("name", ["qwen3", "qwen3_6", "gptoss", "llama3_1"])
@pytest.mark.parametrize("call", [CALL, CALL.replace('"', "'")])
@pytest.mark.parametrize("role", ["tool", "user"])
def test_inline_calls_and_results_equal_the_fields(name, call, role):
    inline = [user("Q"), assistant(call), {"role": role, "content": RESULT}, assistant("A")]
    assert columns_of(name, inline) == columns_of(name, [user("Q"), calling("Cork"), result("06:40"), assistant("A")])


def test_several_calls_with_reasoning_and_text():
    inline = [user("Q"), assistant(f"<think>R</think>Two.\n{CALL}\n{CALL}"), result(RESULT * 2), assistant("A")]
    reply = assistant("Two.", reasoning_content="R", tool_calls=calling("Cork")["tool_calls"] * 2)
    assert columns_of("qwen3", inline) == columns_of("qwen3", [user("Q"), reply, *[result("06:40")] * 2, inline[-1]])


def test_a_call_in_the_models_own_format_is_read():
    call = "<tool_call>tide\n<arg_key>port</arg_key>\n<arg_value>Cork</arg_value>\n</tool_call>"
    assert columns_of("glm4moe", [user("Q"), assistant(call)]) == columns_of("glm4moe", [user("Q"), calling("Cork")])


@pytest.mark.parametrize("text", ["Wrap it in <think> and </think> tags.", f"Write {CALL} and then wait."])
def test_prose_about_the_tags_stays(text):
    assert learned_in(target("llama3_1"), [user("Q"), assistant(text)]) == [[f"{text}<|eot_id|>"]]
    assert text in learned_in(target("gptoss"), [user("Q"), assistant(text)])[0][0]


def test_without_a_format_the_text_stays_and_is_counted():
    chat = [user("Q"), assistant("<think>\nR\n</think>\n\nA")]
    assert learned_in(target("llama3_1"), chat) == [["<think>\nR\n</think>\n\nA<|eot_id|>"]]
    assert counted(target("llama3_1"), chat) == {"rows_markup_as_text"}
    assert counted(target("qwen3"), chat) == {"rows_markup_read"}
    assert learned_in(wrapped(), [user("Q"), assistant(CALL)]) == [[f"{CALL}<|im_end|>"]]


def test_a_field_of_reasoning_without_a_format_takes_a_choice():
    tok = target("llama3_1")
    with pytest.raises(ChatTemplateError, match=r"messages\[1\].reasoning_content.*--inline-reasoning.*--allow-drop"):
        learned_in(tok, REASONED)
    assert learned_in(tok, REASONED, inline_reasoning=True) == [["<think>\nR\n</think>\n\nA<|eot_id|>"]]
    assert learned_in(tok, REASONED, allow_dropped=True) == [["A<|eot_id|>"]]
    assert counted(tok, REASONED, allow_dropped=True) == {"rows_reasoning_dropped"}


@pytest.mark.parametrize(
    "system", [f"<tools>{json.dumps([TOOL])}</tools>", f"Tools: {[TOOL]}", "Use tide for any port."]
)
def test_a_tool_is_listed_once(system):
    [ids] = columns_of("qwen3", [{"role": "system", "content": system}, user("Q"), assistant(CALL)])["input_ids"]
    assert target("qwen3").decode(ids).count("Tide times.") == 1


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (assistant("<think>On and on"), "never closes"),
        (assistant("<think>One</think>A", reasoning_content="Another"), "other reasoning"),
        (assistant('<tool_call>{"name": "tide", </tool_call>'), "holds no call"),
        (assistant('<tool_call>{"port": "Cork"}</tool_call>'), "holds no call"),
    ],
)
def test_broken_markup_is_a_bad_row(reply, cause):
    with pytest.raises(ChatTemplateError, match=rf"messages\[1\].content .*{cause}"):
        columns_of("qwen3", [user("Q"), reply])
