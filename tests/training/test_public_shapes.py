"""Rows in the shapes of well-known data sets and trainers, and the options that their errors suggest."""

import copy
import json
import re
import shlex

import pytest

from chat_templating.errors import ChatTemplateError
from chat_templating.training import RowEncoder
from chat_templating.training.readers.columns import RowMapping
from chat_templating.training.readers.examples import read_example
from tests.support import needs_corpus, wrapped
from tests.training.support import TOOL, assistant, calling, learned_in, result, target, user
from tests.training.test_examples import CHAT, SYSTEM, chat_of, written

TWO = [*CHAT, user("q"), assistant("a")]
THOUGHT = [user("Q"), assistant("A", reasoning_content="R")]
RESPONSE = {"choices": [{"message": assistant("A"), "finish_reason": "stop"}]}
GLAIVE = {
    "system": "SYSTEM: S\n\n",
    "chat": 'USER: Q\n\n\nASSISTANT: <functioncall> {"name": "tide", "arguments": \'{"port": "L\'Orient"}\'} '
    '<|endoftext|>\n\n\nFUNCTION RESPONSE: {"at": 6}\n\n\nASSISTANT: At 6. <|endoftext|>\n\n\n',
}


@pytest.mark.parametrize(
    ("row", "messages"),
    [
        ({"request": json.dumps({"messages": CHAT[:1]}), "response": json.dumps(RESPONSE)}, CHAT),
        ({"messages": json.dumps(CHAT[:1]), "response": json.dumps(RESPONSE)}, CHAT),
        ({"messages": repr(CHAT[:1]), "response": repr(RESPONSE)}, CHAT),
        ({"prompt": json.dumps(CHAT[:1]), "completion": json.dumps(CHAT[1:])}, CHAT),
        ({"prompt": "Q", "choices": [{"text": "A", "finish_reason": "stop"}]}, CHAT),
        ({"query": "q", "response": "a", "history": [["Q", "A"]]}, TWO),
        ({"conversation": [{"human": "Q", "assistant": "A"}, {"human": "q", "assistant": "a"}]}, TWO),
        ({"conversation": [{"system": "S", "input": "Q", "output": "A"}]}, [SYSTEM, *CHAT]),
        ({"instruction": "Q", "response": "A", "conversations": TWO}, TWO),
        ({"chat": json.dumps(CHAT)}, CHAT),
        ({"question": "Q", "reasoning": ["R"], "answer": "A"}, THOUGHT),
        ({"messages": [user("Q"), assistant("A", thought="R")]}, THOUGHT),
        (
            {"prompt": "Q\n<extra_id_1>Assistant\nA\n<extra_id_1>User\nq", "response": "a"},
            [user("Q"), assistant("A", weight=0), *TWO[2:]],
        ),
    ],
)
def test_shapes(row, messages):
    assert chat_of(row) == messages


@pytest.mark.parametrize(
    "text", [json.dumps(CHAT), '{"candidates": [{"role": "cook"}]}', '[{"role": "cook", "content": "Soup"}]']
)
def test_json_that_is_only_the_subject_stays_text(text):
    assert chat_of({"prompt": text, "response": text}) == [user(text), assistant(text)]


@pytest.mark.parametrize(
    ("row", "chosen"),
    [
        ({"prompt": "Q", "chosen": json.dumps(CHAT), "rejected": json.dumps([user("Q"), assistant("B")])}, "A"),
        ({"chosen": "\n\nHuman: Q\n\nAssistant: ", "rejected": "\n\nHuman: Q\n\nAssistant: B"}, ""),
    ],
)
def test_pairs(row, chosen):
    example = read_example(row)
    assert written(example.messages) == [user("Q"), assistant(chosen)]
    assert written(example.rejected) == [user("Q"), assistant("B")]


