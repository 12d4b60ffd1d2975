import json
import subprocess
import sys

import pytest

from tests.chats import ASK, REPLY, TIDE
from tests.support import SMOL, reference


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
