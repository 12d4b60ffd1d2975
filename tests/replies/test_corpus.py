"""Render, parse and compare, on every real template."""

import pytest

from chat_templating import ChatTemplateError
from chat_templating.encoding import codec_for
from chat_templating.replies import reply_format
from chat_templating.replies.syntax import PairsBody
from tests.replies.helpers import (
    HARD_ARGUMENTS,
    HARD_TEXT,
    QUESTION,
    TOOLS,
    calling,
    functions,
    round_trip,
    tokenizer_for,
    written,
)
from tests.support import corpus_template, corpus_templates, needs_corpus

pytestmark = needs_corpus
every_template = pytest.mark.parametrize("name", corpus_templates())
# It changes a list in place, which transformers refuses too.
CANNOT_RENDER_CALLS = {"kimi_k2_thinking"}
WITH_CALLS = [name for name in corpus_templates() if "tool_calls" in corpus_template(name)]
every_calling_template = pytest.mark.parametrize("name", sorted(set(WITH_CALLS) - CANNOT_RENDER_CALLS))
RESULT = {"role": "tool", "name": "get_weather", "tool_call_id": "callid000", "content": "Sunny."}
ANSWER = 'It is "sunny" in Zürich, 東京.\nSee <b>this</b>: {"name": "Ada"} >>> 1 + 1'


def load(name):
    return tokenizer_for(corpus_template(name))


def writes(tok, message, text):
    try:
        return text in tok.apply_chat_template(
            [QUESTION, message], TOOLS, tokenize=False, allow_dropped=True, rearrange=False
        )
    except ChatTemplateError:
        return False


@every_template
def test_content_and_reasoning_round_trip(name):
    tok = load(name)
    message = {"role": "assistant", "content": ANSWER}
    assert round_trip(tok, message) == message
    thinking = message | {"reasoning_content": HARD_TEXT}
    if writes(tok, thinking, HARD_TEXT):
        assert round_trip(tok, thinking) == thinking


@every_calling_template
def test_calls_round_trip(name):
    tok = load(name)
    for message in (calling(HARD_ARGUMENTS), calling({})):
        parsed = round_trip(tok, message)
        assert (functions(parsed), parsed["content"]) == (functions(message), "")
    several = calling({"text": "Paris"}, HARD_ARGUMENTS)
    if writes(tok, several, "urgent") and "web.search-v2" in tok.decode(written(tok, several)[1]):
        assert functions(round_trip(tok, several)) == functions(several)


@every_calling_template
def test_text_beside_a_call_is_kept(name):
    tok = load(name)
    for field in ("content", "reasoning_content"):
        message = calling({"count": 1}, **{field: "Let me look."})
        if writes(tok, message, "Let me look.") and "count" in tok.decode(written(tok, message)[1]):
            parsed = round_trip(tok, message)
            assert functions(parsed) == functions(message)
            assert parsed["content"] + parsed.get("reasoning_content", "") == "Let me look."


@every_calling_template
def test_a_reply_after_a_result_does_not_repeat_the_call(name):
    tok = load(name)
    history = [QUESTION, calling({"count": 1}), RESULT]
    message = {"role": "assistant", "content": "It is sunny."}
    assert round_trip(tok, message, history) == message


@every_calling_template
def test_a_cut_off_call_is_neither_invented_nor_lost(name):
    tok = load(name)
    message = calling({"text": "Paris, France", "count": 12})
    prompt, reply = written(tok, message)
    for end in range(1, len(reply)):
        parsed, text = tok.parse_response(reply[:end], prefix=prompt, tools=TOOLS), tok.decode(reply[:end])
        assert functions(parsed) in ([], functions(message)), text
        if "Paris" in text and not functions(parsed):
            assert "Paris" in parsed["content"]
            assert "Paris" in parsed["invalid_tool_calls"][0]["text"]


@every_calling_template
def test_arguments_in_json_are_read_as_json(name):
    tok = load(name)
    if '"count": 1' in tok.decode(written(tok, calling({"count": 1}))[1]):
        assert not isinstance(reply_format(codec_for(tok)).calls.body, PairsBody)


def test_at_least_nine_in_ten_templates_with_calls_are_covered():
    assert len(CANNOT_RENDER_CALLS) <= len(WITH_CALLS) / 10


@pytest.mark.parametrize("name", ["deepseek_r1_distill", "minimax_m2", "nemotron_3_nano", "qwen3_5_think"])
def test_reasoning_that_the_prompt_opened(name):
    tok = load(name)
    prompt = tok.apply_chat_template([QUESTION], add_generation_prompt=True, tokenize=False)
    assert tok.parse_response("Hmm.\n</think>\n\nSunny.", prefix=prompt) == {
        "role": "assistant",
        "content": "Sunny.",
        "reasoning_content": "Hmm.",
    }


@pytest.mark.parametrize(
    ("name", "reply"),
    [
        ("llama3_1", '<|python_tag|>{"name": "get_weather", "parameters": {"count": "3"}}<|eom_id|>'),
        ("llama3_2", '{"type": "function", "name": "get_weather", "parameters": {"count": 3}}<|eot_id|>'),
        ("gptoss", '<|channel|>commentary to=functions.get_weather <|constrain|>json<|message|>{"count":3}<|call|>'),
        ("qwen2_5", '<tool_call>{"arguments": "{\\"count\\": 3}", "name": "get_weather"}</tool_call><|im_end|>'),
        ("lfm2_2_5", "<|tool_call_start|>[get_weather( count = 3 )]<|tool_call_end|><|im_end|>"),
        ("qwen3_coder", "<tool_call><function=get_weather><parameter=count>3</parameter></function></tool_call>"),
    ],
)
def test_calls_as_models_write_them(name, reply):
    parsed = load(name).parse_response(reply, prefix="", tools=TOOLS)
    assert (functions(parsed), parsed["content"]) == ([{"name": "get_weather", "arguments": {"count": 3}}], "")


def test_json_that_is_no_call_stays_content():
    reply = '{"name": "Ada", "age": 36}'
    assert load("llama3_1").parse_response(reply, prefix="", tools=TOOLS) == {"role": "assistant", "content": reply}
