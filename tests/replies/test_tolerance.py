"""Replies that stray from the template: read where the meaning is certain, and otherwise reported."""

import pytest

from tests.replies.formats import FORMATS
from tests.replies.helpers import TOOLS, functions, template, tokenizer_for

ONE, TWO = ('{"name": "get_weather", "arguments": {"count": %d}}' % count for count in (1, 2))  # noqa: UP031
TAGS = "<function=get_weather>\n<parameter=count>\n{}\n</parameter>\n</function>".format
BOTH = [{"count": 1}, {"count": 2}]


def read(style, reply, tools=TOOLS):
    message = tokenizer_for(FORMATS[style]).parse_response(reply + "<|im_end|>", prefix="", tools=tools)
    arguments = [function["arguments"] for function in functions(message)]
    return arguments, message["content"], [call["text"] for call in message.get("invalid_tool_calls", ())]


@pytest.mark.parametrize(
    ("style", "reply", "arguments"),
    [
        ("json", f"<tool_call>{ONE}<tool_call>{TWO}", BOTH),
        ("json", f"{ONE}</tool_call>\n{TWO}", BOTH),
        ("json", f"<tool_call>{ONE}\n{TWO}</tool_call>", BOTH),
        ("json", f"<tool_call>[{ONE}, {TWO}]</tool_call>", BOTH),
        ("json", f"<tool_call>{ONE}</tool_call>, <tool_call>{TWO}</tool_call></tool_call>", BOTH),
        ("json", "<tool_call>{'parameters': {'urgent': True,}, 'name': 'get_weather'}</tool_call>", [{"urgent": True}]),
        ("json", r'<tool_call>{"name": "f", "args": {"x": "\ud83c\udf0a\'\d"}}</tool_call>', [{"x": "🌊'\\d"}]),
        ("json", '<tool_call>{"name": "f", "arguments": null}</tool_call>', [{}]),
        ("bare json", f"{ONE} ; {TWO}", BOTH),
        ("bare json", f"[{ONE}, {TWO}]", BOTH),
        ("list", f"[{ONE}, {TWO}]", BOTH),
        ("list", f"[CALLS]{ONE}{TWO}", BOTH),
        ("id between", '[CALL]get_weather{"count": 1}[CALL]get_weather[ARGS]{"count": 2}', BOTH),
        ("own quotes", "<call>:get_weather{count:1}</call><call>get_weather{count: 2}", BOTH),
        ("tagged", f"<tool_call>\n{TAGS(1)}\n<tool_call>\n{TAGS(2)}\n</tool_call>", BOTH),
        ("tagged", f"{TAGS(1)}\n{TAGS(2)}", BOTH),
        ("tagged", TAGS("1\n<parameter=text>\nx"), [{"count": 1, "text": "x"}]),
        ("tagged", TAGS(1).replace("</parameter>\n", "") + "\n</tool_call>" + TAGS(2), BOTH),
        ("tagged", TAGS("a </parameter> b"), [{"count": "a </parameter> b"}]),
        ("tagged", TAGS("[a, b").replace("count", "tags"), [{"tags": "[a, b"}]),
        ("python", "<calls>[get_weather(count=1,), get_weather(count=2)]", BOTH),
        ("python", "<calls>[f(a=(1, None), b='''x'y''')]</calls>", [{"a": [1, None], "b": "x'y"}]),
        ("raw strings", r"<calls>[f(a='it\'s\n', b='it's\n', c='C:\Users\new')]</calls>", None),
        ("bare and all quoted", "<|code|>[get_weather(count=1, text='x')]<|done|>", [{"count": 1, "text": "x"}]),
        ("tags in tags", ']<ns>[<use name="get_weather">]<ns>[<tags>]<ns>[</tags>]<ns>[</use>', [{"tags": []}]),
    ],
)
def test_what_is_certain_is_read(style, reply, arguments):
    arguments = arguments or [{"a": "it's\n", "b": r"it's\n", "c": r"C:\Users\new"}]
    assert read(style, reply) == (arguments, "", [])


@pytest.mark.parametrize(
    ("style", "before", "broken", "after"),
    [
        ("json", "", '<tool_call>{"name": "f", "arguments": {"a": "open}}</tool_call>', f"<tool_call>{ONE}"),
        ("json", "", "<tool_call>{oops", f"<tool_call>{ONE}</tool_call>"),
        ("list", "[CALLS][", '{"name": "f", "parameters": {"a": ?, "b": [' + TWO + "]}}", f", {ONE}]"),
        ("python", "<calls>[", "f(1, 'x), g(')", ", get_weather(count=1)]</calls>"),
        ("id between", "", '[CALL]f[ID]x[ARGS]{"a": "open', '[CALL]get_weather[ID]y[ARGS]{"count": 1}'),
        ("tagged", "", "<tool_call>\n<function=f>\n<parameter=a>\nx\n</param>\n</function>\n</tool_call>", TAGS(1)),
        ("tagged", "", f"<tool_call><function=f\n<parameter=a><tool_call>{TAGS(2)}</tool_call></parameter>", TAGS(1)),
    ],
)
def test_a_broken_call_costs_only_itself(style, before, broken, after):
    assert read(style, before + broken + after) == ([{"count": 1}], before + broken, [before + broken])


