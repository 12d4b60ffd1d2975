"""`stream_reply`, and what servers build on it."""

import json

import pytest
from transformers import ByT5Tokenizer

from chat_templating import ChatTemplateError, wrap
from chat_templating.replies import forced_opening, reasoning_has_ended, stream_reply
from tests.replies.formats import FORMATS
from tests.replies.helpers import (
    QUESTION,
    TOOLS,
    calling,
    completed,
    encode,
    functions,
    joined,
    spelled,
    streamed,
    template,
    tokenizer_for,
    written_text,
)
from tests.support import CORPUS_TOKENIZERS, needs_corpus, wrapped

CALL = '<tool_call>\n{"name": "get_weather", "arguments": {"count": 1}}\n</tool_call>'
END = "<|im_end|>"


@pytest.fixture
def tok():
    return tokenizer_for(template())


def prompt_of(tok, **options):
    return tok.apply_chat_template([QUESTION], add_generation_prompt=True, tokenize=False, **options)


def test_a_call_starts_with_its_id_and_name(tok):
    stream = tok.stream_reply("", TOOLS)
    [first, second] = stream.feed(CALL + END)
    [call] = first["tool_calls"]
    function = {"name": "get_weather", "arguments": ""}
    assert call == {"index": 0, "id": call["id"], "type": "function", "function": function}
    assert len(call["id"]) == 9 and call["id"].isalnum()
    assert second == {"tool_calls": [{"index": 0, "function": {"arguments": '{"count": 1}'}}]}
    assert (stream.finish(), stream.finish_reason) == ([], "tool_calls")
    assert "id" not in stream.message["tool_calls"][0]


def test_an_id_that_the_model_wrote_first_is_the_one_that_streams():
    stream = tokenizer_for(FORMATS["id between"]).stream_reply("")
    assert stream.feed("[CALL]f[ID]abc[ARGS]{}" + END)[0]["tool_calls"][0]["id"] == "abc"


def test_a_call_waits_a_while_for_an_id_that_follows_its_arguments():
    tok = tokenizer_for(FORMATS["id last"])
    prompt, reply = written_text(tok, calling({"text": "Cork"}))
    stream = tok.stream_reply(prompt)
    deltas = [delta for character in reply for delta in stream.feed(character)] + stream.finish()
    assert deltas[0]["tool_calls"][0]["id"] == stream.message["tool_calls"][0]["id"] == "callid000"


@pytest.mark.parametrize("style", ["json", "tagged", "python"])
@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ({"arguments": {"count": "2", "text": "x"}}, {"count": 2, "text": "x"}),
        ({"input": '{"count": 2}'}, {"count": 2}),
        ({"arguments": {"size": 2}}, None),
        ({"arguments": {"count": 2}, "text": "x"}, None),
        ({"filter": {"count": 2}}, None),
        ({"input": "plain"}, None),
    ],
)
def test_arguments_that_are_wrapped_in_one_which_the_tool_lacks(style, given, meant):
    tok = tokenizer_for(FORMATS[style])
    stream, deltas = streamed(tok, *written_text(tok, calling(given)))
    expected = [{"name": "get_weather", "arguments": meant or given}]
    assert functions(stream.message) == completed(deltas["calls"]) == expected


