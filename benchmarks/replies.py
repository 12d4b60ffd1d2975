"""Time per token of streaming a reply, beside vLLM's own streaming parsers.

    python -m benchmarks.replies [VLLM_PYTHON]

VLLM_PYTHON is an interpreter that has vLLM. Both read the same replies, one token at a time, in alternating rounds.
vLLM's parsers are given each token's text, so decoding is not counted for them. Ours are timed on text and on ids.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.common import CORPUS, print_table, read_rows, tokenizer_path
from chat_templating import AutoChatTokenizer

ROUNDS = 3
REPLIES_PER_ROUND = 30
ARGUMENT_SIZES = (1_000, 10_000, 100_000)
QUESTION = {"role": "user", "content": "Go on."}
SAVE = {"name": "save", "description": "Saves.", "parameters": {"type": "object", "properties": {}}}
SAVE["parameters"]["properties"]["text"] = {"type": "string", "description": "What to save."}


class Format(NamedTuple):
    name: str
    tokenizer: str
    template: str | None
    # What vLLM calls its parsers for this format.
    tool_parser: str
    reasoning_parser: str | None


FORMATS = (
    Format("Qwen3", "qwen3", None, "hermes", "qwen3"),
    Format("Qwen3-Coder", "qwen3", "qwen3_coder", "qwen3_coder", None),
    Format("Llama 3.1", "llama3_1", None, "llama3_json", None),
    Format("Gemma 4", "gemma4", None, "gemma4", "gemma4"),
)


def sampled(tok: Any, message: dict[str, Any], tools: Any) -> dict[str, Any]:
    """The prompt's ids, and the ids and texts that a model would write for `message`."""
    from tokenizers.decoders import DecodeStream

    row = tok.apply_chat_template([QUESTION, message], tools, return_assistant_tokens_mask=True, allow_dropped=True)
    start = row["assistant_masks"].index(1)
    ids = row["input_ids"][start:]
    ids = ids[: next(at for at, token in enumerate(ids) if token in tok.stop_token_ids)]
    decoder = DecodeStream(skip_special_tokens=False)
    texts = [decoder.step(tok.backend_tokenizer, token) or "" for token in ids]
    calls = len(message.get("tool_calls", ()))
    return {"prompt": row["input_ids"][:start], "ids": ids, "texts": texts, "tools": tools, "calls": calls}


def real_replies(tok: Any, file: str, with_call: bool) -> list[dict[str, Any]]:
    replies = []
    for row in read_rows(file):
        for message in row["messages"]:
            if message["role"] == "assistant" and len(message.get("tool_calls") or ()) == with_call:
                replies.append(sampled(tok, message | ({"content": ""} if with_call else {}), row.get("tools")))
                break
        if len(replies) == ROUNDS * REPLIES_PER_ROUND:
            break
    return replies


def long_call(tok: Any, words: Iterator[str], size: int) -> dict[str, Any]:
    """A call whose one argument has `size` tokens of text that no other reply has."""
    text = ""
    while len(text) < 6 * size:
        text += next(words)
    text = tok.decode(tok.encode(text, add_special_tokens=False)[:size])
    call = {"type": "function", "function": {"name": "save", "arguments": {"text": text}}}
    return sampled(
        tok, {"role": "assistant", "content": "", "tool_calls": [call]}, [{"type": "function", "function": SAVE}]
    )


def time_ours(tok: Any, replies: list[dict[str, Any]], by_ids: bool) -> float:
    """Microseconds per token, with making each stream."""
    chunks = [[[token] for token in reply["ids"]] if by_ids else reply["texts"] for reply in replies]
    start = time.process_time()
    for reply, pieces in zip(replies, chunks, strict=True):
        stream = tok.stream_reply(reply["prompt"], reply["tools"])
        for piece in pieces:
            stream.feed(piece)
        stream.finish(stopped=True)
        assert len(stream.message.get("tool_calls", ())) == reply["calls"]
    return (time.process_time() - start) / sum(map(len, chunks)) * 1e6


@contextmanager
def vllm_timer(python: str | None) -> Iterator[Any]:
    """Gives a function that times vLLM's parser in a process of its own."""
    if python is None:
        yield lambda form, replies: None
        return
    script = Path(__file__).with_name("replies_in_vllm.py")
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    # It needs no GPU, and has no reason to use the network.
    offline = {
        "VLLM_TARGET_DEVICE": "cpu",
        "VLLM_HOST_IP": "127.0.0.1",
        "VLLM_NO_USAGE_STATS": "1",
        "HF_HUB_OFFLINE": "1",
    }
    with subprocess.Popen([python, "-P", script], env=os.environ | offline, **pipes) as worker:

        def time_vllm(form: Format, replies: list[dict[str, Any]]) -> float:
            job = form._asdict() | {"tokenizer": tokenizer_path(form.tokenizer), "replies": replies}
            print(json.dumps(job), file=worker.stdin, flush=True)
            return next(float(line.split()[1]) for line in worker.stdout if line.startswith("microseconds "))

        yield time_vllm


def compare(tok: Any, form: Format, rounds: list[list[dict[str, Any]]], time_vllm: Any) -> list[str]:
    """Each round has other replies. The one with the median ratio is shown."""
    times = [(time_ours(tok, each, False), time_ours(tok, each, True), time_vllm(form, each)) for each in rounds]
    on_text, on_ids, vllm = sorted(times, key=lambda row: row[0] / (row[2] or 1))[len(times) // 2]
    beside = [f"{vllm:.1f}", f"{on_text / vllm:.2f}", f"{on_ids / vllm:.2f}"] if vllm else ["", "", ""]
    return [f"{on_text:.1f}", f"{on_ids:.1f}", *beside]


def rows_for(form: Format, time_vllm: Any) -> Iterator[list[str]]:
    tok = AutoChatTokenizer.from_pretrained(tokenizer_path(form.tokenizer))
    if form.template:
        tok.chat_template = (CORPUS / "templates" / f"{form.template}.jinja").read_text(encoding="utf-8")
    tok.warm_up()
    for label, file, with_call in (("answers", "chat", False), ("calls", "tools", True)):
        replies = real_replies(tok, file, with_call)
        yield [form.name, label, *compare(tok, form, [replies[at::ROUNDS] for at in range(ROUNDS)], time_vllm)]
    words = (message["content"] for row in read_rows("chat")[200:] for message in row["messages"])
    for size in ARGUMENT_SIZES:
        # Some of vLLM's parsers take minutes on longer arguments.
        is_short = size == ARGUMENT_SIZES[0]
        rounds = [[long_call(tok, words, size)] for _ in range(ROUNDS if is_short else 1)]
        timer = time_vllm if is_short else lambda form, replies: None
        yield [form.name, f"an argument of {size:,} tokens", *compare(tok, form, rounds, timer)]


def main() -> None:
    header = ["Format", "Replies", "Ours on text, µs", "Ours on ids, µs", "vLLM, µs", "Text / vLLM", "Ids / vLLM"]
    with vllm_timer(sys.argv[1] if len(sys.argv) > 1 else None) as time_vllm:
        print_table(header, [row for form in FORMATS for row in rows_for(form, time_vllm)])


if __name__ == "__main__":
    main()
