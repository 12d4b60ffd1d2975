"""Small tokenizers and templates, and replies as a template writes them."""

import functools
import json
from contextlib import suppress
from os.path import commonprefix

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import PreTrainedTokenizerFast

from chat_templating import ChatTemplate, wrap
from chat_templating.replies import stream_reply
from chat_templating.template.markers import MARKER

QUESTION = {"role": "user", "content": "What is the weather?"}
HARD_TEXT = 'He said "it\'s 3 > 2, {really}" (once).\n\n  Zürich 東京 🌊 C:\\temp\\new'
HARD_ARGUMENTS = {
    "text": HARD_TEXT,
    "code": "007",
    "count": 3,
    "ratio": 0.25,
    "urgent": True,
    "tags": ["a", "b c"],
    "filter": {"range": {"from": -1, "names": ['"x"', "é\n"]}, "open": False},
}
_TYPES = {"text": "string", "code": "string", "count": "integer", "ratio": "number", "urgent": "boolean"}
_PROPERTIES = {name: {"type": kind} for name, kind in _TYPES.items()} | {
    "tags": {"type": "array", "items": {"type": "string"}},
    "filter": {"type": "object", "properties": {}, "additionalProperties": {"type": "string"}},
}
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "description": "Looks something up.",
            "parameters": {
                "type": "object",
                "properties": {key: {**schema, "description": "A field."} for key, schema in _PROPERTIES.items()},
                "required": [],
            },
        },
    }
    for name in ("get_weather", "web.search-v2")
]

JSON_CALL = "<tool_call>\n{{ {'name': f.name, 'arguments': f.arguments} | tojson }}\n</tool_call>"
TAGGED_CALL = (
    "<tool_call>\n<function={{ f.name }}>\n{% for k, v in f.arguments.items() %}"
    "<parameter={{ k }}>\n{{ v if v is string else v | tojson }}\n</parameter>\n{% endfor %}</function>\n</tool_call>"
)
PYTHON_CALL = (
    "{{ '<calls>[' if loop.first else ', ' }}{{ f.name }}({% for k, v in f.arguments.items() %}"
    "{{ k }}={{ v | tojson }}{{ '' if loop.last else ', ' }}{% endfor %}){{ ']</calls>' if loop.last else '' }}"
)


def template(call=JSON_CALL, opens_reasoning=False):
    """Turns with tools and reasoning. As is common, reasoning is written only after the last question."""
    return (
        "{% set ns = namespace(last=0) %}"
        "{% for m in messages %}{% if m.role == 'user' %}{% set ns.last = loop.index0 %}{% endif %}{% endfor %}"
        "{% if tools %}<|im_start|>tools\n{{ tools | tojson }}<|im_end|>\n{% endif %}"
        "{% for m in messages %}<|im_start|>{{ m.role }}\n"
        "{% if m.reasoning_content and loop.index0 > ns.last %}"
        "<think>\n{{ m.reasoning_content }}\n</think>\n\n{% endif %}{{ m.content }}"
        "{% for c in m.tool_calls or [] %}{% set f = c.function %}" + call + "{% endfor %}<|im_end|>\n{% endfor %}"
        "{% if add_generation_prompt %}<|im_start|>assistant\n" + "<think>\n" * opens_reasoning + "{% endif %}"
    )


@functools.cache
def _vocabulary():
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=400, initial_alphabet=alphabet, show_progress=False)
    backend.train_from_iterator(["What is the weather? It is sunny in Paris.\n\nHello there, assistant user"], trainer)
    return backend.to_str()


@functools.cache
def tokenizer_for(source):
    """A small byte-level tokenizer with a token for each marker of the template. Shared: do not change it."""
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(_vocabulary()), bos_token="<s>", eos_token="</s>", chat_template=source
    )
    markers = {marker for literal in ChatTemplate(source).literals for marker in MARKER.findall(literal)}
    tokenizer.add_tokens(sorted(marker for marker in markers if "=" not in marker))
    return wrap(tokenizer)


def calling(*arguments, **fields):
    calls = [
        {
            "type": "function",
            "id": f"callid00{at}",
            "function": {"name": TOOLS[at % 2]["function"]["name"], "arguments": a},
        }
        for at, a in enumerate(arguments)
    ]
    return {"role": "assistant", "content": "", **fields, "tool_calls": calls}


def functions(message):
    return [call["function"] for call in message.get("tool_calls", ())]


def written(tok, message, history=(QUESTION,), tools=TOOLS):
    """The prompt and the reply as ids, told apart by the training mask, which knows nothing of parsing."""
    row = tok.apply_chat_template(
        [*history, message],
        tools=tools,
        allow_dropped=True,
        rearrange=False,
        return_assistant_tokens_mask=True,
        train_on="last",
    )
    learned = [index for index, bit in enumerate(row["assistant_masks"]) if bit]
    ids = row["input_ids"]
    end = next((index for index in learned if ids[index] in tok.stop_token_ids), learned[-1])
    return ids[: learned[0]], ids[learned[0] : end + 1]


def round_trip(tok, message, history=(QUESTION,), tools=TOOLS):
    """The message as parsed from ids, which must be the same as from text."""
    prompt, reply = written(tok, message, history, tools)
    parsed = tok.parse_response(reply, prefix=prompt, tools=tools)
    assert tok.parse_response(tok.decode(reply), prefix=tok.decode(prompt), tools=tools) == parsed
    return parsed


def encode(tok, text):
    return tok.encode(text, add_special_tokens=False)


def spelled(tok, text):
    """`text` one character at a time: ids that a model can sample, but that no encoder gives."""
    return [token for character in text for token in encode(tok, character)]


def written_text(tok, message):
    """The prompt and the reply as text, through the reply's last stop."""
    options = {"tools": TOOLS, "allow_dropped": True, "rearrange": False, "tokenize": False}
    prompt = tok.apply_chat_template([QUESTION], add_generation_prompt=True, **options)
    whole = tok.apply_chat_template([QUESTION, message], **options)
    start = len(commonprefix([prompt, whole]))
    return whole[:start], whole[start:]


def streamed(tok, prompt, chunks, tools=TOOLS, **options):
    """The finished stream, and its deltas joined as a client joins them."""
    stream = stream_reply(tok, prompt, tools, **options)
    deltas = [delta for chunk in chunks for delta in stream.feed(chunk)] + stream.finish()
    return stream, joined(deltas)


def joined(deltas):
    result = {"content": "", "reasoning_content": "", "calls": []}
    for delta in deltas:
        [(field, value)] = delta.items()
        if field != "tool_calls":
            result[field] += value
        elif value[0]["index"] == len(result["calls"]):
            assert value[0]["id"] and value[0]["type"] == "function"
            result["calls"].append(dict(value[0]["function"]))
        else:
            assert value[0].keys() == {"index", "function"}
            result["calls"][value[0]["index"]]["arguments"] += value[0]["function"]["arguments"]
    return result


def completed(calls):
    """The streamed calls whose arguments are JSON."""
    found = []
    for call in calls:
        with suppress(ValueError):
            found.append({"name": call["name"], "arguments": json.loads(call["arguments"])})
    return found


def holds(ids, part):
    return any(ids[start : start + len(part)] == part for start in range(len(ids)))


def learned(example):
    return [label for label in example["labels"] if label != -100]
