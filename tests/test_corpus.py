"""Every real template, against transformers and against the promises."""

import copy
import json
import subprocess
import sys
from itertools import groupby

import pytest

from chat_templating import ChatTemplateError
from chat_templating.errors import DroppedInputError
from tests import chats
from tests.support import (
    CORPUS_SIZES,
    CORPUS_TOKENIZERS,
    SHARED,
    SMOL,
    bench_rows,
    built,
    corpus_template,
    corpus_templates,
    needs_corpus,
    reference,
    wrapped,
)

pytestmark = needs_corpus
TEMPLATES = corpus_templates()


def apply(tokenizer, chat, source, **options):
    extras = {name: chat.get(name) for name in ("tools", "documents")}
    # Some templates need a BOS, which not every tokenizer has.
    tokens = {} if tokenizer.bos_token else {"bos_token": ""}
    return tokenizer.apply_chat_template(chat["messages"], chat_template=source, **extras, **tokens, **options)


def reference_text(tokenizer, chat, source, **options):
    """transformers' text, or None where it fails or prints a Python object."""
    try:
        text = apply(tokenizer, chat, source, tokenize=False, **options)
    except Exception:
        return None
    return None if "{'port'" in text or "{'type': 'text'" in text else text


def learned_runs(tokenizer, encoded):
    runs = groupby(zip(encoded["input_ids"], encoded["assistant_masks"], strict=True), key=lambda pair: pair[1])
    return [tokenizer.decode([token_id for token_id, _ in run]) for learned, run in runs if learned]


def test_the_corpus_is_there():
    assert len(TEMPLATES) >= CORPUS_SIZES["templates"]


@pytest.mark.parametrize("file", ["cases.json", "requests.json", "replies.json", "rows.json"])
def test_known_faults(file):
    command = [sys.executable, SHARED / "cases" / "run_cases.py", SHARED / "cases" / file]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout.endswith(" 0 failed\n"), done.stdout + done.stderr


@pytest.mark.parametrize("name", [*CORPUS_TOKENIZERS, SMOL])
def test_same_text_and_ids_where_transformers_is_right(name):
    compared = 0
    for template in TEMPLATES:
        source = corpus_template(template)
        for shape, chat in chats.STANDARD.items():
            for prompt in (False, True):
                text = reference_text(reference(name), chat, source, add_generation_prompt=prompt)
                if text is None or not chats.is_whole(text, chat):
                    continue
                where = (template, shape, prompt)
                assert apply(wrapped(name), chat, source, add_generation_prompt=prompt, tokenize=False) == text, where
                ids = apply(wrapped(name), chat, source, add_generation_prompt=prompt)["input_ids"]
                assert ids == reference(name).encode(text, add_special_tokens=False), where
                compared += 1
    assert compared > 1000


@pytest.mark.parametrize("template", TEMPLATES)
def test_all_input_arrives_or_the_error_says_what_does_not(template):
    for shape, chat in (chats.STANDARD | chats.UNUSUAL).items():
        before = copy.deepcopy(chat)
        for options in ({"tokenize": False}, {"return_labels": True}):
            try:
                result = apply(built(), chat, corpus_template(template), **options)
            except DroppedInputError as error:
                assert any(word in str(error) for word in ("messages[", "tools[", "documents[")), shape
                text = apply(built(), chat, corpus_template(template), tokenize=False, allow_dropped=True)
                assert not chats.is_whole(text, chat), (shape, error)
            except ChatTemplateError as error:
                assert "messages[" in str(error), shape
            else:
                text = result if isinstance(result, str) else built().decode(result["input_ids"])
                assert chats.is_whole(text, chat), (shape, text)
                assert not any(junk in text for junk in ("'text':", '"type": "text"', '\\"port', "{'high'")), shape
        assert chat == before


@pytest.mark.parametrize("name", ["qwen3", "llama3_1", "phi3"])
def test_real_chats_that_transformers_renders_whole(name):
    for file in ("chat", "zh", "tools", "agent", "reasoning"):
        for row in bench_rows(file, 60):
            text = reference_text(reference(name), row, None)
            said = [message["content"].strip() for message in row["messages"]]
            said += [row["messages"][-1].get("reasoning_content", "").strip()]
            said += [call["function"]["name"] for m in row["messages"] for call in m.get("tool_calls", ())]
            said += [tool["function"]["name"] for tool in row.get("tools", ())]
            # A result that is JSON must stand as it is.
            quoted = [json.dumps(piece, ensure_ascii=False)[1:-1] if piece[:1] not in "{[" else piece for piece in said]
            if text and all(piece in text or other in text for piece, other in zip(said, quoted, strict=True)):
                expected = reference(name).encode(text, add_special_tokens=False)
                assert apply(wrapped(name), row, None)["input_ids"] == expected
                assert apply(wrapped(name), row, None, return_labels=True, train_on="last")["input_ids"] == expected


@pytest.mark.parametrize("name", ["qwen3", "mistral"])
@pytest.mark.parametrize("template", TEMPLATES)
def test_replies_are_learned_and_nothing_else(template, name):
    checked = 0
    for shape, chat in (chats.STANDARD | chats.UNUSUAL).items():
        try:
            options = {"return_assistant_tokens_mask": True, "rearrange": shape != "text beside a call"}
            encoded = apply(wrapped(name), chat, corpus_template(template), **options)
        except ChatTemplateError:
            continue
        assert encoded["input_ids"] == apply(wrapped(name), chat, corpus_template(template))["input_ids"]
        learned = "\0".join(learned_runs(wrapped(name), encoded))
        for message in chat["messages"]:
            for text in chats.texts_of(message):
                assert (text in learned) == (message["role"] in ("assistant", "gpt")), (shape, text, learned)
        checked += 1
    assert checked >= 3


@pytest.mark.parametrize("template", TEMPLATES)
def test_a_prefill_ends_the_prompt_verbatim(template):
    for text in ("Bow", "", "```python\n", " a ", "<", "<think>\nFirst,"):
        prompt = chats.render(
            corpus_template(template), [chats.ASK, chats.assistant(text)], continue_final_message=True
        )
        assert prompt.endswith(text)
        assert "Name a knot." in prompt
        if "<think>" in text:
            assert prompt.partition("Name a knot.")[2].count("<think>") == 1
