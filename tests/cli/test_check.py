import json
import subprocess
import sys

from tests.contract.samples import CUE, SOUND, checkpoint
from tests.storage.checkpoints import write


def test_an_error_is_printed_with_its_example_cost_and_fix(run_cli, tmp_path):
    status, output, _ = run_cli("check", write(tmp_path / "template.jinja", SOUND.removesuffix(CUE)))
    assert status == 1
    assert [line.split()[0] for line in output.splitlines()[:5]] == ["error", "example:", "gives:", "cost:", "fix:"]
    assert "1 error, 0 warnings" in output


def test_warnings_fail_only_when_strict(run_cli, tmp_path):
    folder = checkpoint(tmp_path, eos_token="</s>")
    status, output, _ = run_cli("check", folder, "--json")
    assert (status, json.loads(output)["findings"][0]["rule"]) == (0, "end-of-turn")
    assert run_cli("check", folder, "--strict")[0] == 1


def test_a_templates_text_does_not_reach_the_terminal_as_commands(run_cli, tmp_path):
    _, output, _ = run_cli("check", write(tmp_path / "template.jinja", "{{ raise_exception('\x1b[2J') }}"))
    assert "\x1b" not in output and "\\x1b[2J" in output


def test_unusable_input(run_cli, tmp_path):
    assert run_cli("check", tmp_path / "absent.jinja")[:2] == (2, "")
    assert "no revision" in run_cli("check", "chatml", "--revision", "v1")[2]
    assert "no vocabulary" in run_cli("check", "chatml", "--tokenizer", "gemma")[2]


def test_a_template_file_is_checked_without_transformers():
    program = (
        "import sys; from chat_templating.contract import check; check('chatml'); print('transformers' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "False\n"
