"""Messages to ids and to text, against transformers and the fastest peers.

python -m benchmarks.main_job [TOKENIZER...]
"""

import argparse
import contextlib
import gc
import io
import json
from collections.abc import Callable
from statistics import geometric_mean, median
from typing import Any

from benchmarks.common import (
    FILES,
    in_fresh_process,
    microseconds_each,
    peak_megabytes,
    print_table,
    read_rows,
    tokenizer_path,
)

OURS = "chat_templating"
CONTENDERS = {
    "ids": ("transformers", "transformers + fastokens", "minijinja + fastokens", OURS),
    "text": ("transformers", "minijinja", OURS),
}
Row = dict[str, Any]


def workloads(name: str) -> dict[str, list[Row]]:
    """The chats that both we and transformers render. A tenth of each file is for warming up."""
    from jinja2 import TemplateError

    from chat_templating import AutoChatTokenizer

    ours, theirs = AutoChatTokenizer.from_pretrained(tokenizer_path(name)), contender("transformers", name, "text")

    def renders(row: Row) -> bool:
        try:
            return bool(ours.apply_chat_template(row["messages"], row.get("tools"), tokenize=False) and theirs(row))
        except TemplateError:
            return False

    files = {file: list(filter(renders, read_rows(file))) for file in FILES}
    loads = {"warm-up": [row for rows in files.values() for row in rows[::10]]}
    loads |= {file: [row for at, row in enumerate(rows) if at % 10] for file, rows in files.items()}
    # The longest chats, each sent again after every turn, as a chat server gets them.
    source = "agent" if len(loads["agent"]) > 20 else "chat"
    loads[source].sort(key=lambda row: len(row["messages"]) > 10)
    replayed = [loads[source].pop() for _ in range(10)]
    turns = (row | {"messages": row["messages"][:end]} for row in replayed for end in range(2, len(row["messages"])))
    loads["growing"] = [row for row in turns if row["messages"][-1]["role"] != "assistant" and renders(row)]
    return {file: rows for file, rows in loads.items() if len(rows) >= 10}


def contender(kind: str, name: str, output: str) -> Callable[[Row], Any]:
    import transformers

    transformers.logging.set_verbosity_error()
    if kind == "transformers + fastokens":
        import fastokens

        with contextlib.redirect_stdout(io.StringIO()):
            fastokens.patch_transformers()
    if kind == OURS:
        from chat_templating import AutoChatTokenizer as loader
    else:
        loader = transformers.AutoTokenizer
    tokenizer = loader.from_pretrained(tokenizer_path(name))
    if kind == OURS:
        tokenizer.warm_up()
    if "minijinja" in kind:
        return _bare_pipeline(tokenizer, output)
    tokenize = output == "ids"
    return lambda row: tokenizer.apply_chat_template(row["messages"], tools=row.get("tools"), tokenize=tokenize)


def _bare_pipeline(tokenizer: Any, output: str) -> Callable[[Row], Any]:
    """No checks, no adapting and no `BatchEncoding`."""
    import fastokens
    import minijinja

    environment = minijinja.Environment(
        templates={"chat": tokenizer.chat_template}, trim_blocks=True, lstrip_blocks=True, pycompat=True
    )
    environment.add_filter("tojson", lambda value, **options: json.dumps(value, ensure_ascii=False, **options))
    tokens = tokenizer.special_tokens_map

    def render(row: Row) -> str:
        return environment.render_template("chat", messages=row["messages"], tools=row.get("tools"), **tokens)

    if output == "text":
        return render
    encoder = fastokens.Tokenizer.from_json_str(tokenizer.backend_tokenizer.to_str())
    return lambda row: encoder.encode(render(row)).ids


def measure(kind: str, name: str, output: str, serialized: str) -> tuple[dict[str, float], float] | None:
    """None where the contender cannot load this tokenizer or run its template."""
    try:
        call = contender(kind, name, output)
    except ValueError:
        return None
    # Parsed anew, so that no two requests share an object, as on a server.
    loads = json.loads(serialized)
    try:
        microseconds_each(call, loads.pop("warm-up"))
    except Exception:
        if kind in (OURS, "transformers"):
            raise
        return None
    gc.collect()
    return {file: microseconds_each(call, rows) for file, rows in loads.items()}, peak_megabytes()


def report(name: str, output: str, serialized: str, runs: int) -> None:
    results: dict[str, list[Any]] = {kind: [] for kind in CONTENDERS[output]}
    for _ in range(runs):
        for kind, measured in results.items():
            measured.append(in_fresh_process(measure, kind, name, output, serialized))
    results = {kind: measured for kind, measured in results.items() if measured[0]}
    files = list(results[OURS][0][0])
    times = {kind: [median(run[0][file] for run in measured) for file in files] for kind, measured in results.items()}
    rows = [
        [
            kind,
            *(f"{value:,.0f}" if value >= 100 else f"{value:.1f}" for value in values),
            f"{geometric_mean(values) / geometric_mean(times[OURS]):.1f}x" if kind != OURS else "",
            f"{results[kind][0][1]:.0f}",
        ]
        for kind, values in times.items()
    ]
    print_table([f"`{name}`, to {output} (µs)", *files, "our speed-up", "peak MB"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tokenizers", nargs="*", default=["qwen3", "llama3_1", "gemma4"])
    parser.add_argument("--runs", type=int, default=3, help="fresh processes for each contender; the median counts")
    parser.add_argument("--output", choices=CONTENDERS, nargs="*", default=list(CONTENDERS))
    arguments = parser.parse_args()
    for name in arguments.tokenizers:
        serialized = json.dumps(in_fresh_process(workloads, name))
        for output in arguments.output:
            report(name, output, serialized, arguments.runs)


if __name__ == "__main__":
    main()
