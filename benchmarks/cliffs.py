"""What unusual input costs beside usual input, and the slowest call of a server that has warmed up.

python -m benchmarks.cliffs [TOKENIZER...]
"""

import gc
import json
import sys
import time
from collections.abc import Callable
from statistics import median
from typing import Any

from benchmarks.common import FILES, in_fresh_process, microseconds_each, print_table, read_rows, tokenizer_path

Messages = list[dict[str, Any]]
LONG = 400
TURNS = 12


def long_chat(number: int) -> Messages:
    """Alternating turns that no other chat has."""
    plain = [m for row in read_rows("chat") for m in row["messages"] if m["role"] != "system"]
    users, replies = ([m for m in plain if m["role"] == role] for role in ("user", "assistant"))
    pairs = list(zip(users, replies, strict=False))[number * LONG // 2 :][: LONG // 2 + TURNS]
    return [message | {"content": f"{number}: {message['content']}"} for pair in pairs for message in pair]


def as_openai_agent(messages: Messages) -> Messages:
    """Every other exchange becomes a call, with null content and arguments as JSON text, and its result."""
    changed = list(messages)
    for at in range(1, len(messages) - 2, 4):
        function = {
            "name": "search",
            "arguments": json.dumps({"query": messages[at]["content"][:60]}, ensure_ascii=False),
        }
        call = {"id": f"call_{at:024}", "type": "function", "function": function}
        changed[at] = {"role": "assistant", "content": None, "tool_calls": [call]}
        changed[at + 1] = {"role": "tool", "tool_call_id": call["id"], "content": messages[at + 1]["content"]}
    return changed


def growing(messages: Messages, write: Callable[[Messages], Any]) -> list[Any]:
    """The chat after each of its last turns, as fresh JSON. The first is not timed."""
    return [json.loads(json.dumps(write(messages[: LONG + 2 * turn + 1]))) for turn in range(TURNS)]


def measure_long(name: str) -> dict[str, str]:
    from transformers import AutoTokenizer, logging

    from chat_templating import AutoChatTokenizer

    logging.set_verbosity_error()
    ours, theirs = (loader.from_pretrained(tokenizer_path(name)) for loader in (AutoChatTokenizer, AutoTokenizer))
    ours.warm_up()

    def typed(messages: Messages) -> Messages:
        return [*messages[:10], {"role": "user", "content": f"What is {ours.eos_token} for?"}, *messages[11:]]

    def anthropic(messages: Messages) -> Any:
        return {
            "system": "Be brief.",
            "messages": [m | {"content": [{"type": "text", "text": m["content"]}]} for m in messages],
        }

    def gemini(messages: Messages) -> Any:
        return {
            "contents": [
                {"role": m["role"].replace("assistant", "model"), "parts": [{"text": m["content"]}]} for m in messages
            ]
        }

    def fitted(messages: Messages) -> Messages:
        calls = as_openai_agent(messages[:4])[1]["tool_calls"]
        calls = [calls[0], calls[0] | {"id": "call_second"}]
        results = [{"role": "tool", "tool_call_id": call["id"], "content": "Done."} for call in reversed(calls)]
        return [messages[0], {"role": "assistant", "content": "", "tool_calls": calls}, *results, *messages[1:]]

    def cost(tokenizer: Any, write: Callable[[Messages], Any], number: int) -> float:
        def call(conversation: Any) -> None:
            tokenizer.apply_chat_template(conversation, add_generation_prompt=True)

        first, *others = growing(long_chat(number), write)
        call(first)
        gc.collect()
        return median(microseconds_each(call, [conversation]) for conversation in others)

    ways = {
        "a typed control token": typed,
        "Anthropic's form": anthropic,
        "Gemini's form": gemini,
        "a fitted chat": fitted,
    }
    # The same chats for each way, so that the ratios compare like with like.
    usual = [cost(ours, list, number) for number in range(3)]
    results = {"usual input (µs)": f"{median(usual):,.0f}"}
    for way, write in ways.items():
        results[way] = f"{median(cost(ours, write, number) / usual[number] for number in range(3)):.2f}x the time"
    for way, write in {"usual input": list, "OpenAI tool use": as_openai_agent}.items():
        results[f"{way}, against transformers"] = f"{cost(theirs, write, 3) / cost(ours, write, 3):.0f}x as fast"
    return results


def measure_slowest(name: str) -> dict[str, str]:
    """Each request is of a kind that the tokenizer has not served yet."""
    from chat_templating import AutoChatTokenizer, ChatTemplateError

    tokenizer = AutoChatTokenizer.from_pretrained(tokenizer_path(name))
    requests = [row for file in FILES for row in read_rows(file)[:40]]
    requests.append({"messages": [{"role": "user", "content": f"What is {tokenizer.eos_token} for?"}]})
    requests.append({"messages": as_openai_agent(long_chat(0)[:9])})
    requests.append({"system": "Be brief.", "contents": [{"role": "user", "parts": [{"text": "Hello."}]}]})
    start = time.perf_counter()
    tokenizer.warm_up()
    warming, times = time.perf_counter() - start, []
    gc.collect()
    for request in requests:
        start = time.perf_counter()
        try:
            tokenizer.apply_chat_template(request, add_generation_prompt=True)
        except ChatTemplateError:
            continue
        times.append(time.perf_counter() - start)
    return {"`warm_up()` (s)": f"{warming:.1f}", "the slowest call after it (ms)": f"{max(times) * 1000:.1f}"}


def main(*names: str) -> None:
    names = names or ("qwen3", "llama3_1", "gemma4")
    for title, measure in ((f"A chat of {LONG} messages", measure_long), ("Stalls", measure_slowest)):
        results = [in_fresh_process(measure, name) for name in names]
        rows = [[row, *(result[row] for result in results)] for row in results[0]]
        print_table([title, *(f"`{name}`" for name in names)], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
