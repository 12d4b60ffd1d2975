import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jinja2 import TemplateError
from transformers.utils.chat_template_utils import render_jinja_template

from chat_templating import ChatTemplate, ChatTemplateError
from chat_templating.formats import FORMAT_NAMES, get_format
from tests.support import corpus_template, needs_corpus

TOKENS = {"bos_token": "<s>", "eos_token": "</s>"}
SYSTEM = {"role": "system", "content": "Be brief."}
CHAT = [
    {"role": "user", "content": "Hi"},
    {"role": "assistant", "content": "Hello"},
    {"role": "user", "content": "Bye"},
]
PROMPTS = {
    "chatml": "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\nHi<|im_end|>\n"
    "<|im_start|>assistant\nHello<|im_end|>\n<|im_start|>user\nBye<|im_end|>\n<|im_start|>assistant\n",
    "instant_messaging": "System: Be brief.\nUser: Hi\nBot: Hello</s>\nUser: Bye\nBot:",
    "tagged": "[SYS] Be brief. [/SYS]\n[USER] Hi [/USER]\n[ASST] Hello [/ASST]\n[USER] Bye [/USER]\n[ASST]",
    "mistral": "<s> [INST] Be brief.\n\nHi [/INST] Hello</s> [INST] Bye [/INST]",
    "zephyr": "<|system|>\nBe brief.</s>\n<|user|>\nHi</s>\n<|assistant|>\nHello</s>\n"
    "<|user|>\nBye</s>\n<|assistant|>\n",
    "llama2": "<s>[INST] <<SYS>>\nBe brief.\n<</SYS>>\n\nHi [/INST] Hello </s><s>[INST] Bye [/INST]",
    "llama3": "<s><|start_header_id|>system<|end_header_id|>\n\nBe brief.<|eot_id|>"
    "<|start_header_id|>user<|end_header_id|>\n\nHi<|eot_id|><|start_header_id|>assistant<|end_header_id|>\n\n"
    "Hello<|eot_id|><|start_header_id|>user<|end_header_id|>\n\nBye<|eot_id|>"
    "<|start_header_id|>assistant<|end_header_id|>\n\n",
    "gemma": "<s><start_of_turn>user\nBe brief.\n\nHi<end_of_turn>\n<start_of_turn>model\nHello<end_of_turn>\n"
    "<start_of_turn>user\nBye<end_of_turn>\n<start_of_turn>model\n",
    "phi3": "<|system|>\nBe brief.<|end|>\n<|user|>\nHi<|end|>\n<|assistant|>\nHello<|end|>\n"
    "<|user|>\nBye<|end|>\n<|assistant|>\n",
    "vicuna": "Be brief. USER: Hi ASSISTANT: Hello</s> USER: Bye ASSISTANT:",
    "alpaca": "<s>Be brief.\n\n### Instruction:\nHi\n\n### Response:\nHello</s>\n\n"
    "### Instruction:\nBye\n\n### Response:\n",
}
TOOLS = [{"type": "function", "function": {"name": "add", "parameters": {"type": "object", "properties": {}}}}]
CALLS = [{"type": "function", "function": {"name": "add", "arguments": {"a": number}}} for number in (1, 2)]
TOOL_CHAT = [
    SYSTEM,
    CHAT[0],
    {"role": "assistant", "content": "", "tool_calls": CALLS},
    {"role": "tool", "content": "one"},
    {"role": "tool", "content": "two"},
    {"role": "assistant", "content": "Again.", "tool_calls": CALLS[:1]},
]


def by_transformers(source, messages, **options):
    return render_jinja_template([messages], chat_template=source, **TOKENS | options)[0][0]


@pytest.mark.parametrize("name", FORMAT_NAMES)
def test_each_format_writes_its_prompt(name):
    entry, messages = get_format(name), [SYSTEM, *CHAT]
    assert ChatTemplate(entry.source).render(messages, add_generation_prompt=True, **TOKENS) == PROMPTS[name]
    assert by_transformers(entry.source, messages, add_generation_prompt=True) == PROMPTS[name]
    assert all(token in PROMPTS[name] for token in entry.control_tokens)


