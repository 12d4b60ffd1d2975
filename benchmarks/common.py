"""What the benchmarks share: their inputs, a fresh process for each contender, and tables."""

import json
import multiprocessing
import resource
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

CORPUS = Path(__file__).resolve().parents[2] / "shared" / "corpus"
FILES = ("chat", "zh", "tools", "agent", "reasoning")


def tokenizer_path(name: str) -> str:
    return name if "/" in name else str(CORPUS / "tokenizers" / name)


def read_rows(name: str) -> list[dict[str, Any]]:
    with (CORPUS / "bench" / f"{name}.jsonl").open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def in_fresh_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def microseconds_each(call: Callable[[Any], Any], inputs: Sequence[Any]) -> float:
    """One pass, so that no cache has seen these inputs."""
    start = time.perf_counter()
    for item in inputs:
        call(item)
    return (time.perf_counter() - start) / len(inputs) * 1e6


def peak_megabytes() -> float:
    """Of this process alone: Linux carries `ru_maxrss` over from the parent."""
    status = Path("/proc/self/status")
    if not status.exists():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return int(status.read_text().partition("VmHWM:")[2].split()[0]) / 1024


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()
