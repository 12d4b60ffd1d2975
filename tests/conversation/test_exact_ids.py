"""Conversations without a model: which ids the prompts and training examples hold."""

import copy
import pickle

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from chat_templating import ChatTemplateError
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
)
from tests.support import wrapped

END = "<|im_end|>"
# A turn ends only with the header of the next one.
BY_HEADER = (
    "{% for m in messages %}{{ {'user': '<|user|>', 'assistant': '<|bot|>', 'tool': '<|result|>'}[m.role] }}"
    "{{ m.content }}{% for c in m.tool_calls or [] %}<call>{{ c.function | tojson }}</call>{% endfor %}{% endfor %}"
    "{% if add_generation_prompt %}<|bot|>{% endif %}"
)


@pytest.fixture
def tok():
    return tokenizer_for(template())


def whole(chat, **options):
    return chat.tokenizer.apply_chat_template(chat.messages, chat.tools, add_generation_prompt=True, **options)[
        "input_ids"
    ]


def thinking_reply(tok, answer="It is sunny"):
    return [*encode(tok, "<think>\n"), *spelled(tok, "Paris is sunny"), *encode(tok, "\n</think>\n\n")], [
        *spelled(tok, answer),
        *encode(tok, END),
    ]


def test_sampled_ids_stay_as_sampled():
    tok = wrapped()
    chat = tok.start_chat(system="Be brief.")
    chat.add("Hello")
    first = chat.prompt_ids()
    # The leading line break would merge with the header's if it were encoded again.
    reply = spelled(tok, "\nHello there 🌊\n") + tok.stop_token_ids[:1]
    assert chat.add_reply(reply) == {"role": "assistant", "content": "\nHello there 🌊\n"}
    chat.add("Again")
    second = chat.prompt_ids()
    assert second[: len(first) + len(reply)] == first + reply
    assert second != whole(chat)
    assert tok.decode(second) == tok.decode(whole(chat))
    assert chat.training_example() == {"input_ids": first + reply, "labels": [-100] * len(first) + reply}


def test_rewritten_history_keeps_the_ids_of_the_text_that_stays(tok):
    chat = tok.start_chat(tools=TOOLS)
    chat.add(QUESTION)
    thought, answer = thinking_reply(tok)
    call = [
        *encode(tok, '<tool_call>{"name":"get_weather","arguments":{"text":"'),
        *spelled(tok, "the weather"),
        *encode(tok, '"}}</tool_call>' + END),
    ]
    chat.add_reply(thought + call)
    chat.add({"role": "tool", "content": "It is sunny"})
    assert holds(chat.prompt_ids(), thought)
    chat.add_reply(thought + answer)
    chat.add("It is sunny")
    prompt = chat.prompt_ids()
    assert "<think>" not in tok.decode(prompt)
    assert tok.decode(prompt) == tok.decode(whole(chat))
    assert holds(prompt, encode(tok, "assistant\n") + answer)
    assert holds(prompt, spelled(tok, "the weather"))
    assert holds(prompt, encode(tok, "<|im_start|>user\nIt is sunny"))


def test_each_example_holds_replies_after_the_ids_they_were_sampled_after(tok):
    chat = tok.start_chat()
    reply, turns = [token for part in thinking_reply(tok) for token in part], []
    for _ in range(2):
        chat.add(QUESTION)
        turns.append(chat.prompt_ids() + reply)
        chat.add_reply(reply)
    assert [example["input_ids"] for example in chat.training_examples()] == turns
    row = chat.training_example()
    assert (row["input_ids"], learned(row)) == (turns[0] + turns[1], reply * 2)
    assert row["position_ids"] == [*range(len(turns[0])), *range(len(turns[1]))]


fragments = st.lists(
    st.sampled_from(["It is", " sunny", "\n", " ", "é", "🌊", "<think>", "</think>", "<|im_start|>", "<tool_call>"]),
    max_size=6,
).map("".join)


@settings(max_examples=120)
@given(st.lists(st.tuples(fragments, fragments, st.booleans(), st.booleans()), min_size=1, max_size=4), st.booleans())
def test_any_conversation(turns, keep_history):
    tok = tokenizer_for(template())
    chat, sampled, before = tok.start_chat(keep_history=keep_history), [], []
    for question, answer, is_odd, is_finished in turns:
        chat.add(question)
        prompt = chat.prompt_ids()
        if keep_history:
            assert prompt[: len(before)] == before
            alone = tok.apply_chat_template(chat.messages[-1:], add_generation_prompt=True)["input_ids"]
            assert prompt[-len(alone) :] == alone
        else:
            assert tok.decode(prompt) == tok.decode(whole(chat, allow_dropped=True))
        reply = (spelled if is_odd else encode)(tok, answer + ".") + encode(tok, END) * is_finished
        chat.add_reply(reply)
        sampled, before = sampled + reply, prompt + reply
    assert learned(chat.training_example()) == sampled