@pytest.mark.parametrize("name", FORMAT_NAMES)
def test_a_training_text_starts_with_the_prompt_and_holds_the_stop(name):
    entry = get_format(name)
    prompt = by_transformers(entry.source, CHAT[:1], add_generation_prompt=True)
    whole = by_transformers(entry.source, CHAT[:2])
    assert whole.startswith(prompt)
    assert re.match(rf" ?Hello ?{re.escape(entry.end_of_turn or '</s>')}", whole.removeprefix(prompt))


@pytest.mark.parametrize("name", FORMAT_NAMES)
def test_no_role_is_dropped_silently_even_by_transformers(name):
    try:
        assert "Aside" in by_transformers(get_format(name).source, [*CHAT, {"role": "narrator", "content": "Aside"}])
    except TemplateError as error:
        assert re.search("no role|alternate", str(error))


@needs_corpus
@pytest.mark.parametrize(
    ("name", "vendor", "system"),
    [
        ("chatml", "hermes2_pro", "optional"),
        ("chatml", "qwen2_5", "always"),
        ("mistral", "mistral_7b_instruct_v0_2", "optional"),
        ("zephyr", "zephyr", "optional"),
        ("llama2", "llama2_chat", "optional"),
        ("llama3", "llama3", "optional"),
        ("gemma", "gemma", "never"),
        ("gemma", "gemma3", "optional"),
        ("phi3", "phi3", "optional"),
        ("vicuna", "vicuna", "optional"),
        ("alpaca", "alpaca", "optional"),
    ],
)
@settings(max_examples=40)
@given(
    texts=st.lists(st.text(" \n\taé<{", max_size=6), min_size=2, max_size=6),
    flags=st.tuples(st.booleans(), st.booleans()),
)
def test_plain_chats_match_the_vendors_template(name, vendor, system, texts, flags):
    source = corpus_template(vendor)
    if name == "alpaca":
        source = "".join(line.strip() for line in source.splitlines())
    messages = [{"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(texts[1:])]
    if system == "always" or (system == "optional" and flags[0]):
        messages.insert(0, {"role": "system", "content": texts[0]})
    # ChatML has no BOS, though some vendors put one before it.
    options = {"add_generation_prompt": flags[1], **TOKENS} | ({"bos_token": ""} if name == "chatml" else {})
    assert by_transformers(get_format(name).source, messages, **options) == by_transformers(source, messages, **options)


def test_chatml_lists_tools_and_writes_calls_and_results():
    source = get_format("chatml").source
    text = ChatTemplate(source).render(TOOL_CHAT, tools=TOOLS)
    assert text == by_transformers(source, TOOL_CHAT, tools=TOOLS)
    assert text.startswith("<|im_start|>system\nBe brief.\n\n")
    assert f"<tools>\n{json.dumps(TOOLS[0])}\n</tools>" in text
    call = '<tool_call>\n{{"name": "add", "arguments": {{"a": {}}}}}\n</tool_call>'.format
    assert text.endswith(
        f"<|im_start|>assistant\n{call(1)}\n{call(2)}<|im_end|>\n"
        "<|im_start|>user\n<tool_response>\none\n</tool_response>\n<tool_response>\ntwo\n</tool_response><|im_end|>\n"
        f"<|im_start|>assistant\nAgain.\n{call(1)}<|im_end|>\n"
    )


@needs_corpus
def test_chatml_tool_turns_match_qwens():
    assert by_transformers(get_format("chatml").source, TOOL_CHAT) == by_transformers(
        corpus_template("qwen2_5"), TOOL_CHAT
    )


def test_names():
    assert get_format("Instant-Messaging").name == "instant_messaging"
    with pytest.raises(ChatTemplateError, match="Choose from: chatml, "):
        get_format("../errors")
