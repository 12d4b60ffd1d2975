import copy

import pytest
from datasets import Dataset
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM
from trl import SFTConfig, SFTTrainer

from chat_templating.errors import ChatTemplateError
from chat_templating.template import ChatTemplate
from chat_templating.training import masks_for_trl
from tests.support import needs_corpus, reference, wrapped
from tests.training.support import assistant, learned, target, user

CHAT = [user("One?"), assistant("Un."), user("Two?"), assistant("Deux.")]


@pytest.fixture
def make_trainer(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)

    def make(tok, chat=CHAT):
        sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
        model = LlamaForCausalLM(LlamaConfig(vocab_size=len(tok), **sizes))
        config = SFTConfig(str(tmp_path), assistant_only_loss=True, use_cpu=True, bf16=False)
        return SFTTrainer(model, config, train_dataset=Dataset.from_list([{"messages": chat}]), processing_class=tok)

    return make


def test_assistant_only_loss_on_a_template_without_tags(make_trainer, tmp_path):
    tok = copy.deepcopy(wrapped())
    with masks_for_trl(tok):
        trainer = make_trainer(tok)
    [row] = trainer.train_dataset
    assert row["input_ids"] == reference().apply_chat_template(CHAT)["input_ids"]
    assert learned(tok, row["labels"]) == ["Un.<|im_end|>", "Deux.<|im_end|>"]
    trainer.save_model(str(tmp_path))
    assert AutoTokenizer.from_pretrained(tmp_path).chat_template == reference().chat_template


def test_trl_refuses_an_unknown_template_outside_the_block(make_trainer):
    tok = copy.deepcopy(wrapped())
    tok.chat_template += "{# ours #}"
    with pytest.raises(ValueError, match="not training-compatible"):
        make_trainer(tok)


@needs_corpus
def test_trl_does_not_swap_in_its_own_template(make_trainer):
    tok = copy.deepcopy(wrapped("qwen3"))
    with masks_for_trl(tok):
        trainer = make_trainer(tok)
    assert trainer.train_dataset[0]["input_ids"] == reference("qwen3").apply_chat_template(CHAT)["input_ids"]


@needs_corpus
@pytest.mark.parametrize(
    ("name", "reply", "expected"),
    [
        ("glm4moe", assistant("Un."), "\n<think></think>\nUn.<|user|>"),
        ("deepseek_r1_distill", assistant("Un.", reasoning_content="R"), "R\n</think>\n\nUn.<｜end▁of▁sentence｜>"),
    ],
)
def test_the_last_reply_is_whole_inside_the_block(make_trainer, name, reply, expected):
    tok = copy.deepcopy(target(name))
    with masks_for_trl(tok):
        [row] = make_trainer(tok, [CHAT[0], reply]).train_dataset
    assert learned(tok, row["labels"]) == [expected]
    assert not tok.completes_replies


@needs_corpus
@pytest.mark.parametrize("first", [assistant("Un.", reasoning_content="R"), assistant("<think>R</think>Un.")])
def test_reasoning_that_the_template_strips_is_an_error(make_trainer, first):
    tok = copy.copy(wrapped("qwen3"))
    with pytest.raises(ChatTemplateError, match="leaves out the reasoning"), masks_for_trl(tok):
        make_trainer(tok, [CHAT[0], first, *CHAT[2:]])


@pytest.mark.parametrize("source", ["\na\n", "  {% if true %}a{% endif %}", " a", "{{- 'a' }}", "\r\n{# c #}\na"])
def test_the_comment_changes_no_text(source):
    tok = copy.copy(wrapped())
    tok.chat_template = {"default": source}
    with masks_for_trl(tok):
        assert ChatTemplate(tok.chat_template["default"]).render_raw() == ChatTemplate(source).render_raw()
    assert tok.chat_template == {"default": source}


def test_a_plain_tokenizer_is_refused():
    with pytest.raises(ChatTemplateError, match="wrap"), masks_for_trl(reference()):
        pass