@settings(max_examples=60)
@given(st.lists(st.tuples(st.sampled_from(["user", "assistant", "edit", "remove"]), fragments), max_size=8))
def test_without_sampled_ids_each_prompt_is_that_of_the_whole_history(steps):
    chat = tokenizer_for(template()).start_chat(system="Be brief.")
    for step, text in steps:
        if step == "edit":
            chat.messages[0]["content"] = text
        elif step == "remove":
            del chat.messages[1:2]
        else:
            chat.add({"role": step, "content": text})
        assert chat.prompt_ids() == whole(chat)


def test_keep_history_keeps_reasoning_and_closes_a_cut_off_reply(tok):
    chat = tok.start_chat(keep_history=True)
    chat.add(QUESTION)
    first, (thought, answer) = chat.prompt_ids(), thinking_reply(tok)
    chat.add_reply(thought + answer[:-1])
    assert chat.finish_reason == "length"
    chat.add("And?")
    rest = encode(tok, f"{END}\n<|im_start|>user\nAnd?{END}\n<|im_start|>assistant\n")
    assert chat.prompt_ids() == first + thought + answer[:-1] + rest
    chat.add_reply(answer)
    assert learned(chat.training_example()) == thought + answer[:-1] + answer
    assert len(chat.training_examples()) == 1


@pytest.mark.parametrize("opens_reasoning", [False, True])
def test_keep_history_also_keeps_replies_that_were_added_but_does_not_learn_them(opens_reasoning):
    tok = tokenizer_for(template(opens_reasoning=opens_reasoning))
    chat, prompts = tok.start_chat(keep_history=True), [[]]
    for fields in ({"reasoning_content": "Hm."}, {}, {}):
        chat.add(QUESTION)
        prompts.append(chat.prompt_ids())
        assert prompts[-1][: len(prompts[-2])] == prompts[-2]
        chat.add({"role": "assistant", "content": "Sunny.", **fields})
    text = tok.decode(prompts[-1])
    assert (text.count("Hm."), text.count("Sunny.")) == (1, 2)
    assert text.count("<think>") == text.count("</think>") + opens_reasoning
    with pytest.raises(ChatTemplateError, match="Nothing was sampled"):
        chat.training_example()


@pytest.mark.parametrize(("stop", "expected"), [("<|user|>", "<|user|>"), ("</s>", "</s><|user|>")])
def test_keep_history_writes_the_next_header_once(stop, expected):
    tok = tokenizer_for(BY_HEADER)
    chat = tok.start_chat(keep_history=True)
    chat.add("A")
    chat.add_reply(encode(tok, "B" + stop))
    chat.add("C")
    assert tok.decode(chat.prompt_ids()) == f"<|user|>A<|bot|>B{expected}C<|bot|>"


def test_keep_history_refuses_edits_and_a_full_context(tok):
    chat = tok.start_chat(keep_history=True, max_length=40)
    chat.add("Hello")
    chat.add_reply(encode(tok, "Hi" + END))
    chat.add("x" * 40)
    with pytest.raises(ChatTemplateError, match="context is full"):
        chat.prompt_ids()
    chat.messages[0]["content"] = "Goodbye"
    for action in (chat.prompt_ids, chat.state, lambda: copy.copy(chat)):
        with pytest.raises(ChatTemplateError, match=r"messages\[0\] was changed"):
            action()


def test_the_oldest_turns_leave_a_full_prompt(tok):
    chat = tok.start_chat(system="Rules", max_length=90)
    reply = spelled(tok, "It is sunny in Paris") + encode(tok, END)
    for turn in range(6):
        chat.add(f"Turn {turn}")
        prompt = chat.prompt_ids()
        assert len(prompt) <= 90
        chat.add_reply(reply)
    text = tok.decode(prompt)
    assert text.startswith(f"<|im_start|>system\nRules{END}\n<|im_start|>user\nTurn 4")
    assert text.endswith(f"Turn 5{END}\n<|im_start|>assistant\n")
    assert holds(prompt, reply)
    assert len(chat.messages) == 13
    assert learned(chat.training_example()) == reply * 6


def test_a_turn_that_was_taken_back_is_not_learned(tok):
    chat = tok.start_chat()
    chat.add(QUESTION)
    chat.add_reply(encode(tok, "Wrong" + END))
    chat.messages.pop()
    assert chat.prompt_ids() == whole(chat)
    chat.add_reply(encode(tok, "Right" + END))
    assert tok.decode(learned(chat.training_example())) == "Right" + END


