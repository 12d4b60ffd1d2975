import itertools
import json
import shutil
import subprocess
import sys

import pytest

from chat_templating.errors import ChatTemplateError
from chat_templating.formats import get_format
from chat_templating.storage import read_templates, resolve_commit
from tests.storage.checkpoints import NEW, OLD, TOOL_USE, make_checkpoint, plain, template, write
from tests.support import CORPUS, CORPUS_TOKENIZERS, SMOL, needs_corpus, reference, tokenizer_source

NAMED = [{"name": "default", "template": OLD}, {"name": "rag", "template": template("rag")}]
CORPUS_CONFIGS = sorted(path.name for path in (CORPUS / "configs").glob("*"))


def by_name(value):
    return {"default": value} if isinstance(value, str) else value or {}


@pytest.mark.parametrize(
    ("in_config", "in_file", "named_file"), list(itertools.product([None, OLD, NAMED], [None, NEW], [None, TOOL_USE]))
)
def test_precedence_is_that_of_transformers(tmp_path, in_config, in_file, named_file):
    files = {"chat_template.jinja": in_file, "additional_chat_templates/tool_use.jinja": named_file}
    make_checkpoint(tmp_path, {name: text for name, text in files.items() if text}, chat_template=in_config)
    stored = read_templates(tmp_path)
    assert stored.templates == by_name(plain(tmp_path).chat_template)
    assert len(stored.disagreements) == bool(in_config and (in_file or named_file))


@pytest.mark.parametrize("file", ["chat_template.json", "processor_config.json"])
def test_a_processors_copy_comes_last(tmp_path, file):
    assert read_templates(make_checkpoint(tmp_path, {file: {"chat_template": NEW}})).templates == {"default": NEW}
    stored = read_templates(make_checkpoint(tmp_path, chat_template=OLD))
    assert stored.templates == {"default": OLD}
    assert f"tokenizer_config.json and {file} hold different templates" in stored.disagreements[0]


def test_a_disagreement_names_the_templates(tmp_path):
    make_checkpoint(tmp_path, {"chat_template.jinja": OLD}, chat_template=NAMED)
    assert "different templates (rag). We use chat_template.jinja" in read_templates(tmp_path).disagreements[0]


def test_a_final_newline_is_no_disagreement(tmp_path):
    make_checkpoint(tmp_path, {"chat_template.jinja": OLD + "\n"}, chat_template=OLD)
    assert read_templates(tmp_path).disagreements == []


def test_byte_order_marks_and_windows_line_ends_change_nothing(tmp_path):
    files = {"chat_template.jinja": OLD, "chat_template.json": {"chat_template": "\ufeff" + OLD.replace("\n", "\r\n")}}
    clean = read_templates(make_checkpoint(tmp_path, files, chat_template=OLD))
    for path in tmp_path.iterdir():
        write(path, "\ufeff" + path.read_text(encoding="utf-8").replace("\n", "\r\n"))
    assert read_templates(tmp_path) == clean
    assert clean.disagreements == []
    for file in ("chat_template.jinja", "chat_template.json", "tokenizer_config.json"):
        assert read_templates(tmp_path / file).templates == {"default": OLD}


@needs_corpus
@pytest.mark.parametrize("name", CORPUS_CONFIGS)
def test_corpus_configs_read_as_in_transformers(tmp_path, name):
    from transformers import PreTrainedTokenizerFast

    shutil.copytree(CORPUS / "configs" / name, make_checkpoint(tmp_path), dirs_exist_ok=True)
    tok, stored = PreTrainedTokenizerFast.from_pretrained(tmp_path), read_templates(CORPUS / "configs" / name)
    assert stored.templates == by_name(tok.chat_template)
    assert stored.special_tokens == tok.special_tokens_map
    assert stored.disagreements == []


@pytest.mark.parametrize("name", [SMOL, *(pytest.param(name, marks=needs_corpus) for name in CORPUS_TOKENIZERS)])
def test_special_tokens_of_real_tokenizers(name):
    assert read_templates(tokenizer_source(name)).special_tokens == reference(name).special_tokens_map


@pytest.mark.parametrize("config", [{}, {"added_tokens_decoder": {}}, {"extra_special_tokens": {"image_token": "<i>"}}])
def test_the_older_token_map_counts_where_transformers_reads_it(tmp_path, config):
    token_map = {"eos_token": {"content": "<end>"}, "bos_token": "<s>"}
    make_checkpoint(tmp_path, {"special_tokens_map.json": token_map}, add_bos_token=False, pad_token=None, **config)
    assert read_templates(tmp_path).special_tokens == plain(tmp_path).special_tokens_map


def test_built_in_names_yield_to_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert read_templates("Llama-3").templates == {"default": get_format("llama3").source}
    make_checkpoint(tmp_path / "llama3", chat_template=OLD)
    assert read_templates("llama3").templates == {"default": OLD}
    assert read_templates("format:llama3").templates == {"default": get_format("llama3").source}
    assert resolve_commit("llama3") is resolve_commit("chatml") is None


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"chat_template": ', "tokenizer_config.json is not valid JSON.*line 1"),
        (b"[]", "must hold a JSON object"),
        (b'{"chat_template": 3}', "must be a string, or a list"),
        (b'{"chat_template": [{"name": "default"}]}', "must be a string, or a list"),
        (b'{"chat_template": [{"name": [], "template": ""}]}', "must be a string, or a list"),
        (json.dumps({}).encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_config_is_named(tmp_path, content, message):
    (tmp_path / "tokenizer_config.json").write_bytes(content)
    with pytest.raises(ChatTemplateError, match=message):
        read_templates(tmp_path)


@pytest.mark.parametrize("name", ["templates/mine.jinja", "./model", "a/b/c", "model.gguf", "/no/such/folder", ""])
def test_a_missing_path_is_not_sought_on_the_hub(hub, name):
    with pytest.raises(ChatTemplateError, match="no file or folder"):
        read_templates(name)
    assert hub.requests == []


def test_template_text_is_not_a_source():
    with pytest.raises(ChatTemplateError, match="a template's text"):
        read_templates(OLD)


def test_weights_are_not_read_as_a_template(tmp_path):
    with (tmp_path / "model.safetensors").open("wb") as file:
        file.truncate(2**25)
    with pytest.raises(ChatTemplateError, match="too large"):
        read_templates(tmp_path / "model.safetensors")


def test_reading_a_folder_needs_no_vocabulary_and_no_heavy_import(tmp_path):
    make_checkpoint(tmp_path, {"tokenizer.json": "not a vocabulary"}, chat_template=OLD)
    program = (
        "import sys; from chat_templating.storage import read_templates; assert read_templates(sys.argv[1]).templates;"
        "print(*{'huggingface_hub', 'gguf', 'numpy', 'pydantic', 'transformers', 'tokenizers'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program, tmp_path], text=True).strip() == ""
