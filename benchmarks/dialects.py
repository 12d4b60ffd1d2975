"""What a request costs in each dialect, from messages to ids, beside the same request in transformers' shape.

python -m benchmarks.dialects [TOKENIZER]
"""

import sys
import time
from itertools import product
from typing import Any

from benchmarks.common import print_table, tokenizer_path
from chat_templating import AutoChatTokenizer
from tests.messages.spellings import SPELLINGS, documented, story

ROUNDS, REQUESTS = 7, 60
USUAL = "transformers' shape"


def microseconds_each(tokenizer: Any, bodies: list[Any]) -> float:
    start = time.thread_time()
    for body in bodies:
        tokenizer.apply_chat_template(body, add_generation_prompt=True)
    return (time.thread_time() - start) / len(bodies) * 1e6


def bodies(write: Any, mark: str, with_tools: bool) -> list[Any]:
    """The same turns for every dialect, in words that no earlier request had."""
    written = []
    for seed in range(REQUESTS):
        told = story(seed, reasons=with_tools)
        told.turns = [turn for turn in told.turns if with_tools or not turn.uses]
        for turn in told.turns:
            turn.text = turn.text and f"{mark} {seed} {turn.text}"
        body = write(told)
        if not with_tools:
            body = {key: value for key, value in body.items() if key not in ("tools", "toolConfig")}
            if "config" in body:
                body["config"] = {"system_instruction": told.system}
        written.append(body)
    return written


def main(name: str = "qwen3") -> None:
    tokenizer = AutoChatTokenizer.from_pretrained(tokenizer_path(name))
    writers = {USUAL: documented, **SPELLINGS}
    best = dict.fromkeys(product(writers, (False, True)), float("inf"))
    for round_ in range(ROUNDS):
        for position, (dialect, with_tools) in enumerate(best):
            each = microseconds_each(tokenizer, bodies(writers[dialect], f"{round_} {position:02}", with_tools))
            best[dialect, with_tools] = min(best[dialect, with_tools], each)

    def cell(dialect: str, with_tools: bool) -> str:
        return f"{best[dialect, with_tools]:.0f} µs, {best[dialect, with_tools] / best[USUAL, with_tools]:.2f}x"

    print_table(
        ("Dialect", "Text only", "With tools"), [(each, cell(each, False), cell(each, True)) for each in writers]
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
