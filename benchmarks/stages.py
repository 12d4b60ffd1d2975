"""Where the time of one call goes, from messages to ids, on the chats of `main_job`.

python -m benchmarks.stages [TOKENIZER...]
"""

import gc
import json
import sys
from collections import Counter
from collections.abc import Callable
from statistics import geometric_mean, median
from time import perf_counter
from typing import Any

from benchmarks.common import in_fresh_process, microseconds_each, print_table
from benchmarks.main_job import OURS, contender, workloads

RUNS = 3
WHOLE, ENCODING, REST = "the whole call", "encoding", "the rest: arguments, tools, checks and the result"


def time_calls_of(owner: type, method: str, stage: str, seconds: Counter[str]) -> None:
    original: Callable[..., Any] = getattr(owner, method)

    def timed(*arguments: Any) -> Any:
        start = perf_counter()
        result = original(*arguments)
        seconds[stage] += perf_counter() - start
        return result

    setattr(owner, method, timed)


def measure(name: str, serialized: str) -> dict[str, dict[str, float]]:
    """For each file, the microseconds of each stage. The clock's own time falls to the rest."""
    from chat_templating.encoding.fast import FastEncoder
    from chat_templating.template.fitting import Fitter
    from chat_templating.template.runner import Runner

    call, loads, seconds = contender(OURS, name, "ids"), json.loads(serialized), Counter[str]()
    time_calls_of(Fitter, "fit", "reading and fitting", seconds)
    time_calls_of(Runner, "run", "the template", seconds)
    time_calls_of(FastEncoder, "encode", ENCODING, seconds)
    microseconds_each(call, loads.pop("warm-up"))
    gc.collect()
    results = {}
    for file, rows in loads.items():
        seconds.clear()
        whole = microseconds_each(call, rows)
        stages = {stage: taken / len(rows) * 1e6 for stage, taken in seconds.items()}
        results[file] = {WHOLE: whole, **stages, REST: whole - sum(stages.values())}
    return results


def report(name: str) -> None:
    serialized = json.dumps(in_fresh_process(workloads, name))
    runs = [in_fresh_process(measure, name, serialized) for _ in range(RUNS)]
    files, rows = list(runs[0]), []
    for stage in runs[0][files[0]]:
        if stage != WHOLE:
            shares = [median(run[file][stage] / run[file][WHOLE] for run in runs) for file in files]
            rows.append([stage, *(f"{share:.0%}" for share in [*shares, geometric_mean(shares)])])
    print_table([f"`{name}`, share of a call", *files, "geometric mean"], rows)


if __name__ == "__main__":
    for tokenizer in sys.argv[1:] or ("qwen3", "llama3_1", "gemma4"):
        report(tokenizer)
