"""Real servers on 127.0.0.1, for tests and benchmarks. `.ci/hosts` installs what they need."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from tests.support import CORPUS, SHARED

VLLM_VENV = os.environ.get("VLLM_VENV")
needs_hosts = pytest.mark.skipif(not VLLM_VENV, reason="VLLM_VENV names no vLLM; .ci/hosts installs one and runs these")
RUN = (sys.executable, "-m", "chat_templating", "run", "--")
MODE = ("--tokenizer-mode", "chat_templating")
TOOL_PARSER = ("--enable-auto-tool-choice", "--tool-call-parser", "chat_templating")
REASONING_PARSER = ("--reasoning-parser", "chat_templating")
CONTEXT_LENGTH = 32768
_MAX_START_SECONDS = 400
# Rendering needs the config of some model, and no weights.
_MODEL_CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "hidden_size": 64,
    "intermediate_size": 64,
    "num_attention_heads": 1,
    "num_hidden_layers": 1,
    "max_position_embeddings": CONTEXT_LENGTH,
    "vocab_size": 262144,
    "dtype": "float32",
}


class Server:
    """It starts at once, and the first use of `client` waits for it, so that several can start side by side."""

    def __init__(self, process, port, log):
        self.process, self.url, self._log = process, f"http://127.0.0.1:{port}", log
        self._client = httpx.Client(base_url=self.url, timeout=120, trust_env=False)
        self._is_ready = False

    def post(self, route, body):
        response = self.client.post(route, json=body)
        assert response.is_success, response.text
        return response.json()

    @property
    def client(self):
        deadline = time.monotonic() + _MAX_START_SECONDS
        while not self._is_ready:
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"The server did not start:\n{self._log.read_text()[-6000:]}")
            with suppress(httpx.TransportError):
                self._is_ready = self._client.get("/health").is_success
            time.sleep(0.2)
        return self._client


@contextmanager
def serving(*command, **environment):
    """`command` must bind 127.0.0.1 and take `--port`."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen(
            [*map(str, command), "--port", str(port)],
            env=os.environ | environment,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            yield Server(process, port, Path(log.name))
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def vllm(folder, *options, wrapper=(), **environment):
    """vLLM's render server. `wrapper` is a command that starts it."""
    command = (SHARED / "tools" / "vllm_render_server", "serve", VLLM_VENV, folder, "--served-model-name", "model")
    return serving(*wrapper, *command, *options, **environment)


def model_folder(folder, tokenizer, template=None):
    """A checkpoint with no weights, of a tokenizer of the corpus and perhaps another of its templates."""
    shutil.copytree(CORPUS / "tokenizers" / tokenizer, folder, copy_function=shutil.copyfile, dirs_exist_ok=True)
    folder.chmod(0o755)
    (folder / "config.json").write_text(json.dumps(_MODEL_CONFIG))
    if template:
        shutil.copyfile(CORPUS / "templates" / f"{template}.jinja", folder / "chat_template.jinja")
    return folder


def as_request(row):
    """A row of the corpus as a client sends it: up to its last question or result, and with arguments as text."""
    messages, pending = [], []
    for position, message in enumerate(row["messages"]):
        if calls := message.get("tool_calls"):
            pending = [call.get("id") or f"call{position:03}{number:02}" for number, call in enumerate(calls)]
            calls = [
                {"id": call_id, "type": "function", "function": call["function"] | {"arguments": _arguments_of(call)}}
                for call_id, call in zip(pending, calls, strict=True)
            ]
            message = message | {"tool_calls": calls}
        elif message["role"] == "tool":
            message = {"tool_call_id": pending.pop(0) if pending else "call00000"} | message
        messages.append(message)
    while messages[-1]["role"] == "assistant":
        messages.pop()
    return {"model": "model", "messages": messages} | ({"tools": row["tools"]} if row.get("tools") else {})


def _arguments_of(call):
    return json.dumps(call["function"]["arguments"], ensure_ascii=False)
