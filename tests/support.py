"""Where the tests find real templates, tokenizers and chats."""

import functools
import json
import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
FIXTURES = ROOT / "fixtures"
SHARED = ROOT.parent / "shared"
CORPUS = SHARED / "corpus"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CORPUS_TOKENIZERS = ["qwen3", "llama3_1", "mistral", "zephyr", "phi3"]

# In CI a missing corpus fails these tests instead of skipping them.
needs_corpus = pytest.mark.skipif(
    not CORPUS.is_dir() and not os.environ.get("CI"), reason="the test corpus is not in ../shared/corpus"
)


def corpus_templates(folder="templates"):
    return sorted(path.stem for path in (CORPUS / folder).glob("*.jinja"))


def corpus_template(name, folder="templates"):
    return (CORPUS / folder / f"{name}.jinja").read_text(encoding="utf-8")


def bench_rows(name, count=None):
    with (CORPUS / "bench" / f"{name}.jsonl").open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines][:count]


def tokenizer_source(name):
    return name if "/" in name else str(CORPUS / "tokenizers" / name)


@functools.cache
def reference(name=SMOL):
    """Plain transformers, the oracle. Shared between tests: do not change it."""
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(tokenizer_source(name))


@functools.cache
def wrapped(name=SMOL):
    """Our tokenizer. Shared between tests: do not change it."""
    from chat_templating import AutoChatTokenizer

    return AutoChatTokenizer.from_pretrained(tokenizer_source(name))


@functools.cache
def model(name=SMOL):
    """A real model in float32. Shared between tests: do not change it."""
    import torch
    from transformers import AutoModelForCausalLM

    return AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
