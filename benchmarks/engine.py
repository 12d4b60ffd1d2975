"""Templates alone, with no reading, checks or encoding, against jinja2's sandbox as transformers sets it up.

python -m benchmarks.engine [TEMPLATE...]
"""

import argparse
import json
import time
from collections.abc import Callable
from statistics import median
from typing import Any

from transformers.utils.chat_template_utils import _compile_jinja_template

from benchmarks.common import CORPUS, print_table, read_rows
from chat_templating.engine import Program, frozen, traced

Variables = dict[str, Any]

_FILES = {"chat": 200, "tools": 200, "agent": 30}
_TOKENS = {"bos_token": "<s>", "eos_token": "</s>", "add_generation_prompt": False}
_LONG_CHAT = 400
_ROUNDS = 3


def sources() -> dict[str, str]:
    paths = {path.stem: path for path in sorted((CORPUS / "templates").glob("*.jinja"))}
    paths["gemma4"] = CORPUS / "tokenizers" / "gemma4" / "chat_template.jinja"
    return {name: path.read_text(encoding="utf-8") for name, path in paths.items()}


def workloads() -> dict[str, list[Variables]]:
    loads: dict[str, list[Variables]] = {}
    for file, count in _FILES.items():
        rows = read_rows(file)
        loads[file] = [{"tools": None} | _TOKENS | row for row in rows[:: len(rows) // count][:count]]
    turns = [message for row in loads["chat"] if len(row["messages"]) == 2 for message in row["messages"]]
    loads[f"{_LONG_CHAT} messages"] = [_TOKENS | {"tools": None, "messages": (turns * _LONG_CHAT)[:_LONG_CHAT]}]
    return loads


def as_rendered(rows: list[Variables], tracing: bool) -> list[Variables]:
    """As a renderer passes them: equal tools are frozen once. None of them has been seen by a template yet."""
    tools: dict[str, Any] = {"null": None}
    prepared = []
    for row in rows:
        key = json.dumps(row["tools"])
        if key not in tools:
            tools[key] = [frozen(tool, has_floats=False) for tool in json.loads(key)]
        messages = [with_origins(message) for message in row["messages"]] if tracing else row["messages"]
        prepared.append(row | {"tools": tools[key], "messages": messages})
    return prepared


def with_origins(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: item if key == "role" else with_origins(item) for key, item in value.items()}
    if isinstance(value, list):
        return [with_origins(item) for item in value]
    return traced(value, "input") if isinstance(value, str) else value


def microseconds(render: Callable[[Variables], Any], rows: list[Variables]) -> float:
    start = time.thread_time()
    for row in rows:
        render(row)
    return (time.thread_time() - start) / len(rows) * 1e6


def measure(source: str, rows: list[Variables]) -> tuple[float, float, float] | None:
    """The times of jinja2, of a plain run and of a traced one. None if the template refuses or drops most chats."""
    theirs, program = _compile_jinja_template(source), Program(source)

    def renders(row: Variables) -> bool:
        try:
            return row["messages"][-1]["content"].strip()[:8] in theirs.render(row)
        except Exception:
            return False

    accepted = list(filter(renders, rows))
    if len(accepted) * 2 <= len(rows):
        return None
    return (
        microseconds(theirs.render, accepted),
        min(microseconds(program.run, as_rendered(accepted, False)) for _ in range(_ROUNDS)),
        min(microseconds(lambda row: program.run(row, True), as_rendered(accepted, True)) for _ in range(_ROUNDS)),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("templates", nargs="*", default=["gemma4", "qwen3", "llama3_1"], help="names, or 'all'")
    names, known, loads = parser.parse_args().templates, sources(), workloads()
    table, ratios = [], []
    for name in known if names == ["all"] else names:
        for load, rows in loads.items():
            if times := measure(known[name], rows):
                ratios.append(times[0] / times[1])
                table.append([f"`{name}`", load, *(f"{value:,.1f}" for value in times), f"{ratios[-1]:.1f}x"])
    print_table(["Template", "Chats", "jinja2, µs", "plain, µs", "traced, µs", "plain speed-up"], table)
    print(f"Median speed-up {median(ratios):.1f}x, lowest {min(ratios):.1f}x")


if __name__ == "__main__":
    main()
