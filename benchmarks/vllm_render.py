"""Requests per second on vLLM's render route with agent chats: stock, stock with fastokens, and the plug-in.

    VLLM_VENV=FOLDER python -m benchmarks.vllm_render [TOKENIZER]

`.ci/hosts` shows how to make that virtual environment. Each server gets each chat once. "Per CPU second" counts the
server's own CPU time, so other load on the machine changes it least. The last server has nothing to render or encode,
which shows what vLLM spends on HTTP, on validating the request and on writing the response.
"""

import json
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import psutil

from benchmarks.common import print_table, read_rows
from tests.integrations.servers import MODE, Server, as_request, model_folder, vllm

CLIENTS = 4
ROUNDS = 5
STOCK_PARSER = ("--enable-auto-tool-choice", "--tool-call-parser", "hermes")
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


def main(tokenizer: str = "qwen3") -> None:
    warm_up = [json.dumps(as_request(row)).encode() for row in read_rows("tools")[:20]]
    requests = [as_request(row) for row in read_rows("agent")]
    with ExitStack() as stack:
        folder = model_folder(Path(stack.enter_context(tempfile.TemporaryDirectory())), tokenizer)
        servers = {
            "stock": vllm(folder, *STOCK_PARSER),
            "stock, VLLM_USE_FASTOKENS=1": vllm(folder, *STOCK_PARSER, VLLM_USE_FASTOKENS="1"),
            "chat_templating": vllm(folder, *STOCK_PARSER, *MODE),
            "vLLM alone, given the ids": vllm(folder, *STOCK_PARSER, "--enable-prompt-token-ids"),
        }
        started = {name: stack.enter_context(server) for name, server in servers.items()}
        for server in started.values():
            send(server, warm_up)
        seconds, cpu, differing = (dict.fromkeys(started, 0.0) for _ in range(3))
        for turn in range(ROUNDS):
            share, expected = requests[turn::ROUNDS], None
            for name, server in started.items():
                if name.endswith("given the ids"):
                    given = zip(share, expected, strict=True)
                    share = [body | {"kv_transfer_params": {"prompt_token_ids": ids}} for body, ids in given]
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


if __name__ == "__main__":
    main(*sys.argv[1:])
