import json

import pytest
from transformers import PreTrainedTokenizerBase

from chat_templating import AutoChatTokenizer, ChatTemplateError, storage
from tests.storage.checkpoints import CHATML_TOKENS, NEW, OLD, contents, make_checkpoint, plain, write

load = AutoChatTokenizer.from_pretrained
DERIVED = {
    "defaults": {"role": "assistant"},
    "start_anchor": "old assistant: ",
    "fields": {"content": {"close": "</s>"}},
}
AUTHORS = DERIVED | {"start_anchor": "assistant: "}


def config_of(folder):
    return json.loads((folder / "tokenizer_config.json").read_bytes())


def held_by(tok):
    return getattr(tok, "response_template", None) or tok.init_kwargs.get("response_template")


@pytest.fixture
def folder(tmp_path):
    folder = make_checkpoint(tmp_path / "model", chat_template=OLD)
    storage.save_chat_template(load(folder), folder, response_template=DERIVED)
    return folder


def test_it_lasts_as_long_as_its_chat_template(run_cli, folder, tmp_path):
    assert held_by(load(folder)) == DERIVED
    load(folder).save_pretrained(folder)
    assert run_cli("set", folder, write(tmp_path / "same.jinja", OLD + "\n"))[0] == 0
    assert config_of(folder)["response_template"] == DERIVED
    assert run_cli("set", folder, write(tmp_path / "new.jinja", NEW))[0] == 0
    assert not [key for key in config_of(folder) if key.startswith("response_template")]


def test_one_commit_stores_both_and_one_removes_it(hub, tmp_path):
    repo = hub.add("owner/model", make_checkpoint(tmp_path / "model", chat_template=NEW))
    tok = load("owner/model")
    tok.chat_template = OLD
    storage.push_chat_template(tok, "owner/model", response_template=DERIVED)
    assert (len(repo.commits), held_by(load("owner/model")), load("owner/model").chat_template) == (2, DERIVED, OLD)
    tok.chat_template = NEW
    tok.push_chat_template("owner/model")
    assert (len(repo.commits), b"response_template" in repo.at().files["tokenizer_config.json"]) == (3, False)
    assert "removes the old template's `response_template`" in repo.at().description


def test_save_pretrained_leaves_it_out_once_the_template_has_changed(folder):
    tok = load(folder)
    tok.chat_template = NEW
    tok.save_pretrained(folder)
    assert not [key for key in config_of(folder) if key.startswith("response_template")]


def test_loading_another_template_drops_it(folder, tmp_path):
    tok = load(folder)
    tok.load_chat_template(write(tmp_path / "new.jinja", NEW))
    assert held_by(tok) is None


@pytest.mark.filterwarnings("ignore:.* hold different templates")
def test_a_template_that_another_program_replaced_does_not_get_it(folder):
    write(folder / "chat_template.jinja", NEW)
    assert held_by(load(folder)) is None


def test_one_that_somebody_wrote_or_edited_stays(run_cli, folder, tmp_path):
    write(folder / "tokenizer_config.json", json.dumps(config_of(folder) | {"response_template": AUTHORS}))
    status, _, errors = run_cli("set", folder, write(tmp_path / "new.jinja", NEW))
    assert (status, held_by(load(folder))) == (0, AUTHORS)
    assert "keeps the response_template that was written for its former template" in errors


@pytest.mark.skipif(not hasattr(PreTrainedTokenizerBase, "get_response_parser"), reason="this transformers reads none")
@pytest.mark.parametrize("way", ["set", "push", "save_chat_template", "push_chat_template"])
def test_plain_transformers_parses_replies_with_the_stored_one(run_cli, hub, tmp_path, way):
    folder = make_checkpoint(tmp_path / "model/inner", tokens=CHATML_TOKENS, chat_template=OLD).parent
    repo = hub.add("owner/model", folder)
    target = "owner/model" if "push" in way else folder
    if way in ("set", "push"):
        assert run_cli(way, target, "chatml", "--response-template", "--subfolder", "inner")[0] == 0
    else:
        tok = load(target, subfolder="inner")
        tok.load_chat_template("chatml")
        getattr(tok, way)(target, response_template=True)
    assert len(repo.commits) == (2 if "push" in way else 1)
    reply = '<tool_call>\n{"name": "tide", "arguments": {"port": "Cork"}}\n</tool_call><|im_end|>'
    message = plain(target, subfolder="inner").parse_response(reply, prefix="<|im_start|>assistant\n")
    assert message["tool_calls"][0]["function"] == {"name": "tide", "arguments": {"port": "Cork"}}


def test_a_format_that_cannot_be_expressed_changes_nothing(run_cli, folder, monkeypatch):
    def refuse(tok):
        raise ChatTemplateError("It cannot be expressed.")

    monkeypatch.setattr("chat_templating.replies.export_response_template", refuse)
    before = contents(folder)
    assert run_cli("set", folder, "zephyr", "--response-template") == (2, "", "error: It cannot be expressed.\n")
    assert contents(folder) == before
