"""Conversations with a model: SmolLM2 where the replies matter, and a tiny random one elsewhere."""

import copy
import threading

import pytest
import torch
from transformers import ByT5Tokenizer, GenerationConfig

from chat_templating import ChatTemplateError, wrap
from tests.conversation.models import counting_inputs, saying, tiny_model
from tests.replies.formats import FORMATS
from tests.replies.helpers import TOOLS, encode, functions, learned, template, tokenizer_for
from tests.support import model, reference, wrapped

QUESTIONS = ["What is the capital of France?", "And of Italy?", "Name a river there.", "Is it long?", "Thanks!"]


@pytest.fixture
def tok():
    return tokenizer_for(template())


def test_five_turns_give_the_same_replies_with_the_cache_as_without():
    chat, plain = wrapped().start_chat(model()), reference()
    for turn, question in enumerate(QUESTIONS):
        with counting_inputs(model()) as counts:
            reply = chat.send(question, do_sample=False, max_new_tokens=12)
        assert turn == 0 or counts[0] < 20
        inputs = plain.apply_chat_template(chat.messages[:-1], add_generation_prompt=True, return_tensors="pt")
        output = model().generate(**inputs, do_sample=False, max_new_tokens=12)
        assert reply["content"] == plain.decode(output[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
    assert chat.messages[1] == {"role": "assistant", "content": "The capital of France is Paris."}


@pytest.mark.parametrize("has_backend", [True, False])
def test_a_stream_gives_the_content_in_whole_characters(tok, has_backend):
    if not has_backend:
        tok = wrap(ByT5Tokenizer(chat_template=template()))
    chat = tok.start_chat(tiny_model(tok))
    reply = encode(tok, "<think>\nHm.\n</think>\n\nIn 東京 🌊 it is < 3.<|im_end|>")
    pieces = list(chat.stream("Hello", **saying(reply)))
    assert len(pieces) > 5
    assert "".join(pieces) == chat.messages[-1]["content"] == "In 東京 🌊 it is < 3."
    assert chat.finish_reason == "stop"
    both = list(chat.stream_pieces("Again", **saying(reply)))
    assert "".join(text for field, text in both if field == "reasoning_content") == "Hm."
    assert learned(chat.training_example()) == reply * 2


def test_packed_examples_give_each_token_the_probability_it_was_sampled_with(tok):
    net = tiny_model(tok)
    chat = tok.start_chat(net)
    for question in QUESTIONS[:2]:
        chat.send(question, **saying(encode(tok, "<think>\nHm.\n</think>\n\nYes<|im_end|>")))
    losses = [
        net(**{name: torch.tensor([values]) for name, values in row.items()}, use_cache=False).loss.item()
        for row in (chat.training_example(), *chat.training_examples())
    ]
    assert losses[0] == pytest.approx((losses[1] + losses[2]) / 2, abs=1e-5)


@pytest.mark.parametrize("keep_history", [False, True])
@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_a_failed_or_interrupted_turn_leaves_the_conversation_as_it_was(tok, error, keep_history):
    net, threads = tiny_model(tok), threading.active_count()
    chat, undisturbed = (tok.start_chat(net, keep_history=keep_history) for _ in range(2))
    for each in (chat, undisturbed):
        each.send("Hello", max_new_tokens=5)

    def fail(input_ids, scores):
        raise error

    with pytest.raises(error):
        chat.send("Lost", logits_processor=[fail])
    with pytest.raises(error):
        list(chat.stream("Lost", logits_processor=[fail]))
    stream = chat.stream("Lost", **saying(encode(tok, "x") * 3000))
    next(stream)
    stream.close()
    assert not [thread for thread in threading.enumerate()[threads:] if "generate" in thread.name]
    assert chat.send("Again", max_new_tokens=5) == undisturbed.send("Again", max_new_tokens=5)
    assert chat.training_example() == undisturbed.training_example()


def test_a_stream_that_was_overtaken_is_not_kept(tok):
    chat = tok.start_chat(tiny_model(tok))
    stream = chat.stream("First", **saying(encode(tok, "A b<|im_end|>")))
    next(stream)
    chat.add("Second")
    with pytest.raises(ChatTemplateError, match="changed"):
        list(stream)
    assert chat.messages == [{"role": "user", "content": "Second"}]


def test_a_chat_goes_on_when_the_models_context_is_full(tok):
    chat = tok.start_chat(tiny_model(tok, max_position_embeddings=96), system="Rules")
    for turn in range(8):
        chat.send(f"Turn {turn}", max_new_tokens=8)
    chat.send("Last")
    examples = chat.training_examples()
    assert max(len(example["input_ids"]) for example in examples) <= 96
    text = tok.decode(examples[-1]["input_ids"])
    assert "Rules" in text and "Last" in text and "Turn 0" not in text
    assert len(chat.messages) == 19


def test_a_stop_that_is_no_token_ends_the_reply():
    tok = tokenizer_for(
        "{% for m in messages %}{{ '\\n' if not loop.first }}{{ m.role | title }}: {{ m.content }}{% endfor %}"
        "{{ '\\nAssistant:' if add_generation_prompt }}"
    )
    chat = tok.start_chat(tiny_model(tok))
    options = [saying(encode(tok, " Hello.\nUser: I am made up.")) for _ in range(2)]
    assert chat.send("Hi", **options[0])["content"] == "Hello."
    assert "".join(chat.stream("Hi", **options[1])) == "Hello."
    assert "made" not in tok.decode(chat.training_example()["input_ids"])


def test_the_options_of_generate_apply(tok):
    net = tiny_model(tok)
    net.generation_config.eos_token_id = encode(tok, "!")
    chat, words = tok.start_chat(net), encode(tok, "a, b; c! d")
    assert chat.send("Hi", **saying(words))["content"] == "a, b; c"
    assert chat.send("Hi", **saying(words), eos_token_id=encode(tok, ";")[0])["content"] == "a, b"
    assert (chat.send("Hi", **saying(words), stop_strings=",")["content"], chat.finish_reason) == ("a,", "stop")
    assert chat.send("Hi", **saying(words), generation_config=GenerationConfig(max_new_tokens=1))["content"] == "a"
    assert chat.finish_reason == "length"
    chat.send("Hi", num_beams=2, max_new_tokens=3)
    chat.send("Hi", do_sample=True, temperature=0.7, max_new_tokens=3)
    chat.send("Hi", prompt_lookup_num_tokens=2, max_new_tokens=5)
    assert len(chat.messages) == 14


def test_a_model_that_lacks_the_templates_tokens(tok):
    net = tiny_model(tok)
    net.resize_token_embeddings(len(tok) - 3)
    with pytest.raises(ChatTemplateError, match="embeddings"):
        tok.start_chat(net).send("Hi")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"max_new_token": 5}, "max_new_token"),
        ({"max_new_tokens": 0}, "positive"),
        ({"num_return_sequences": 2, "do_sample": True}, "one reply"),
        ({"input_ids": [[1]]}, "itself"),
        ({"num_beams": 2}, "Beam search"),
    ],
)
def test_bad_options(tok, options, cause):
    chat = tok.start_chat(tiny_model(tok))
    with pytest.raises(ChatTemplateError, match=cause):
        list(chat.stream("Hi", **options))
    assert chat.messages == []


