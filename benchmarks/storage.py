"""Reading and setting a template, against the usual ways. Each row compares whole processes, imports included."""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.storage.checkpoints import NEW, write, write_gguf
from tests.support import CORPUS

READ = "from chat_templating.storage import read_templates; assert read_templates(path).templates"
LOAD = "from transformers import AutoTokenizer; tok = AutoTokenizer.from_pretrained(path); assert tok.chat_template"
GGUF_READER = "import gguf; assert gguf.GGUFReader(path).fields['tokenizer.chat_template'].contents()"
SET = "from chat_templating.cli import main; main(['set', path, path + '.jinja'])"
RESAVE = LOAD + "; tok.chat_template = open(path + '.jinja').read(); tok.save_pretrained(path)"
REPORT_PEAK = (
    "import atexit; atexit.register(lambda: print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]))"
)


def measure(program: str, path: Path) -> tuple[float, float]:
    """Seconds and peak megabytes."""
    start = time.perf_counter()
    command = [sys.executable, "-c", f"{REPORT_PEAK}; path = {json.dumps(str(path))}; {program}"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return time.perf_counter() - start, int(output.split()[-1]) / 1024


def report(job: str, baseline: str, ours: tuple[float, float], theirs: tuple[float, float]) -> None:
    cells = [f"{seconds:.2f} s, {megabytes:.0f} MB" for seconds, megabytes in (ours, theirs)]
    print(f"| {job} | {cells[0]} | {baseline}: {cells[1]} | {theirs[0] / ours[0]:.0f}× |")


def main() -> None:
    print("| Job | Ours | Baseline | Speed-up |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for name in ("phi3", "qwen3"):
            ours, theirs = (shutil.copytree(CORPUS / "tokenizers" / name, Path(scratch, name + copy)) for copy in "ab")
            report(f"Read a folder's template, {name}", "AutoTokenizer", measure(READ, ours), measure(LOAD, theirs))
            for folder in (ours, theirs):
                write(folder.with_suffix(".jinja"), NEW)
            report(f"`set`, {name}", "load and `save_pretrained`", measure(SET, ours), measure(RESAVE, theirs))
        for tokens in (32_000, 262_144):
            path = write_gguf(Path(scratch, "model.gguf"), NEW, vocabulary_size=tokens, weight_bytes=5 * 2**30)
            report(
                f"Read a 5 GB GGUF file, {tokens:,} tokens",
                "GGUFReader",
                measure(READ, path),
                measure(GGUF_READER, path),
            )


if __name__ == "__main__":
    main()
