"""Rows, and ways to look at what came of them."""

import copy
import functools
import json
from itertools import groupby

import pyarrow.parquet as pq

from chat_templating.training import RowEncoder
from chat_templating.training.readers.arrow_rows import rows_of
from chat_templating.training.readers.batches import CsvRow
from chat_templating.training.readers.csv_rows import decode_cells
from chat_templating.training.readers.files import read_batches
from chat_templating.training.readers.sources import list_sources
from tests.support import FIXTURES, corpus_template, wrapped

DATA = FIXTURES / "training"
_PARAMETERS = {"type": "object", "properties": {"port": {"type": "string", "description": "Its name."}}}
TOOL = {"type": "function", "function": {"name": "tide", "description": "Tide times.", "parameters": _PARAMETERS}}
# Corpus templates that have no tokenizer of their own, with the control tokens that theirs has.
_CONTROL_TOKENS = {
    "qwen3_6": "",
    "glm4moe": "[gMASK] <sop> <|system|> <|user|> <|assistant|> <|observation|>",
    "gptoss": "<|start|> <|end|> <|channel|> <|message|> <|constrain|> <|call|> <|return|>",
    "deepseek_r1_distill": "<｜User｜> <｜Assistant｜> <｜end▁of▁sentence｜>",
    "mistral_nemo": "[INST] [/INST] [AVAILABLE_TOOLS] [/AVAILABLE_TOOLS] [TOOL_CALLS] [TOOL_RESULTS] [/TOOL_RESULTS]",
}


@functools.cache
def target(name):
    """A corpus tokenizer, or a corpus template on SmolLM2's vocabulary. Shared between tests: do not change it."""
    if name not in _CONTROL_TOKENS:
        return wrapped(name)
    tok = copy.deepcopy(wrapped())
    tok.add_tokens(_CONTROL_TOKENS[name].split(), special_tokens=True)
    tok.add_tokens(["<think>", "</think>"])
    tok.chat_template = corpus_template(name)
    return tok


def user(text):
    return {"role": "user", "content": text}


def assistant(text, **fields):
    return {"role": "assistant", "content": text, **fields}


def calling(port, text="", **fields):
    call = {"type": "function", "function": {"name": "tide", "arguments": {"port": port}}}
    return assistant(text, tool_calls=[call], **fields)


def result(text):
    return {"role": "tool", "content": text}


def numbered_chats(count):
    return [{"messages": [user(f"Say {number}."), assistant(str(number))]} for number in range(count)]


def write_lines(path, rows):
    """Text is written as it is, and anything else as JSON."""
    path.write_text("".join(f"{row if isinstance(row, str) else json.dumps(row)}\n" for row in rows), encoding="utf-8")
    return path


def written_rows(path):
    return pq.read_table(path).to_pylist()


def learned(tok, labels):
    """The text of each run of learned tokens."""
    return [tok.decode(list(run)) for is_learned, run in groupby(labels, lambda label: label != -100) if is_learned]


def learned_in(tok, row, **options):
    """The learned runs of each training row that one row of data gives."""
    return [learned(tok, labels) for labels in RowEncoder(tok, **options)([row])["labels"]]


def read(path, encoding=None, **selection):
    """Each row of a file with its number."""
    return [
        (number, json.loads(row) if batch.is_json else decode_cells(row) if isinstance(row, CsvRow) else row)
        for batch in read_batches(list_sources(path, **selection), encoding)
        for number, row in zip(batch.numbers, rows_of(batch.rows), strict=True)
    ]
