"""transformers' response templates: one that a checkpoint ships, and the one that we export."""

import json

import pytest

from chat_templating import AutoChatTokenizer, ChatTemplateError, storage, wrap
from chat_templating.replies import export_response_template
from tests.replies.formats import FORMATS
from tests.replies.helpers import (
    HARD_ARGUMENTS,
    TOOLS,
    calling,
    completed,
    functions,
    streamed,
    template,
    tokenizer_for,
    written_text,
)
from tests.support import corpus_template, needs_corpus

chat_parsing = pytest.importorskip("transformers.utils.chat_parsing")
SHIPPED = {
    "start_anchor": "<|im_start|>assistant\n",
    "defaults": {"role": "assistant"},
    "fields": {
        "thinking": {"open": "<think>", "close": "</think>"},
        "content": {"close": "<|im_end|>"},
        "tool_calls": {
            "open": "<tool_call>",
            "close": "</tool_call>",
            "content": "json",
            "repeats": True,
            "transform": {"type": "function", "function": "{content}"},
        },
    },
}
CALL = '<tool_call>{"name": "get_weather", "arguments": {"count": 1}}</tool_call>'


def shipping(source):
    tok = wrap(tokenizer_for(source))
    tok.response_template = SHIPPED
    return tok


def test_a_shipped_or_given_response_template_comes_first():
    reply, expected = "<think>Hm.</think>Hi", {"role": "assistant", "thinking": "Hm.", "content": "Hi"}
    assert tokenizer_for(template()).parse_response(reply, SHIPPED, prefix="") == expected
    assert shipping(template()).parse_response(reply, prefix="") == expected
    assert isinstance(shipping(template()).get_response_parser(prefix=""), chat_parsing.ResponseParser)


@pytest.mark.parametrize("source", [template(), template(call="")], ids=["writes calls", "writes none"])
def test_a_stream_reads_what_only_the_shipped_template_knows(source):
    stream, deltas = streamed(shipping(source), "", f"<think>Hm.</think>Hi{CALL}<|im_end|>")
    assert (deltas["reasoning_content"], deltas["content"]) == ("Hm.", "Hi")
    assert completed(deltas["calls"]) == functions(stream.message) == functions(calling({"count": 1}))
    for broken in (CALL[:30], CALL.removesuffix("</tool_call>"), CALL.replace("1", "?") + "<|im_end|>"):
        message = streamed(shipping(source), "", "Hi" + broken)[0].message
        text = broken.removesuffix("<|im_end|>")
        assert (functions(message), message["content"]) == ([], "Hi" + text)
        assert message["invalid_tool_calls"][0]["text"] == text


def check_export(tok):
    exported = json.loads(json.dumps(export_response_template(tok)))
    # vLLM refuses any other field.
    assert exported["fields"].keys() <= {"content", "reasoning_content", "tool_calls"}
    for message in ({"role": "assistant", "content": "Sunny."}, calling(HARD_ARGUMENTS)):
        prompt, reply = written_text(tok, message | {"reasoning_content": "Hm."})
        parsed = chat_parsing.parse_response(reply, exported, prefix=prompt, tools=TOOLS)
        assert (functions(parsed), parsed.get("content", "")) == (functions(message), message["content"])
        assert parsed.get("reasoning_content") == ("Hm." if "Hm." in reply else None)


@pytest.mark.parametrize(
    "style", ["json", "tagged", "python", "list", "id between", "typed tags", "own quotes", "each part a turn"]
)
def test_transformers_reads_replies_with_the_exported_template(style):
    check_export(tokenizer_for(FORMATS[style]))


@needs_corpus
@pytest.mark.parametrize("name", ["qwen3", "qwen3_coder", "llama3_1", "glm4moe", "gptoss", "mistral_nemo"])
def test_real_templates_are_exported(name):
    check_export(tokenizer_for(corpus_template(name)))


@pytest.mark.parametrize(
    ("style", "cause"), [("tags in tags", "tags within tags"), ("arguments as text", "does not read .* back")]
)
def test_what_cannot_be_expressed_is_named(style, cause):
    with pytest.raises(ChatTemplateError, match=cause):
        export_response_template(tokenizer_for(FORMATS[style]))


def test_a_stored_export_does_not_replace_our_stricter_parser(tmp_path):
    tok = tokenizer_for(template())
    tok.save_pretrained(tmp_path)
    storage.save_chat_template(wrap(tok), tmp_path, response_template=export_response_template(tok))
    loaded = AutoChatTokenizer.from_pretrained(tmp_path)
    assert loaded.response_template == export_response_template(tok)
    assert "invalid_tool_calls" in loaded.parse_response(CALL[:30], prefix="")
