"""Where the tests find real templates, tokenizers and chats."""

import functools
import importlib.util
import json
import os
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
FIXTURES = ROOT / "fixtures"
SHARED = ROOT.parent / "shared"
CORPUS = SHARED / "corpus"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CORPUS_TOKENIZERS = ["qwen3", "llama3_1", "mistral", "zephyr", "phi3"]

BUILT = "built"
CORPUS_SIZES = {"templates": 54, "templates_marked": 25}
NO_CORPUS = "the test corpus is not in ../shared/corpus"

# In CI a missing corpus fails these tests instead of skipping them.
needs_corpus = pytest.mark.skipif(not CORPUS.is_dir() and not os.environ.get("CI"), reason=NO_CORPUS)


def corpus_templates(folder="templates"):
    if not CORPUS.is_dir():
        # One skipped case for each, so that a run says how much it left out.
        return [f"missing_{number}" for number in range(CORPUS_SIZES[folder])]
    return sorted(path.stem for path in (CORPUS / folder).glob("*.jinja"))


def corpus_template(name, folder="templates"):
    return (CORPUS / folder / f"{name}.jinja").read_text(encoding="utf-8")


def bench_rows(name, count=None):
    with (CORPUS / "bench" / f"{name}.jsonl").open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines][:count]


def trl_templates():
    """The vendors' templates that TRL ships, by name."""
    folder = Path(importlib.util.find_spec("trl").origin).parent / "chat_templates"
    paths = sorted(path for path in folder.glob("*.jinja") if "training" not in path.stem)
    return {path.stem: path.read_text(encoding="utf-8") for path in paths}


@functools.cache
def _built_tokenizer():
    """A folder with a small byte-level BPE tokenizer for ChatML, which needs no download."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
    from transformers import PreTrainedTokenizerFast

    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder, backend.post_processor = decoders.ByteLevel(), processors.ByteLevel(trim_offsets=False)
    special = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
    trainer = trainers.BpeTrainer(
        vocab_size=2000,
        special_tokens=special,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    words = [
        "system",
        "user",
        "assistant",
        "tool",
        "Name",
        "a",
        "knot",
        "Bowline",
        "Another",
        "Clove",
        "hitch",
        "Be",
        "terse",
        "word",
        "one",
        "two",
        "three",
        "b",
    ]
    backend.train_from_iterator([text for word in words for text in (word, f" {word}")], trainer)
    names = {"unk_token": special[0], "bos_token": special[1], "eos_token": special[2], "pad_token": special[2]}
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, model_max_length=8192, **names)
    tokenizer.chat_template = (
        "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
        "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
    )
    folder = tempfile.TemporaryDirectory()
    tokenizer.save_pretrained(folder.name)
    return folder


def tokenizer_source(name):
    if name == BUILT:
        return _built_tokenizer().name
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


def built():
    """Our tokenizer, on a vocabulary that needs no download. Shared between tests: do not change it."""
    return wrapped(BUILT)


def built_reference():
    """Plain transformers on the same vocabulary."""
    return reference(BUILT)


@functools.cache
def model(name=SMOL):
    """A real model in float32. Shared between tests: do not change it."""
    import torch
    from transformers import AutoModelForCausalLM

    return AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
