"""`parse_response` on templates written here."""

import json

import numpy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chat_templating import ChatTemplateError
from tests.replies.formats import CALL_STYLES, TURN_STYLES
from tests.replies.helpers import (
    HARD_ARGUMENTS,
    JSON_CALL,
    QUESTION,
    TOOLS,
    calling,
    encode,
    functions,
    round_trip,
    spelled,
    template,
    tokenizer_for,
    written,
    written_text,
)

GOOD_CALL = '<tool_call>\n{"name": "get_weather", "arguments": {"count": 1}}\n</tool_call>'


def styled(style="json"):
    return tokenizer_for(template(CALL_STYLES[style]))


def tagged(**values):
    parameters = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in values.items())
    return f"<tool_call>\n<function=f>\n{parameters}</function>\n</tool_call>"


@pytest.mark.parametrize("style", CALL_STYLES)
def test_each_style_of_call_round_trips(style):
    for message in (calling(HARD_ARGUMENTS), calling({}, HARD_ARGUMENTS, {"count": 1}, content="Looking.")):
        message["reasoning_content"] = "I need a tool."
        parsed = round_trip(styled(style), message)
        assert functions(parsed) == functions(message)
        assert (parsed["content"], parsed["reasoning_content"]) == (message["content"], "I need a tool.")


@pytest.mark.parametrize("style", TURN_STYLES)
def test_each_style_of_turn_round_trips(style):
    tok = tokenizer_for(TURN_STYLES[style])
    for message in ({"role": "assistant", "content": "Sunny."}, calling(HARD_ARGUMENTS, content="Looking.")):
        message["reasoning_content"] = "Hm."
        prompt, reply = written_text(tok, message)
        parsed = tok.parse_response(reply, prefix=prompt, tools=TOOLS)
        assert (functions(parsed), parsed["content"]) == (functions(message), message["content"])
        assert parsed.get("reasoning_content") == ("Hm." if "Hm." in reply else None)


def test_reasoning_that_the_template_takes_from_a_field_of_its_own():
    tok = tokenizer_for(
        template("<START_THINKING>{{ m.plan }}<END_THINKING>" + JSON_CALL)
        .replace("think>", "b>")
        .replace("m.reasoning_content and", "false and")
    )
    parsed = tok.parse_response("<START_THINKING>Hm.<END_THINKING>" + GOOD_CALL, prefix="")
    assert (parsed["reasoning_content"], functions(parsed)[0]["name"]) == ("Hm.", "get_weather")


def test_a_call_needs_no_empty_content_tags_before_it():
    tagged_content = "{{ '<text>' + m.content + '</text>' if m.role == 'assistant' else m.content }}"
    tok = tokenizer_for(template().replace("{{ m.content }}", tagged_content))
    for reply, content in ((GOOD_CALL, ""), ("<text>Looking.</text>" + GOOD_CALL, "Looking.")):
        parsed = tok.parse_response(reply, prefix="")
        assert (parsed["content"], functions(parsed)[0]["name"]) == (content, "get_weather")


def test_an_id_is_given_only_if_the_model_wrote_one():
    assert [call["id"] for call in round_trip(styled("id between"), calling({}, {}))["tool_calls"]] == [
        "callid000",
        "callid001",
    ]
    assert "id" not in round_trip(styled(), calling({}))["tool_calls"][0]


texts = st.text(st.sampled_from("ab \n\t\"'\\{}[]()<>/=,:é東🌊0"), max_size=20)
values = st.recursive(
    texts | st.integers() | st.booleans() | st.none() | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=5,
)
arguments = st.fixed_dictionaries({}, optional={"text": texts, "filter": st.dictionaries(texts, values, max_size=3)})


@settings(max_examples=60)
@given(
    st.sampled_from(["json", "tagged", "python", "python dict", "typed tags"]),
    st.lists(arguments, min_size=1, max_size=3),
    texts.map(str.strip),
    texts.map(str.strip),
)
def test_any_message_round_trips(style, calls, content, reasoning):
    tok, message = styled(style), calling(*calls, content=content, reasoning_content=reasoning)
    parsed = round_trip(tok, message)
    assert (functions(parsed), parsed["content"]) == (functions(message), content)
    assert parsed.get("reasoning_content", "") == reasoning


