import copy
import json

import pytest

from chat_templating.errors import ChatTemplateError
from chat_templating.messages import to_dict
from chat_templating.training.markup import text_of
from chat_templating.training.readers.columns import RowMapping
from chat_templating.training.readers.examples import read_example
from tests.training.support import assistant, user

CHAT = [user("Q"), assistant("A")]
SYSTEM = {"role": "system", "content": "S"}
TOOL = {"name": "clock", "parameters": {"type": "object", "properties": {}}}
CALL = {"type": "function", "function": {"name": "clock", "arguments": {"city": "Porto"}}}
LONGER = [*CHAT, user("q")]
AS_PROMPT = [user("Q"), assistant("A", weight=0), user("q")]


def written(messages):
    return [to_dict(message) | {"role": message.role} for message in messages]


def chat_of(row, **mapping):
    return written(read_example(row, RowMapping(**mapping)).messages)


@pytest.mark.parametrize(
    ("row", "messages"),
    [
        (CHAT, CHAT),
        ({"messages": CHAT, "id": 7}, CHAT),
        ({" Messages": json.dumps(CHAT)}, CHAT),
        ({"messages": repr(CHAT)}, CHAT),
        ({"conversations": CHAT, "system": "S"}, [SYSTEM, *CHAT]),
        ({"messages": [SYSTEM, *CHAT], "system": "S"}, [SYSTEM, *CHAT]),
        ({"messages": CHAT, "prompt": "Q", "answer": "A"}, CHAT),
        ({"messages": CHAT[:1], "completion": "A"}, CHAT),
        ({"trajectory": CHAT, "reward": 1.0}, CHAT),
        ({"instruction": "Q", "input": "", "output": "A", "system": "", "messages": None}, CHAT),
        ({"instruction": "Q", "input": "I", "output": "A"}, [user("Q\n\nI"), assistant("A")]),
        ({"instruction": "Q", "context": "C", "response": "A"}, [user("Q\n\nC"), assistant("A")]),
        ({"instruction": "Q", "output": "A", "history": [["q", "a"]]}, [user("q"), assistant("a"), *CHAT]),
        ({"input": "Q", "output": "A"}, CHAT),
        ({"prompt": "Q", "completion": "A"}, CHAT),
        ({"System Prompt": "S", "Question": "Q", "Answer": 42}, [SYSTEM, user("Q"), assistant("42")]),
        ({"prompt": LONGER, "completion": [assistant("a")]}, [*AS_PROMPT, assistant("a")]),
        ({"messages": LONGER, "response": "a"}, [*LONGER, assistant("a")]),
        ({"instruction": "Q", "question": "Q", "input": float("nan"), "output": "A", "answer": ""}, CHAT),
        ({"problem": "Q", "Complex_CoT": "R", "solution": "A"}, [user("Q"), assistant("A", reasoning_content="R")]),
        ({"messages": CHAT, "reasoning": "R"}, [user("Q"), assistant("A", reasoning_content="R")]),
        ({"input": CHAT[:1], "output": "A", "reasoning": "off"}, CHAT),
        ({"query": "Q", "answers": json.dumps([CALL["function"]])}, [user("Q"), assistant(None, tool_calls=[CALL])]),
        ({"query": "Q", "response": "A", "tool_calls": [CALL]}, [user("Q"), assistant("A", tool_calls=[CALL])]),
        ({"text": "\n\nHuman: Q\n\nAssistant: A"}, CHAT),
        ({"text": "### Human: Q### Assistant: A"}, CHAT),
        ({"conversation": "System: S\r\nUser: Q\r\nAssistant: A"}, [SYSTEM, *CHAT]),
        ({"text": "Human: Q\n\nAssistant: A\nHuman: B\n\nUser: C"}, [user("Q"), assistant("A\nHuman: B\n\nUser: C")]),
        (
            {"prompt": "Human: Q\n\nAssistant: A\n\nHuman: q\n\nAssistant:", "response": "a"},
            [*AS_PROMPT, assistant("a")],
        ),
    ],
)
def test_single_chats(row, messages):
    before = copy.deepcopy(row)
    assert chat_of(row) == messages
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
        {"messages": CHAT, "rejected_response": "B"},
        {"question": "Q", "answer": "A", "rejected": "B"},
        {"messages": CHAT, "chosen": "A", "rejected": "B"},
        {"chosen": "\n\nHuman: Q\n\nAssistant: A", "rejected": "\n\nHuman: Q\n\nAssistant: B"},
    ],
)
def test_preference_pairs(row):
    example = read_example(row)
    assert (written(example.messages), written(example.rejected)) == (CHAT, [user("Q"), assistant("B")])


def test_a_reply_that_writes_a_dialogue_is_no_transcript():
    dialogue = "Human: Hi\n\nAssistant: Hello"
    assert chat_of({"prompt": "Write one.", "chosen": dialogue, "rejected": "No."})[1] == assistant(dialogue)


