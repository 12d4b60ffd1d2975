"""Whatever the model writes, the loop goes on, and the next prompt holds each result once and in order."""

import re

import pytest

from chat_templating import ChatTemplateError
from tests.replies.helpers import QUESTION, TOOLS, calling, encode, functions, learned, tokenizer_for, written
from tests.support import corpus_template, corpus_templates, needs_corpus

pytestmark = needs_corpus
# It changes a list in place, which transformers refuses too.
CANNOT_RENDER_CALLS = {"kimi_k2_thinking"}
WITH_CALLS = [name for name in corpus_templates() if "tool_calls" in corpus_template(name)]
every_calling_template = pytest.mark.parametrize("name", sorted(set(WITH_CALLS) - CANNOT_RENDER_CALLS))
both_modes = pytest.mark.parametrize("keep_history", [False, True])


def start(tok, **options):
    """Some templates write calls, and leave it to the system message to list the tools."""
    lists_tools = "get_weather" in tok.apply_chat_template([QUESTION], TOOLS, tokenize=False, allow_dropped=True)
    return tok.start_chat(tools=TOOLS if lists_tools else None, messages=[QUESTION], **options)


def replies_of(tok):
    """Replies as the template writes them, and as models spoil them."""
    call = written(tok, calling({"count": 1}))[1]
    text, stop = tok.decode(call[:-1]), call[-1:]
    return {
        "a call": call,
        "no id": encode(tok, re.sub(r', "id": "\w+"', "", text)) + stop,
        "two calls": encode(tok, text + text.replace("1", "2")) + stop,
        "text beside a call": encode(tok, "Let me look.\n") + call,
        "a broken call": encode(tok, text[: text.rindex("count") + 3]) + stop,
        "a cut-off call": encode(tok, text[: text.rindex("count") + 3]),
        "nothing": tok.stop_token_ids[:1],
        "an answer": written(tok, {"role": "assistant", "content": "Sunny."})[1],
    }


@every_calling_template
@both_modes
def test_a_loop_never_dead_ends(name, keep_history):
    tok = tokenizer_for(corpus_template(name))
    replies = replies_of(tok)
    cases = [*((kind, True) for kind in replies), ("two calls", False), ("text beside a call", False)]
    for kind, rearrange in cases:
        chat = start(tok, keep_history=keep_history, rearrange=rearrange)
        sampled, added = [], []
        for reply in (replies[kind], replies["an answer"]):
            message = chat.add_reply(reply)
            sampled += reply
            answers = [{"role": "tool", "tool_call_id": call.get("id")} for call in message.get("tool_calls", ())]
            answers += [{"role": "tool"} for _ in message.get("invalid_tool_calls", ())]
            for answer in answers or [{"role": "user"}]:
                added.append(f"Input{len(added)}")
                chat.add(answer | {"content": added[-1]})
            assert re.findall(r"Input\d", tok.decode(chat.prompt_ids())) == added, kind
        assert learned(chat.training_example()) == sampled, kind


@every_calling_template
@both_modes
@pytest.mark.parametrize("tool_choice", ["required", "get_weather"])
def test_a_forced_call_is_parsed_whole_and_only_its_sampled_part_is_learned(name, keep_history, tool_choice):
    tok = tokenizer_for(corpus_template(name))
    # Its calls start with the bare name, so it can be forced to call only where there is one tool.
    tools = TOOLS[:1] if name == "functionary_v3_2" else TOOLS
    chat = tok.start_chat(tools=tools, messages=[QUESTION], keep_history=keep_history, allow_dropped=True)
    free, forced = chat.prompt_ids(), chat.prompt_ids(tool_choice=tool_choice)
    opening, message = tok.decode(forced[len(free) :]), calling({"count": 1})
    assert forced[: len(free)] == free
    assert ("get_weather" in opening) == (tool_choice != "required" or len(tools) == 1)
    call, end = tok.decode(written(tok, message)[1]), opening[-6:].lstrip()
    rest = encode(tok, call[call.index(end) + len(end) :])
    assert functions(chat.add_reply(rest)) == functions(message)
    assert chat.training_example() == {"input_ids": forced + rest, "labels": [-100] * len(forced) + rest}
    chat.add({"role": "tool", "content": "Input0"})
    assert "Input0" in tok.decode(chat.prompt_ids())


@pytest.mark.parametrize(("tool_choice", "cause"), [("forecast", "forecast"), ("none", "none"), (3, "tool_choice")])
def test_a_choice_that_cannot_be_forced(tool_choice, cause):
    chat = tokenizer_for(corpus_template("qwen3")).start_chat(tools=TOOLS, messages=[QUESTION])
    with pytest.raises(ChatTemplateError, match=cause):
        chat.prompt_ids(tool_choice=tool_choice)
