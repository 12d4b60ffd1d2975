"""What fitting promises, on generated chats and real templates."""

import functools
import json
import re
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.requests import verdicts
from chat_templating import ChatTemplate, ChatTemplateError
from chat_templating.messages import open_request
from tests.chats import NOW, TIDE, TOKENS, assistant, system, user
from tests.support import corpus_template, corpus_templates, needs_corpus
from tests.template.sources import OBJECT_ARGUMENTS
from tests.template.test_fitting import ALTERNATING, NINE_CHARACTERS, ONE_THING_A_TURN, QUOTED_RESULTS

WORD = re.compile(r"w\d+x")
SMALL = [OBJECT_ARGUMENTS, ALTERNATING, ONE_THING_A_TURN, NINE_CHARACTERS, QUOTED_RESULTS]
REAL = [pytest.param(name, marks=needs_corpus) for name in corpus_templates()]
OPTIONS = [{"add_generation_prompt": True}, {}, {"continue_final_message": True}, {"rearrange": False}]
TEXTS = ["%s", "%s", "%s", " A longer text, with %s.\n", "%s " + TOKENS["eos_token"], "<think>%s"]
LANGCHAIN_TYPES = {"system": "system", "user": "human", "assistant": "ai"}
TEXT_SPELLINGS = [
    lambda role, text: {"role": role, "content": text},
    lambda role, text: {"role": role, "content": text, "name": None},
    lambda role, text: {"role": role, "content": [{"type": "text", "text": text}]},
    lambda role, text: {"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]},
    lambda role, text: {"role": role.replace("assistant", "model"), "parts": [{"text": text}]},
    lambda role, text: {"from": {"user": "human", "assistant": "gpt"}.get(role, role), "value": text},
    lambda role, text: {"type": (kind := LANGCHAIN_TYPES[role]), "data": {"type": kind, "content": text}},
]
MARKED = [pytest.param(name, marks=needs_corpus) for name in corpus_templates("templates_marked")]


@functools.cache
def template_of(name):
    if isinstance(name, int):
        return ChatTemplate(SMALL[name])
    return ChatTemplate(corpus_template(name, "templates_marked" if name.endswith("_training") else "templates"))


@st.composite
def blocks(draw, with_tools=True):
    """A chat as blocks of one message, or of a call and its results. Each text is a word that stands once."""
    words, drawn = (f"w{number}x" for number in count()), []
    for kind in draw(st.lists(st.sampled_from("SUUAACC" if with_tools else "SUUAA"), min_size=1, max_size=6)):
        if kind != "C":
            drawn.append([{"S": system, "U": user, "A": assistant}[kind](next(words))])
            continue
        text, has_ids = draw(st.sampled_from([None, "", next(words)])), draw(st.booleans())
        calls, results = [], []
        for _ in range(draw(st.integers(1, 2))):
            arguments = {"port": next(words)}
            function = {"name": "tide_table", "arguments": draw(st.sampled_from([arguments, json.dumps(arguments)]))}
            call_id = f"call_{len(drawn)}{len(calls)}"
            calls.append({"type": "function", "function": function} | ({"id": call_id} if has_ids else {}))
            content = draw(st.sampled_from(["%s", '{"high": "%s"}'])) % next(words)
            labels = {"tool_call_id": call_id} if has_ids else draw(st.sampled_from([{}, {"name": "tide_table"}]))
            results.append({"role": "tool", "content": content} | labels)
        drawn.append([assistant(text, tool_calls=calls), *(draw(st.permutations(results)) if has_ids else results)])
    return drawn


def flat(drawn):
    return [message for block in drawn for message in block]


def trace(name, messages, **options):
    try:
        return template_of(name).trace(messages, add_generation_prompt=True, now=NOW, **TOKENS, **options)
    except ChatTemplateError:
        return None


def words_of(messages, role):
    """Those that a speaker said, in order. Joined and moved texts count for the caller's own speaker."""
    return [
        word
        for message in messages
        if (message["role"] == "tool") == (role == "tool")
        for word in WORD.findall(json.dumps([message.get("content"), message.get("tool_calls")]))
    ]


@pytest.mark.parametrize("name", [*range(len(SMALL)), *REAL])
@settings(max_examples=25)
@given(blocks())
def test_no_text_is_lost_and_only_results_move(name, drawn):
    messages = flat(drawn)
    if rendering := trace(name, messages):
        assert set(WORD.findall(rendering.text)) == set(WORD.findall(json.dumps(messages)))
        assert words_of(rendering.messages, "others") == words_of(messages, "others")
        for span in rendering.spans:
            for word in WORD.findall(rendering.text[span.start : span.end]):
                assert word in json.dumps(messages[span.origin.message])


@pytest.mark.parametrize("name", [*range(len(SMALL)), *REAL])
@settings(max_examples=25)
@given(blocks(), st.booleans(), st.randoms(use_true_random=False), st.sampled_from(OPTIONS))
def test_the_fast_lane_equals_the_general_way(name, drawn, is_usual, random, options):
    messages = [user("Hello"), *flat(block for block in drawn if not is_usual or len(block) > 1)]
    for message in messages:
        if message["role"] == "tool":
            message |= random.choice([{}, {}, {"name": "tide_table"}])
            message.pop(random.choice([None, None, None, "tool_call_id"]), None)
        if random.random() < 0.25:
            for call in message.get("tool_calls", ()):
                call.pop("id", None)
    renderer = template_of(name).renderer(now=NOW, **TOKENS, **options)

    def outcome(conversation):
        try:
            rendering = renderer.trace(conversation)
            places = [(span.start, span.end, span.origin.message, span.origin.item_path) for span in rendering.spans]
            learned = [renderer.text_and_learned(conversation, train_on) for train_on in ("assistant", "last", "all")]
            return renderer.text(conversation), rendering.messages, rendering.rearranged, places, learned
        except ChatTemplateError as error:
            return type(error), str(error)

    assert outcome(messages) == outcome(renderer.read(messages))


def outcome_of_text(renderer, conversation):
    try:
        return renderer.text(conversation)
    except ChatTemplateError as error:
        return type(error), str(error)


@pytest.mark.parametrize("name", [*range(len(SMALL)), *REAL])
@settings(max_examples=25)
@given(blocks(), st.booleans(), st.randoms(use_true_random=False), st.sampled_from(OPTIONS))
def test_texts_in_any_spelling_take_the_fast_lane_to_the_same_prompt(name, drawn, is_usual, random, options):
    messages = flat(drawn)
    if is_usual:
        calls = [block for block in drawn if len(block) > 1][:1]
        messages = [user("Hello"), *flat(calls), assistant("Yes?"), user("w98x"), assistant("w99x")]
        messages = messages[: len(messages) - random.randrange(2)]
    items = []
    for message in messages:
        if message.keys() == {"role", "content"} and message["role"] != "tool":
            message = random.choice(TEXT_SPELLINGS)(message["role"], random.choice(TEXTS) % message["content"])
        items.append(message)
    request = open_request({"input": items, "instructions": random.choice([None, "Be brief.", [{"text": "Be kind."}]])})
    renderer = template_of(name).renderer(now=NOW, **TOKENS, **options)
    for conversation in (items, request):
        assert outcome_of_text(renderer, conversation) == outcome_of_text(renderer, renderer.read(conversation))


def test_an_error_in_the_fast_lane_names_the_place_in_the_dialect():
    refusing = "{% for m in messages %}{{ raise_exception('No.') if m.content == 'Stop' else m.content }}{% endfor %}"
    contents = [{"role": role, "parts": [{"text": text}]} for role, text in (("user", "Hello"), ("model", "Stop"))]
    with pytest.raises(ChatTemplateError, match=r"It fails from contents\[1\]"):
        ChatTemplate(refusing).render({"systemInstruction": "Be brief.", "contents": contents})


@pytest.mark.parametrize("name", [*range(len(SMALL)), *REAL])
@settings(max_examples=15)
@given(blocks())
def test_the_program_for_usual_chats_equals_the_general_one(name, drawn):
    template_of(name).specialize()
    if rendering := trace(name, flat(drawn)):
        renderer = template_of(name).renderer(add_generation_prompt=True, now=NOW, **TOKENS)
        assert renderer.text(flat(drawn)) == rendering.text


@pytest.mark.parametrize("name", [*range(len(SMALL)), *REAL, *MARKED])
@settings(max_examples=20)
@given(blocks(), st.sampled_from(["assistant", "last"]), st.sampled_from(["%s", " %s\n", "<b>%s", ""]), st.booleans())
def test_the_mask_lane_equals_a_traced_run(name, drawn, train_on, spelling, reasons):
    messages = [user("Hello")]
    for block in drawn:
        opener = block[0] if len(block) > 1 else assistant(spelling.replace("%s", block[0]["content"]))
        thought = {"reasoning_content": f"Thinking at {len(messages)}."} if reasons else {}
        messages += [opener | thought, *(block[1:] or [user(f"Go on from {len(messages)}.")])]
    renderer = template_of(name).renderer(now=NOW, **TOKENS)

    def outcome(find):
        try:
            return find()
        except ChatTemplateError as error:
            return type(error)

    def by_tracing():
        rendering = renderer.trace(chat)
        return rendering.text, renderer.learned(rendering, train_on)

    for chat in (messages, messages[:-1]):
        assert outcome(lambda chat=chat: renderer.text_and_learned(chat, train_on)) == outcome(by_tracing)


@pytest.mark.parametrize("name", REAL)
@settings(max_examples=25)
@given(blocks(with_tools=False))
def test_what_the_template_takes_as_given_is_not_changed(name, drawn):
    messages = [user("w99x"), *flat(drawn)]
    try:
        raw = template_of(name).render_raw(NOW, messages=messages, add_generation_prompt=True, **TOKENS)
    except ChatTemplateError:
        return
    if set(WORD.findall(raw)) == set(WORD.findall(json.dumps(messages))) and "xw" not in raw:
        assert trace(name, messages).text == raw


@pytest.mark.parametrize("name", range(len(SMALL)))
@given(blocks())
def test_a_new_turn_does_not_change_how_earlier_ones_were_fitted(name, drawn):
    before = [*flat(drawn), user("w98x")]
    shorter, longer = trace(name, before), trace(name, [*before, assistant("w99x"), user("w100x")])
    if shorter and longer:
        assert longer.text.startswith(shorter.text)


@needs_corpus
@pytest.mark.parametrize("name", ["llama3_1", "gemma3", "qwen3_6", "gptoss", "kimi_k2"])
@settings(max_examples=40)
@given(blocks())
def test_nor_on_real_templates(name, drawn):
    before = [*flat(drawn), assistant("w97x"), user("w98x")]
    tools = None if name == "gemma3" else [TIDE]
    shorter, longer = (trace(name, chat, tools=tools) for chat in (before, [*before, assistant("w99x"), user("w100x")]))
    if shorter and longer:
        assert longer.messages[: len(shorter.messages)] == shorter.messages


@needs_corpus
def test_ordinary_requests_come_out_right():
    results = list(verdicts().values())
    assert len(results) > 1500
    assert "wrong" not in results
    assert results.count("right") >= 0.995 * len(results)


def test_a_system_block_keeps_a_key_that_the_template_reads():
    source = "{% for m in messages %}{% for part in m.content %}{{ part.text }}{{ part.lang }}{% endfor %}{% endfor %}"
    body = {"system": [{"type": "text", "text": "Be kind.", "lang": "en"}], "messages": [user("Hello")]}
    assert ChatTemplate(source).render(body) == "Be kind.enHello"
