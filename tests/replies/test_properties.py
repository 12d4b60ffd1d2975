"""What holds for every format, however a reply is cut into chunks or damaged."""

import random

import pytest

from chat_templating import ChatTemplateError
from chat_templating.encoding import codec_for
from chat_templating.replies import forced_opening, reply_format
from chat_templating.replies.markup import pieces
from chat_templating.template.markers import MARKER
from tests.replies.formats import FORMATS
from tests.replies.helpers import (
    HARD_ARGUMENTS,
    HARD_TEXT,
    QUESTION,
    TOOLS,
    calling,
    completed,
    encode,
    functions,
    streamed,
    tokenizer_for,
    written_text,
)
from tests.support import corpus_template, corpus_templates

SOURCES = FORMATS | {name: corpus_template(name) for name in corpus_templates()}
# The corpus template that is left out changes a list in place, so it cannot render a call.
WITH_CALLS = [name for name, source in SOURCES.items() if "tool_calls" in source and name != "kimi_k2_thinking"]
every_calling_format = pytest.mark.parametrize("name", WITH_CALLS)


def chunked(sequence, seed):
    generator, start = random.Random(seed), 0
    while start < len(sequence):
        size = generator.choice([1, 1, 2, 3, 7, 30])
        yield sequence[start : start + size]
        start += size


def with_calls(tok, *arguments, **fields):
    """The prompt, the reply, and its calls. A template that does not write them all gets only the first."""
    for message in (calling(*arguments, **fields), calling(arguments[0], **fields), calling(arguments[0])):
        try:
            prompt, reply = written_text(tok, message)
        except ChatTemplateError:
            continue
        if all(function["name"] in reply for function in functions(message)):
            stop = reply_format(codec_for(tok)).layout.stops[0]
            # A template that ends no turn goes on with the next header.
            return prompt, reply.partition("<|START_OF_TURN_TOKEN|>")[0] + stop, functions(message)
    raise AssertionError("The template writes no call.")


def check_any_chunks_add_up(tok, prompt, reply, seeds):
    whole, expected = streamed(tok, prompt, [reply])
    assert whole.message == tok.parse_response(reply, prefix=prompt, tools=TOOLS)
    for seed in seeds:
        stream, deltas = streamed(tok, prompt, chunked(reply, seed))
        assert (deltas, stream.message, stream.finish_reason) == (expected, whole.message, whole.finish_reason), reply
    assert completed(expected["calls"]) == functions(whole.message), reply
    return whole.message, expected


@pytest.mark.parametrize("name", SOURCES)
def test_deltas_add_up_to_the_message_however_the_reply_is_cut(name):
    tok = tokenizer_for(SOURCES[name])
    replies = [(*written_text(tok, {"role": "assistant", "content": HARD_TEXT, "reasoning_content": "Hm, 東京."}), [])]
    if name in WITH_CALLS:
        replies.append(with_calls(tok, HARD_ARGUMENTS, {}, content="Looking.", reasoning_content="Hm."))
    for prompt, reply, calls in replies:
        message, deltas = check_any_chunks_add_up(tok, prompt, reply, range(3))
        assert (functions(message), len(deltas["calls"])) == (calls, len(calls))
        assert deltas["content"] == message["content"]
        assert deltas["reasoning_content"] == message.get("reasoning_content", "")
        ids = encode(tok, reply)
        for chunks in ([[token] for token in ids], chunked(ids, 0)):
            assert streamed(tok, prompt, chunks)[1] == deltas


@every_calling_format
def test_without_any_one_marker_each_call_is_right_or_reported(name):
    tok = tokenizer_for(SOURCES[name])
    prompt, reply, calls = with_calls(tok, {"text": "Cork", "count": 2}, {"code": "7", "tags": ["a"]}, content="See.")
    for marker in MARKER.finditer(reply):
        damaged = reply[: marker.start()] + reply[marker.end() :]
        message, _ = check_any_chunks_add_up(tok, prompt, damaged, [marker.start()])
        assert all(function in calls for function in functions(message)), damaged
        assert functions(message) == calls or "invalid_tool_calls" in message, damaged


@pytest.mark.parametrize("name", FORMATS)
def test_a_reply_that_is_cut_off_anywhere_gives_only_whole_calls(name):
    tok = tokenizer_for(FORMATS[name])
    prompt, reply, calls = with_calls(tok, {"text": "Cork", "count": 12}, {"count": 345})
    for end in range(len(reply)):
        message = tok.parse_response(reply[:end], prefix=prompt, tools=TOOLS)
        found, begun = functions(message), sum(value in reply[:end] for value in ("Cork", "345"))
        assert found == calls[: len(found)], reply[:end]
        assert len(found) >= begun or "invalid_tool_calls" in message, reply[:end]


@every_calling_format
def test_a_call_that_breaks_is_reported_and_never_completed(name):
    tok, generator = tokenizer_for(SOURCES[name]), random.Random(name)
    prompt, reply, _ = with_calls(tok, HARD_ARGUMENTS, {"text": "x"})
    for seed in range(8):
        parts = pieces(reply)
        at = generator.randrange(len(parts))
        parts[at : at + generator.choice([0, 1, len(parts)])] = generator.choice(["", *parts, '"', "\\", "}"])
        message, deltas = check_any_chunks_add_up(tok, prompt, "".join(parts), [seed])
        assert len(deltas["calls"]) == len(functions(message)) or "invalid_tool_calls" in message


@every_calling_format
@pytest.mark.parametrize("choice", ["required", "get_weather"])
def test_a_reply_that_goes_on_from_a_forced_opening_is_a_call(name, choice):
    tok = tokenizer_for(SOURCES[name])
    prompt = tok.apply_chat_template([QUESTION], TOOLS, add_generation_prompt=True, tokenize=False, allow_dropped=True)
    opening = forced_opening(tok, prompt, choice, TOOLS[:1])
    _, reply, calls = with_calls(tok, {"count": 1})
    overlap = max(length for length in range(len(opening) + 1) if opening[len(opening) - length :] in reply)
    rest = reply.partition(opening[-overlap:])[2]
    assert overlap and "count" in rest
    for start, fed in ((prompt + opening, rest), (encode(tok, prompt + opening), rest), (prompt, opening + rest)):
        stream, deltas = streamed(tok, start, [fed])
        assert completed(deltas["calls"]) == functions(stream.message) == calls
        assert (stream.message.keys(), stream.message["content"]) == ({"role", "content", "tool_calls"}, "")
