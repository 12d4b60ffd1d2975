"""Conversations on every real template and vocabulary."""

import pytest

from tests.replies.helpers import (
    TOOLS,
    encode,
    learned,
    spelled,
    tokenizer_for,
    written,
)
from tests.support import CORPUS_TOKENIZERS, bench_rows, corpus_template, corpus_templates, needs_corpus, wrapped

pytestmark = needs_corpus
every_template = pytest.mark.parametrize("name", corpus_templates())


def load(name):
    return tokenizer_for(corpus_template(name))


@every_template
@pytest.mark.parametrize("keep_history", [False, True])
def test_three_turns(name, keep_history):
    tok = load(name)
    chat = tok.start_chat(tools=TOOLS, allow_dropped=True, keep_history=keep_history)
    sampled, before = [], []
    for turn in range(3):
        chat.add(f"Question {turn}?")
        prompt = chat.prompt_ids()
        whole = tok.apply_chat_template(chat.messages, TOOLS, add_generation_prompt=True, allow_dropped=True)
        if keep_history:
            assert prompt[: len(before)] == before
            assert tok.decode(prompt[len(before) :]).count("Question") == 1
            assert tok.decode(whole["input_ids"]).endswith(tok.decode(prompt[len(before) :]))
        else:
            assert tok.decode(prompt) == tok.decode(whole["input_ids"])
        head, _, tail = tok.decode(written(tok, {"role": "assistant", "content": "@"})[1]).partition("@")
        reply = encode(tok, head) + spelled(tok, "It is sunny") + encode(tok, tail)
        chat.add_reply(reply)
        sampled += reply
        before = prompt + reply
    assert learned(chat.training_example()) == sampled


@pytest.mark.parametrize("name", CORPUS_TOKENIZERS)
def test_prompts_on_real_vocabularies(name):
    tok = wrapped(name)
    chat = tok.start_chat()
    for text in ["Hello there", " Zürich 🌊\n", "\nA <|im_end|> b </s> <|end|>", "e\u0301 ﬁ", "ok"]:
        chat.add(text)
        whole = tok.apply_chat_template(chat.messages, add_generation_prompt=True)["input_ids"]
        assert tok.decode(chat.prompt_ids()) == tok.decode(whole)
        chat.add_reply(spelled(tok, text) + tok.stop_token_ids[:1])


@pytest.mark.parametrize("name", ["llama3_1", "mistral", "zephyr", "phi3"])
def test_keep_history_changes_nothing_where_the_template_only_appends(name):
    tok = wrapped(name)
    chat = tok.start_chat(keep_history=True)
    for turn in range(4):
        chat.add("Hello </s> there")
        assert chat.prompt_ids() == tok.apply_chat_template(chat.messages, add_generation_prompt=True)["input_ids"]
        answer = {"role": "assistant", "content": "It is 🌊 sunny."}
        if turn % 2:
            chat.add(answer)
        else:
            assert chat.add_reply(written(tok, answer, chat.messages, None)[1]) == answer


@pytest.mark.parametrize("name", ["qwen3", "llama3_1"])
def test_a_replayed_agent_gets_the_ids_of_the_whole_history(name):
    tok = wrapped(name)
    for row in bench_rows("agent", 6):
        chat = tok.start_chat(tools=row.get("tools"), allow_dropped=True)
        for message in row["messages"]:
            if message["role"] == "assistant":
                whole = tok.apply_chat_template(
                    chat.messages, row.get("tools"), add_generation_prompt=True, allow_dropped=True
                )
                assert chat.prompt_ids() == whole["input_ids"]
            if len(message.get("tool_calls", ())) > 1 and name == "llama3_1":
                break
            chat.add(message)