def test_an_example_in_an_argument_that_is_cut_off_is_no_call():
    example = f"<tool_call>\n{TAGS(1)}\n</tool_call>"
    reply = f"<tool_call>\n<function=f>\n<parameter=text>\nWrite {example}\n{example} and"
    message = tokenizer_for(FORMATS["tagged"]).parse_response(reply, prefix="", tools=TOOLS)
    assert (functions(message), message["invalid_tool_calls"][0]["text"]) == ([], reply)


@pytest.mark.parametrize(
    ("style", "reply"),
    [
        ("json", f"Send {ONE} to call it."),
        ("json", f"```json\n{ONE}"),
        ("json", f'{{"plan": [{ONE}, {TWO}]}}'),
        ("json", "Done.</tool_call>"),
        ("json", TAGS(1)),
        ("bare json", '<invoke name="get_weather"></invoke>'),
        ("bare json", f"Like this:\n```json\n{ONE}\n{TWO}\n```"),
        ("tagged", TAGS("1</parameter>")),
        ("bare json", '{"name": "get_weather", "settings": {}}'),
        ("id between", 'Seeget_weather[ID]x[ARGS]{"count": 1}'),
    ],
)
def test_what_may_be_a_call_stays_in_the_content_and_is_reported(style, reply):
    arguments, content, invalid = read(style, reply)
    assert (arguments, content, bool(invalid)) == ([], reply, True)


@pytest.mark.parametrize("reply", ["Use <code>get_weather</code>.", "<function=tide>", "<call>get_weather is one"])
def test_a_mention_of_a_tool_is_no_call_in_other_markup(reply):
    assert read("json", reply) == ([], reply, [])


@pytest.mark.parametrize("style", ["json", "bare json", "bare python"])
@pytest.mark.parametrize(
    "reply", ['{"name": "Cork", "parameters": {"size": 2}}', '[{"name": "Ada"}]', "Use [len(x=1)], {a}; [ok]"]
)
def test_an_answer_that_names_no_tool_is_content(style, reply):
    assert read(style, reply) == ([], reply, [])


@pytest.mark.parametrize(
    ("reply", "reasoning", "content"),
    [
        ("<think><think>\nHm.</think></think>Yes", "Hm.", "Yes"),
        ("\n</think>\n\nYes", None, "Yes"),
        ("Write <think>this</think>.", None, "Write <think>this</think>."),
        ("<think>Hm.</think>End with </think>.", "Hm.", "End with </think>."),
    ],
)
def test_reasoning_markers(reply, reasoning, content):
    message = tokenizer_for(template()).parse_response(reply, prefix="")
    assert (message.get("reasoning_content"), message["content"]) == (reasoning, content)


def test_a_template_that_writes_only_the_id_has_the_name_in_it():
    tok = tokenizer_for(template("<|call|>{{ c.id }}<|args|>{{ f.arguments | tojson }}<|end_call|>"))
    [call] = tok.parse_response('<|call|>functions.tide:3<|args|>{"a": 1}<|end_call|>', prefix="")["tool_calls"]
    assert (call["id"], call["function"]) == ("functions.tide:3", {"name": "tide", "arguments": {"a": 1}})


def test_a_call_that_is_only_a_name_and_arguments():
    tok = tokenizer_for(template("{{ f.name }}\n{{ f.arguments | tojson }}"))
    assert functions(tok.parse_response('get_weather\n{"count": 1}', prefix="", tools=TOOLS))[0]["arguments"] == BOTH[0]
    assert "tool_calls" not in tok.parse_response('Example\n{"count": 1}', prefix="", tools=TOOLS)


def test_a_template_that_garbles_hard_values_still_has_its_calls_read():
    each = '{% for k, v in f.arguments.items() %}"{{ k }}": "{{ v }}"{{ ", " if not loop.last }}{% endfor %}'
    tok = tokenizer_for(template('<call>{"name": "{{ f.name }}", "arguments": { ' + each + "}}</call>"))
    assert functions(tok.parse_response(f"<call>{ONE}</call>", prefix=""))[0]["arguments"] == {"count": 1}


def test_the_line_break_after_the_closing_tag_of_content_is_markup():
    tok = tokenizer_for(template().replace("{{ m.content }}", "<say>\n{{ m.content }}\n</say>\n"))
    assert tok.parse_response("<say>\nYes\n</say>\n<|im_end|>", prefix="")["content"] == "Yes"
