import json

from tests.contract.samples import CHAT_FILE, SOUND, checkpoint
from tests.storage.checkpoints import write


def test_the_table(run_cli, tmp_path):
    chat = write(tmp_path / "chat.json", '[{"from": "human", "value": "a\\u001b"}, {"from": "gpt", "value": " "}]')
    status, output, _ = run_cli("inspect", checkpoint(tmp_path / "model"), chat)
    rows = [line.split() for line in output.splitlines()]
    assert status == 0 and "\x1b" not in output
    assert ["7", "215", "messages[0].value", "user", "\\x1b"] in rows
    assert rows[-4:-2] == [
        ["21", "220", "messages[1].value", "assistant", "learned", "␣"],
        ["22", "258", "template", "control", "learned", "<|done|>"],
    ]
    assert output.endswith("24 tokens, 4 control, 2 learned\n")


def test_json_with_variables_and_train_on(run_cli, tmp_path):
    folder = checkpoint(tmp_path, "{{ greeting }}" + SOUND)
    result = json.loads(
        run_cli("inspect", folder, CHAT_FILE, "--json", "--var", "greeting=Hi", "--train-on", "last")[1]
    )
    assert result["text"].startswith("Hi<|turn|>system")
    assert {token["message"] for token in result["tokens"] if token["learned"]} == {4, None}


def test_the_page_goes_to_a_file_or_to_stdout(run_cli, tmp_path):
    folder = checkpoint(tmp_path / "model")
    assert run_cli("inspect", folder, CHAT_FILE, "--html", tmp_path / "page.html")[:2] == (0, "")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert page.startswith("<!doctype html>")
    assert run_cli("inspect", folder, CHAT_FILE, "--html")[1] == page


def test_a_bad_chat_writes_no_page(run_cli, tmp_path):
    status, _, errors = run_cli("inspect", "any", write(tmp_path / "chat.json", "[1"), "--html", tmp_path / "page.html")
    assert status == 2 and "Not valid JSON" in errors
    assert not (tmp_path / "page.html").exists()


def test_a_bare_html_may_stand_before_the_arguments(run_cli, tmp_path):
    folder = checkpoint(tmp_path / "model")
    page = run_cli("inspect", folder, CHAT_FILE, "--html")[1]
    assert run_cli("inspect", "--train-on", "assistant", "--html", folder, CHAT_FILE)[1] == page
    assert run_cli("inspect", folder, "--html", CHAT_FILE)[1] == page
    assert run_cli("inspect", "--html", tmp_path / "page.html", folder, CHAT_FILE)[:2] == (0, "")


def test_the_page_never_replaces_the_chat(run_cli, tmp_path):
    chat = write(tmp_path / "chat.json", '[{"role": "user", "content": "Hi"}]')
    status, _, errors = run_cli("inspect", checkpoint(tmp_path / "model"), chat, "--html", chat)
    assert status == 2 and "would replace the chat" in errors
    assert json.loads(chat.read_text())[0]["content"] == "Hi"


def test_a_whole_request_is_rearranged_unless_that_is_switched_off(run_cli, tmp_path):
    folder = checkpoint(tmp_path / "model", SOUND.replace("in messages", "in messages if m.role != 'system'"))
    request = {"systemInstruction": {"parts": [{"text": "Be brief"}]}, "contents": [{"parts": [{"text": "Hi"}]}]}
    chat = write(tmp_path / "chat.json", json.dumps(request))
    status, output, _ = run_cli("inspect", folder, chat)
    assert status == 0 and "contents[0].parts[0]" in output and "\nrearranged: " in output
    status, _, errors = run_cli("inspect", folder, chat, "--no-rearrange")
    assert status == 2 and "systemInstruction" in errors
