"""`chat-templating run`, as a real process."""

import os
import signal
import subprocess
import sys

import pytest

from tests.support import BUILT, tokenizer_source

RUN = [sys.executable, "-m", "chat_templating", "run"]
MODULES = "import sys; print(sorted(set(sys.modules) - {'sitecustomize'}))"


def run(*words, **options):
    return subprocess.run([*RUN, *map(str, words)], capture_output=True, text=True, **options)


def with_path(folder):
    return os.environ | {"PYTHONPATH": os.pathsep.join([str(folder), os.environ.get("PYTHONPATH", ".")])}


@pytest.mark.parametrize(
    ("options", "expected"),
    [([], "True False True"), (["--unlocked", "--allow-dropped", "--no-rearrange"], "False True False")],
)
def test_a_grandchild_gets_our_tokenizer(options, expected):
    load = (
        f"from transformers import AutoTokenizer; tok = AutoTokenizer.from_pretrained({tokenizer_source(BUILT)!r});"
        "print(tok.locked, tok.allow_dropped, tok.rearrange)"
    )
    parent = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {load!r}], check=True)"
    inherited = os.environ | {"CHAT_TEMPLATING_UNLOCKED": "1"}
    done = run(*options, "--", sys.executable, "-c", parent, env=inherited)
    assert done.stdout.strip() == expected, done.stderr


def test_a_program_without_transformers_imports_nothing_more():
    plain = subprocess.run([sys.executable, "-c", MODULES], capture_output=True, text=True)
    assert run("--", sys.executable, "-c", MODULES).stdout == plain.stdout


def test_the_programs_own_sitecustomize_still_runs(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('first'); OWN = True")
    done = run("--", sys.executable, "-c", "import sitecustomize; print(sitecustomize.OWN)", env=with_path(tmp_path))
    # Once for `run` itself, and once for the program.
    assert done.stdout.split()[-2:] == ["first", "True"]


def test_input_options_and_the_exit_status_pass_through():
    code = "import sys; print(input(), *sys.argv[1:]); sys.exit(7)"
    done = run(sys.executable, "-c", code, "--unlocked", "--help", "--", input="typed")
    assert (done.returncode, done.stdout) == (7, "typed --unlocked --help --\n")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGPIPE])
def test_signals_pass_through(number):
    with subprocess.Popen([*RUN, "--", "sh", "-c", "echo ready; exec sleep 20"], stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"ready\n"
        process.send_signal(number)
    assert process.returncode == -number


def test_a_python_that_lacks_the_package_stops_at_transformers(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    (tmp_path / "transformers").mkdir()
    (tmp_path / "transformers" / "__init__.py").write_text("from . import utils")
    (tmp_path / "transformers" / "utils.py").touch()
    (tmp_path / "program.py").write_text(
        "print('started')\ntry:\n import transformers\nexcept ImportError:\n pass\nprint('unprotected')"
    )
    # The path may hold the checkout, from which any Python could import the package.
    only_ours = f'PYTHONPATH="${{PYTHONPATH%%:*}}" exec {tmp_path}/venv/bin/python {tmp_path}/program.py'
    done = run("--", "sh", "-c", only_ours)
    assert (done.returncode, done.stdout) == (1, "started\n")
    assert "Install chat-templating for that Python" in done.stderr


@pytest.mark.parametrize("words", [["-I", "-c", ""], ["-uE", "-c", ""], ["-X", "utf8", "-Wignore", "-S", "-c", ""]])
def test_a_python_that_would_ignore_the_hook_is_refused(words):
    done = run("--", sys.executable, *words)
    assert (done.returncode, "unprotected" in done.stderr) == (2, True)


def test_so_is_a_script_that_starts_one(tmp_path):
    script = tmp_path / "tool"
    script.write_text(f"#!{sys.executable} -E\n")
    script.chmod(0o755)
    assert f"python {script}" in run("--", script).stderr


def test_the_programs_own_switches_are_not_pythons():
    assert run("--", sys.executable, "-c", "", "-I").returncode == 0


def test_a_missing_program_is_named():
    done = run("--", "no-such-program")
    assert (done.returncode, "'no-such-program'" in done.stderr) == (2, True)
