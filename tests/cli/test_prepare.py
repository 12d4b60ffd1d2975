import json
import os
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from chat_templating.training import Summary, read_record
from tests.support import CORPUS, SMOL, needs_corpus, wrapped
from tests.training.support import DATA, learned, numbered_chats, write_lines, written_rows

CHATS = DATA / "chats.jsonl"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.parquet"


def test_the_summary_goes_to_stdout_and_progress_to_stderr(run_cli, out):
    status, stdout, stderr = run_cli("prepare", SMOL, CHATS, DATA / "instructions.csv", "-o", out)
    assert status == 0
    assert "7 written, from 7 read" in stdout and "are learned" in stdout and "Rows cut  0" in stdout
    assert "up to        64" in stdout
    assert "chats.jsonl 100%: 3 rows" in stderr
    assert learned(wrapped(), written_rows(out)[0]["labels"]) == ["Lisbon.<|im_end|>"]


def test_options_reach_the_run(run_cli, out):
    options = ["--max-length", 99, "--per-turn", "--var", "enable_thinking=false", "--allow-dropped", "--json"]
    status, stdout, _ = run_cli("prepare", SMOL, CHATS, "-o", out, *options)
    assert (status, json.loads(stdout)["rows"]) == (0, 3)
    expected = {"max_length": 99, "per_turn": True, "variables": {"enable_thinking": False}, "allow_dropped": True}
    assert expected.items() <= read_record(out)["options"].items()


def test_a_bad_row_exits_with_2_unless_skipped(run_cli, tmp_path, out):
    data = write_lines(tmp_path / "in.jsonl", [*numbered_chats(2), {"\x1b[2J": 1}])
    status, stdout, stderr = run_cli("prepare", SMOL, data, "-o", out)
    assert (status, stdout, out.exists()) == (2, "", False)
    assert "in.jsonl, line 3: The row has `\\x1b[2J`" in stderr

    status, stdout, _ = run_cli("prepare", SMOL, data, "-o", out, "--skip-bad")
    assert status == 0 and f"1 bad, listed in {tmp_path / 'out.bad.jsonl'}" in stdout


def test_other_names_are_mapped_and_the_rest_is_listed(run_cli, tmp_path, out):
    (tmp_path / "in.csv").write_text("Our data\nNr;Frage;Antwort;Quelle;Solution\n007;Wo?;Hier.;Forum;Dort.\n")
    mapping = ["--column", "Frage=prompt", "--column", "Antwort=response", "--drop-column", "solution", "--keep", "Nr"]
    status, stdout, _ = run_cli("prepare", SMOL, tmp_path / "*.csv", "-o", out, *mapping)
    [row] = written_rows(out)
    assert (status, learned(wrapped(), row["labels"]), row["Nr"]) == (0, ["Hier.<|im_end|>"], "007")
    assert "passed over: quelle (1)\n" in stdout


def test_a_preview_writes_nothing(run_cli, tmp_path, out):
    status, stdout, _ = run_cli("prepare", SMOL, CHATS, "--preview", 1, "-o", out)
    assert status == 0 and "chats.jsonl, line 1" in stdout and "Lisbon." in stdout and "line 2" not in stdout
    assert not list(tmp_path.iterdir())
    assert len(json.loads(run_cli("prepare", SMOL, CHATS, "--preview", 2, "--json")[1])["rows"]) == 2
    assert "--output" in run_cli("prepare", SMOL, CHATS)[2]


@needs_corpus
def test_a_folder_without_a_vocabulary_is_refused(run_cli, out):
    status, _, stderr = run_cli("prepare", CORPUS / "configs", "--subfolder", "qwen3", CHATS, "-o", out)
    assert status == 2 and "no vocabulary" in stderr


def test_a_missing_file_is_found_before_any_work(run_cli, tmp_path, out):
    status, _, stderr = run_cli("prepare", tmp_path / "no model", CHATS, tmp_path / "typo.jsonl", "-o", out)
    assert status == 2 and "typo.jsonl: No such file" in stderr


@pytest.mark.parametrize(
    ("before", "after", "ray"),
    [
        ([], [], False),
        ([], ["--ray"], True),
        (["--ray"], [], True),
        ([], ["--ray", "--json"], True),
        ([], ["--ray", "127.0.0.1:6379"], "127.0.0.1:6379"),
        (["--ray", "auto"], [], "auto"),
        ([], ["--ray=ray://127.0.0.1:10001"], "ray://127.0.0.1:10001"),
    ],
)
def test_the_ray_address_is_optional(run_cli, monkeypatch, out, before, after, ray):
    calls = []

    def record(model, files, output, **options):
        calls.append((model, files, options["ray"]))
        return Summary(str(output), lengths={32: 1})

    monkeypatch.setattr("chat_templating.training.prepare", record)
    assert run_cli("prepare", *before, SMOL, CHATS, "-o", out, *after)[0] == 0
    assert calls == [(SMOL, [str(CHATS)], ray)]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs a named pipe")
@pytest.mark.parametrize("stop", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_an_interrupted_run_keeps_the_old_output_and_leaves_no_worker(tmp_path, out, stop):
    out.write_text("earlier")
    os.mkfifo(pipe := tmp_path / "in.jsonl")
    command = [sys.executable, "-m", "chat_templating", "prepare", SMOL, pipe, "-o", out, "--workers", "2"]
    rows = [{"prompt": f"{number} " * 1000, "completion": "A"} for number in range(1000)]
    # A shell's background job ignores SIGINT, and its children would inherit that.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    run = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    signal.signal(signal.SIGINT, inherited)
    with run, pipe.open("w") as feed:
        # The run cannot end while the pipe is open, and is under way once it has workers.
        while not (workers := psutil.Process(run.pid).children()):
            feed.writelines(json.dumps(row) + "\n" for row in rows)
        run.send_signal(getattr(signal, stop))
        stderr = run.communicate(timeout=60)[1]
        with suppress(BrokenPipeError):
            feed.close()
    assert run.returncode != 0 and "Traceback" not in stderr
    assert out.read_text() == "earlier"
    assert stop == "SIGKILL" or sorted(path.name for path in tmp_path.iterdir()) == ["in.jsonl", "out.parquet"]
    for worker in psutil.wait_procs(workers, timeout=1)[1]:
        assert worker.status() == psutil.STATUS_ZOMBIE
