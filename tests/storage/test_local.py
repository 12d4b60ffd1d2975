import json
import os
from pathlib import Path

import pytest

from chat_templating import AutoChatTokenizer, ChatTemplateError
from chat_templating.formats import get_format
from chat_templating.storage import read_templates
from chat_templating.storage.checkpoint import Folder
from chat_templating.storage.copies import find_copies
from tests.storage.checkpoints import BROKEN, NEW, OLD, TOOL_USE, contents, ids, make_checkpoint, plain, write

EVERY_COPY = {
    "chat_template.jinja": OLD,
    "additional_chat_templates/rag.jinja": OLD,
    "chat_template.json": {"chat_template": OLD},
    "processor_config.json": {"chat_template": OLD, "patch_size": 14},
    "README.md": "Untouched",
}


@pytest.fixture
def tok(tmp_path):
    return AutoChatTokenizer.from_pretrained(make_checkpoint(tmp_path / "mine", chat_template=NEW))


@pytest.fixture
def folder(tmp_path):
    return make_checkpoint(tmp_path / "model", EVERY_COPY, chat_template=OLD, model_max_length=10**30)


def test_a_save_leaves_every_copy_equal_and_the_rest_alone(tok, folder):
    before = contents(folder)
    tok.save_chat_template(folder)
    after = contents(folder)
    assert list(find_copies(Folder(folder)).values()) == [{"default": NEW}] * 4
    assert not (folder / "additional_chat_templates").exists()
    assert set(before) - set(after) == {"additional_chat_templates/rag.jinja"}
    for name in set(after) - {"chat_template.jinja"}:
        assert after[name] == before[name].replace(b"old", "néw".encode())
    assert (plain(folder).chat_template, ids(plain(folder))) == (NEW, ids(tok))
    assert tok.save_chat_template(folder) == []


def test_named_templates_round_trip(tok, folder):
    tok.chat_template = {"default": NEW, "tool_use": TOOL_USE}
    tok.save_chat_template(folder)
    assert list(find_copies(Folder(folder)).values()) == [tok.chat_template] * 2
    assert json.loads((folder / "processor_config.json").read_text()) == {"patch_size": 14}
    assert plain(folder).chat_template == tok.chat_template
    assert ids(plain(folder), chat_template="tool_use") == ids(tok, chat_template="tool_use")


def test_a_save_creates_the_folder(tok, tmp_path):
    tok.save_chat_template(tmp_path / "new" / "folder")
    assert read_templates(tmp_path / "new" / "folder").templates == {"default": NEW}


@pytest.mark.parametrize(
    ("templates", "message"),
    [
        (BROKEN, "line 4"),
        ({"default": NEW, "rag": BROKEN}, r"(?s)'rag'.*line 4"),
        ({"../escape": NEW}, "cannot be a file name"),
        ({"default": NEW, "file": OLD}, "named 'file'"),
        (NEW + "{# \ud800 #}", "UTF-8 cannot store"),
        (None, "has no chat template"),
    ],
)
def test_a_refused_save_writes_nothing(tok, folder, templates, message):
    before, tok.chat_template = contents(folder), templates
    with pytest.raises(ChatTemplateError, match=message):
        tok.save_chat_template(folder)
    assert contents(folder) == before


def test_a_full_disk_changes_nothing(tok, folder, monkeypatch):
    before, write_bytes = contents(folder), Path.write_bytes

    def fill_up(path, content):
        if "processor_config" in path.name:
            write_bytes(path, content[:5])
            raise OSError("No space left on device")
        write_bytes(path, content)

    monkeypatch.setattr(Path, "write_bytes", fill_up)
    with pytest.raises(OSError, match="No space"):
        tok.save_chat_template(folder)
    assert contents(folder) == before


@pytest.mark.parametrize("successes", range(4))
def test_a_failure_midway_leaves_each_file_whole(tok, folder, monkeypatch, successes):
    before, replace, calls = contents(folder), os.replace, []

    def interrupted(draft, target):
        if len(calls) == successes:
            raise KeyboardInterrupt
        calls.append(replace(draft, target))

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "replace", interrupted)
        tok.save_chat_template(folder)
    midway = contents(folder)
    tok.save_chat_template(folder)
    assert all(content in (before[name], contents(folder).get(name)) for name, content in midway.items())
    assert read_templates(folder).disagreements == []


def test_a_template_is_not_saved_without_its_new_tokens(tok, folder):
    tok.use_format("chatml")
    with pytest.raises(ChatTemplateError, match=r"no token for <\|im_end\|>, <\|im_start\|>.*save_pretrained"):
        tok.save_chat_template(folder)


def test_loading_from_each_kind_of_source(tok, tmp_path):
    tok.load_chat_template(write(tmp_path / "mine.jinja", "\ufeff" + OLD.replace("\n", "\r\n")))
    assert tok.chat_template == OLD
    tok.load_chat_template("zephyr")
    assert tok.chat_template == get_format("zephyr").source
    files = {"chat_template.jinja": NEW, "additional_chat_templates/tool_use.jinja": TOOL_USE}
    with pytest.warns(UserWarning, match="hold different templates"):
        tok.load_chat_template(make_checkpoint(tmp_path / "other", files, chat_template=OLD))
    assert tok.chat_template == {"default": NEW, "tool_use": TOOL_USE}


def test_a_refused_load_keeps_the_template(tok, tmp_path):
    with pytest.raises(ChatTemplateError, match=r"(?s)broken\.jinja.*line 4"):
        tok.load_chat_template(write(tmp_path / "broken.jinja", BROKEN))
    with pytest.raises(ChatTemplateError, match="has no chat template"):
        tok.load_chat_template(make_checkpoint(tmp_path / "base"))
    assert tok.chat_template == NEW


def test_a_format_loaded_without_its_tokens_cannot_be_stored(tok, folder):
    with pytest.warns(UserWarning, match=r'use_format\("chatml"'):
        tok.load_chat_template("chatml")
    with pytest.raises(ChatTemplateError, match=r'use_format\("chatml"'):
        tok.save_chat_template(folder)