@pytest.mark.parametrize("style", ["json", "id last", "tagged", "python", "raw strings", "own quotes", "tags in tags"])
@pytest.mark.parametrize("arguments", [{"text": "word " * 300}, {"tags": ["word " * 300]}], ids=["text", "list"])
def test_a_long_argument_arrives_as_it_is_written(style, arguments):
    tok = tokenizer_for(FORMATS[style])
    prompt, reply = written_text(tok, calling(arguments))
    stream = tok.stream_reply(prompt, TOOLS)
    half = joined([delta for character in reply[: len(reply) // 2] for delta in stream.feed(character)])
    assert json.dumps(arguments).startswith(half["calls"][0]["arguments"])
    assert half["calls"][0]["arguments"].count("word") > 120


def test_partial_markers_and_characters_are_held_back(tok):
    stream = tok.stream_reply("")
    assert stream.feed("Hi <tool") == [{"content": "Hi"}]
    assert stream.feed("box>") == [{"content": " <toolbox>"}]
    assert [stream.feed([token]) for token in encode(tok, "🌊")] == [[], [], [], [{"content": "🌊"}]]


@pytest.mark.parametrize(
    ("reply", "stop", "content", "reason"),
    [
        ("Yes." + END + "more", None, "Yes.", "stop"),
        ("Yes.", None, "Yes.", "length"),
        ("One. STOP Two.", ["STOP", "Two"], "One. ", "stop"),
        ("One. STO", "STOP", "One. STO", "length"),
        (CALL + END, None, "", "tool_calls"),
        (CALL, "</tool_call>", "", "tool_calls"),
        (CALL, None, "", "length"),
    ],
)
def test_where_and_why_a_reply_ends(tok, reply, stop, content, reason):
    for chunks in (reply, [[token] for token in encode(tok, reply)]):
        stream, deltas = streamed(tok, "", chunks, stop=stop)
        assert (deltas["content"], stream.message["content"], stream.finish_reason) == (content, content, reason)
        assert stream.has_stopped == (reason != "length")


def test_a_stop_string_does_not_complete_a_call():
    reply = "<tool_call>\n<function=get_weather>\n<parameter=count>\n1\n</parameter>\n<parameter=text>"
    stream, _ = streamed(tokenizer_for(FORMATS["tagged"]), "", [reply], stop="<parameter=text")
    assert (functions(stream.message), stream.finish_reason) == ([], "stop")


def test_an_engine_may_keep_the_stop_token_to_itself(tok):
    stream = tok.stream_reply("")
    deltas = stream.feed(CALL.removesuffix("</tool_call>")) + stream.finish(stopped=True)
    assert (len(completed(joined(deltas)["calls"])), stream.finish_reason) == (1, "tool_calls")


def test_a_broken_call_keeps_its_index_and_stays_incomplete(tok):
    stream, deltas = streamed(tok, "", CALL.replace("1}}", "1}, oops") + CALL + END)
    assert [call["arguments"] for call in deltas["calls"]] == ['{"count": 1', '{"count": 1}']
    assert (len(stream.message["invalid_tool_calls"]), list(stream.calls)) == (1, [1])


def test_a_stop_token_after_which_the_template_writes_a_call():
    tok = tokenizer_for(FORMATS["a call is a role"])
    assert tok.stop_token_ids == [tok.eos_token_id]
    stream, _ = streamed(tok, "", [[token] for token in encode(tok, "Hi<|next|>\n\nuser<|says|>\nMore")])
    assert (stream.message["content"], stream.finish_reason) == ("Hi", "stop")
    prompt, reply = written_text(tok, calling({"count": 1}, content="Hi"))
    stream, _ = streamed(tok, prompt, [[token] for token in encode(tok, reply)])
    assert (stream.message["content"], stream.finish_reason) == ("Hi", "tool_calls")


@pytest.mark.parametrize(
    ("style", "reply", "stops"),
    [
        ("reasoning ends as a turn does", "<|plan|>Hm.<|over|><|go|>assistant<|is|>Yes<|over|><|go|>user", ["<|ask|>"]),
        ("text has its own end", "<think>Hm.</think><|text|>Yes<|end_text|><|over|>More", ["<|over|>"]),
    ],
)
def test_a_marker_that_the_reply_goes_on_after_is_no_stop_token(style, reply, stops):
    tok = tokenizer_for(FORMATS[style])
    assert tok.convert_ids_to_tokens(tok.stop_token_ids) == [*stops, "</s>"]
    expected = {"role": "assistant", "content": "Yes", "reasoning_content": "Hm."}
    stream, _ = streamed(tok, prompt_of(tok), [[token] for token in encode(tok, reply)])
    assert (stream.message, stream.finish_reason) == (expected, "stop")
    chat = tok.start_chat(messages=[QUESTION])
    assert (chat.add_reply(encode(tok, reply)), chat.finish_reason) == (expected, "stop")


@pytest.mark.parametrize(
    ("source", "prompt", "reasoning"),
    [
        (template(opens_reasoning=True), "", "Hm."),
        (template().replace("assistant\n{% endif", "assistant\n<think></think>{% endif"), None, "Hm."),
        (template(), "<|im_start|>assistant\n", ""),
    ],
    ids=["an empty prompt", "no prompt", "a prompt that opened nothing"],
)
def test_the_deltas_agree_with_the_message_on_a_closing_marker_with_no_opening(source, prompt, reasoning):
    for reply in ("Hm.</think>Yes", "Write <think>so</think>.", "Yes"):
        stream, deltas = streamed(tokenizer_for(source), prompt, reply + END)
        expected = (reasoning, "Yes") if reasoning and reply.startswith("Hm.") else ("", reply)
        assert (deltas["reasoning_content"], deltas["content"]) == expected
        assert (stream.message.get("reasoning_content", ""), stream.message["content"]) == expected


def test_a_prefill_may_close_reasoning_that_nothing_opened(tok):
    deltas = streamed(tok, "<|im_start|>assistant\nHm.</think>It", " is")[1]
    assert (deltas["reasoning_content"], deltas["content"]) == ("Hm.", "It is")


@pytest.mark.parametrize(
    ("source", "closing"),
    [
        (
            "{% for m in messages %}<|{{ m.role }}|>{{ '<think>' if loop.last and m.role == 'assistant' }}"
            "{{ m.content.split('</think>')[-1] }}<|over|>{% endfor %}"
            "{{ '<|assistant|><think>' if add_generation_prompt }}",
            "</think>",
        ),
        (
            "{% for m in messages %}{% if m.role == 'user' %}<|user|>{{ m.content }}{% else %}<|bot|>"
            "{{ m.reasoning_content + '[FINAL]' if m.reasoning_content }}{{ m.content }}<|over|>{% endif %}{% endfor %}"
            "{{ '<|bot|>My steps: ' if add_generation_prompt }}",
            "[FINAL]",
        ),
    ],
    ids=["the last reply is written into the open block", "only the header opens it"],
)
def test_reasoning_that_the_prompt_opens_in_an_unusual_way(source, closing):
    tok, messages = tokenizer_for(source), [QUESTION, {"role": "assistant", "content": "Rain."}, QUESTION]
    prompt = tok.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    deltas = streamed(tok, prompt, f"Hm.{closing}Yes<|over|>")[1]
    assert (deltas["reasoning_content"], deltas["content"]) == ("Hm.", "Yes")


def test_control_tokens_that_are_spelled_out_stay_text_in_any_chunks(tok):
    text = f"Use {END} or <<tool_call>."
    assert streamed(tok, "", [[token] for token in spelled(tok, text)])[1]["content"] == text


def test_the_two_halves_in_a_row_read_what_the_whole_does(tok):
    first, _ = streamed(tok, "", f"<think>\nHm.\n</think>\n\nLook.{CALL}{END}", parse_calls=False)
    assert first.message == {"role": "assistant", "reasoning_content": "Hm.", "content": "Look." + CALL}
    second, _ = streamed(tok, "", first.message["content"], parse_reasoning=False)
    assert (second.message["content"], len(functions(second.message))) == ("Look.", 1)
    assert streamed(tok, "", "<think>Hm.</think>", parse_reasoning=False)[1]["content"] == "<think>Hm.</think>"


def test_without_a_prompt_the_usual_one_is_assumed():
    tok = tokenizer_for(template(opens_reasoning=True))
    assert streamed(tok, None, "Hm.</think>Yes")[1] == {"reasoning_content": "Hm.", "content": "Yes", "calls": []}
    assert streamed(tok, None, "Yes" + END)[0].message == {"role": "assistant", "content": "Yes"}


@pytest.mark.parametrize(
    ("style", "before", "last"),
    [
        ("json", "<think>\nHm.", "</think>"),
        ("json", "", "Yes"),
        ("each part a turn", " for=me<|is|>Hm.<|more|><|go|>bot for=you", "<|is|>"),
        ("tags of three tokens", "Hm.<|off|>plan<|is|><|on|>say", "<|is|>"),
    ],
)
def test_reasoning_has_ended_at_the_token_after_which_the_answer_comes(style, before, last):
    tok = tokenizer_for(FORMATS[style])
    stream = tok.stream_reply(prompt_of(tok))
    stream.feed(before)
    assert not stream.reasoning_has_ended and not reasoning_has_ended(tok, encode(tok, prompt_of(tok) + before))
    stream.feed(last)
    assert stream.reasoning_has_ended and reasoning_has_ended(tok, encode(tok, prompt_of(tok) + before + last))


def test_get_response_parser_gives_transformers_events(tok):
    reply = f"<think>\nHm.\n</think>\n\nLook.{CALL}{END}"
    parser = tok.get_response_parser(prefix=prompt_of(tok), tools=TOOLS)
    events = parser.initial_events + [event for character in reply for event in parser.feed(character)]
    message, last = parser.finalize()
    assert message == tok.parse_response(reply, prefix=prompt_of(tok), tools=TOOLS)
    closed = [(event["field"], event["value"]) for event in events + last if event["type"] == "region_close"]
    assert closed == [("reasoning_content", "Hm."), ("content", "Look."), ("tool_calls", message["tool_calls"][0])]
    assert [event["field"] for event in events if event["type"] == "region_open"] == [field for field, _ in closed]


def test_a_forced_opening_closes_the_reasoning_first():
    tok = tokenizer_for(template(opens_reasoning=True))
    choice = {"type": "function", "function": {"name": "get_weather"}}
    opening = '\n</think>\n\n<tool_call>\n{"name": "'
    assert forced_opening(tok, prompt_of(tok), "required", TOOLS) == opening
    assert forced_opening(tok, prompt_of(tok), choice, TOOLS) == opening + 'get_weather", "arguments":'
    assert forced_opening(tok, prompt_of(tok), "auto", TOOLS) == ""


def test_where_a_call_starts_with_its_name_the_words_that_all_names_start_with_are_forced():
    tok = tokenizer_for(FORMATS["each part a turn"])
    tools = [{"name": "get_weather"}, {"name": "get_web"}]
    assert forced_opening(tok, prompt_of(tok), "required", tools) == " for=get"
    message = tok.parse_response("_web<|is|><args>{}</args>", prefix=prompt_of(tok) + " for=get", tools=tools)
    assert functions(message) == [{"name": "get_web", "arguments": {}}]


@pytest.mark.parametrize(
    ("source", "choice", "tools", "cause"),
    [
        (template(), "none", TOOLS, "Leave the tools out"),
        (template(), "tide", TOOLS, "get_weather, web.search-v2"),
        (template(), "required", None, "there are none"),
        (template(), "f" + END, [{"name": "f" + END}], "taken for markup"),
        (template(call=""), "required", TOOLS, "it writes none"),
        (FORMATS["each part a turn"], "required", TOOLS, "Name one"),
        (FORMATS["each part a turn"], "required", [{"name": "me_too"}, {"name": "me_first"}], "Name one"),
    ],
    ids=["none", "unknown", "no tools", "markup", "no calls", "no opening", "starts as reasoning does"],
)
def test_a_choice_that_cannot_be_forced(source, choice, tools, cause):
    with pytest.raises(ChatTemplateError, match=cause):
        forced_opening(tokenizer_for(source), "", choice, tools)


def test_bad_use(tok):
    for options in ({"stop": [""]}, {"stop": 7}, {"tools": TOOLS[0]}):
        with pytest.raises(ChatTemplateError):
            stream_reply(tok, "", **options)
    stream = tok.stream_reply("")
    for chunk in ([-1], [1.5], None, b"text"):
        with pytest.raises(ChatTemplateError, match="token ids"):
            stream.feed(chunk)
    stream.finish()
    with pytest.raises(ChatTemplateError, match="finished"):
        stream.feed("more")


def test_a_decoder_that_writes_nothing_for_a_partial_character():
    tok = wrap(ByT5Tokenizer(chat_template=template()))
    assert streamed(tok, "", [[token] for token in encode(tok, "In 東京 🌊")])[1]["content"] == "In 東京 🌊"


@needs_corpus
@pytest.mark.parametrize("name", CORPUS_TOKENIZERS)
def test_ids_decode_one_by_one_as_they_do_together(name):
    tok, text = wrapped(name), "Zürich , 東京 🌊🌊 ﷽ .\n\n  indented \ufffd <b>end</b>"
    ids = tok.encode(text, add_special_tokens=False)
    assert streamed(tok, prompt_of(tok), [[token] for token in ids])[1]["content"] == text
    prefill = tok.apply_chat_template(
        [QUESTION, {"role": "assistant", "content": "It is"}], continue_final_message=True
    )
    more = tok.encode("is sunny", add_special_tokens=False)[1:]
    assert tok.parse_response(more, prefix=prefill)["content"].strip() == "It is sunny"