def test_the_template_may_leave_out_what_the_model_wrote_but_not_the_callers_input():
    tok = tokenizer_for(template().replace("{{ m.content }}", "{{ '' if m.tool_calls else m.content }}"))
    chat = tok.start_chat(tools=TOOLS, rearrange=False)
    chat.add(QUESTION)
    chat.add_reply(encode(tok, 'Let me look.<tool_call>{"name": "get_weather", "arguments": {}}</tool_call>' + END))
    chat.add({"role": "tool", "content": "Sunny"})
    assert chat.prompt_ids() == whole(chat, allow_dropped=True, rearrange=False)
    chat.add(calling({}, content="Mine."))
    with pytest.raises(ChatTemplateError, match=r"messages\[3\].content"):
        chat.prompt_ids()


def test_a_reply_may_be_all_that_generate_returned(tok):
    chat = tok.start_chat()
    chat.add(QUESTION)
    reply = encode(tok, "Sunny" + END)
    assert chat.add_reply(torch.tensor([chat.prompt_ids() + reply + [tok.eos_token_id] * 3]))["content"] == "Sunny"
    assert learned(chat.training_example()) == reply


def test_the_callers_data_is_neither_changed_nor_shared(tok):
    chat, message = tok.start_chat(), {"role": "Human", "content": "Hello"}
    chat.add(message)
    expected = whole(chat)
    chat.prompt_ids().clear()
    message["content"] = "Changed"
    assert chat.prompt_ids() == expected


def test_variables_reach_the_template():
    tok = tokenizer_for("{{ mood }}" + template())
    chat = tok.start_chat(mood="Cheerful")
    chat.add(QUESTION)
    assert tok.decode(chat.prompt_ids()).startswith("Cheerful")


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        (lambda chat: chat.add(7), r"messages\[1\] is a int"),
        (lambda chat: chat.add({"content": "x"}), r"messages\[1\].role"),
        (lambda chat: chat.add_reply("Hello"), "token ids"),
        (lambda chat: chat.add_reply([[1], [2]]), "one sequence"),
        (lambda chat: chat.add_reply([1.5]), "token ids"),
        (lambda chat: chat.add_reply([-100]), "token ids"),
        (lambda chat: chat.add_reply([]), "no ids"),
        (lambda chat: chat.send("Hello"), "no model"),
        (lambda chat: chat.stream("Hello"), "no model"),
        (lambda chat: chat.tokenizer.start_chat().prompt_ids(), "no messages"),
        (lambda chat: chat.tokenizer.start_chat("gpt2"), "causal language model"),
        (lambda chat: chat.tokenizer.start_chat(keep_histroy=True), "keep_history"),
        (lambda chat: chat.tokenizer.start_chat(max_new_tokens=5), r"Pass it to send\(\)"),
        (lambda chat: chat.tokenizer.start_chat(max_length=0), "max_length"),
    ],
)
def test_bad_input_changes_nothing(tok, action, cause):
    chat = tok.start_chat()
    chat.add(QUESTION)
    with pytest.raises(ChatTemplateError, match=cause):
        action(chat)
    assert chat.messages == [QUESTION]


@pytest.mark.parametrize("keep_history", [False, True])
@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda chat: pickle.loads(pickle.dumps(chat))])
def test_a_copy_is_an_independent_branch(duplicate, keep_history):
    tok = tokenizer_for(template())
    chat = tok.start_chat(keep_history=keep_history, messages=[{"role": "user", "content": "Type <|im_end|>"}])
    first, second = (spelled(tok, text) + encode(tok, "<|im_end|>") for text in ("Hello there", "It is sunny"))
    chat.add_reply(first)
    chat.add("And then?")
    prompt = chat.prompt_ids()

    branch = duplicate(chat)
    assert branch.prompt_ids() == prompt
    branch.add_reply(second)
    assert learned(branch.training_example()) == first + second
    assert (chat.prompt_ids(), learned(chat.training_example())) == (prompt, first)


def test_a_copy_still_knows_which_replies_were_sampled():
    tok = tokenizer_for(template().replace("{{ m.content }}", "{{ '' if m.tool_calls else m.content }}"))
    chat = tok.start_chat(messages=["Hi"])
    chat.add_reply(encode(tok, 'Dropped<tool_call>\n{"name": "f", "arguments": {}}\n</tool_call><|im_end|>'))
    chat.add({"role": "tool", "content": "Done"})
    assert copy.deepcopy(chat).prompt_ids() == chat.prompt_ids()
