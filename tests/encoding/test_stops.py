import json
import pickle
import shutil

import pytest
from huggingface_hub import constants

from chat_templating import AutoChatTokenizer, ChatTemplateError, wrap
from chat_templating.template import ChatTemplate
from chat_templating.template.profile.stops import stop_texts
from tests.storage.checkpoints import make_checkpoint, plain
from tests.storage.loopback_hub import hub
from tests.support import corpus_template, needs_corpus, wrapped

__all__ = ["hub"]

TOKENS = ("<|turn|>", "<|done|>", "<|wait|>", "<|also|>", "<|on|>")
DONE, WAIT, ALSO = 258, 259, 260


def template(end="'<|done|>'", before=""):
    """`end` is the expression that ends a reply."""
    return (
        "{% for m in messages %}" + before + "<|turn|>{{ m.role }}\n{{ m.content }}"
        "{% for call in m.tool_calls or [] %}{{ call.function | tojson }}{% endfor %}"
        "{{ (" + end + ") if m.role == 'assistant' else '<|done|>' }}{% endfor %}"
        "{% if add_generation_prompt %}<|turn|>assistant\n{% endif %}"
    )


def stops_of(source):
    compiled = ChatTemplate(source)
    return stop_texts(compiled.program, compiled.profile, {"eos_token": "</s>"})


def checkpoint(folder, files=None, chat_template=None):
    return make_checkpoint(folder, files, TOKENS, chat_template=chat_template or template())


def generation(*ids):
    return {"generation_config.json": {"eos_token_id": list(ids)}}


@pytest.mark.parametrize(
    "condition",
    [
        "m.tool_calls",
        "m.tool_calls and built_in is defined",
        "m.tool_calls and m.tool_calls[0].function.name in built_in | default([])",
        "m.tool_calls and tools and agent",
        "first and second",
        "not plain | default(true)",
        "mode == 'step-by-step'",
        "documents",
        "loop.previtem.role == 'tool'",
    ],
)
def test_a_stop_in_any_branch_is_found(condition):
    assert stops_of(template(f"'<|wait|>' if {condition} else '<|done|>'")) == ["<|done|>", "<|wait|>"]


def test_a_marker_after_which_the_reply_goes_on_is_no_stop():
    reasoning = "{% if m.thinking %}<|turn|>thought\n{{ m.thinking }}<|on|>{% endif %}"
    assert stops_of(template("'<|done|>' if loop.last else '<|on|>'", reasoning)) == ["<|done|>"]


def test_a_printed_variable_is_no_stop():
    assert stops_of(template("ending | default('<|done|>')")) == ["<|done|>"]


@needs_corpus
def test_real_templates():
    assert stops_of(corpus_template("gptoss")) == ["<|return|>", "<|call|>"]
    assert stops_of(corpus_template("glm4moe")) == ["<|user|>", "<|observation|>"]
    llama = wrapped("llama3_1")
    assert llama.convert_ids_to_tokens(llama.stop_token_ids) == ["<|eot_id|>", "<|eom_id|>"]


def test_named_templates_add_their_stops(tmp_path):
    tok = AutoChatTokenizer.from_pretrained(checkpoint(tmp_path))
    assert tok.stop_token_ids == [DONE, tok.eos_token_id]
    tok.chat_template = {"default": template(), "tool_use": template("'<|wait|>'"), "broken": "{% if"}
    assert tok.stop_token_ids == [DONE, tok.eos_token_id, WAIT]


@pytest.mark.parametrize(
    ("files", "own"),
    [
        (generation(DONE, ALSO) | {"config.json": {"eos_token_id": WAIT}}, [ALSO]),
        ({"generation_config.json": {"do_sample": True}, "config.json": {"eos_token_id": WAIT}}, [WAIT]),
        ({"config.json": {"text_config": {"eos_token_id": [WAIT, ALSO]}}}, [WAIT, ALSO]),
        (generation(-1), []),
    ],
)
def test_the_checkpoints_own_ids_are_included(tmp_path, files, own):
    assert AutoChatTokenizer.from_pretrained(checkpoint(tmp_path, files)).stop_token_ids[2:] == own


@pytest.mark.parametrize("load", [AutoChatTokenizer.from_pretrained, lambda *a, **k: wrap(plain(*a, **k))])
def test_they_outlive_the_folder_and_follow_a_copy(tmp_path, load):
    checkpoint(tmp_path / "model" / "inner", generation(ALSO))
    tok = load(tmp_path / "model", subfolder="inner")
    shutil.rmtree(tmp_path / "model")
    tok.save_pretrained(tmp_path / "saved")
    for copy in (tok, pickle.loads(pickle.dumps(tok)), wrap(tok), load(tmp_path / "saved")):
        assert copy.stop_token_ids[2:] == [ALSO]
    # A model that is saved beside the tokenizer decides.
    (tmp_path / "saved" / "generation_config.json").write_text(json.dumps({"eos_token_id": WAIT}))
    assert load(tmp_path / "saved").stop_token_ids[2:] == [WAIT]


def test_a_new_format_keeps_the_stop_that_the_model_knows(tmp_path):
    tok = AutoChatTokenizer.from_pretrained(checkpoint(tmp_path / "base", generation(256)))
    tok.use_format("chatml")
    tok.save_pretrained(tmp_path / "saved")
    for copy in (tok, AutoChatTokenizer.from_pretrained(tmp_path / "saved")):
        assert copy.convert_ids_to_tokens(copy.stop_token_ids) == ["<|im_end|>", "</s>"]


@pytest.mark.parametrize("content", ['{"eos_token_id": ', '{"eos_token_id": "</s>"}'])
def test_a_damaged_config_is_named_when_the_ids_are_needed(tmp_path, content):
    tok = AutoChatTokenizer.from_pretrained(checkpoint(tmp_path, {"generation_config.json": content}))
    with pytest.raises(ChatTemplateError, match=r"generation_config\.json"):
        _ = tok.stop_token_ids


@pytest.mark.parametrize("load", [AutoChatTokenizer.from_pretrained, lambda *a, **k: wrap(plain(*a, **k))])
def test_a_hub_repo_at_a_revision_and_in_a_subfolder_also_offline(hub, tmp_path, monkeypatch, load):
    checkpoint(tmp_path / "repo" / "inner", generation(WAIT))
    hub.add("owner/model", tmp_path / "repo")
    newer = {"inner/generation_config.json": json.dumps({"eos_token_id": ALSO}).encode()}
    hub.repos["owner/model"].commit(newer, ref="next")
    assert load("owner/model", revision="next", subfolder="inner").stop_token_ids[2:] == [ALSO]
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    try:
        plain("owner/model", revision="next", subfolder="inner")
    except OSError:
        pytest.skip("this transformers cannot load a tokenizer from a subfolder offline")
    assert load("owner/model", revision="next", subfolder="inner").stop_token_ids[2:] == [ALSO]
