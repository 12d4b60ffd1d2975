"""Run in an environment that has the installed package. The arguments are the extras that it has."""

import importlib.resources
import json
import subprocess
import sys
from pathlib import Path

from transformers import AutoTokenizer

from chat_templating import AutoChatTokenizer, ChatTemplateError, Contract
from chat_templating.formats import FORMAT_NAMES, get_format

EXTRAS = sys.argv[1:]
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHAT = [{"role": "user", "content": "Name a knot."}, {"role": "assistant", "content": "Bowline."}]


def run(*arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [Path(sys.executable).with_name("chat-templating"), *arguments], capture_output=True, text=True
    )


assert importlib.resources.files("chat_templating").joinpath("py.typed").is_file()
assert all(get_format(name).source for name in FORMAT_NAMES)

tokenizer = AutoChatTokenizer.from_pretrained(MODEL)
expected = AutoTokenizer.from_pretrained(MODEL).apply_chat_template(CHAT)["input_ids"]
# Enough calls to reach the fast encoder, where it is installed.
for _ in range(30):
    assert tokenizer.apply_chat_template(CHAT, return_labels=True, return_tensors="np")["input_ids"].tolist() == [
        expected
    ]
Contract.from_tokenizer(tokenizer).verify(tokenizer)

Path("chat.json").write_text(json.dumps([{"messages": CHAT}]))
Path("one.json").write_text(json.dumps(CHAT))
assert json.loads(run("render", MODEL, "one.json", "--ids").stdout) == expected
assert run("inspect", MODEL, "one.json", "--html", "page.html").returncode == 0


def works_only_with(extra: str, done: subprocess.CompletedProcess[str]) -> None:
    if extra in EXTRAS:
        assert done.returncode == 0, done.stderr
    else:
        assert done.returncode != 0 and f"[{extra}]" in done.stderr, done.stderr


def python(code: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


works_only_with("torch", run("chat", MODEL, "Hi", "--max-new-tokens", "2"))
works_only_with("data", run("prepare", MODEL, "chat.json", "-o", f"{len(EXTRAS)}.parquet"))
if "data" in EXTRAS:
    works_only_with("ray", run("prepare", MODEL, "chat.json", "-o", f"{len(EXTRAS)}_on_ray.parquet", "--ray"))
for extra, module in (("vision", "PIL.Image"), ("audio", "soundfile"), ("audio", "soxr")):
    works_only_with(extra, python(f"import chat_templating.errors as e; e.import_extra({module!r}, {extra!r})"))
try:
    tokenizer.apply_chat_template(CHAT, return_tensors="pt")
except ChatTemplateError as error:
    assert "torch" not in EXTRAS and "[torch]" in str(error)
else:
    assert "torch" in EXTRAS
print(f"The installed package works with the extras {EXTRAS}.")
