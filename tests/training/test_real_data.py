"""Each reply of real data sets is learned once, ends in a stop token, and parses back to its message.

A few rows of each file are checked. With ALL_ROWS=1 in the environment, all are.
"""

import functools
import json
import os

import pytest

from chat_templating.errors import ChatTemplateError
from chat_templating.messages import function_of
from chat_templating.training import RowEncoder
from chat_templating.training.readers.examples import read_example
from tests.support import CORPUS, needs_corpus
from tests.training.support import read, target

pytestmark = needs_corpus

TARGETS = ["qwen3", "qwen3_6", "llama3_1", "gemma4", "glm4moe", "gptoss"]
# These have no prompt, no reply, or several replies to choose from, which `test_run.py` shows to be refused.
NO_CHATS = ("mt_bench", "reasoning_r1")
FILES = [path for path in sorted((CORPUS / "chats").glob("*")) if not path.name.startswith(NO_CHATS)]
# Media, reasoning on a model that has none, and a result that follows no call.
FAIR_REFUSALS = ("token ids alone cannot hold", "no format for reasoning", "follows no call")
TYPES = {"string": str, "integer": int, "number": (int, float), "boolean": bool, "array": list, "object": dict}


@functools.cache
def some_rows(path):
    rows = read(path)
    if os.environ.get("ALL_ROWS") or path.name == "reasoning_cases_zh.jsonl":
        return rows
    return rows[:: len(rows) // 2 + 1]


def parsed(tok, sequence, tools):
    for start, end in sequence.learned:
        assert sequence.ids[end - 1] in tok.stop_token_ids, tok.decode(sequence.ids[end - 20 : end])
        yield tok.parse_response(sequence.ids[start:end], prefix=sequence.ids[:start], tools=tools)


def words(text):
    return " ".join(text.split())


def decoded(value):
    try:
        return json.loads(value) if isinstance(value, str) else value
    except ValueError:
        return value


def arguments_of(name, given, tools):
    """Formats without quotes cannot tell 2 from "2" where the schema lacks an argument, or gives another type."""
    schemas = [function_of(tool).get("parameters", {}) for tool in tools or () if function_of(tool)["name"] == name]
    properties = schemas[0].get("properties", {}) if schemas else {}
    return {
        key: value if isinstance(value, TYPES.get(str(properties.get(key, {}).get("type")), ())) else decoded(value)
        for key, value in decoded(given).items()
    }


def with_every_called_tool(tools, messages):
    """A call in bare JSON is known by its name, and some rows call a tool that they do not offer."""
    called = {call.name for message in messages for call in message.calls}
    missing = called.difference(function_of(tool)["name"] for tool in tools or ())
    return [*(tools or ()), *({"name": name} for name in missing)] or None


def text_of(message):
    content = message.content or ""
    return content if isinstance(content, str) else "".join(part.text for part in content)


def check(messages, replies, text_was_split, tools):
    wanted = [message for message in messages if message.role == "assistant" and message.weight]
    answers = [(reply.get("reasoning_content", ""), reply["content"]) for reply in replies if "tool_calls" not in reply]
    expected = [(message.reasoning or "", text_of(message)) for message in wanted if not message.calls]
    assert [(words(thought), words(text)) for thought, text in answers] == [tuple(map(words, two)) for two in expected]
    # Some formats write the text beside a call as reasoning. Others have no place for it, which the summary says.
    beside = [reply.get("reasoning_content", "") + " " + reply["content"] for reply in replies if "tool_calls" in reply]
    expected = [f"{m.reasoning or ''} {'' if text_was_split else text_of(m)}" for m in wanted if m.calls]
    assert words(" ".join(beside)) == words(" ".join(expected))
    calls = [call["function"] for reply in replies for call in reply.get("tool_calls", ())]
    expected = [
        (call.name, arguments_of(call.name, call.arguments, tools)) for message in wanted for call in message.calls
    ]
    assert [(call["name"], arguments_of(call["name"], call["arguments"], tools)) for call in calls] == expected


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
@pytest.mark.parametrize("name", TARGETS)
def test_what_is_learned_parses_back_to_the_source(name, path):
    tok = target(name)
    encoder, failures = RowEncoder(tok), []
    for line, row in some_rows(path):
        try:
            outcome = encoder.encode_row(row)
            example = read_example(row)
            for side, messages in enumerate((example.messages, example.rejected) if example else ()):
                if messages:
                    sequences = [sequences[side] for sequences in outcome.rows]
                    tools = with_every_called_tool(example.tools, messages)
                    replies = [reply for each in sequences for reply in parsed(tok, each, tools)]
                    check(messages, replies, "text_split" in outcome.rearranged, tools)
        except ChatTemplateError as error:
            if not any(cause in str(error) for cause in FAIR_REFUSALS):
                failures.append(f"line {line}: {error}")
        except AssertionError as error:
            failures.append(f"line {line}: {error}")
    assert not failures, f"{len(failures)} rows fail. The first: {failures[0][:1500]}"
