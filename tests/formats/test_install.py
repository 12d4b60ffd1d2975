import pytest
import torch
from transformers import AutoModelForCausalLM, GenerationConfig, LlamaConfig

from chat_templating import AutoChatTokenizer, ChatTemplateError
from chat_templating.formats import FORMAT_NAMES, get_format
from tests.storage.checkpoints import CHAT, ids, make_checkpoint, plain
from tests.support import SMOL, needs_corpus, tokenizer_source


@pytest.fixture
def tok(tmp_path):
    return AutoChatTokenizer.from_pretrained(make_checkpoint(tmp_path / "base"))


def tiny_model(tok, spare_rows=0):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = LlamaConfig(vocab_size=len(tok) + spare_rows, eos_token_id=tok.eos_token_id, **sizes)
    return AutoModelForCausalLM.from_config(config)


def state(tok, model):
    weights = {name: tensor.tolist() for name, tensor in model.state_dict().items()}
    settings = model.config.to_dict(), model.generation_config.to_dict()
    return tok.backend_tokenizer.to_str(), tok.special_tokens_map, tok.chat_template, weights, settings


@pytest.mark.parametrize("name", FORMAT_NAMES)
def test_a_base_model_becomes_ready_for_training(tok, tmp_path, name):
    model, entry = tiny_model(tok), get_format(name)
    rows = model.get_input_embeddings().weight.detach().clone()
    tok.use_format(name, model)
    assert all(len(tok.encode(token, add_special_tokens=False)) == 1 for token in entry.control_tokens)
    assert model.get_input_embeddings().num_embeddings == model.get_output_embeddings().out_features == len(tok)
    assert torch.equal(model.get_input_embeddings().weight[: len(rows)], rows)
    assert tok.pad_token_id not in (None, *tok.stop_token_ids)

    labels = tok.apply_chat_template(CHAT[:2], return_labels=True)["labels"]
    stop = [label for label in labels if label != -100][-1]
    assert tok.convert_ids_to_tokens(stop) == (entry.end_of_turn or "</s>")

    tok.save_pretrained(tmp_path)
    model.save_pretrained(tmp_path)
    generation, reloaded = GenerationConfig.from_pretrained(tmp_path), plain(tmp_path)
    assert set(generation.eos_token_id) >= {stop, *tok.stop_token_ids}
    assert generation.pad_token_id == reloaded.pad_token_id == tok.pad_token_id
    assert (reloaded.chat_template, ids(reloaded), reloaded.eos_token) == (entry.source, ids(tok), tok.eos_token)


@pytest.mark.parametrize("name", FORMAT_NAMES)
def test_a_second_call_changes_nothing(tok, name):
    model = tiny_model(tok)
    tok.use_format(name, model)
    once = state(tok, model)
    tok.use_format(name, model)
    assert state(tok, model) == once


def test_the_model_can_follow_later(tok):
    model = tiny_model(tok)
    tok.use_format("chatml")
    tok.use_format("chatml", model=model)
    assert (model.config.vocab_size, model.config.eos_token_id) == (len(tok), tok.convert_tokens_to_ids("<|im_end|>"))


def test_a_new_stop_token_starts_as_the_old_eos(tok):
    model, old_eos = tiny_model(tok), tok.eos_token_id
    tok.use_format("chatml", model)
    for layer in (model.get_input_embeddings(), model.get_output_embeddings()):
        assert torch.equal(layer.weight[tok.eos_token_id], layer.weight[old_eos])


def test_spare_embedding_rows_stay(tok):
    model = tiny_model(tok, spare_rows=63)
    tok.use_format("chatml", model)
    assert model.get_input_embeddings().num_embeddings == 320


def test_a_tokenizer_without_eos_gets_one(tmp_path):
    tok = AutoChatTokenizer.from_pretrained(make_checkpoint(tmp_path, eos_token=None))
    tok.use_format("zephyr")
    assert tok.apply_chat_template(CHAT)["input_ids"][-2] == tok.eos_token_id


def test_bad_arguments_change_nothing(tok):
    with pytest.raises(ChatTemplateError, match="no built-in format 'chatmll'"):
        tok.use_format("chatmll")
    with pytest.raises(ChatTemplateError, match="a loaded transformers model, not a str"):
        tok.use_format("chatml", model="distilgpt2")
    assert (len(tok), tok.chat_template) == (257, None)


@pytest.mark.parametrize("source", [SMOL, *(pytest.param(name, marks=needs_corpus) for name in ("mistral", "phi3"))])
def test_real_tokenizers_round_trip(tmp_path, source):
    tok = AutoChatTokenizer.from_pretrained(tokenizer_source(source))
    text_ids = tok("Plain text")["input_ids"]
    tok.use_format("chatml")
    tok.save_pretrained(tmp_path)
    reloaded = plain(tmp_path)
    assert ids(reloaded) == ids(tok)
    assert reloaded("Plain text")["input_ids"] == tok("Plain text")["input_ids"] == text_ids
    assert "im_" not in reloaded.decode(ids(tok), skip_special_tokens=True)
