"""Chats that have to be rearranged for their template, in both ways of keeping history."""

import re

import pytest

from chat_templating import ChatTemplateError, wrap
from chat_templating.errors import DroppedInputError
from tests.replies.helpers import (
    QUESTION,
    TOOLS,
    calling,
    encode,
    holds,
    learned,
    spelled,
    template,
    tokenizer_for,
    written,
)
from tests.support import corpus_template, needs_corpus, wrapped

both_modes = pytest.mark.parametrize("keep_history", [False, True])
ANSWER = {"role": "assistant", "content": "It is sunny"}


def user(text):
    return {"role": "user", "content": text}


def result(text, call_id=None):
    return {"role": "tool", "content": text, "tool_call_id": call_id}


def without_ids(reply):
    return reply | {"tool_calls": [{"function": call["function"]} for call in reply["tool_calls"]]}


TWO_CALLS = calling({"count": 1}, {"count": 2})
SYSTEM = {"role": "system", "content": "Be brief."}
CHATS = {
    "a system message": ("gemma", [SYSTEM, QUESTION, ANSWER, user("A"), user("B")]),
    "a late system message": ("gemma", [QUESTION, ANSWER, SYSTEM, user("A")]),
    "a greeting": ("gemma", [ANSWER, QUESTION, ANSWER, user("A")]),
    "parallel calls": ("llama3_1", [QUESTION, TWO_CALLS, result("B", "callid001"), result("A", "callid000")]),
    "text beside a call": ("llama3_1", [QUESTION, calling({"count": 1}, content="Looking."), result("A")]),
    "missing ids": ("mistral_nemo", [QUESTION, without_ids(TWO_CALLS), result("A"), result("B")]),
    "reasoning": ("deepseek_r1_distill", [QUESTION, ANSWER | {"reasoning_content": "Hm."}, user("A")]),
}


@needs_corpus
@both_modes
@pytest.mark.parametrize("case", CHATS)
def test_a_chat_that_the_caller_wrote_has_the_prompt_of_apply_chat_template(case, keep_history):
    name, messages = CHATS[case]
    tok, tools = tokenizer_for(corpus_template(name)), TOOLS if "call" in case or "ids" in case else None
    chat = tok.start_chat(tools=tools, messages=messages, keep_history=keep_history)
    expected = tok.apply_chat_template(messages, tools, add_generation_prompt=True, keep_history=keep_history)
    assert tok.decode(chat.prompt_ids()) == tok.decode(expected["input_ids"])


@needs_corpus
@both_modes
def test_a_system_message_stays_in_the_first_turn_of_a_template_without_one(keep_history):
    tok = tokenizer_for(corpus_template("gemma"))
    chat = tok.start_chat(system="Be brief.", keep_history=keep_history, max_length=None if keep_history else 120)
    reply = spelled(tok, "It is sunny") + encode(tok, "<end_of_turn>")
    for turn in range(6):
        chat.add(f"Turn {turn} <end_of_turn>")
        prompt = chat.prompt_ids()
        assert tok.decode(prompt).count("Be brief.") == 1
        assert prompt.count(reply[-1]) == tok.decode(prompt).count("<start_of_turn>") - 1
        chat.add_reply(reply)
    assert holds(prompt, reply)
    assert ("Turn 0" in tok.decode(prompt)) == keep_history
    assert learned(chat.training_example()) == reply * 6


@needs_corpus
@both_modes
def test_two_sampled_calls_where_a_turn_holds_one(keep_history):
    tok = wrapped("llama3_1")
    chat = tok.start_chat(tools=TOOLS, messages=[QUESTION], keep_history=keep_history)
    first = chat.prompt_ids()
    calls = [f'{{"name": "{tool["function"]["name"]}", "parameters": {{"count": 1}}}}' for tool in TOOLS]
    assert len(chat.add_reply(encode(tok, "; ".join(calls) + "<|eot_id|>"))["tool_calls"]) == 2
    for text in "AB":
        chat.add(result(text))
    turns = re.sub(r"<\|end_header_id\|>\n\n|<\|start_header_id\|>", "|", tok.decode(chat.prompt_ids()[len(first) :]))
    if keep_history:
        expected = ["; ".join(calls), '|ipython|"A"', '|ipython|"B"', "|assistant|"]
    else:
        expected = [calls[0], '|ipython|"A"', f"|assistant|{calls[1]}", '|ipython|"B"', "|assistant|"]
    assert turns.split("<|eot_id|>") == expected


@needs_corpus
@both_modes
def test_a_reply_may_follow_a_reply(keep_history):
    tok = tokenizer_for(corpus_template("gemma"))
    chat = tok.start_chat(messages=[QUESTION], keep_history=keep_history)
    for _ in range(2):
        chat.add_reply(written(tok, ANSWER, tools=None)[1])
    chat.add({"role": "assistant", "content": "Written"})
    chat.add("Next")
    assert re.findall("sunny|Written|Next", tok.decode(chat.prompt_ids())) == ["sunny", "sunny", "Written", "Next"]


@needs_corpus
@both_modes
def test_rearranging_follows_the_argument_and_then_the_tokenizer(keep_history):
    tok = wrap(tokenizer_for(corpus_template("gemma")), rearrange=False)
    options = {"messages": [SYSTEM, QUESTION], "keep_history": keep_history}
    assert "Be brief." in tok.decode(tok.start_chat(**options, rearrange=True).prompt_ids())
    with pytest.raises(ChatTemplateError):
        tok.start_chat(**options).prompt_ids()


def test_a_lock_holds_for_a_conversation_and_for_its_state():
    tok = tokenizer_for("{{ mood }}" + template())
    locked = wrap(tok, locked=True)
    for options in ({"allow_dropped": True}, {"sanitize_control_tokens": False}, {"eos_token": "x"}):
        with pytest.raises(ChatTemplateError, match="locked"):
            locked.start_chat(**options)
        with pytest.raises(ChatTemplateError, match="locked"):
            locked.resume_chat(tok.start_chat(**options).state())
    end = encode(tok, "<|im_end|>")[0]
    assert locked.start_chat(messages=["Hi"], mood="<|im_end|>").prompt_ids().count(end) == 1


@both_modes
def test_an_error_names_the_message_however_long_the_chat(keep_history):
    tok = tokenizer_for(template().replace("{{ m.content }}", "{{ m.content[:10] }}"))
    chat = tok.start_chat(keep_history=keep_history)
    for _ in range(4):
        chat.add("Short")
        chat.add_reply(encode(tok, "A reply that the template cuts<|im_end|>"))
    chat.add("A question that the template cuts")
    with pytest.raises(DroppedInputError, match=r"messages\[8\].content"):
        chat.prompt_ids()
