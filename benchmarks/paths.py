"""Every other way to call `apply_chat_template`, every corpus template, and the cold start, against transformers.

python -m benchmarks.paths [options | templates | start | memory]...
"""

import argparse
import compileall
import gc
import json
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

from benchmarks.common import (
    CORPUS,
    FILES,
    in_fresh_process,
    microseconds_each,
    peak_megabytes,
    print_table,
    read_rows,
    tokenizer_path,
)

TOKENIZERS = ("qwen3", "llama3_1", "HuggingFaceTB/SmolLM2-135M-Instruct", "mistral", "phi3", "zephyr")
# transformers needs the tags. The end of turn is a token of each vocabulary, as in real formats.
MARKED = (
    "{% for m in messages %}<|{{ m.role }}|>\n{% if m.role == 'assistant' %}{% generation %}{{ m.content + eos_token }}"
    "{% endgeneration %}{% else %}{{ m.content + eos_token }}{% endif %}{% endfor %}"
)
# As on a server, the threads are there before the requests.
_POOL = ThreadPoolExecutor(8)
Row = dict[str, Any]
Call = Callable[[Any, Any], Any]


def load_both(name: str) -> tuple[Any, Any]:
    """Ours and transformers', warmed up on chats that are not timed."""
    import transformers

    from chat_templating import AutoChatTokenizer

    transformers.logging.set_verbosity_error()
    pair = tuple(
        loader.from_pretrained(tokenizer_path(name)) for loader in (AutoChatTokenizer, transformers.AutoTokenizer)
    )
    for tokenizer in pair:
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        for row in read_rows("chat")[-100:] + read_rows("zh")[-50:]:
            tokenizer.apply_chat_template(row["messages"][-2:], return_tensors="pt")
    gc.freeze()
    return pair


def single(**options: Any) -> Call:
    return lambda tokenizer, row: tokenizer.apply_chat_template(row["messages"], tools=row.get("tools"), **options)


def usable(tokenizers: tuple[Any, Any], rows: list[Row], **options: Any) -> list[Row]:
    """The rows that both render. Text only, and on copies, so that no cache of ids sees them."""

    def renders(row: Row) -> bool:
        try:
            return all(single(tokenize=False, **options)(tokenizer, row) for tokenizer in tokenizers)
        except Exception:
            return False

    return json.loads(json.dumps(list(filter(renders, rows))))


def speed_up(tokenizers: tuple[Any, Any], call: Call, inputs: list[Any]) -> float:
    """The median over three parts of the inputs, so that one stall of the machine does not decide."""
    ratios = []
    for part in filter(None, (inputs[at::3] for at in range(3))):
        ours, theirs = (microseconds_each(lambda item, t=t: call(t, item), part) for t in tokenizers)
        ratios.append(theirs / ours)
    return median(ratios)


def _asking(rows: list[Row]) -> list[Row]:
    return [row | {"messages": row["messages"][:-1]} for row in rows if row["messages"][-1]["role"] == "assistant"]


def _with_control_token(rows: list[Row], token: str) -> list[Row]:
    for row in rows:
        next(message for message in row["messages"] if message["role"] == "user")["content"] += f" {token} ok"
    return rows


def _batches(rows: list[Row]) -> list[Row]:
    return [{"messages": [row["messages"] for row in rows[at : at + 32]]} for at in range(0, len(rows), 32)]


def _in_threads(tokenizer: Any, rows: list[Row]) -> None:
    shares = [rows[at::8] for at in range(8)]
    # Without it the pool starts only some threads now, and a later run pays for the first call of the others.
    all_started = threading.Barrier(len(shares))

    def serve(share: list[Row]) -> None:
        all_started.wait()
        for row in share:
            single()(tokenizer, row)

    list(_POOL.map(serve, shares))


def _via_text(tokenizer: Any, row: Row) -> Any:
    return tokenizer(single(tokenize=False)(tokenizer, row), add_special_tokens=False)


def measure_options(name: str) -> dict[str, float]:
    pair = load_both(name)
    chats = usable(pair, read_rows("chat")[:-100] + read_rows("zh")[:-50])
    paths: dict[str, tuple[Call, Callable[[list[Row]], list[Any]]]] = {
        "ids": (single(), list),
        "tensors": (single(add_generation_prompt=True, return_tensors="pt"), _asking),
        "batch of 32": (single(), _batches),
        "batch, padded tensors": (single(padding=True, return_tensors="pt"), _batches),
        "padded to 1,024": (single(padding="max_length", max_length=1024, truncation=True), list),
        "prompt cut to 96": (single(add_generation_prompt=True, truncation=True, max_length=96), _asking),
        "prefill": (single(continue_final_message=True), list),
        "prefill, text": (single(continue_final_message=True, tokenize=False), list),
        "masks": (single(chat_template=MARKED, return_assistant_tokens_mask=True), list),
        "control token in a message": (single(), lambda rows: _with_control_token(rows, pair[0].eos_token)),
        "text, then `tok(text)`": (_via_text, list),
        "8 threads": (_in_threads, lambda rows: [rows[at::3] for at in range(3)]),
    }
    results = {}
    for at, (path, (call, inputs_of)) in enumerate(paths.items()):
        # Each path gets chats of its own.
        rows = chats[at :: len(paths)]
        speed_up(pair, call, inputs_of(rows[:32]))
        results[path] = speed_up(pair, call, inputs_of(rows[32:]))
    return results


