"""What reinforcement learning needs: logprobs, each token's message, replies that go on, and long chats."""

from itertools import groupby

import pytest
import torch

from chat_templating import ChatTemplateError
from chat_templating.template import Renderer
from tests.conversation.models import counting_inputs, saying, tiny_model
from tests.replies.helpers import QUESTION, TOOLS, encode, learned, spelled, template, tokenizer_for

END = "<|im_end|>"
CALL = '<tool_call>\n{"name": "get_weather", "arguments": {"count": 1}}\n</tool_call>'
both_modes = pytest.mark.parametrize("keep_history", [False, True])


@pytest.fixture
def tok():
    return tokenizer_for(template())


@both_modes
def test_logprobs_stand_at_their_labels(tok, keep_history):
    chat = tok.start_chat(keep_history=keep_history)
    reply = encode(tok, "<think>\nHm.\n</think>\n\nSunny" + END)
    values = [-(index + 1) / 4 for index in range(len(reply))]
    chat.add("One")
    chat.add_reply(reply, values)
    chat.add("Two")
    # With the prompt before the reply, and padding after it.
    chat.add_reply(torch.tensor([chat.prompt_ids() + reply + [0, 0]]), torch.tensor([[*values, 0, 0]]))
    row = chat.training_example()
    pairs = list(zip(row["labels"], row["logprobs"], strict=True))
    assert [value for label, value in pairs if label != -100] == values * 2
    assert {value for label, value in pairs if label == -100} == {0.0}


@pytest.mark.parametrize(
    ("logprobs", "cause"),
    [
        ([-1.0], "2 sampled ids, but 1 logprobs"),
        ([], "but 0 logprobs"),
        ([-1.0, float("nan")], "finite"),
        ([{5: -1.0}, {6: -1.0}], "finite number"),
        (None, "every reply"),
    ],
)
def test_bad_logprobs_change_nothing(tok, logprobs, cause):
    chat, reply = tok.start_chat(messages=["Hi"]), encode(tok, "a" + END)
    chat.add_reply(reply, [-1, -2])
    chat.add("And?")
    before = chat.state()
    with pytest.raises(ChatTemplateError, match=cause):
        chat.add_reply(reply, logprobs)
    assert chat.state() == before


def texts_by_message(tok, example):
    pairs = zip(example["message_indices"], example["input_ids"], strict=True)
    groups = groupby(pairs, key=lambda pair: pair[0])
    return [(index, tok.decode([token for _, token in group])) for index, group in groups if index != -1]


@both_modes
def test_each_token_knows_its_message(tok, keep_history):
    chat = tok.start_chat(system="assistant", tools=TOOLS, keep_history=keep_history)
    chat.add("user <|im_end|> 🌊")
    chat.add_reply(encode(tok, CALL + END))
    for _ in range(2):
        chat.add({"role": "tool", "content": "Same"})
    chat.add({"role": "assistant", "content": "Written"})
    chat.add("Same")
    chat.add_reply(spelled(tok, "It is sunny") + encode(tok, END))
    assert "message_indices" not in chat.training_example()
    assert texts_by_message(tok, chat.training_example(return_message_indices=True)) == [
        (0, "assistant"),
        (1, "user <|im_end|> 🌊"),
        (2, CALL + END),
        (3, "Same"),
        (4, "Same"),
        (5, "Written" + END),
        (6, "Same"),
        (7, "It is sunny" + END),
    ]


def test_messages_of_tokens_after_rewriting_and_truncation(tok):
    chat = tok.start_chat(system="Rules", max_length=80)
    for turn in range(5):
        chat.add(f"Turn {turn}")
        chat.add_reply(encode(tok, "<think>\nHm.\n</think>\n\n") + spelled(tok, "It is sunny") + encode(tok, END))
    assert texts_by_message(tok, chat.training_examples(return_message_indices=True)[-1]) == [
        (0, "Rules"),
        (7, "Turn 3"),
        (8, "It is sunny" + END),
        (9, "Turn 4"),
        (10, "<think>\nHm.\n</think>\n\nIt is sunny" + END),
    ]
    chat.add("x" * 200)
    chat.add_reply(encode(tok, END))
    system, (index, text), _ = texts_by_message(tok, chat.training_examples(return_message_indices=True)[-1])
    assert (system, index, text.strip("x")) == ((0, "Rules"), 11, "")
    assert 30 < len(text) < 80


