"""Rollouts of 100 turns and about 64,000 tokens with `keep_history=True`, beside the `renderers` package.

Each reply reasons and calls a tool, and every fifth answers the user instead. Each rollout has texts of its own. A
figure is the median over all rollouts of the CPU time of a turn, taken over the five turns around the one named.
"""

import argparse
import json
import pickle
import random
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from statistics import median
from typing import Any, NamedTuple

from transformers import AutoTokenizer

from benchmarks.common import print_table, read_rows, tokenizer_path
from chat_templating import wrap
from chat_templating.encoding import codec_for

Row = dict[str, Any]
TURNS = 100
SHOWN_TURNS = (10, 95)
SYSTEM = {"role": "system", "content": "You are a careful agent."}


class Step(NamedTuple):
    given: Row
    reply: list[int]


def make_rollout(tok: Any, tools: list[Row], words: list[str], seed: int) -> list[Step]:
    chance = random.Random(seed)

    def text(count: int) -> str:
        start = chance.randrange(len(words) - count)
        return " ".join(words[start : start + count])

    steps, name = [], tools[0]["function"]["name"]
    for turn in range(TURNS):
        call = json.dumps({"name": name, "arguments": {"query": text(10)}})
        body = text(10) if turn % 5 == 4 else f"<tool_call>\n{call}\n</tool_call>"
        reply = tok.encode(f"<think>\n{text(130)}\n</think>\n\n{body}<|im_end|>")
        steps.append(Step({"role": "tool" if turn % 5 else "user", "content": text(300)}, reply))
    return steps


def our_turns(chat: Any, steps: list[Step]) -> Iterator[list[int] | None]:
    """Yields each prompt, and then once more when its reply has been read."""
    for given, reply in steps:
        chat.add(given)
        yield chat.prompt_ids()
        chat.add_reply(reply)
        yield None


def their_turns(renderer: Any, tools: list[Row], steps: list[Step]) -> Iterator[list[int] | None]:
    prompt, previous = renderer.render_ids([SYSTEM, steps[0].given], tools=tools, add_generation_prompt=True), None
    for given, reply in steps:
        if previous:
            prompt = renderer.bridge_to_next_turn(prompt, previous, [given], tools=tools).token_ids
        yield prompt
        renderer.parse_response(reply, tools=tools)
        previous = reply
        yield None


def timed(call: Callable[[], Any]) -> tuple[float, Any]:
    start = time.thread_time()
    result = call()
    return (time.thread_time() - start) * 1e3, result


def time_turns(turns: Iterator[list[int] | None], times: dict[tuple[str, int], list[float]]) -> list[int]:
    """Adds each turn's milliseconds to `times`, and returns the last prompt."""
    for turn in range(1, TURNS + 1):
        prompting, prompt = timed(lambda: next(turns))
        reading, _ = timed(lambda: next(turns))
        for shown in SHOWN_TURNS:
            if abs(turn - shown) <= 2:
                times["prompt", shown].append(prompting)
                times["whole", shown].append(prompting + reading)
    return prompt


def main() -> None:
    from renderers.configs import Qwen3RendererConfig
    from renderers.qwen3 import Qwen3Renderer

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rollouts", type=int, default=15)
    count = parser.parse_args().rollouts
    plain = AutoTokenizer.from_pretrained(tokenizer_path("qwen3"))
    tok, renderer = wrap(plain), Qwen3Renderer(plain, Qwen3RendererConfig(thinking_retention="all"))
    codec_for(tok).encoder.warm_up()
    tools = next(row["tools"] for row in read_rows("agent") if row.get("tools"))
    texts = (message["content"] for row in read_rows("chat") for message in row["messages"])
    words = [word for text in texts for word in text.split() if "<" not in word]

    ours, theirs = defaultdict(list), defaultdict(list)
    for seed in range(count):
        steps = make_rollout(plain, tools, words, seed)
        chat = tok.start_chat(messages=[SYSTEM], tools=tools, keep_history=True)
        prompt = time_turns(our_turns(chat, steps), ours)
        assert prompt == time_turns(their_turns(renderer, tools, steps), theirs)
    print(f"Qwen3, {len(tools)} tools. The last prompt has {len(prompt):,} ids, the same from both.\n")
    early, late = SHOWN_TURNS
    rows = []
    for part, title in (("prompt", "The next prompt"), ("whole", "That, and reading the reply")):
        first, last, other = median(ours[part, early]), median(ours[part, late]), median(theirs[part, late])
        rows.append(
            [title, f"{first:.2f}", f"{last:.2f}", f"{last / first:.1f}x", f"{other:.2f}", f"{other / last:.1f}x"]
        )
    print_table(
        ["Job", f"Turn {early}, ms", f"Turn {late}, ms", "Growth", f"`renderers` at {late}, ms", "Faster"], rows
    )

    rows = []
    for title, save, load in (
        ("`state()` as JSON", lambda: json.dumps(chat.state()), lambda text: tok.resume_chat(json.loads(text))),
        ("pickle", lambda: pickle.dumps(chat), pickle.loads),
    ):
        saving, saved = timed(save)
        loading, _ = timed(lambda: load(saved))  # noqa: B023
        rows.append([title, f"{len(saved) / 1e6:.2f}", f"{saving:.0f}", f"{loading:.0f}"])
    print_table(["The last rollout", "MB", "Saving, ms", "Resuming, ms"], rows)


if __name__ == "__main__":
    main()
