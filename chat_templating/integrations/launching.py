"""Starting a command so that each Python below it calls `install()`."""

import os
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from chat_templating.errors import ChatTemplateError
from chat_templating.integrations.environment import as_environment

_STARTUP_FOLDER = str(Path(__file__).resolve().with_name("startup"))
_PYTHON = re.compile(r"(python|pypy)[\d.]*[tw]?(\.exe)?", re.IGNORECASE)
# One word of Python's own options: its switches, and then perhaps an option that takes a value.
_OPTIONS = re.compile(r"-(?P<switches>[bBdEhiIOPqRsSuvVx]*)(?:(?P<valued>[WX])(?P<value>.*)|(?P<last>[cm]).*)?", re.S)
_MAX_FIRST_LINE = 512


def launch(command: Sequence[str], **settings: bool) -> NoReturn:
    """Become `command`, which so gets the signals and gives the exit status."""
    program = shutil.which(command[0])
    if program is None:
        raise ChatTemplateError(f"There is no program {command[0]!r} to run, or it is not executable.")
    if switch := _switch_that_ignores_us([*_interpreter_of(program), *command]):
        raise ChatTemplateError(
            f"{command[0]} starts Python with -{switch}, which ignores the start-up hook, so its chats would go "
            f"unprotected. Start it without -{switch}, as in `python {'FILE' if _is_python(command[0]) else program}`, "
            "or call chat_templating.install() in it."
        )
    paths = os.pathsep.join(filter(None, [_STARTUP_FOLDER, os.environ.get("PYTHONPATH")]))
    environment = {**os.environ, **as_environment(**settings), "PYTHONPATH": paths}
    if sys.platform == "win32":
        # Windows cannot replace a process. Its console sends Ctrl-C to the child too.
        signal.signal(signal.SIGINT, lambda *_: None)
        sys.exit(subprocess.call([program, *command[1:]], env=environment))
    # Python ignores these, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execve(program, list(command), environment)


def _interpreter_of(program: str) -> list[str]:
    """The words of a script's `#!` line."""
    if not os.access(program, os.R_OK):
        return []
    with open(program, "rb") as file:
        line = file.readline(_MAX_FIRST_LINE)
    return os.fsdecode(line[2:]).split() if line.startswith(b"#!") else []


def _is_python(word: str) -> bool:
    return bool(_PYTHON.fullmatch(os.path.basename(word)))


def _switch_that_ignores_us(words: Sequence[str]) -> str | None:
    """-E and -I ignore PYTHONPATH, and -S skips `sitecustomize`."""
    rest = iter(words)
    # The first Python may stand behind a wrapper, such as `env`.
    next(filter(_is_python, rest), None)
    while options := _OPTIONS.fullmatch(next(rest, "")):
        if found := re.search("[EIS]", options["switches"]):
            return found[0]
        if options["last"]:
            break
        if options["valued"] and not options["value"]:
            next(rest, None)
    return None