@both_modes
def test_a_reply_goes_on_wherever_it_was_cut_off(tok, keep_history):
    reply = encode(tok, "<think>\n🌊\n</think>\n\n") + spelled(tok, "It is") + encode(tok, CALL + END)
    values = [-float(index) for index in range(len(reply))]

    def chat_with(*cuts):
        chat = tok.start_chat(tools=TOOLS, messages=[QUESTION], keep_history=keep_history)
        prompt = chat.prompt_ids()
        for start, end in zip((0, *cuts), (*cuts, None), strict=True):
            assert chat.prompt_ids(continue_final_message=start > 0) == prompt + reply[:start]
            chat.add_reply(reply[start:end], values[start:end])
        chat.add({"role": "tool", "content": "Sunny"})
        return chat.messages, chat.finish_reason, chat.prompt_ids(), chat.training_examples(return_message_indices=True)

    whole = chat_with()
    for cut in range(1, len(reply) - 1, 3):
        assert chat_with(cut, cut + 1) == whole


@both_modes
def test_a_model_goes_on_from_its_cache_and_streams_only_what_is_new(tok, keep_history):
    chat, reply = tok.start_chat(tiny_model(tok), keep_history=keep_history), spelled(tok, "It is sunny")
    shown = "".join(chat.stream("Hi", **saying(reply), max_new_tokens=6))
    with counting_inputs(chat.model) as counts:
        shown += "".join(chat.stream(continue_final_message=True, **saying(reply[6:] + encode(tok, END))))
    assert (shown, counts[0], chat.finish_reason) == ("It is sunny", 1, "stop")
    assert chat.messages[1:] == [{"role": "assistant", "content": "It is sunny"}]
    assert learned(chat.training_example()) == reply + encode(tok, END)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda chat: chat.add("More"), "last message is none"),
        (lambda chat: chat.add_reply(encode(chat.tokenizer, END)), "last message is none"),
        (lambda chat: chat.messages[-1].update(content="Other"), "edited"),
        (lambda chat: chat.prompt_ids(continue_final_message=True, tool_choice="required"), "takes no"),
    ],
)
def test_only_a_cut_off_reply_goes_on(tok, change, cause):
    chat = tok.start_chat(messages=["Hi"])
    chat.add_reply(encode(tok, "It is"))
    with pytest.raises(ChatTemplateError, match=cause):
        change(chat)
        chat.prompt_ids(continue_final_message=True)


def test_a_late_turn_renders_as_few_messages_as_an_early_one(tok, monkeypatch):
    chat, sizes, trace = tok.start_chat(system="Rules", tools=TOOLS, keep_history=True), [], Renderer.trace
    monkeypatch.setattr(Renderer, "trace", lambda self, messages: sizes.append(len(messages)) or trace(self, messages))
    for turn in range(30):
        chat.add({"role": "tool" if turn % 5 else "user", "content": "Text"})
        chat.add_reply(encode(tok, ("Done" if turn % 5 == 4 else CALL) + END))
    assert sizes == [4] * 29


def plain_turns(before_content):
    return (
        "{% set ns = namespace(quiet=false) %}{% for m in messages %}"
        "{% if '/quiet' in m.content %}{% set ns.quiet = true %}{% endif %}"
        "<|im_start|>{{ m.role }}\n" + before_content + "{{ m.content }}<|im_end|>\n{% endfor %}"
        "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
    )


@pytest.mark.parametrize(
    "before_content",
    [
        "{% if m.role == 'user' %}Round {{ loop.index }}: {% endif %}",
        "{% if m.role == 'user' and loop.index == 41 %}Remember the rules. {% endif %}",
        "{% if m.role == 'user' and loop.index > 70 %}Wrap up. {% endif %}",
        "{% if m.role == 'user' and ns.quiet %}(whispering) {% endif %}",
        "{% if m.role == 'user' %}({{ messages[0].content }}) {% endif %}",
    ],
)
def test_a_template_that_remembers_earlier_turns_gets_them_all(before_content):
    tok = tokenizer_for(plain_turns(before_content))
    chat = tok.start_chat(keep_history=True)
    for turn in range(38):
        chat.add("/quiet" if turn == 3 else f"Turn {turn}")
        assert chat.prompt_ids() == tok.apply_chat_template(chat.messages, add_generation_prompt=True)["input_ids"]
        chat.add_reply(encode(tok, "Yes" + END))


def test_a_message_that_the_template_moves_into_the_past_is_not_lost():
    hoisted = "{% for m in messages if m.role == 'system' %}{{ m.content }}{% endfor %}"
    tok = tokenizer_for(hoisted + plain_turns("").replace("in messages %}", "in messages if m.role != 'system' %}"))
    chat = tok.start_chat(messages=["Hi"], keep_history=True)
    chat.add_reply(encode(tok, "Yes" + END))
    chat.add({"role": "system", "content": "New rule"})
    chat.add("Go on")
    with pytest.raises(ChatTemplateError, match=r"messages\[2\].content before the end"):
        chat.prompt_ids()