def measure_masks() -> list[list[str]]:
    pair = load_both("qwen3")
    marked = (CORPUS / "templates_marked" / "qwen3_training.jinja").read_text(encoding="utf-8")
    call = single(chat_template=marked, return_assistant_tokens_mask=True)
    files = {file: usable(pair, read_rows(file)[:-100], chat_template=marked) for file in FILES}
    ratios = [speed_up(pair, call, rows) for rows in files.values()]
    return [["ids with masks", *(f"{ratio:.1f}x" for ratio in [*ratios, geometric_mean(ratios)])]]


def report_options() -> None:
    results = [in_fresh_process(measure_options, name) for name in TOKENIZERS]
    rows = [[path, *(f"{result[path]:.1f}x" for result in results)] for path in results[0]]
    print_table(["Speed-up", *(f"`{name.rpartition('/')[2].partition('-')[0]}`" for name in TOKENIZERS)], rows)
    print_table(["Speed-up, `qwen3`", *FILES, "geometric mean"], in_fresh_process(measure_masks))


def measure_templates() -> dict[str, dict[str, float]]:
    pair = load_both("llama3_1")
    files = {file: read_rows(file) for file in ("chat", "tools", "agent")}
    paths = sorted((CORPUS / "templates").glob("*.jinja"))
    results: dict[str, dict[str, float]] = {}
    for at, path in enumerate(paths):
        source = path.read_text(encoding="utf-8")
        for file, all_rows in files.items():
            rows = usable(pair, all_rows[at % 10 :: 10], chat_template=source)
            for output in ("ids", "text") if len(rows) >= 10 else ():
                call = single(chat_template=source, tokenize=output == "ids")
                speed_up(pair, call, rows[:2])
                results.setdefault(f"{file} to {output}", {})[path.stem] = speed_up(pair, call, rows[2:])
    return results


def report_templates() -> None:
    rows = []
    for job, ratios in in_fresh_process(measure_templates).items():
        slowest = sorted(ratios, key=ratios.__getitem__)[:3]
        worst = ", ".join(f"{ratios[name]:.1f}x `{name}`" for name in slowest)
        rows.append([job, len(ratios), f"{median(ratios.values()):.1f}x", worst])
    print_table(["Every template", "templates", "median speed-up", "slowest"], rows)


def measure_first_call(name: str, ours: bool) -> float:
    from transformers import AutoTokenizer

    messages = read_rows("chat")[0]["messages"][-2:]
    start = time.perf_counter()
    if ours:
        from chat_templating import AutoChatTokenizer
    (AutoChatTokenizer if ours else AutoTokenizer).from_pretrained(tokenizer_path(name)).apply_chat_template(messages)
    return (time.perf_counter() - start) * 1000


def _seconds(*arguments: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return time.perf_counter() - start


def report_start() -> None:
    # As after `pip install`, which compiles the package.
    compileall.compile_dir(Path(__file__).parents[1] / "chat_templating", quiet=1)
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        chat = Path(folder, "chat.json")
        chat.write_text(json.dumps([{"role": "user", "content": "Name a knot."}]))
        for name in ("qwen3", "llama3_1", "mistral"):
            path = tokenizer_path(name)
            runs = [[in_fresh_process(measure_first_call, name, ours) for ours in (False, True)] for _ in range(5)]
            theirs, ours = map(median, zip(*runs, strict=True))
            load = median(
                _seconds("-c", f"import transformers as t; t.AutoTokenizer.from_pretrained({path!r})") for _ in range(3)
            )
            text, ids = (
                median(_seconds("-m", "chat_templating", "render", path, str(chat), *flags) for _ in range(3))
                for flags in ([], ["--ids"])
            )
            rows.append(
                [
                    f"`{name}`",
                    f"{theirs:.0f} ms",
                    f"{ours - theirs:+.0f} ms",
                    f"{load / text:.1f}x",
                    f"{load / ids:.1f}x",
                ]
            )
    print_table(["Cold start", "transformers: load and first call", "ours", "`render`", "`render --ids`"], rows)


def measure_memory() -> list[str]:
    tokenizer, _ = load_both("qwen3")
    peaks = []
    for number in range(1, 1_000_001):
        word = f"{number * 2654435761 % 2**32:x}".translate(str.maketrans("0123456789", "ghijklmnop"))
        tools = [{"type": "function", "function": {"name": word, "parameters": {}}}] if number % 4 == 0 else None
        messages = [{"role": "user", "content": f"Define {word}."}, {"role": "assistant", "content": word}]
        tokenizer.apply_chat_template(messages, tools, return_labels=number % 8 == 1)
        if number % 200_000 == 0:
            peaks.append(f"{peak_megabytes():.0f}")
    return peaks


def report_memory() -> None:
    counts = [f"{count:,}" for count in range(200_000, 1_000_001, 200_000)]
    print_table(["Distinct calls", *counts], [["peak MB", *in_fresh_process(measure_memory)]])


def main() -> None:
    reports = {"options": report_options, "templates": report_templates, "start": report_start, "memory": report_memory}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(reports))
    for part in parser.parse_args().parts:
        reports[part]()


if __name__ == "__main__":
    main()
