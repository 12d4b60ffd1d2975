import pytest

from chat_templating import AutoChatTokenizer
from chat_templating.formats import FORMAT_NAMES, get_format
from chat_templating.storage import read_templates
from tests.storage.checkpoints import (
    BROKEN,
    CHATML_TOKENS,
    NEW,
    OLD,
    contents,
    ids,
    make_checkpoint,
    plain,
    write,
    write_gguf,
)
from tests.support import CORPUS, needs_corpus

CHATML = get_format("chatml").source


@pytest.fixture
def folder(tmp_path):
    return make_checkpoint(tmp_path / "model", {"additional_chat_templates/rag.jinja": OLD}, chat_template=OLD)


def test_set_says_what_it_changed(run_cli, folder, tmp_path):
    template = write(tmp_path / "new.jinja", NEW)
    status, out, _ = run_cli("set", folder, template)
    assert (status, plain(folder).chat_template) == (0, NEW)
    assert out.splitlines() == [
        f"wrote {folder}/tokenizer_config.json",
        f"wrote {folder}/chat_template.jinja",
        f"removed {folder}/additional_chat_templates/rag.jinja",
    ]
    assert run_cli("set", folder, template) == (0, f"Nothing to change: {folder} already has this template.\n", "")


@pytest.mark.parametrize("name", FORMAT_NAMES)
def test_each_format_round_trips(run_cli, tmp_path, name):
    make_checkpoint(tmp_path, tokens=get_format(name).control_tokens)
    assert run_cli("set", tmp_path, name)[0] == 0
    assert plain(tmp_path).chat_template == get_format(name).source
    assert ids(plain(tmp_path)) == ids(AutoChatTokenizer.from_pretrained(tmp_path))


def test_set_from_a_gguf_file(run_cli, folder, tmp_path):
    assert run_cli("set", folder, write_gguf(tmp_path / "model.gguf", NEW))[0] == 0
    assert plain(folder).chat_template == NEW


@needs_corpus
@pytest.mark.parametrize("name", ["gemma4", "named_list_ASSEMBLED", "phi4_mini", "qwen3", "vicuna"])
def test_set_from_corpus_configs(run_cli, tmp_path, name):
    source = CORPUS / "configs" / name
    assert run_cli("set", make_checkpoint(tmp_path, bos_token="<s>"), source, "--allow-missing-tokens")[0] == 0
    assert read_templates(tmp_path).templates == read_templates(source).templates


def test_setting_a_folder_to_itself_repairs_it(run_cli, tmp_path):
    make_checkpoint(tmp_path, {"chat_template.jinja": "\ufeff" + NEW}, chat_template=OLD)
    config = tmp_path / "tokenizer_config.json"
    write(config, "\ufeff" + config.read_text())
    status, _, err = run_cli("set", tmp_path, tmp_path)
    assert (status, plain(tmp_path).chat_template, read_templates(config).templates) == (0, NEW, {"default": NEW})
    assert "hold different templates" in err


def test_a_broken_template_is_refused_with_its_line(run_cli, folder, tmp_path):
    before = contents(folder)
    status, out, err = run_cli("set", folder, write(tmp_path / "broken.jinja", BROKEN))
    assert (status, out, contents(folder)) == (2, "", before)
    assert "line 4" in err and "endif" in err


@pytest.mark.parametrize("kind", ["format", "file", "model"])
def test_missing_tokens_are_refused_with_the_way_out(run_cli, folder, tmp_path, kind):
    source = {
        "format": "chatml",
        "file": write(tmp_path / "mine.jinja", CHATML),
        "model": make_checkpoint(tmp_path / "chat", tokens=[*CHATML_TOKENS, "<unused>"], chat_template=CHATML),
    }[kind]
    before = contents(folder)
    status, _, err = run_cli("set", folder, source)
    assert (status, contents(folder)) == (2, before)
    assert "no token for <|im_end|>, <|im_start|>, which" in err and 'use_format("chatml", model)' in err
    assert run_cli("set", folder, source, "--allow-missing-tokens")[0] == 0


def test_markers_that_the_model_already_reads_as_text_are_accepted(run_cli, tmp_path):
    assert run_cli("set", make_checkpoint(tmp_path, chat_template=CHATML + "{# Older #}"), "chatml")[0] == 0


def test_a_name_that_is_both_a_folder_and_a_format(run_cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_checkpoint(tmp_path / "mistral")
    assert "Write ./mistral or format:mistral" in run_cli("set", "mistral", "mistral")[2]
    assert run_cli("set", "mistral", "format:mistral")[0] == 0


def test_unusable_targets(run_cli, tmp_path):
    model = write_gguf(tmp_path / "model.gguf", OLD)
    for target, message in [(tmp_path / "typo", "no folder"), (model, "is a file"), (tmp_path, "inside model.gguf")]:
        status, _, err = run_cli("set", target, "zephyr")
        assert status == 2 and message in err
    assert list(tmp_path.iterdir()) == [model]


def test_a_damaged_config_is_left_alone(run_cli, folder):
    write(folder / "tokenizer_config.json", '{"eos_token": "</s>",}')
    before = contents(folder)
    status, _, err = run_cli("set", folder, "zephyr")
    assert (status, contents(folder)) == (2, before)
    assert "not valid JSON" in err