def following_the_advice(row):
    """The example that comes of typing the first options that each error suggests."""
    columns, dropped = {}, []
    for _ in range(4):
        try:
            return read_example(row, RowMapping(columns, drop_columns=dropped), keeps={"messages"})
        except ChatTemplateError as error:
            [options, *_] = [
                found for found in re.findall("`(--.*?)`", str(error)) if not re.search("NAME|ROLE", found)
            ]
        words = shlex.split(options)
        for option, value in zip(words[::2], words[1::2], strict=True):
            if option == "--column":
                columns.update([value.split("=")])
            else:
                dropped.append(value)
    raise AssertionError(f"{columns} and {dropped} were not enough.")


@pytest.mark.parametrize(
    ("row", "messages"),
    [
        ({"conversations": ["Q", "A"]}, CHAT),
        ({"inputs": "Q", "targets": "A"}, CHAT),
        ({"User Question": "Q", "Model Answer": "A"}, CHAT),
        ({"context": CHAT[:1], "response": "A"}, CHAT),
        ({"problem": "Q", "solution": "A", "answer": "4"}, CHAT),
        ({"messages": CHAT, "solution": "By hand.", "answer": "4", "generations": ["A", "Else."]}, CHAT),
        ({"question": "Q", "answers": {"text": ["A"], "answer_start": [0]}}, CHAT),
        ({"problem": "Q", "teacher_reasoning": "R", "teacher_solution": "A"}, THOUGHT),
        ({"question": "Q", "solution": "4", "thinking_trajectories": ["R"], "attempt": "A"}, THOUGHT),
        ({"prompt": "Q", "output": ["A", "B"], "thinking": ["R", "S"]}, THOUGHT),
        ({"question": "Q", "A": "keel", "B": "7", "answer": "B"}, [user("Q\n\nA: keel\nB: 7"), assistant("B")]),
        ({"messages": CHAT, "chat_template_kwargs": {"custom_instructions": "S"}}, [SYSTEM, *CHAT]),
    ],
)
def test_the_options_in_an_error_work(row, messages):
    assert written(following_the_advice(row).messages) == messages


@pytest.mark.parametrize(
    "row",
    [
        {"messages": CHAT, "metadata": json.dumps({"tools": [TOOL], "seed": 1})},
        {"messages": CHAT, "available_tools": json.dumps([TOOL])},
        {"messages": [SYSTEM | {"functions": json.dumps([TOOL])}, *CHAT]},
    ],
)
def test_tools_in_other_places_are_not_lost(row):
    assert following_the_advice(row).tools == [TOOL]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"messages": CHAT, "finish_reason": "length"}, "not whole"),
        ({"messages": [user("Q") | {"image": "knot.jpg"}, assistant("A")]}, r"messages\[0\].image holds media"),
        ({"messages": CHAT, "image_path": "knot.jpg"}, "`image_path` seems to hold the row's media"),
        ({"messages": [user("Q"), assistant("A", function_calls="tide()")]}, r"messages\[1\].function_calls"),
        ({"messages": [user("Q"), assistant("A", loss_scale=0.5)]}, r"loss_scale` is 0.5.*--drop-column loss_scale"),
        ({"messages": [user("Q"), assistant("A", train_detail=[{"train": True}])]}, "must list ranges"),
        ({"messages": CHAT[:1], "response": '{"error": {"message": "Busy."}}'}, "holds an error"),
        ({"messages": TWO[:3], "response": None}, "`response` is null"),
        ({"custom_id": "1", "response": {"body": RESPONSE}}, "lack its prompt.*join"),
        ({"conversation": [{"input": "Q", "output": "A", "hint": "H"}]}, "--drop-column hint"),
        ({"messages": [user("Q"), {"role": "tutor", "content": "A"}]}, "--role tutor=assistant"),
    ],
)
@needs_corpus
def test_bad_rows(row, cause):
    with pytest.raises(ChatTemplateError, match=cause):
        RowEncoder(target("qwen3")).encode_row(row)


