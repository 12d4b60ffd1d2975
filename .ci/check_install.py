"""Run in an environment that has the installed package and none of its extras."""

import importlib.resources
import json
import subprocess
import sys
from pathlib import Path

from transformers import AutoTokenizer

from chat_templating import AutoChatTokenizer, ChatTemplateError, Contract
from chat_templating.formats import FORMAT_NAMES, get_format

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

for extra, arguments in (
    ("torch", ("chat", MODEL, "Hi")),
    ("data", ("prepare", MODEL, "chat.json", "-o", "out.parquet")),
):
    done = run(*arguments)
    assert done.returncode == 2 and f"[{extra}]" in done.stderr, done.stderr
try:
    tokenizer.apply_chat_template(CHAT, return_tensors="pt")
except ChatTemplateError as error:
    assert "[torch]" in str(error)
else:
    sys.exit("Tensors came without torch.")
print("The installed package works.")
