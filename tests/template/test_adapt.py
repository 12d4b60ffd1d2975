import copy
import dataclasses
import enum
from datetime import date

import numpy
import pydantic
import pytest

from chat_templating import ChatTemplate, ChatTemplateError
from tests.chats import ASK, TIDE, assistant, call, parts, render, result, system, user
from tests.template.sources import (
    KEYED_ARGUMENTS,
    OBJECT_ARGUMENTS,
    PARTS_ONLY,
    PLAIN,
    TEXT_ARGUMENTS,
    THINKING,
    TURNS,
    WITH_TOOLS,
)


class Role(enum.StrEnum):
    USER = "user"


class SdkMessage(pydantic.BaseModel):
    role: str
    content: str | None = None
    refusal: str | None = None
    tool_calls: list | None = None


@dataclasses.dataclass
class Turn:
    role: Role
    content: str


@pytest.mark.parametrize("source", [PLAIN, PARTS_ONLY])
@pytest.mark.parametrize(
    "message",
    [
        user("Hi there"),
        user(parts("Hi ", "there")),
        user(["Hi ", {"type": "input_text", "text": "there"}]),
        user([{"type": "text", "text": "Hi there", "image": None}], name=None, tool_calls=None),
        user(numpy.array(parts("Hi there"))),
        user("Hi there", tool_calls=[]),
        {"role": " User", "content": "Hi there"},
        {"from": "human", "value": "Hi there"},
        SdkMessage(role="user", content="Hi there"),
        Turn(Role.USER, "Hi there"),
    ],
)
def test_every_way_to_write_a_message(source, message):
    before = repr(message)
    assert render(source, [message]) == "<user>Hi there</end>"
    assert repr(message) == before


FUNCTION = {"name": "tide_table", "arguments": '{"port": "Cork"}'}


@pytest.mark.parametrize(
    ("source", "written"),
    [(OBJECT_ARGUMENTS, '{"port": "Cork"}'), (TEXT_ARGUMENTS, '{"port": "Cork"}'), (KEYED_ARGUMENTS, "port=Cork;")],
)
@pytest.mark.parametrize(
    "message",
    [
        assistant("", tool_calls=[call("Cork")]),
        assistant(None, tool_calls=[{"type": "function", "function": FUNCTION}]),
        assistant(None, function_call=FUNCTION),
        {"role": "assistant", "tool_calls": [FUNCTION]},
        {"from": "function_call", "value": '{"name": "tide_table", "arguments": {"port": "Cork"}}'},
        SdkMessage(role="assistant", tool_calls=[call("Cork")]),
    ],
)
def test_every_way_to_write_a_call(source, written, message):
    before = copy.deepcopy(message)
    assert render(source, [ASK, message]).endswith(f"<assistant><call>tide_table {written}</call></end>")
    assert message == before


def test_rows_that_went_through_arrow():
    import pyarrow

    other = copy.deepcopy(TIDE)
    other["function"]["parameters"]["properties"] = {"depth": {"type": "number", "default": 2.5}}
    rows = [
        {"messages": [ASK, assistant("", tool_calls=[call("Cork")]), result("06:40")], "tools": [TIDE]},
        {"messages": [ASK, assistant("", tool_calls=[call("Sligo", days=2)])], "tools": [other]},
    ]
    # Older versions of Arrow sort the keys.
    source = WITH_TOOLS.replace("tojson", "tojson(sort_keys=true)")
    for row, padded in zip(rows, pyarrow.Table.from_pylist(rows).to_pylist(), strict=True):
        assert render(source, **padded) == render(source, **row)


def test_nulls_that_the_caller_meant_stay():
    tool = {"type": "function", "function": {"name": "f", "strict": None, "parameters": {"a": {"default": None}}}}
    text = render(WITH_TOOLS, [ASK, assistant("", tool_calls=[call(None)])], tools=[tool])
    assert text.count("null") == 3


def test_flat_tools_are_nested_where_the_template_needs_it():
    assert render(WITH_TOOLS, [ASK], tools=[TIDE["function"]]) == render(WITH_TOOLS, [ASK], tools=[TIDE])


def test_a_schema_changed_in_place_is_noticed():
    template, tool = ChatTemplate(WITH_TOOLS), copy.deepcopy(TIDE)
    template.render([ASK], [tool])
    tool["function"]["parameters"]["properties"]["days"]["minimum"] = 1
    assert '"minimum": 1}' in template.render([ASK], [tool])
    tool["function"]["parameters"]["properties"]["days"]["minimum"] = 1e-07
    assert '"minimum": 1e-07}' in template.render([ASK], [tool])


def test_a_structured_result_is_json_and_not_python():
    assert render(PLAIN, [result({"ok": True})]) == '<tool>{"ok": true}</end>'