def test_what_is_passed_over_within_a_column_is_listed():
    row = {
        "messages": [user("Q") | {"country": "IE"}, assistant("A")],
        "chat_template_kwargs": {"style": "S", "tone": "dry", "enable_thinking": False},
        "info": {"note": "S", "seed": 1},
        "reasoning": "off",
        "image": "knot.jpg",
        "image_url": "elsewhere",
    }
    mapping = RowMapping({"chat_template_kwargs.style": "system", "info.note": "system"})
    example = read_example(row, mapping, keeps={"messages"})
    assert example.variables == {"tone": "dry", "enable_thinking": False}
    listed = ["chat_template_kwargs.tone", "image_url", "info.seed", "messages.country", "reasoning"]
    assert sorted(example.passed_over) == listed


@needs_corpus
@pytest.mark.parametrize(
    "mark", [{"training": False}, {"loss_scale": 0.0}, {"loss_mask": 0}, {"step_loss_mask": 0}, {"masked": True}]
)
def test_each_trainers_way_to_switch_a_reply_off(mark):
    chat = [user("Q"), assistant("A", **mark), user("q"), assistant("a", masked=False, training=None)]
    assert learned_in(target("llama3_1"), {"messages": chat}) == [["a<|eot_id|>"]]


@needs_corpus
def test_ranges_of_characters_that_are_not_learned():
    ranges = [
        {"begin_offset": 0, "end_offset": 6, "train": False},
        {"begin_offset": 7, "end_offset": 15, "train": True},
    ]
    chat = [user("Q"), assistant("Granny. Bowline.", train_detail=ranges)]
    assert learned_in(target("llama3_1"), {"messages": chat}) == [[" Bowline.<|eot_id|>"]]


@needs_corpus
def test_a_transcript_with_calls_and_results():
    tok = target("llama3_1")
    chat = [SYSTEM, user("Q"), calling("L'Orient"), result('{"at": 6}'), assistant("At 6.")]
    assert RowEncoder(tok)([GLAIVE]) == RowEncoder(tok)([chat])


@needs_corpus
def test_a_call_between_line_ends_that_were_escaped_twice():
    text = "<tool_call>\\n{'arguments': {'port': 'Cork'}, 'name': 'tide'}\\n</tool_call>"
    tok = target("llama3_1")
    assert learned_in(tok, [user("Q"), assistant(text)]) == learned_in(tok, [user("Q"), calling("Cork")])


@needs_corpus
@pytest.mark.parametrize("name", ["gemma4", "gptoss"])
def test_a_result_after_a_call_in_prose_can_become_the_users_turn(name):
    chat = [user("Q"), assistant('[tide(port="Cork")]'), result("06:40"), assistant("At 06:40.")]
    with pytest.raises(ChatTemplateError, match=r"follows no call.*`--role tool=user`"):
        learned_in(target(name), chat)
    runs = [run for row in learned_in(target(name), chat, roles={"tool": "user"}) for run in row]
    assert len(runs) == 2 and '[tide(port="Cork")]' in runs[0] and "At 06:40." in runs[1]


@needs_corpus
def test_tools_on_the_system_message_are_listed_in_the_templates_way():
    encoder = RowEncoder(target("qwen3"))
    assert encoder([[SYSTEM | {"tools": [TOOL]}, *CHAT]]) == encoder([{"messages": [SYSTEM, *CHAT], "tools": [TOOL]}])


def test_tools_on_the_system_message_reach_a_template_that_reads_them_there():
    tok = copy.deepcopy(wrapped())
    tok.chat_template = (
        "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}"
        "{% if message.tools %}[{{ message.tools }}]{% endif %}<|im_end|>{% endfor %}"
        "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
    )
    [ids] = RowEncoder(tok)([[SYSTEM | {"tools": json.dumps([TOOL])}, *CHAT]])["input_ids"]
    assert tok.decode(ids).count("Tide times.") == 1
