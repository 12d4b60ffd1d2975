import json

from tests.contract.samples import MARKERS, REWORDED, SOUND, checkpoint
from tests.storage.checkpoints import write


def test_a_reworded_template_has_no_differences(run_cli, tmp_path):
    status, output, _ = run_cli("diff", checkpoint(tmp_path / "model"), write(tmp_path / "new.jinja", REWORDED))
    assert status == 0 and "reworded" in output


def test_one_template_on_two_vocabularies(run_cli, tmp_path):
    sides = checkpoint(tmp_path / "a", tokens=MARKERS[1:]), checkpoint(tmp_path / "b", tokens=MARKERS[::-1])
    status, output, _ = run_cli("diff", *sides, "--json")
    [difference] = json.loads(output)["differences"]
    assert (status, difference["position"], difference["found"]) == (1, 0, "⟦<|turn|> #258⟧user↵")
    assert "became a single token: <|turn|>" in difference["cause"]


def test_another_eos(run_cli, tmp_path):
    status, output, _ = run_cli("diff", checkpoint(tmp_path / "a"), checkpoint(tmp_path / "b", eos_token="</s>"))
    assert status == 1 and "stop_token_ids" in output


def test_two_files_are_compared_by_text_or_on_a_tokenizer(run_cli, tmp_path):
    sides = write(tmp_path / "a.jinja", SOUND), write(tmp_path / "b@2.jinja", SOUND.replace("\\n' + m.c", " ' + m.c"))
    status, output, _ = run_cli("diff", *sides)
    assert status == 1 and "<|turn|>user⟦␣⟧What" in output and "text was compared" in output
    assert "<|turn|>user⟦␣ #220⟧What" in run_cli("diff", *sides, "--tokenizer", checkpoint(tmp_path / "model", None))[1]


def test_a_side_without_a_template_or_with_a_broken_one_is_unusable(run_cli, tmp_path):
    assert "has no chat template" in run_cli("diff", "chatml", checkpoint(tmp_path / "base", None))[2]
    status, output, errors = run_cli("diff", "chatml", write(tmp_path / "broken.jinja", "{% if %}"))
    assert (status, output) == (2, "") and "broken.jinja: " in errors