@pytest.mark.parametrize(
    ("style", "text"),
    [
        ("json", '<tool_call>\n{"name": "get_weather", "arguments": {"text": "Par'),
        ("json", '<tool_call>\n{"name": "get_weather", "arguments": {"count": 1}}'),
        ("json", '<tool_call>\n{"name": "get_weather", "arguments": {count: 1}}\n</tool_call>'),
        ("json", '<tool_call>\n{"arguments": {"count": 1}}\n</tool_call>'),
        ("json", '<tool_call>\n{"name": "get_weather", "settings": {"count": 1}}\n</tool_call>'),
        ("json", '<tool_call>\n{"name": "get_weather", "arguments": [1]}\n</tool_call>'),
        ("json", '<tool_call>\n{"name": "get_weather", "arguments": {"count": 1, "count": 2}}\n</tool_call>'),
        ("json", '<tool_call>\n{"name": "get_weather", "arguments": {"ratio": NaN}}\n</tool_call>'),
        ("json", "<tool_call>" + "[" * 5000),
        ("tagged", tagged(text="Paris").removesuffix("</function>\n</tool_call>").strip()),
        ("tagged", tagged(text="Paris", count=1).replace("</parameter>", "", 1)),
        ("tagged", tagged(text="Paris").replace("<parameter=text>", "stray <parameter=text>")),
        ("python", '<calls>[get_weather("Paris")]</calls>'),
        ("python", "<calls>[get_weather(count=1 + 1)]</calls>"),
        ("python", "<calls>[get_weather(count=12"),
    ],
    ids=lambda value: value[:70],
)
def test_a_broken_call_is_reported_with_its_text(style, text):
    parsed = styled(style).parse_response("One moment.\n" + text, prefix="", tools=TOOLS)
    assert "tool_calls" not in parsed
    assert parsed["content"] == "One moment.\n" + text
    assert [call["text"] for call in parsed["invalid_tool_calls"]] == [text]


def test_good_calls_and_text_around_a_broken_one_are_kept():
    broken = "<tool_call>\n{oops}\n</tool_call>"
    parsed = styled().parse_response(GOOD_CALL + broken + GOOD_CALL + "\nDone.", prefix="")
    assert len(parsed["tool_calls"]) == 2
    assert parsed["content"] == broken + "\nDone."


@pytest.mark.parametrize("style", ["json", "tagged", "python"])
def test_an_argument_may_hold_an_example_of_a_call(style):
    tok = styled(style)
    example = tok.decode(written(tok, calling({"count": 1}))[1][:-1])
    message = calling({"text": f"Write\n{example}\nto call it."})
    assert functions(round_trip(tok, message)) == functions(message)


def test_spelled_out_control_tokens_are_text():
    tok = styled()
    reply = spelled(tok, "Use <|im_end|> or <tool_call>.") + tok.stop_token_ids[:1]
    assert tok.parse_response(reply, prefix="") == {"role": "assistant", "content": "Use <|im_end|> or <tool_call>."}


def test_reasoning_starts_only_where_a_reply_does():
    assert styled().parse_response("Write <think> first.", prefix="")["content"] == "Write <think> first."


def test_content_keeps_its_own_whitespace():
    assert styled().parse_response("<think>\nHm.\n</think>\n\n    x = 1\n<|im_end|>\n", prefix="") == {
        "role": "assistant",
        "reasoning_content": "Hm.",
        "content": "    x = 1\n",
    }


def test_reasoning_that_the_prompt_opened_may_be_cut_off():
    tok = tokenizer_for(template(opens_reasoning=True))
    prompt = tok.apply_chat_template([QUESTION], add_generation_prompt=True)["input_ids"]
    assert tok.parse_response(encode(tok, f"Perhaps {GOOD_CALL}"), prefix=prompt) == {
        "role": "assistant",
        "content": "",
        "reasoning_content": f"Perhaps {GOOD_CALL}",
    }


def test_a_prefill_is_part_of_the_message_and_earlier_turns_are_not():
    tok = styled()
    chat = [QUESTION, {"role": "assistant", "content": "No."}, QUESTION]
    prefill = [*chat, {"role": "assistant", "content": "It is"}]
    prompt = tok.apply_chat_template(prefill, continue_final_message=True, tokenize=False)
    assert tok.parse_response(" sunny.", prefix=prompt)["content"] == "It is sunny."
    unprompted = tok.apply_chat_template(chat, tokenize=False)
    assert tok.parse_response("<|im_start|>assistant\nYes.<|im_end|>", prefix=unprompted)["content"] == "Yes."


def test_a_padded_batch():
    tok = styled()
    end = tok.stop_token_ids[0]
    replies = numpy.array([[*spelled(tok, "Yes"), end], [*spelled(tok, "N"), end, tok.eos_token_id, tok.eos_token_id]])
    assert [message["content"] for message in tok.parse_response(replies, prefix=[])] == ["Yes", "N"]


