import io
import json
import subprocess
import sys

import pytest

from chat_templating.errors import ChatTemplateError
from chat_templating.training import read_chat
from tests.training.support import assistant, user

CHAT = [user("Ça va ?"), assistant("Oui.")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("value", [CHAT, [CHAT], {"messages": CHAT}, [{"prompt": "Ça va ?", "completion": "Oui."}]])
def test_shapes_and_encodings(tmp_path, value, encoding):
    (tmp_path / "chat.json").write_text(json.dumps(value, ensure_ascii=False), encoding=encoding)
    assert read_chat(tmp_path / "chat.json") == {"messages": CHAT}


@pytest.mark.parametrize(
    "body",
    [
        {"contents": [{"role": "user", "parts": [{"text": "Hi"}]}], "systemInstruction": {"parts": [{"text": "S"}]}},
        {"model": "any", "instructions": "S", "input": "Hi", "reasoning": {"effort": "low"}},
        {"system": "S", "messages": CHAT, "max_tokens": 9, "chat_template_kwargs": {"enable_thinking": False}},
        {"conversations": [{"from": "human", "value": "Hi"}], "tools": [{"name": "clock"}]},
    ],
)
def test_a_request_stays_as_it_is(tmp_path, body):
    (tmp_path / "chat.json").write_text(json.dumps(body))
    assert read_chat(tmp_path / "chat.json") == body


def test_a_row_becomes_a_request(tmp_path):
    row = {"messages": CHAT[:1], "response": "Oui.", "tools": '[{"name": "clock"}]', "chat_template_kwargs": {"a": 1}}
    (tmp_path / "chat.json").write_text(json.dumps(row | {"label": False, "teacher_answer": "Non."}))
    expected = {"messages": CHAT, "tools": [{"name": "clock"}], "chat_template_kwargs": {"a": 1}}
    assert read_chat(tmp_path / "chat.json") == expected


def test_standard_input(monkeypatch):
    chat = {"messages": CHAT, "tools": [{"name": "clock"}]}
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(json.dumps(chat).encode())))
    assert read_chat("-") == chat


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "Not valid JSON"),
        (b"[]", "Expected a list of messages"),
        (b"{}\n{}", "one chat, not several"),
        (json.dumps([CHAT, CHAT]).encode(), "Expected one chat"),
        (b'["\xe7a"]', "UTF-8"),
    ],
)
def test_other_files_name_the_cause(tmp_path, content, cause):
    (tmp_path / "chat.json").write_bytes(content)
    with pytest.raises(ChatTemplateError, match=f"chat.json: .*{cause}"):
        read_chat(tmp_path / "chat.json")


def test_importing_the_package_is_light():
    code = "import sys, chat_templating.training; print({'transformers', 'pyarrow', 'datasets'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