def test_a_role_that_the_template_knows_is_left_alone():
    source = TURNS % "{{ '!' if m.role == 'developer' }}{{ m.content }}"
    assert render(source, [{"role": "developer", "content": "x"}]) == "<developer>!x</end>"
    assert render(PLAIN, [{"role": "developer", "content": "x"}]) == "<system>x</end>"
    assert render(PLAIN, [{"role": "observation", "content": "x"}]) == "<observation>x</end>"


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning", "thinking"])
def test_reasoning_aliases(field):
    assert render(THINKING, [ASK, assistant("A", **{field: "R"})]).endswith("<think>R</think>A</end>")


def test_an_image_goes_where_the_template_has_a_place_for_it():
    message = user([{"type": "image_url", "image_url": {"url": "a.png"}}, *parts("What?")])
    assert render(PARTS_ONLY, [message]) == "<user><image>What?</end>"
    assert render(PLAIN, [message], allow_dropped=True) == "<user>What?</end>"
    with pytest.raises(ChatTemplateError, match=r"messages\[0\].content\[0\].*image_url"):
        render(PLAIN, [message])


def test_a_template_that_needs_a_variable_still_gets_adapted_messages():
    assert render("{{ 'To ' + who }}" + PLAIN, [user(parts("Hi"))], who="Al") == "To Al<user>Hi</end>"


@pytest.mark.parametrize(
    ("messages", "words"),
    [
        ([], "no messages"),
        (None, "no messages"),
        ("Hi", "must be a list, not a str"),
        (ASK, "must be a list, not a dict"),
        ([ASK, "Hi"], "messages[1] is a str"),
        ([{"content": "Hi"}], "messages[0].role"),
        ([{"role": ["user"], "content": "Hi"}], "messages[0].role"),
        ([{"role": "user", "txt": "Hi"}], "messages[0].content is missing"),
        ([user([{"type": "text"}])], "messages[0].content[0]"),
        ([assistant("", tool_calls=[{"function": {}}])], "messages[0].tool_calls[0] has no name"),
        ([assistant("", tool_calls=[FUNCTION | {"arguments": "{no"}])], "arguments is not valid JSON"),
    ],
)
def test_bad_messages(messages, words):
    with pytest.raises(ChatTemplateError) as error:
        render(OBJECT_ARGUMENTS, messages)
    assert words in str(error.value)


def test_a_refusal_names_the_message():
    source = TURNS % "{{ raise_exception('No tools here') if m.role == 'tool' }}{{ m.content }}"
    with pytest.raises(ChatTemplateError, match=r"(?s)No tools here.*messages\[2\]"):
        render(source, [ASK, assistant("A"), result("R"), assistant("B")])


@pytest.mark.parametrize(
    ("name", "meant"), [("tool", "tools"), ("paddign", "padding"), ("enable_thinkng", "enable_thinking")]
)
def test_misspelt_arguments(name, meant):
    with pytest.raises(ChatTemplateError, match=f"{name}.*{meant}"):
        render(PLAIN + "{{ enable_thinking }}", [ASK], **{name: True})


def test_a_near_name_that_the_template_reads_is_no_misspelling():
    assert render(PLAIN + "{{ tool }}", [ASK], tool="x", foo=1, processor_kwargs={}).endswith("x")


@pytest.mark.parametrize("name", ["messages", "tools"])
def test_input_cannot_bypass_the_checks_as_a_variable(name):
    with pytest.raises(ChatTemplateError, match=f"`{name}` cannot be given as a template variable"):
        render(WITH_TOOLS, [ASK], chat_template_kwargs={name: [TIDE]})


@pytest.mark.parametrize("source", [PLAIN, TURNS % "{{ '' + m.content }}"])
def test_a_reply_with_null_or_no_content(source):
    assert render(source, [assistant(None), {"role": "assistant"}]) == "<assistant></end>" * 2


def test_reasoning_behind_a_blank_alias():
    assert "<think>R</think>" in render(THINKING, [ASK, assistant("A", reasoning_content="", reasoning="R")])


def test_a_null_argument_stays_where_the_messages_are_not_arrows():
    messages = [user("q", tool_calls=None), assistant("", tool_calls=[call(None)]), result("r")]
    assert '{"port": null}' in render(OBJECT_ARGUMENTS, messages)


@pytest.mark.parametrize(
    "message", [user(b"Hi"), result({"when": date(2024, 1, 2)}), assistant("", tool_calls=[call(date(2024, 1, 2))])]
)
def test_an_object_is_never_written_as_its_types_name(message):
    with pytest.raises(ChatTemplateError, match=r"messages\[0\].*holds a (bytes|date)"):
        render(OBJECT_ARGUMENTS, [message])


def test_variables_that_only_look_alike_are_told_apart():
    template = ChatTemplate("{{ messages[0].content }}{{ v }}")
    values = [date(2024, 1, 2), "2024-01-02", [1], (1,), 1, True]
    assert [template.render([user("")], v=value) for value in values] == ["<date>", *map(str, values[1:])]


def test_a_template_that_insists_on_a_system_message():
    source = "{{ raise_exception('No system') if messages[0].role != 'system' }}" + PLAIN
    assert render(source, [system("S"), user(parts("Hi"))]) == "<system>S</end><user>Hi</end>"
    assert ChatTemplate(source).turn_format().stops == ["</end>"]
