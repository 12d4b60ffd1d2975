import io
import json
import shutil

import pytest
import torch
from transformers import AutoModelForCausalLM, LlamaConfig

from chat_templating import Conversation
from chat_templating.conversation.generation import ModelRunner
from tests.replies.helpers import encode, template, tokenizer_for
from tests.support import FIXTURES, SMOL

SAYS = "<think>\nHm.\n</think>\n\nHello \x1b[2J.<|im_end|>"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A tiny model with random weights."""
    path, tok = tmp_path_factory.mktemp("model"), tokenizer_for(template())
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    AutoModelForCausalLM.from_config(LlamaConfig(vocab_size=len(tok), **sizes)).save_pretrained(path)
    tok.save_pretrained(path)
    return path


@pytest.fixture
def prompts(monkeypatch):
    """Makes the model sample SAYS, and lists the prompts that it gets."""
    tok, seen, generate = tokenizer_for(template()), [], ModelRunner.generate

    def forced(self, prompt, options, watch=None):
        seen.append(tok.decode(prompt))
        only_next = lambda _, ids: [encode(tok, SAYS)[len(ids) - len(prompt)]]  # noqa: E731
        return generate(self, prompt, {**options, "prefix_allowed_tokens_fn": only_next}, watch)

    monkeypatch.setattr(ModelRunner, "generate", forced)
    return seen


@pytest.fixture
def typing(monkeypatch):
    def type_lines(*lines):
        keyboard = io.StringIO("".join(f"{line}\n" for line in lines))
        keyboard.isatty = lambda: True
        monkeypatch.setattr("sys.stdin", keyboard)

    return type_lines


def contents(path):
    return [message["content"] for message in json.loads(path.read_text(encoding="utf-8"))]


def test_a_real_model_answers(run_cli):
    assert run_cli("chat", SMOL, "What is the capital of France?")[:2] == (0, "The capital of France is Paris.\n")


def test_reasoning_goes_to_stderr_and_escapes_stay_text(run_cli, folder, prompts):
    status, out, err = run_cli("chat", folder, "Hi", "--system", "Be brief.")
    assert (status, out) == (0, "Hello \\x1b[2J.\n")
    assert "[reasoning]\nHm.\n[end of reasoning]" in err
    assert prompts[0].startswith("<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\nHi<|im_end|>")


def test_a_prompt_from_stdin_and_a_cut_off_reply(run_cli, folder, prompts, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("Two\nlines"))
    status, _, err = run_cli("chat", folder, "-", "--max-new-tokens", 3)
    assert status == 0
    assert "cut off" in err
    assert "user\nTwo\nlines<|im_end|>" in prompts[0]


def test_chatting_saving_and_resuming(run_cli, folder, prompts, typing, tmp_path):
    saved = tmp_path / "chat.json"
    typing("One", "", "Wrong", "/undo", "/oops", "/system Be brief.", "//Two", f"/save {saved}", "/exit", "Never")
    status, _, err = run_cli("chat", folder)
    assert status == 0
    assert "There is no command /oops" in err
    assert contents(saved) == ["Be brief.", "One", "Hello \x1b[2J.", "/Two", "Hello \x1b[2J."]
    assert json.loads(saved.read_text())[-1]["reasoning_content"] == "Hm."

    assert run_cli("chat", folder, "Three", "--resume", saved, "--save", saved)[0] == 0
    assert prompts[-1].startswith(prompts[-2])
    assert contents(saved)[5:] == ["Three", "Hello \x1b[2J."]


def test_commands_know_the_roles_of_any_resumed_shape(run_cli, folder, prompts, typing, tmp_path):
    turns = [("System", "Old"), ("human", "One"), ("gpt", "Yes"), ("human", "Two"), ("gpt", "No")]
    (tmp_path / "chat.json").write_text(json.dumps([{"from": role, "value": text} for role, text in turns]))
    typing("/undo", "Three")
    assert run_cli("chat", folder, "--resume", tmp_path / "chat.json", "--system", "New")[0] == 0
    assert [turn.split("\n")[1] for turn in prompts[0].replace("<|im_end|>", "").split("<|im_start|>")[1:-1]] == [
        "New",
        "One",
        "Yes",
        "Three",
    ]


def test_a_chat_that_release_0_1_saved_goes_on(run_cli, folder, prompts, tmp_path):
    old, saved = FIXTURES / "conversation" / "saved_by_0_1.json", tmp_path / "chat.json"
    assert run_cli("chat", folder, "Again", "--resume", old, "--save", saved)[0] == 0
    before, after = (json.loads(path.read_text(encoding="utf-8")) for path in (old, saved))
    assert after | {"messages": after["messages"][:-2]} == before
    assert all(text in prompts[0] for text in ("get_tide", "Be brief.", "Zürich", "Again"))


def test_resuming_a_request_of_another_dialect_saves_all_of_it(run_cli, folder, prompts, tmp_path):
    request, saved = tmp_path / "request.json", tmp_path / "chat.json"
    tool = {"name": "get_tide", "input_schema": {"type": "object", "properties": {}}}
    turns = [{"role": "user", "content": "One"}, {"role": "assistant", "content": [{"type": "text", "text": "Yes"}]}]
    request.write_text(json.dumps({"system": "Be brief.", "tools": [tool], "messages": turns, "max_tokens": 9}))
    assert run_cli("chat", folder, "Two", "--resume", request, "--save", saved)[0] == 0
    assert run_cli("chat", folder, "Three", "--resume", saved)[0] == 0
    assert "get_tide" in prompts[0] and "Be brief." in prompts[0]
    assert prompts[1].startswith(prompts[0])


def test_a_subfolder_whose_template_has_no_system_message(run_cli, folder, prompts, tmp_path):
    refusal = "{% if messages[0].role == 'system' %}{{ raise_exception('No system role') }}{% endif %}"
    tokenizer_for(refusal + template()).save_pretrained(shutil.copytree(folder, tmp_path / "inner"))
    arguments = ["chat", tmp_path, "Hi", "--subfolder", "inner", "--system", "Be brief."]
    assert run_cli(*arguments)[0] == 0
    assert prompts[0].startswith("<|im_start|>user\nBe brief.\n\nHi")
    status, _, err = run_cli(*arguments, "--no-rearrange")
    assert status == 2 and "No system role" in err


def test_ctrl_c_stops_the_reply_and_not_the_chat(run_cli, folder, prompts, typing, tmp_path, monkeypatch):
    stream_pieces = Conversation.stream_pieces

    def interrupted(self, text, **options):
        pieces = stream_pieces(self, text, **options)
        for piece in pieces:
            if text == "Stop this":
                pieces.throw(KeyboardInterrupt)
            yield piece

    monkeypatch.setattr(Conversation, "stream_pieces", interrupted)
    typing("Stop this", "Go on")
    status, _, err = run_cli("chat", folder, "--save", tmp_path / "chat.json")
    assert status == 0
    assert "Stopped" in err
    assert contents(tmp_path / "chat.json") == ["Go on", "Hello \x1b[2J."]


def test_another_file_is_never_overwritten(run_cli, folder, prompts, typing, tmp_path):
    other = tmp_path / "notes.txt"
    other.write_text("Mine")
    assert run_cli("chat", folder, "Hi", "--save", other)[0] == 2
    typing(f"/save {other}")
    assert "already exists" in run_cli("chat", folder)[2]
    assert other.read_text() == "Mine"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["{tmp}/missing/model", "Hi"], "missing/model"),
        (["{tmp}/no-template", "Hi"], "chat template"),
        (["{tmp}/no-weights", "Hi"], "as a causal language model"),
        (["{model}", " "], "empty"),
        (["{model}", "Hi", "--resume", "{tmp}/missing.json"], "missing.json"),
        (["{model}", "Hi", "--resume", "{model}/config.json"], "config.json"),
        (["{model}", "Hi", "--save", "{tmp}/missing/chat.json"], "no folder"),
        (["{model}", "Hi", "--device", "abacus"], "abacus"),
        (["{model}", "Hi", "--var", "oops"], "NAME=VALUE"),
    ],
)
def test_bad_input_exits_2(run_cli, folder, tmp_path, arguments, cause):
    tokenizer_for(template()).save_pretrained(tmp_path / "no-weights")
    (tmp_path / "no-template").mkdir()
    (tmp_path / "no-template" / "tokenizer.json").write_bytes((folder / "tokenizer.json").read_bytes())
    (tmp_path / "no-template" / "tokenizer_config.json").write_text('{"tokenizer_class": "TokenizersBackend"}')
    status, out, err = run_cli("chat", *(item.format(tmp=tmp_path, model=folder) for item in arguments))
    assert (status, out) == (2, "")
    assert cause in err
    assert "Traceback" not in err
