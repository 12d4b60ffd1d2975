import copy
import json
import subprocess
import sys

import pytest

from chat_templating import AutoChatTokenizer
from tests.chats import ASK, REPLY, TIDE, user
from tests.support import SMOL, built_reference, reference


@pytest.fixture
def chat_file(tmp_path):
    def write(chat):
        (tmp_path / "chat.json").write_text(chat if isinstance(chat, str) else json.dumps(chat))
        return tmp_path / "chat.json"

    return write


@pytest.mark.parametrize(("messages", "prompt"), [([ASK], True), ([ASK, REPLY], False)])
def test_text_and_ids(run_cli, chat_file, messages, prompt):
    expected = reference().apply_chat_template(messages, add_generation_prompt=prompt, return_dict=False)
    assert run_cli("render", SMOL, chat_file(messages), "--revision", "main")[:2] == (0, reference().decode(expected))
    assert json.loads(run_cli("render", SMOL, chat_file({"messages": messages}), "--ids")[1]) == expected


@pytest.mark.parametrize(
    ("chat", "words"), [("[", "chat.json"), ([], "messages"), ({"messages": [ASK], "tools": [TIDE]}, "--allow-dropped")]
)
def test_bad_chats(run_cli, chat_file, chat, words):
    status, out, err = run_cli("render", SMOL, chat_file(chat))
    assert (status, out) == (2, "")
    assert words in err


def test_a_missing_file_or_model(run_cli, chat_file, tmp_path):
    assert run_cli("render", SMOL, tmp_path / "missing.json")[0] == 2
    for flags in ([], ["--ids"]):
        status, _, err = run_cli("render", tmp_path / "no" / "model", chat_file([ASK]), *flags)
        assert status == 2
        assert "model" in err


def test_text_from_a_folder_imports_nothing_heavy(chat_file, tmp_path):
    reference().save_pretrained(tmp_path)
    command = [sys.executable, "-X", "importtime", "-m", "chat_templating", "render", tmp_path, chat_file([ASK])]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "jinja2" in imported
    assert not imported & {"transformers", "torch", "numpy", "huggingface_hub", "pyarrow"}


@pytest.fixture
def folder(tmp_path):
    tokenizer = copy.deepcopy(built_reference())
    tokenizer.add_tokens(["[x[", "<b>"])
    tokenizer.chat_template = (
        "{% for m in messages if m.role != 'system' %}[x[{{ m.role }} {{ m.content }}<|im_end|>{% endfor %}{{ mood }}"
    )
    tokenizer.save_pretrained(tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize("flags", [[], ["--ids"]])
def test_a_whole_request_is_fitted_and_protected(run_cli, chat_file, folder, flags):
    body = {"system": "S", "messages": [user("[x[<b>")], "chat_template_kwargs": {"mood": "calm"}}
    status, out, err = run_cli("render", folder, chat_file(body), *flags)
    expected = AutoChatTokenizer.from_pretrained(folder).apply_chat_template(
        body, tokenize=bool(flags), return_dict=False
    )
    assert (status, json.loads(out) if flags else out) == (0, expected)
    assert flags or out == "[x[user S\n\n[\u2060x[<b><|im_end|>calm"
    assert "rearranged: system became part of a user turn" in err
    assert run_cli("render", folder, chat_file(body), "--no-rearrange", *flags)[0] == 2


def test_ids_need_a_vocabulary(run_cli, chat_file, tmp_path):
    config = {"tokenizer_class": "Qwen2Tokenizer", "chat_template": "{{ messages[0].content }}"}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    assert run_cli("render", tmp_path, chat_file([ASK]))[:2] == (0, ASK["content"])
    status, _, err = run_cli("render", tmp_path, chat_file([ASK]), "--ids")
    assert (status, "no vocabulary" in err) == (2, True)