def test_replies_that_both_chats_of_a_pair_share_are_not_learned():
    row = {"chosen": [*CHAT, user("q"), assistant("a")], "rejected": [*CHAT, user("q"), assistant("b")]}
    example = read_example(row)
    assert [message.weight for message in example.rejected] == [1, 0, 1, 1]
    assert written(read_example(row, learn_prompt=True).messages) == row["chosen"]


@pytest.mark.parametrize(
    ("fields", "arguments"),
    [
        ({"tools": [TOOL]}, {"tools": [TOOL]}),
        ({"tools": json.dumps([TOOL])}, {"tools": [TOOL]}),
        ({"functions": [TOOL]}, {"tools": [TOOL]}),
        ({"tools": "", "functions": [], "documents": None}, {}),
        ({"documents": [{"text": "D"}]}, {"documents": [{"text": "D"}]}),
        ({"chat_template_kwargs": {"a": False, "b": None}}, {"variables": {"a": False}}),
        ({"thinking": {"type": "disabled"}}, {"variables": {"enable_thinking": False}}),
        ({"images": ["cat.png"], "videos": []}, {"media": {"images": ["cat.png"]}}),
    ],
)
def test_arguments(fields, arguments):
    example = read_example({"messages": CHAT, **fields})
    found = {name: getattr(example, name) for name in ("tools", "documents", "variables", "media")}
    assert {name: value for name, value in found.items() if value} == arguments


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("text", "The row is text. Expected"),
        ({"question_id": 1, "turns": ["Q"]}, "has `question_id`, `turns`. Expected"),
        ({"prompt": "Q", "completion": None}, r"`completion` \(empty\)"),
        ({"prompt": CHAT}, "has `prompt`. Expected"),
        ({"prompt": " ", "completion": "A"}, r"`prompt` \(empty\)"),
        ({"prompt": "Q", "output": ["A", "B"]}, "2 replies.*--column output.0=response"),
        ({"prompt": "Q", "output": {"a": 1}}, "`output` must be text"),
        ({"messages": []}, r"`messages` \(empty\)"),
        ({"messages": "[{"}, "`messages` is text, but not valid JSON"),
        ({"messages": CHAT, "tools": TOOL}, "`tools` must be a list"),
        ({"messages": [SYSTEM, *CHAT], "system": "other"}, "both a system message"),
        ({"chosen": "A", "rejected": "B"}, "no `prompt`"),
        ({"messages": CHAT, "chosen": "A", "rejected": None}, "has `chosen`, but no `rejected`"),
        ({"instruction": "Q", "output": "A", "history": ["q"]}, "`history` must be"),
        ({"instruction": "I", "question": "Q", "answer": "A"}, "Both `instruction` and `question`.*--column"),
        ({"question": "Q", "solution": "S", "answer": "A"}, "Both `solution` and `answer`"),
        ({"messages": CHAT, "answer": "for grading"}, "`answer` has no place.*--drop-column answer"),
        ({"messages": CHAT, "instruction": "Be brief."}, "`instruction` has no place"),
        ({"question": "Q", "choices": ["keel", "mast"], "answer": 1}, "--column choices=context"),
        ({"messages": CHAT, "tool_defs": json.dumps([TOOL])}, "--column tool_defs=tools"),
        ({"messages": CHAT, "other": [user("Else")]}, "--column other=messages"),
        ({"prompt": "Q", "response": "A", "teacher_reasoning": "R"}, "--column teacher_reasoning=reasoning"),
        ({"prompt": "Q", "chosen": "A", "rejected": "B", "reasoning": "R"}, "`reasoning` has no place"),
        ({"messages": CHAT, "reasoning_trace": "R"}, "--column reasoning_trace=reasoning"),
        ({"question": "Q", "answers": {"text": ["A"]}}, "`answers` holds no tool calls"),
        ({"query": "Q", "answers": "[]"}, "`answers` is empty"),
        ({"messages": LONGER, "message": assistant("a")}, "--column message=response"),
        ({"messages": LONGER, "choices": [{"message": assistant("a")}] * 2}, "2 replies.*--column choices.0=response"),
        ({"messages": LONGER, "choices": [{"message": assistant("a"), "finish_reason": "length"}]}, "not whole"),
        ({"prompt": "Q", "response": "A", "stop_reason": "max_tokens"}, "`stop_reason` is 'max_tokens'"),
        ({"messages": CHAT, "label": 0}, "may be a class"),
        ({"messages": CHAT, "loss_weight": 0.5}, "`loss_weight` is 0.5"),
    ],
)
def test_other_rows_name_the_cause(row, cause):
    with pytest.raises(ChatTemplateError, match=cause):
        read_example(row)


@pytest.mark.parametrize("fields", [{"Label": False}, {"label": "FALSE"}, {"kto_tag": False}, {"train": "0"}])
def test_a_row_that_is_switched_off(fields):
    assert read_example({"messages": CHAT} | fields) is None