@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        ({"type": "string"}, "7", "7"),
        ({"type": "string"}, '{"a": 1}', '{"a": 1}'),
        ({"type": "integer"}, "7.0", 7),
        ({"type": "integer"}, "seven", "seven"),
        ({"type": "integer"}, "7 days", "7 days"),
        ({"type": "boolean"}, "False", False),
        ({"type": "array"}, "['a', None]", ["a", None]),
        ({"type": ["string", "null"]}, "null", None),
        ({"anyOf": [{"type": "string"}, {"type": "null"}]}, "7", "7"),
        ({"enum": ["1", "2"]}, "1", "1"),
        ({"$ref": "#/$defs/zip"}, "10115", "10115"),
        ({}, "7", 7),
    ],
)
def test_values_take_the_type_of_the_schema(schema, text, value):
    tool = {"name": "f", "parameters": {"properties": {"x": schema}, "$defs": {"zip": {"type": "string"}}}}
    [function] = functions(styled("tagged").parse_response(tagged(x=text), prefix="", tools=[tool]))
    assert json.dumps(function["arguments"]) == json.dumps({"x": value})
    assert type(function["arguments"]["x"]) is type(value)


def test_python_functions_serve_as_schemas():
    def f(x: str):
        """Does nothing.

        Args:
            x: Anything.
        """

    assert functions(styled("tagged").parse_response(tagged(x=7), prefix="", tools=[f]))[0]["arguments"] == {"x": "7"}


@pytest.mark.parametrize(
    ("call", "reason"), [("", "it writes none"), ("<call>{{ f.name }} {{ f.arguments.values() | join }}", "read back")]
)
def test_a_template_whose_calls_cannot_be_parsed_says_so(call, reason):
    tok, text = tokenizer_for(template(call)), '<call>{"name": "get_weather"}'
    parsed = tok.parse_response(text, prefix="", tools=TOOLS)
    assert parsed["content"] == text
    assert "tool calls cannot be parsed" in parsed["invalid_tool_calls"][0]["error"]
    assert reason in parsed["invalid_tool_calls"][0]["error"]
    assert tok.parse_response("Hello.", prefix="", tools=TOOLS) == {"role": "assistant", "content": "Hello."}


def test_the_derived_template_is_neither_set_nor_saved(tmp_path):
    tok = styled()
    tok.parse_response("Hi", prefix="")
    tok.save_pretrained(tmp_path)
    assert getattr(tok, "response_template", None) is None
    assert "response_template" not in (tmp_path / "tokenizer_config.json").read_text()


@pytest.mark.parametrize(("response", "prefix"), [("Hi", None), (["a", "b"], ["", "", ""]), ([-1], ""), (None, "")])
def test_bad_input(response, prefix):
    with pytest.raises(ChatTemplateError):
        styled().parse_response(response, prefix=prefix)


@pytest.mark.parametrize(("tools", "cause"), [(TOOLS[0], "must be a list"), ([lambda: 1], r"tools\[0\].*docstring")])
def test_tools_that_cannot_type_arguments_are_refused(tools, cause):
    reply = '<tool_call>\n{"name": "get_weather", "arguments": {"count": "3"}}\n</tool_call>'
    with pytest.raises(ChatTemplateError, match=cause):
        tokenizer_for(template()).parse_response(reply, prefix="", tools=tools)


def test_the_prefix_may_be_what_apply_chat_template_returned():
    tok = tokenizer_for(template(opens_reasoning=True))
    inputs = tok.apply_chat_template([QUESTION], add_generation_prompt=True, return_tensors="np")
    assert tok.parse_response("Hm.\n</think>\n\nYes", prefix=inputs)["reasoning_content"] == "Hm."


_CALL = '<tool_call>\n{"name": "f", "arguments": {}}\n</tool_call>'
_CALLS = [{"type": "function", "function": {"name": "f", "arguments": {}}}]


@pytest.mark.parametrize(
    ("reply", "fields"),
    [
        ("Yes.<|im_end|>", {"content": "Yes."}),
        (f"Hm.\n{_CALL}<|im_end|>", {"reasoning_content": "Hm.", "tool_calls": _CALLS}),
        ("Hm.", {"reasoning_content": "Hm."}),
        (_CALL, {"reasoning_content": _CALL}),
        (f"{_CALL}\n</think>\n\n<|im_end|>", {"reasoning_content": _CALL}),
    ],
)
def test_a_turn_that_ends_in_the_block_that_the_prompt_opened(reply, fields):
    tok, expected = tokenizer_for(template(opens_reasoning=True)), {"role": "assistant", "content": "", **fields}
    chat = tok.start_chat(messages=[QUESTION])
    prompt, ids = chat.prompt_ids(), encode(tok, reply)
    assert tok.parse_response(reply, prefix=prompt) == expected
    assert tok.parse_response([ids, ids], prefix=[prompt, prompt]) == [expected] * 2
    assert chat.add_reply(ids) == expected


def test_reasoning_that_the_model_opened_is_never_its_answer():
    message = tokenizer_for(template()).parse_response("<think>\nHm.<|im_end|>", prefix="")
    assert (message["content"], message["reasoning_content"]) == ("", "Hm.")
