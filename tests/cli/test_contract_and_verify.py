import json

import pytest
import yaml

from tests.contract.samples import CHAT_FILE, REWORDED, SOUND, VERSION_1, checkpoint, one_thread
from tests.storage.loopback_hub import hub

__all__ = ["hub", "one_thread"]

SPACED = SOUND.replace("m.content", "m.content + ' '")


@pytest.fixture
def contract(run_cli, tmp_path):
    assert run_cli("contract", checkpoint(tmp_path / "model"), "-o", tmp_path / "contract.yaml")[:2] == (0, "")
    return tmp_path / "contract.yaml"


def test_without_a_file_the_contract_goes_to_stdout(run_cli, contract, tmp_path):
    assert run_cli("contract", tmp_path / "model")[:2] == (0, contract.read_text(encoding="utf-8"))


def test_a_failed_recording_leaves_the_old_file(run_cli, contract, tmp_path):
    before = contract.read_bytes()
    status, _, errors = run_cli("contract", checkpoint(tmp_path / "base", None), "-o", contract)
    assert (status, contract.read_bytes()) == (2, before)
    assert "has no chat template" in errors


def test_a_folder_with_no_vocabulary_is_neither_recorded_nor_verified(run_cli, contract, tmp_path):
    folder = checkpoint(tmp_path / "config-only", tokenizer_class="GPT2Tokenizer")
    (folder / "tokenizer.json").unlink()
    for arguments in (["contract", folder], ["verify", contract, folder]):
        status, output, errors = run_cli(*arguments)
        assert (status, output) == (2, "") and "has no vocabulary" in errors


def test_a_folder_has_no_revision(run_cli, contract):
    status, output, errors = run_cli("verify", contract, "--revision", "v2")
    assert (status, output) == (2, "") and "has no revision 'v2'" in errors


def test_each_variant_is_reported(run_cli, contract, tmp_path):
    variants = [checkpoint(tmp_path / "spaced", SPACED), checkpoint(tmp_path / "reworded", REWORDED)]
    assert run_cli("verify", contract)[:2] == (0, f"{tmp_path / 'model'}: no differences\n")
    status, output, _ = run_cli("verify", contract, *variants)
    assert status == 1
    assert "spaced: 1 difference" in output and "⟦␣ #220⟧" in output
    assert "reworded: no differences\n  note: The template was reworded" in output


def test_a_variant_that_does_not_load_hides_no_other(run_cli, contract, tmp_path):
    (tmp_path / "empty").mkdir()
    status, output, errors = run_cli("verify", contract, tmp_path / "empty", tmp_path / "model", "--json")
    assert status == 2 and "empty" in errors
    assert [result["ok"] for result in json.loads(output)["models"]] == [False, True]


def test_a_relative_folder_is_also_found_beside_the_contract(run_cli, tmp_path, monkeypatch):
    monkeypatch.chdir(checkpoint(tmp_path / "project" / "model").parent)
    run_cli("contract", "model", "-o", "contract.yaml")
    monkeypatch.chdir(tmp_path)
    assert run_cli("verify", "project/contract.yaml")[0] == 0


def test_a_newer_contract_is_unusable_input(run_cli, contract):
    contract.write_bytes(contract.read_bytes().replace(b"format_version: 2", b"format_version: 9"))
    status, output, errors = run_cli("verify", contract)
    assert (status, output) == (2, "")
    assert "model_contract.format_version is 9" in errors


def test_a_new_commit_on_the_hub_is_caught(run_cli, hub, tmp_path):
    repo = hub.add("owner/model", checkpoint(tmp_path / "model"))
    first = repo.refs["v1"] = repo.at().sha
    run_cli("contract", "owner/model", "-o", tmp_path / "main.yaml")
    run_cli("contract", "owner/model", "--revision", "v1", "-o", tmp_path / "v1.yaml")
    assert yaml.safe_load((tmp_path / "main.yaml").read_bytes())["model_contract"]["tokenizer_revision"] == first

    config = checkpoint(tmp_path / "spaced", SPACED) / "tokenizer_config.json"
    second = repo.commit({"tokenizer_config.json": config.read_bytes()}).sha
    status, output, _ = run_cli("verify", tmp_path / "main.yaml")
    assert status == 1 and f"revision is {second}, and the contract's is {first}" in output
    assert run_cli("verify", tmp_path / "main.yaml", "--revision", first)[0] == 0
    assert run_cli("verify", tmp_path / "v1.yaml")[0] == 0
    assert run_cli("contract", "owner/model@v1")[1] == (tmp_path / "v1.yaml").read_text(encoding="utf-8")
    assert "owner/model@v1: 0 errors" in run_cli("check", "owner/model@v1")[1]
    assert run_cli("diff", "owner/model@v1", "owner/model")[0] == 1
    assert run_cli("diff", "owner/model@v1", f"owner/model@{first}")[0] == 0


@pytest.mark.usefixtures("one_thread")
def test_generate_runs_the_model(run_cli):
    status, output, _ = run_cli("verify", VERSION_1, "--generate")
    assert status == 0 and "Paris" in output


def test_generate_needs_weights(run_cli, contract):
    status, _, errors = run_cli("verify", contract, "--generate")
    assert status == 2 and "causal language model" in errors


@pytest.mark.parametrize("on_hub", [False, True])
def test_a_subfolder_is_recorded_and_every_command_takes_one(run_cli, hub, tmp_path, on_hub):
    checkpoint(tmp_path / "repo", SPACED)
    checkpoint(tmp_path / "repo" / "inner", SOUND, ("<|turn|>", "<|done|>", "<|im_start|>", "<|im_end|>"))
    hub.add("owner/model", tmp_path / "repo")
    model, inner = "owner/model" if on_hub else tmp_path / "repo", ("--subfolder", "inner")
    assert run_cli("contract", model, *inner, "-o", tmp_path / "contract.yaml")[0] == 0
    assert run_cli("verify", tmp_path / "contract.yaml")[:2] == (0, f"{model} (inner): no differences\n")
    assert run_cli("verify", tmp_path / "contract.yaml", model)[0] == 1
    assert run_cli("verify", tmp_path / "contract.yaml", model, *inner)[0] == 0

    (tmp_path / "sound.jinja").write_text(SOUND)
    assert [run_cli("diff", model, tmp_path / "sound.jinja", *given)[0] for given in (inner, ())] == [0, 1]
    assert run_cli("diff", "chatml", tmp_path / "sound.jinja", *inner)[0] == 2
    assert [run_cli("check", "chatml", "--tokenizer", model, *given)[0] for given in (inner, ())] == [0, 1]
    assert "--subfolder inner" in run_cli("detect", model, *inner)[1]
    assert " <|done|>" not in json.loads(run_cli("inspect", model, CHAT_FILE, *inner, "--json")[1])["text"]