@pytest.mark.parametrize(
    "fields",
    [{"score_rejected": "7.5"}, {"tokens_completion": [12, 30]}, {"options": {"seed": 1}}, {"stack_trace": "Boom"}],
)
def test_a_column_that_only_sounds_like_a_role_is_passed_over(fields):
    assert read_example({"messages": CHAT} | fields).passed_over == tuple(fields)


def test_other_columns_are_listed():
    fields = {"id": 7, "label": "sport", "prompt": "Q", "kto_tag": True, "note": "", "rejected_model": "m", "gone": 1}
    example = read_example({"messages": CHAT} | fields, RowMapping(drop_columns=["Gone"]))
    assert sorted(example.passed_over) == ["id", "label", "prompt", "rejected_model"]


GEMINI = [{"role": role, "parts": [{"text": text}]} for role, text in [("user", "Q"), ("model", "A"), ("user", "q")]]
COMPLETION = {"choices": [{"index": 0, "message": assistant("a", refusal=None), "finish_reason": "stop"}]}
RESPONSES = [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "a"}]}]


@pytest.mark.parametrize(
    "row",
    [
        {"messages": [SYSTEM, *LONGER], **COMPLETION},
        {"request": {"model": "any", "messages": [SYSTEM, *LONGER]}, "response": COMPLETION},
        {"body": {"messages": [SYSTEM, *LONGER]}, "response": {"status_code": 200, "body": COMPLETION}},
        {"instructions": "S", "input": LONGER, "output": RESPONSES},
        {"request": {"instructions": "S", "input": LONGER}, "response": {"status": "completed", "output": RESPONSES}},
        {
            "system": [{"type": "text", "text": "S"}],
            "messages": LONGER,
            "response": {"type": "message", "role": "assistant", "content": [{"type": "text", "text": "a"}]},
        },
        {
            "request": {"systemInstruction": {"parts": [{"text": "S"}]}, "contents": GEMINI},
            "response": {"candidates": [{"content": {"role": "model", "parts": [{"text": "a"}]}}]},
        },
        {"system": [{"text": "S"}], "messages": LONGER, "output": {"message": assistant([{"text": "a"}])}},
    ],
)
def test_a_log_learns_only_its_response(row):
    turns = [(message.role, text_of(message), message.weight) for message in read_example(row).messages]
    prompt = [("system", "S", 1), ("user", "Q", 1), ("assistant", "A", 0), ("user", "q", 1)]
    assert turns == [*prompt, ("assistant", "a", 1)]


def test_xlam_tools_get_a_json_schema():
    parameters = {
        "type": {"type": "str", "description": "Its kind."},
        "days": {"type": "List[int], optional", "description": "Which.", "default": []},
    }
    tools = json.dumps([{"name": "clock", "description": "Tells time.", "parameters": parameters}])
    [tool] = read_example({"query": "Q", "answers": [CALL["function"]], "tools": tools}).tools
    assert tool["function"]["parameters"] == {
        "type": "object",
        "properties": {
            "type": {"type": "string", "description": "Its kind."},
            "days": {"type": "array", "items": {"type": "integer"}, "description": "Which.", "default": []},
        },
        "required": ["type"],
    }


@pytest.mark.parametrize(
    ("row", "mapping", "messages"),
    [
        ({"Frage": "Q", "Antwort": "A"}, {"columns": {"frage": "prompt", "Antwort": "completion"}}, CHAT),
        ({"instruction": "S", "question": "Q", "answer": "A"}, {"columns": {"instruction": "system"}}, [SYSTEM, *CHAT]),
        ({"instruction": "S", "question": "Q", "answer": "A"}, {"drop_columns": ["instruction"]}, CHAT),
        (
            {"question": "Q", "choices": ["keel", "mast"], "answer": "A"},
            {"columns": {"choices": "context"}},
            [user("Q\n\nkeel\nmast"), assistant("A")],
        ),
        ({"turns": ["Q", "A"]}, {"columns": {"turns.0": "prompt", "turns.1": "response"}}, CHAT),
        ({"prompt": "Q", "output": ["B", "A"]}, {"columns": {"output.1": "response"}}, CHAT),
        (
            {"dialog": [{"who": "prompter", "said": "Q"}, {"who": "bot", "said": "A"}]},
            {"columns": {"who": "role", "said": "content"}, "roles": {"prompter": "user"}},
            CHAT,
        ),
    ],
)
def test_other_names_can_be_mapped(row, mapping, messages):
    assert chat_of(row, **mapping) == messages


@pytest.mark.parametrize(
    ("mapping", "cause"),
    [
        ({"columns": {"prompt": "frage"}}, "own name first.*'frage' is no role"),
        ({"roles": {"user": "prompter"}}, "own name first.*'prompter' is no role"),
        ({"columns": {"q": "prompt"}, "drop_columns": ["Q"]}, "both mapped and dropped"),
    ],
)
def test_bad_mappings(mapping, cause):
    with pytest.raises(ChatTemplateError, match=cause):
        RowMapping(**mapping)
