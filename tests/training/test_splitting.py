"""Each reply is learned once, whole, in the context in which it would be generated."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chat_templating.errors import ChatTemplateError
from chat_templating.training import RowEncoder, splitting
from tests.support import needs_corpus
from tests.training.support import TOOL, assistant, calling, learned_in, result, target, user

pytestmark = needs_corpus

REASONED = [user("Q1"), assistant("A1", reasoning_content="R1"), user("Q2"), assistant("A2", thinking="R2")]
PLAIN = [user("Q1"), assistant("A1"), user("Q2"), assistant("A2")]


def qwen(reasoning, answer):
    return f"<think>\n{reasoning}\n</think>\n\n{answer}<|im_end|>"


@pytest.mark.parametrize(
    ("name", "chat", "rows"),
    [
        ("qwen3", REASONED, [[qwen("R1", "A1")], [qwen("R2", "A2")]]),
        ("qwen3", PLAIN[:3] + REASONED[3:], [["A1<|im_end|>", qwen("R2", "A2")]]),
        ("qwen3", REASONED[:3], [[qwen("R1", "A1")]]),
        ("qwen3", [user("Q1"), REASONED[1] | {"weight": 0}, *REASONED[2:]], [[qwen("R2", "A2")]]),
        ("deepseek_r1_distill", REASONED[:2], [["R1\n</think>\n\nA1<｜end▁of▁sentence｜>"]]),
        ("gemma4", REASONED[:2], [["<|channel>thought\nR1\n<channel|>A1<turn|>"]]),
        ("glm4moe", PLAIN, [["\n<think></think>\nA1<|user|>", "\n<think></think>\nA2<|user|>"]]),
        ("gptoss", PLAIN, [[f"<|channel|>final<|message|>{answer}<|return|>"] for answer in ("A1", "A2")]),
    ],
)
def test_the_rows_of_a_chat(name, chat, rows):
    assert learned_in(target(name), chat) == rows


@pytest.mark.parametrize("name", ["qwen3", "gptoss", "gemma4", "deepseek_r1_distill"])
def test_two_replies_in_a_row_each_keep_their_reasoning(name):
    runs = [run for row in learned_in(target(name), [*REASONED[:2], REASONED[3]]) for run in row]
    assert [re.findall(r"[RA]\d", run) for run in runs] == [["R1", "A1"], ["R2", "A2"]]


def test_a_last_call_learns_the_header_of_its_result():
    [[run]] = learned_in(target("glm4moe"), {"messages": [user("Q"), calling("Cork")], "tools": [TOOL]})
    assert run.endswith("</tool_call><|observation|>")


@pytest.mark.parametrize("name", ["qwen3", "gptoss", "glm4moe", "gemma4"])
def test_a_round_of_calls_stays_one_row(name):
    chat = [user("Q1"), calling("Cork", reasoning_content="R0"), result("06:40"), *REASONED[1:]]
    first, second = learned_in(target(name), {"messages": chat, "tools": [TOOL]})
    assert [("R0" in run, "R1" in run) for run in first] == [(True, False), (False, True)]
    assert len(second) == 1 and "R2" in second[0]


def test_tools_that_move_to_the_last_question_come_before_each_call():
    tok = target("mistral_nemo")
    chat = [user("Q1"), calling("Cork"), result("06:40"), *PLAIN[1:]]
    columns = RowEncoder(tok)([{"messages": chat, "tools": [TOOL]}])
    assert len(columns["labels"]) == 2
    for ids, labels in zip(*columns.values(), strict=True):
        first_learned = next(at for at, label in enumerate(labels) if label != -100)
        assert "Tide times." in tok.decode(ids[:first_learned])


def test_text_beside_a_call_is_learned_where_the_template_has_a_place_for_it():
    row = {"messages": [user("Q"), calling("Cork", "Let me look."), result("06:40"), assistant("A")], "tools": [TOOL]}
    assert "Let me look." in learned_in(target("gptoss"), row)[0][0]
    assert not RowEncoder(target("gptoss")).encode_row(row).rearranged
    assert "Let me look." not in str(learned_in(target("llama3_1"), row))
    assert RowEncoder(target("llama3_1")).encode_row(row).rearranged == {"text_split"}


def test_text_that_the_template_moves_behind_the_results_is_learned_with_its_call():
    row = {"messages": [user("Q"), calling("Cork", "Let me look."), result("06:40"), assistant("A")], "tools": [TOOL]}
    [[first], second] = learned_in(target("gemma4"), row)
    assert first.endswith("<tool_call|>Let me look.<|tool_response>") and second == ["A<turn|>"]


def test_thinking_is_switched_on_for_a_row_that_reasons():
    tok = target("gemma4")
    texts = [tok.decode(ids) for ids in RowEncoder(tok)([REASONED[:2], PLAIN[:2]])["input_ids"]]
    assert ["<|think|>" in text for text in texts] == [True, False]


def test_last_and_all():
    tok = target("qwen3")
    assert learned_in(tok, REASONED, train_on="last") == [[qwen("R2", "A2")]]
    everything = str(learned_in(tok, REASONED, train_on="all"))
    assert [everything.count(text) for text in ("Q1", "R1", "A1", "Q2", "R2", "A2")] == [1] * 6


def test_a_pair_is_never_split():
    with pytest.raises(ChatTemplateError, match="--train-on last"):
        learned_in(target("qwen3"), {"prompt": "Q1", "chosen": REASONED[1:], "rejected": "No."})


def test_a_cut_keeps_the_rows_of_a_split_chat_that_it_reaches():
    assert learned_in(target("qwen3"), REASONED, max_length=20) == [[qwen("R1", "A1")]]


def test_a_chat_whose_rows_would_fill_the_memory_is_refused(monkeypatch):
    monkeypatch.setattr(splitting, "MAX_ROW_CHARACTERS", 10_000)
    with pytest.raises(ChatTemplateError, match="more than 10,000 characters"):
        learned_in(target("qwen3"), REASONED * 20)


@st.composite
def chats(draw):
    chat = []
    for number in range(draw(st.integers(1, 3))):
        chat.append(user(f"Question {number}?"))
        steps = draw(st.integers(0, 2))
        for step in range(steps + 1):
            name = f"x{number}y{step}"
            fields = {"reasoning_content": f"Thought{name}"} if draw(st.booleans()) else {}
            fields["weight"] = draw(st.sampled_from([1, 1, 0]))
            is_last = step == steps
            chat += (
                [assistant(f"Said{name}", **fields)] if is_last else [calling(f"Said{name}", **fields), result("ok")]
            )
    chat[-1]["weight"] = 1
    return chat


@pytest.mark.parametrize("name", ["qwen3", "qwen3_6", "gemma4", "glm4moe", "gptoss"])
@settings(max_examples=20)
@given(chat=chats())
def test_each_reply_is_learned_once_after_the_reasoning_that_its_prompt_has(name, chat):
    tok = target(name)
    thoughts = [message["reasoning_content"] for message in chat if "reasoning_content" in message]
    row = {"messages": chat, "tools": [TOOL], "chat_template_kwargs": {"enable_thinking": True}}
    runs = [
        (tok.decode(sequence.ids[:start]), tok.decode(sequence.ids[start:end]), sequence.ids[end - 1])
        for (sequence,) in RowEncoder(tok).encode_row(row).rows
        for start, end in sequence.learned
    ]
    replies = [at for at, message in enumerate(chat) if message.get("weight")]
    for at, (context, run, last) in zip(replies, runs, strict=True):
        reply = chat[at]
        said = reply["content"] or reply["tool_calls"][0]["function"]["arguments"]["port"]
        assert said in run and reply.get("reasoning_content", "") in run and last in tok.stop_token_ids
        prompt = tok.apply_chat_template(row | {"messages": chat[:at]}, add_generation_prompt=True, tokenize=False)
        assert [thought in context for thought in thoughts] == [thought in prompt for thought in thoughts]
