"""The encoder alone, on rendered text: plain, with an escaped token and with masks, and its stalls.

python -m benchmarks.encoder [TOKENIZER...]
"""

import argparse
import asyncio
import gc
import threading
import time
from collections.abc import Callable
from typing import Any

from benchmarks.common import FILES, in_fresh_process, peak_megabytes, print_table, read_rows, tokenizer_path
from chat_templating import AutoChatTokenizer, ChatTemplateError
from chat_templating.encoding import codec_for
from chat_templating.encoding.alignment import encode_with_ranges


def _seconds(call: Callable[..., Any], *arguments: Any, clock: Callable[[], float] = time.thread_time) -> float:
    start = clock()
    call(*arguments)
    return clock() - start


def measure_speed(name: str) -> list[list[str]]:
    """The three ways take turns, each on chats of its own, and are compared by their time for a character."""
    tokenizer = AutoChatTokenizer.from_pretrained(tokenizer_path(name))
    codec = codec_for(tokenizer)
    encoder = codec.encoder
    encoder.warm_up()
    typed = encoder.escaper.escape(tokenizer.eos_token, [0])
    rows = []
    for file in FILES:
        calls = []
        for at, row in enumerate(sorted(read_rows(file), key=lambda row: len(str(row)))):
            try:
                renderer = codec.renderer(tools=row.get("tools"))
                rendering = renderer.trace(row["messages"])
                text, ranges = rendering.text, renderer.learned(rendering, "assistant")
            except ChatTemplateError:
                continue
            if at % 3 == 1:
                middle = text.rfind(" ", 0, ranges[len(ranges) // 2][0]) + 1
                text = text[:middle] + typed + text[middle:]
            calls.append(
                (at % 3, text, (encode_with_ranges, encoder, text, ranges) if at % 3 == 2 else (encoder.encode, text))
            )
        if len(calls) < 30:
            continue
        gc.collect()
        seconds, characters = [0.0] * 3, [0] * 3
        for way, text, call in calls:
            seconds[way] += _seconds(*call)
            characters[way] += len(text)
        plain, escaped, masks = (taken / length for taken, length in zip(seconds, characters, strict=True))
        each = plain * sum(characters) / len(calls) * 1e6
        rows.append([f"`{name}`", file, f"{each:.1f}", f"{escaped / plain:.2f}x", f"{masks / plain:.2f}x"])
    return rows


async def _longest_pause_while_building(encode: Callable[[str], list[int]]) -> float:
    longest, last, calls = 0.0, time.perf_counter(), 0
    while calls < 32 or any(thread.name == "chat-templating-encoder" for thread in threading.enumerate()):
        encode(f"Request number {calls}.")
        await asyncio.sleep(0.001)
        now = time.perf_counter()
        longest, last, calls = max(longest, now - last), now, calls + 1
    return longest


def measure_stalls(name: str) -> list[str]:
    tokenizer = AutoChatTokenizer.from_pretrained(tokenizer_path(name))
    encoder = codec_for(tokenizer).encoder
    start = time.process_time()
    pause = asyncio.run(_longest_pause_while_building(encoder.encode))
    encoder.warm_up()
    build = time.process_time() - start
    text = f"A first text{tokenizer.eos_token} in 中文, with {encoder.escaper.escape(tokenizer.eos_token, [0])} in it."
    firsts: list[float] = []

    def first_calls() -> None:
        calls = (
            encoder.encode,
            encoder.offsets,
            encoder.encoding,
            lambda text: encode_with_ranges(encoder, text, [(2, 20)]),
        )
        firsts.append(max(_seconds(call, text, clock=time.perf_counter) for call in calls))

    first_calls()
    for _ in range(4):
        thread = threading.Thread(target=first_calls)
        thread.start()
        thread.join()
    milliseconds = (f"{seconds * 1e3:.1f}" for seconds in (pause, firsts[0], max(firsts[1:])))
    return [f"`{name}`", f"{build:.2f}", *milliseconds, f"{peak_megabytes():.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tokenizers", nargs="*", default=["qwen3", "llama3_1", "gemma4", "mistral"])
    names = parser.parse_args().tokenizers
    print_table(
        ["Tokenizer", "Chats", "Encoding (µs)", "With an escaped token", "With masks"],
        [row for name in names for row in in_fresh_process(measure_speed, name)],
    )
    print_table(
        [
            "Tokenizer",
            "Build (s)",
            "An event loop's longest pause (ms)",
            "First call after (ms)",
            "In a new thread (ms)",
            "Peak MB",
        ],
        [in_fresh_process(measure_stalls, name) for name in names],
    )


if __name__ == "__main__":
    main()
