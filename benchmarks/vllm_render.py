"""Requests per second on vLLM's render route with agent chats: stock, stock with fastokens, and the plug-in.

    VLLM_VENV=FOLDER python -m benchmarks.vllm_render [TOKENIZER]

`.ci/hosts` shows how to make that virtual environment. Each server gets each chat once. The CPU time is the
server's own, so other load on the machine changes it least. What rendering and encoding leave of it is vLLM's:
HTTP, validating and reading the request, and writing the response.
"""

import json
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import psutil
from transformers import AutoTokenizer

from benchmarks.common import print_table, read_rows, tokenizer_path
from chat_templating import AutoChatTokenizer
from chat_templating.encoding.registry import encoder_for
from tests.integrations.servers import MODE, Server, as_request, model_folder, vllm

CLIENTS = 4
ROUNDS = 5
STOCK_PARSER = ("--enable-auto-tool-choice", "--tool-call-parser", "hermes")
WITH_FASTOKENS = "stock, VLLM_USE_FASTOKENS=1"
ROUTE = "/v1/chat/completions/render"


def send(server: Server, bodies: list[bytes]) -> tuple[list[list[int]], float, float]:
    """The ids of each request, the seconds that passed, and the server's CPU seconds."""
    client, process = server.client, psutil.Process(server.process.pid)

    def post(body: bytes) -> bytes:
        return client.post(ROUTE, content=body, headers={"content-type": "application/json"}).raise_for_status().content

    cpu, start = sum(process.cpu_times()[:2]), time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as pool:
        responses = list(pool.map(post, bodies))
    seconds, cpu = time.perf_counter() - start, sum(process.cpu_times()[:2]) - cpu
    return [json.loads(response)["token_ids"] for response in responses], seconds, cpu


def steps(name: str, rows: list[dict[str, Any]]) -> dict[str, str]:
    """The two steps alone, in this process. fastokens can save stock no more than its encoding."""
    ours = AutoChatTokenizer.from_pretrained(tokenizer_path(name))
    ours.warm_up()
    times = {}
    for label, tok in (("stock", AutoTokenizer.from_pretrained(tokenizer_path(name))), ("chat_templating", ours)):
        start = time.process_time()
        texts = [tok.apply_chat_template(row["messages"], tools=row.get("tools"), tokenize=False) for row in rows]
        rendered = time.process_time()
        for text in texts:
            encoder_for(ours).encode(text) if tok is ours else tok(text, add_special_tokens=False)
        times[f"{label}, rendering"], times[f"{label}, encoding"] = rendered - start, time.process_time() - rendered
    return {step: f"{seconds / len(rows) * 1000:.2f}" for step, seconds in times.items()}


def main(tokenizer: str = "qwen3") -> None:
    warm_up = [json.dumps(as_request(row)).encode() for row in read_rows("tools")[:20]]
    requests = [as_request(row) for row in read_rows("agent")]
    with ExitStack() as stack:
        folder = model_folder(Path(stack.enter_context(tempfile.TemporaryDirectory())), tokenizer)
        servers = {
            "stock": vllm(folder, *STOCK_PARSER),
            WITH_FASTOKENS: vllm(folder, *STOCK_PARSER, VLLM_USE_FASTOKENS="1"),
            "chat_templating": vllm(folder, *STOCK_PARSER, *MODE),
        }
        started = {name: stack.enter_context(server) for name, server in servers.items()}
        try:
            send(started[WITH_FASTOKENS], warm_up)
        except RuntimeError as error:
            # vLLM demands a version of fastokens that may not be installed.
            print(f"{WITH_FASTOKENS} is left out. {str(error).strip().splitlines()[-1]}\n")
            del started[WITH_FASTOKENS]
        for server in started.values():
            send(server, warm_up)
        seconds, cpu, differing = (dict.fromkeys(started, 0.0) for _ in range(3))
        for turn in range(ROUNDS):
            share, expected = requests[turn::ROUNDS], None
            for name, server in started.items():
                ids, more_seconds, more_cpu = send(server, [json.dumps(body).encode() for body in share])
                expected = expected or ids
                seconds[name] += more_seconds
                cpu[name] += more_cpu
                differing[name] += sum(own != other for own, other in zip(ids, expected, strict=True))
    count = len(requests)
    header = ["Server", "Requests/s", "Against stock", "CPU ms each", "Against stock", "Ids unlike stock's"]
    rows = [
        [
            name,
            f"{count / seconds[name]:.0f}",
            f"{seconds['stock'] / seconds[name]:.1f}x",
            f"{cpu[name] / count * 1000:.1f}",
            f"{cpu['stock'] / cpu[name]:.1f}x",
            f"{differing[name]:.0f} of {count}",
        ]
        for name in started
    ]
    print_table(header, rows)
    print_table(["Of which", "CPU ms each"], steps(tokenizer, read_rows("agent")).items())


if __name__ == "__main__":
    main(*sys.argv[1:])
