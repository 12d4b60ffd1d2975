"""`prepare` against TRL's own data set preparation, on the same cores and the same distinct chats.

Each run is a fresh process. Memory is the largest sum, over a run's processes, of their proportional set sizes.
"""

import argparse
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from chat_templating.training.runners.workers import default_workers
from tests.support import ROOT, bench_rows, tokenizer_source


class Run(NamedTuple):
    preparing: float
    """Seconds from a loaded tokenizer and a JSONL file to labelled rows on disk."""
    whole: float
    """Seconds for the whole process, with imports."""
    cpu: float
    """CPU seconds for the whole process and its workers, which other load on the machine hardly changes."""
    tokens: int
    peak_bytes: int


def write_chats(path: Path, count: int) -> None:
    """Real chats' turns and lengths, filled with real sentences drawn at random, so that no message repeats."""
    chats = [row["messages"] for row in bench_rows("chat")]
    texts = [message["content"] for chat in chats for message in chat]
    sentences = [sentence for text in texts for sentence in re.split(r"(?<=[.?!]) ", text) if 0 < len(sentence) < 300]
    draw = random.Random(0)

    def fresh(length: int, number: int) -> str:
        text = f"{number}."
        while len(text) < length:
            text += " " + draw.choice(sentences)
        return text[: max(length, 10)].strip()

    with path.open("w", encoding="utf-8") as file:
        for number in range(count):
            chat = [turn | {"content": fresh(len(turn["content"]), number)} for turn in chats[number % len(chats)]]
            file.write(json.dumps({"messages": chat}, ensure_ascii=False) + "\n")


def run_ours(model: str, data: Path, folder: str) -> tuple[float, int]:
    from chat_templating import AutoChatTokenizer
    from chat_templating.training import prepare

    tok = AutoChatTokenizer.from_pretrained(model)
    start = time.perf_counter()
    summary = prepare(tok, data, Path(folder, "out.parquet"))
    return time.perf_counter() - start, summary.tokens


def run_trl(model: str, data: Path, folder: str) -> tuple[float, int]:
    import pyarrow.compute
    from datasets import Dataset
    from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM
    from trl import SFTConfig, SFTTrainer

    tok = AutoTokenizer.from_pretrained(model)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    tiny_model = LlamaForCausalLM(LlamaConfig(vocab_size=len(tok), **sizes))
    # TRL at its fastest: every core, and no pass to cut rows.
    config = SFTConfig(
        folder, assistant_only_loss=True, max_length=None, dataset_num_proc=default_workers(), use_cpu=True, bf16=False
    )
    start = time.perf_counter()
    dataset = Dataset.from_json(str(data), cache_dir=folder)
    rows = SFTTrainer(tiny_model, config, train_dataset=dataset, processing_class=tok).train_dataset
    seconds = time.perf_counter() - start
    return seconds, pyarrow.compute.sum(pyarrow.compute.list_value_length(rows.data["labels"])).as_py()


SIDES = {"ours": run_ours, "trl": run_trl}


def measure(side: str, model: str, data: Path) -> Run:
    environment = os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_DATASETS_DISABLE_PROGRESS_BARS": "1"}
    command = [sys.executable, "-m", "benchmarks.prepare", "--tokenizer", model, "--side", side, "--data", str(data)]
    start, cpu_before, peak = time.perf_counter(), cpu_of_children(), 0
    process = subprocess.Popen(command, stdout=subprocess.PIPE, cwd=ROOT, env=environment)
    while True:
        try:
            output = process.communicate(timeout=0.25)[0]
            break
        except subprocess.TimeoutExpired:
            peak = max(peak, memory_of(process.pid))
    if process.returncode:
        raise SystemExit(f"The {side} run failed.")
    preparing, tokens = json.loads(output.splitlines()[-1])
    return Run(preparing, time.perf_counter() - start, cpu_of_children() - cpu_before, tokens, peak)


def cpu_of_children() -> float:
    return os.times().children_user + os.times().children_system


def memory_of(pid: int) -> int:
    total = 0
    with suppress(psutil.Error):
        for process in (psutil.Process(pid), *psutil.Process(pid).children(recursive=True)):
            memory = process.memory_full_info()
            total += getattr(memory, "pss", memory.rss)
    return total


def compare(model: str, rows: int, only_ours: bool, folder: Path) -> None:
    data = folder / "chats.jsonl"
    write_chats(data, rows)
    trl = None if only_ours else measure("trl", model, data)
    ours = measure("ours", model, data)
    print(f"{model}, {default_workers()} cores\n")
    print("| Run | Chats | Tokens | Preparing | Whole process | Its CPU time | Peak memory |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, run in (("TRL", trl), ("`prepare`", ours)):
        if run is not None:
            times = [
                f"{seconds:.1f} s" + (f" ({trl[at] / seconds:.1f}x)" if trl and run is ours else "")
                for at, seconds in enumerate(run[:3])
            ]
            print(f"| {name} | {rows:,} | {run.tokens:,} | {' | '.join(times)} | {run.peak_bytes / 1e9:.2f} GB |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--memory", action="store_true", help="run only `prepare`, on ten times as many rows")
    parser.add_argument("--tokenizer", default="qwen3", help="one of the corpus whose template TRL can patch")
    parser.add_argument("--side", choices=SIDES, help=argparse.SUPPRESS)
    parser.add_argument("--data", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.side:
            print(json.dumps(SIDES[options.side](tokenizer_source(options.tokenizer), options.data, folder)))
        else:
            rows = options.rows * 10 if options.memory else options.rows
            compare(options.tokenizer, rows, options.memory, Path(folder))


if __name__ == "__main__":
    main()