def test_a_copy_shares_the_model_and_goes_on_alike():
    chat = wrapped().start_chat(model())
    chat.send("Hi", max_new_tokens=2)
    branch = copy.deepcopy(chat)
    assert branch.model is chat.model and branch.tokenizer is chat.tokenizer
    assert branch.send("Go on", max_new_tokens=2) == chat.send("Go on", max_new_tokens=2)


def test_a_max_length_that_the_prompt_fills():
    with pytest.raises(ChatTemplateError, match="counts the prompt too"):
        wrapped().start_chat(model()).send("Hi", max_length=5)


@pytest.mark.parametrize("keep_history", [False, True])
def test_a_stop_that_may_stand_before_a_call_ends_only_an_answer(keep_history):
    tok = tokenizer_for(FORMATS["a call is a role"])
    chat = tok.start_chat(tiny_model(tok), tools=TOOLS, keep_history=keep_history)
    call = encode(tok, 'Wait.<|next|>\n\ntool use<|says|>\n{"name": "get_weather", "parameters": {}}<|next|>')
    answer, invented = encode(tok, "Sunny.<|next|>"), encode(tok, "\n\nuser<|says|>\nI am made up.")
    assert functions(chat.send("Hi", **saying(call + invented))) == [{"name": "get_weather", "arguments": {}}]
    assert "".join(chat.stream({"role": "tool", "content": "Result"}, **saying(answer + invented))) == "Sunny."
    assert learned(chat.training_example()) == call + answer
    assert tok.decode(chat.training_example()["input_ids"]).count("tool use") == 1
