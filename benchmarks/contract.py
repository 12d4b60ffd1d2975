"""`check`, `verify` and `inspect`, each on its first call in a fresh process, beside loading the tokenizer."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.common import CORPUS, in_fresh_process, print_table, read_rows, tokenizer_path

TOKENIZERS = ("qwen3", "llama3_1", "mistral")
TEMPLATES = sorted((CORPUS / "templates").glob("*.jinja"))


def seconds(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def load(name: str) -> Any:
    from chat_templating import AutoChatTokenizer

    return AutoChatTokenizer.from_pretrained(tokenizer_path(name))


def record(name: str, folder: str) -> None:
    from chat_templating import Contract

    tok = load(name)
    Contract.from_tokenizer(tok).save(Path(folder, "same.yaml"))
    tok.chat_template += "{# reworded #}"
    Contract.from_tokenizer(tok).save(Path(folder, "reworded.yaml"))


def first_call(name: str, job: str, folder: str) -> tuple[float, float]:
    """Seconds to import and load the tokenizer, and then for the job with its own imports."""
    start = time.perf_counter()
    tok = load(name)
    loading = time.perf_counter() - start
    from chat_templating import contract

    jobs = {
        "verify": lambda: contract.Contract.load(Path(folder, "same.yaml")).verify(tok),
        "verify, reworded template": lambda: contract.Contract.load(Path(folder, "reworded.yaml")).verify(tok),
        "check": lambda: contract.check(tok),
    }
    return loading, seconds(jobs[job])


def check_each(name: str | None) -> list[float]:
    from chat_templating.analysis import check

    tok = name and load(name)
    return [seconds(lambda path=path: check(path, tokenizer=tok)) for path in TEMPLATES]


def check_commands() -> list[float]:
    command = [sys.executable, "-m", "chat_templating", "check"]
    return [seconds(lambda path=path: subprocess.run([*command, path], capture_output=True)) for path in TEMPLATES[::4]]


def inspect_chats(count: int) -> list[str]:
    from chat_templating.analysis import inspect

    tok, found = load("qwen3"), []
    messages = [message for row in read_rows("chat")[:count] for message in row["messages"]]
    times = [seconds(lambda: found.append(inspect(tok, messages))), seconds(found[0].table), seconds(found[0].to_html)]
    return [f"{len(found[0].tokens):,}", *(f"{taken:.3f} s" for taken in times)]


def main() -> None:
    rows = []
    for name in TOKENIZERS:
        with tempfile.TemporaryDirectory() as folder:
            in_fresh_process(record, name, folder)
            for job in ("verify", "verify, reworded template", "check"):
                loading, taken = in_fresh_process(first_call, name, job, folder)
                rows.append([name, job, f"{taken:.2f} s", f"{loading:.2f} s", f"{taken / loading:.2f}×"])
    print_table(["Tokenizer", "Job", "After loading", "Importing and loading", "Ratio"], rows)

    runs = {
        "`check(file)`": in_fresh_process(check_each, None),
        "`check(file, tokenizer=qwen3)`": in_fresh_process(check_each, "qwen3"),
        "`chat-templating check FILE`, the whole process (every fourth template)": check_commands(),
    }
    rows = [[how, f"{statistics.median(times):.2f} s", f"{max(times):.2f} s"] for how, times in runs.items()]
    print_table([f"Each of {len(TEMPLATES)} templates", "Median", "Slowest"], rows)

    rows = [in_fresh_process(inspect_chats, count) for count in (1, 40, 400)]
    print_table(["Tokens", "`inspect`", "Table", "Page"], rows)


if __name__ == "__main__":
    main()
