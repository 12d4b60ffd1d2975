import copy
import json

import pytest

from chat_templating.errors import ChatTemplateError
from chat_templating.training.shapes import is_unwanted, read_example
from tests.training.support import assistant, user

CHAT = [user("Q"), assistant("A")]
SYSTEM = {"role": "system", "content": "S"}
TOOL = {"name": "clock", "parameters": {"type": "object", "properties": {}}}


@pytest.mark.parametrize(
    ("row", "messages"),
    [
        (CHAT, CHAT),
        ({"messages": CHAT, "id": 7}, CHAT),
        ({" Messages": json.dumps(CHAT)}, CHAT),
        ({"messages": repr(CHAT)}, CHAT),
        ({"conversations": CHAT, "system": "S"}, [SYSTEM, *CHAT]),
        ({"messages": [SYSTEM, *CHAT], "system": "S"}, [SYSTEM, *CHAT]),
        ({"messages": CHAT, "prompt": "Q", "answer": "for grading"}, CHAT),
        ({"messages": CHAT[:1], "completion": "A"}, CHAT),
        ({"trajectory": CHAT, "reward": 1.0}, CHAT),
        ({"instruction": "Q", "input": "", "output": "A", "system": "", "messages": None}, CHAT),
        ({"instruction": "Q", "input": "I", "output": "A"}, [user("Q\n\nI"), assistant("A")]),
        ({"instruction": "Q", "context": "C", "response": "A"}, [user("Q\n\nC"), assistant("A")]),
        ({"instruction": "Q", "output": "A", "history": [["q", "a"]]}, [user("q"), assistant("a"), *CHAT]),
        ({"input": "Q", "output": "A"}, CHAT),
        ({"prompt": "Q", "completion": "A"}, CHAT),
        ({"System Prompt": "S", "Question": "Q", "Answer": 42}, [SYSTEM, user("Q"), assistant("42")]),
        (
            {"prompt": [*CHAT, user("q")], "completion": [assistant("a")]},
            [user("Q"), assistant("A", weight=0), user("q"), assistant("a")],
        ),
    ],
)
def test_single_chats(row, messages):
    before = copy.deepcopy(row)
    assert read_example(row)[:3] == (messages, None, {})
    assert row == before


@pytest.mark.parametrize(
    "row",
    [
        {"prompt": "Q", "chosen": "A", "rejected": "B"},
        {"prompt": [user("Q")], "chosen": [assistant("A")], "rejected": [assistant("B")]},
        {"conversations": [user("Q")], "chosen": assistant("A"), "rejected": assistant("B")},
        {"instruction": "Q", "input": "", "chosen": "A", "rejected": "B"},
        {"chosen": CHAT, "rejected": [user("Q"), assistant("B")]},
        {"prompt": "Q", "messages": CHAT, "chosen": CHAT, "rejected": [user("Q"), assistant("B")]},
        {"input": {"messages": [user("Q")]}, "preferred_output": CHAT[1:], "non_preferred_output": [assistant("B")]},
    ],
)
def test_preference_pairs(row):
    assert read_example(row)[:2] == (CHAT, [user("Q"), assistant("B")])


def test_replies_that_both_chats_of_a_pair_share_are_not_learned():
    row = {"chosen": [*CHAT, user("q"), assistant("a")], "rejected": [*CHAT, user("q"), assistant("b")]}
    example = read_example(row)
    assert [message.get("weight") for message in example.rejected] == [None, 0, None, None]
    assert read_example(row, learn_prompt=True).messages == row["chosen"]


@pytest.mark.parametrize(
    ("fields", "arguments"),
    [
        ({"tools": [TOOL]}, {"tools": [TOOL]}),
        ({"tools": json.dumps([TOOL])}, {"tools": [TOOL]}),
        ({"functions": [TOOL]}, {"tools": [TOOL]}),
        ({"tools": "", "functions": [], "documents": None}, {}),
        ({"documents": [{"text": "D"}]}, {"documents": [{"text": "D"}]}),
        ({"chat_template_kwargs": {"a": False, "b": None}}, {"chat_template_kwargs": {"a": False}}),
    ],
)
def test_arguments(fields, arguments):
    assert read_example({"messages": CHAT, **fields}).arguments == arguments


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("text", "The row is text. Expected"),
        ({"question_id": 1, "turns": ["Q"]}, "has `question_id`, `turns`. Expected"),
        ({"prompt": "Q", "completion": None}, r"`completion` \(empty\)"),
        ({"prompt": CHAT}, "has `prompt`. Expected"),
        ({"prompt": " ", "completion": "A"}, "`prompt` is empty"),
        ({"prompt": "Q", "output": ["A", "B"]}, "Item 0 of `output` is text"),
        ({"prompt": "Q", "output": {"a": 1}}, "`output` must be text"),
        ({"messages": []}, "holds no list of messages"),
        ({"messages": "[{"}, "`messages` is text, but not valid JSON"),
        ({"messages": CHAT, "tools": TOOL}, "`tools` must be a list"),
        ({"messages": [SYSTEM, *CHAT], "system": "other"}, "both a system message"),
        ({"chosen": "A", "rejected": "B"}, "no `prompt`"),
        ({"messages": CHAT, "chosen": "A", "rejected": None}, "has `chosen`, but no `rejected`"),
        ({"instruction": "Q", "output": "A", "history": ["q"]}, "`history` must be"),
    ],
)
def test_other_rows_name_the_cause(row, cause):
    with pytest.raises(ChatTemplateError, match=cause):
        read_example(row)


@pytest.mark.parametrize(("label", "unwanted"), [(False, True), ("FALSE", True), (True, False), ("sport", False)])
def test_label(label, unwanted):
    assert is_unwanted({"Label": label}) is unwanted


def test_label_zero_is_ambiguous():
    with pytest.raises(ChatTemplateError, match="may be a class"):
        is_unwanted({"label": 0})
