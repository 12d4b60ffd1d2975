import json
import shlex

from chat_templating.formats import get_format
from chat_templating.storage import read_templates
from tests.contract.samples import checkpoint, tiny_model
from tests.storage.checkpoints import contents


def base_checkpoint(folder, tokens):
    return checkpoint(folder, None, tokens, eos_token="</s>", bos_token="</s>")


def test_it_changes_nothing_and_prints_a_command_that_works(run_cli, tmp_path):
    folder = base_checkpoint(tmp_path / "my model; v2", get_format("gemma").control_tokens)
    before = contents(folder)
    status, output, _ = run_cli("detect", folder)
    assert (status, contents(folder)) == (0, before)
    assert run_cli(*shlex.split(output.splitlines()[-1])[1:])[0] == 0
    assert read_templates(folder).templates == {"default": get_format("gemma").source}


def test_some_of_a_formats_tokens_are_not_enough(run_cli, tmp_path):
    status, output, _ = run_cli("detect", base_checkpoint(tmp_path, ["<|im_end|>"]))
    assert status == 1 and "none fits" in output
    assert output.splitlines()[1].split()[:4] == ["chatml", "1", "of", "2"]


def test_weights_in_the_folder_are_used_unless_switched_off(run_cli, tmp_path):
    tiny_model(259).save_pretrained(base_checkpoint(tmp_path, get_format("chatml").control_tokens))
    results = [json.loads(run_cli("detect", tmp_path, "--json", *flag)[1]) for flag in ([], ["--no-weights"])]
    assert [(result["used_weights"], result["best"]) for result in results] == [(True, None), (False, "chatml")]
