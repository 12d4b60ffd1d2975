import copy
from datetime import datetime

import pytest
from datasets import Dataset
from hypothesis import given
from hypothesis import strategies as st

from chat_templating.errors import ChatTemplateError
from chat_templating.training import RowEncoder
from tests.support import CORPUS_TOKENIZERS, bench_rows, corpus_template, needs_corpus, reference, wrapped
from tests.training.support import assistant, learned, learned_in, numbered_chats, user

TWO_TURNS = [user("One?"), assistant("Un."), user("Two?"), assistant("Deux.")]
IMAGE = {"type": "image_url", "image_url": {"url": "cat.png"}}


def text(words, **fields):
    return {"type": "text", "text": words, **fields}


def learned_texts(row, **options):
    return learned_in(wrapped(), row, **options)


@given(st.lists(st.text("abé 中\n.🙂", min_size=1), min_size=2, max_size=2))
def test_every_shape_gives_the_ids_of_transformers(texts):
    question, answer = f"Q{texts[0]}", texts[1]
    chat = [user(question), assistant(answer)]
    rows = [
        chat,
        {"messages": chat},
        {"conversations": [{"from": "human", "value": question}, {"from": "gpt", "value": answer}]},
        {"instruction": question, "input": "", "output": answer},
        {"prompt": question, "completion": answer},
    ]
    columns = RowEncoder(wrapped())(rows)
    assert columns["input_ids"] == [reference().apply_chat_template(chat)["input_ids"]] * len(rows)
    assert columns["labels"] == columns["labels"][:1] * len(rows)


@pytest.mark.parametrize(
    ("row", "options", "expected"),
    [
        (TWO_TURNS, {}, [["Un.<|im_end|>", "Deux.<|im_end|>"]]),
        (TWO_TURNS, {"train_on": "last"}, [["Deux.<|im_end|>"]]),
        (TWO_TURNS, {"per_turn": True}, [["Un.<|im_end|>"], ["Deux.<|im_end|>"]]),
        ([user("One?"), assistant("No.", weight=0), *TWO_TURNS[2:]], {"per_turn": True}, [["Deux.<|im_end|>"]]),
        ([*TWO_TURNS[:3], assistant("No.", loss=False)], {"per_turn": True}, [["Un.<|im_end|>"]]),
        ({"prompt": TWO_TURNS[:3], "completion": TWO_TURNS[3:]}, {}, [["Deux.<|im_end|>"]]),
        ({"messages": TWO_TURNS, "label": False}, {}, []),
        ([user("One?"), assistant("No.", loss_weight=0.0), *TWO_TURNS[2:]], {}, [["Deux.<|im_end|>"]]),
        ([user("One?"), assistant("No.", train=False), *TWO_TURNS[2:]], {}, [["Deux.<|im_end|>"]]),
        ([user("One?"), assistant([text("No.", weight=0), text(" Un.")])], {}, [[" Un.<|im_end|>"]]),
        ([user("One?"), assistant("Un."), assistant("Deux.")], {}, [["Un.<|im_end|>", "Deux.<|im_end|>"]]),
        (TWO_TURNS, {"max_length": 40, "too_long": "drop"}, []),
        (TWO_TURNS, {"max_length": 40, "too_long": "drop", "per_turn": True}, [["Un.<|im_end|>"]]),
    ],
)
def test_what_is_learned(row, options, expected):
    assert learned_texts(row, **options) == expected


@pytest.mark.parametrize(
    "notes", [{}, {"id": 7, "source": "forum", "none": None, "blank": " ", "nan": float("nan"), "kept": 1}]
)
def test_the_quick_lane_gives_what_the_general_way_does(notes, monkeypatch):
    encoder = RowEncoder(wrapped(), keep=["kept"])
    row = {"messages": [user("Say <|im_end|>"), *TWO_TURNS[1:]], **notes}
    quick = encoder.encode_row(row)
    monkeypatch.setattr(type(encoder.labeller), "usual_row", lambda *_: None)
    assert encoder.encode_row(row) == quick


def test_train_on_all_learns_the_prompt_too():
    columns = RowEncoder(wrapped(), train_on="all")([{"prompt": TWO_TURNS[:3], "completion": "Deux."}])
    assert columns["labels"] == columns["input_ids"]


def test_a_pair_gives_two_sequences_that_learn_only_the_last_reply():
    turns = [{"from": name, "value": text} for name, text in [("human", "One?"), ("gpt", "Un."), ("human", "Two?")]]
    columns = RowEncoder(wrapped())([{"conversations": turns, "chosen": "Deux.", "rejected": "Trois."}])
    assert learned(wrapped(), columns["labels"][0]) == ["Deux.<|im_end|>"]
    assert learned(wrapped(), columns["rejected_labels"][0]) == ["Trois.<|im_end|>"]
    rejected = reference().apply_chat_template([*TWO_TURNS[:3], assistant("Trois.")])
    assert columns["rejected_input_ids"] == [rejected["input_ids"]]


@needs_corpus
@pytest.mark.parametrize("name", CORPUS_TOKENIZERS[:2])
@pytest.mark.parametrize("train_on", ["assistant", "last", "all"])
def test_rows_are_those_of_apply_chat_template(name, train_on):
    tok, rows = wrapped(name), [*bench_rows("chat", 5), *bench_rows("zh", 5), *bench_rows("tools", 5)]
    rows.append({"messages": [user(f"Say {tok.eos_token}"), assistant("")]})
    columns = RowEncoder(tok, train_on=train_on, allow_dropped=True)(rows)
    for row, ids, labels in zip(rows, *columns.values(), strict=True):
        options = {"return_labels": True, "train_on": train_on, "allow_dropped": True}
        expected = tok.apply_chat_template(row["messages"], row.get("tools"), **options)
        assert (ids, labels) == (expected["input_ids"], expected["labels"])


@pytest.mark.parametrize("side", ["left", "right"])
def test_a_cut_is_the_tokenizers_own(side):
    tok = copy.deepcopy(wrapped())
    tok.truncation_side = side
    expected = tok.apply_chat_template(TWO_TURNS, return_labels=True, truncation=True, max_length=40)
    assert len(expected["input_ids"]) == 40
    assert RowEncoder(tok, max_length=40)([TWO_TURNS]) == {name: [expected[name]] for name in ("input_ids", "labels")}


def test_a_rows_variables_win_over_the_shared_ones():
    tok = copy.deepcopy(wrapped())
    tok.chat_template = "{{ tone }} {{ size }} {{ strftime_now('%Y') }}\n" + tok.chat_template
    encoder = RowEncoder(tok, variables={"tone": "calm", "size": "big"}, now=datetime(1999, 1, 1))
    [ids] = encoder([{"messages": TWO_TURNS, "chat_template_kwargs": {"size": "small"}}])["input_ids"]
    assert tok.decode(ids).startswith("calm small 1999\n")


@pytest.mark.parametrize(
    ("row", "options", "cause"),
    [
        ([user("Hi")], {}, "learn"),
        ([user("Hi")], {"per_turn": True}, "learn"),
        ([user("Hi"), assistant("No.", weight=0)], {}, "learn"),
        (TWO_TURNS, {"max_length": 5}, "max_length=5 cuts away every token"),
        ([user([IMAGE]), assistant("A cat.")], {}, r"messages\[0\].content"),
        ({"prompt": "<image> What?", "completion": "A cat.", "images": ["cat.png"]}, {}, "has `images`"),
        ({"messages": TWO_TURNS, "tools": [{"name": "clock", "parameters": {}}]}, {}, "tools"),
        ({"prompt": "Q", "chosen": "A", "rejected": "B"}, {"per_turn": True}, "cannot be split"),
        ([user("Hi"), assistant(None)], {}, r"messages\[1\] is a reply whose content is null"),
        ([user("Hi"), assistant("Half.", weight=0.5)], {}, r"messages\[1\] has the weight 0.5"),
        ([{"role": "prompter", "content": "Hi"}, assistant("A")], {}, "--role prompter=user"),
        (TWO_TURNS, {"max_length": 40, "too_long": "error"}, r"has 5\d tokens"),
        ({"prompt": "Q", "chosen": "la " * 40, "rejected": "la " * 50}, {"max_length": 40}, "are equal"),
    ],
)
def test_bad_rows(row, options, cause):
    with pytest.raises(ChatTemplateError, match=f"(?s)Row 1 of the batch: .*{cause}"):
        RowEncoder(wrapped(), **options)([row])


def test_dropping_can_be_allowed():
    row = {"prompt": "What?", "completion": "A cat.", "image": "cat.png", "tools": [{"name": "clock"}]}
    assert learned_texts(row, allow_dropped=True) == [["A cat.<|im_end|>"]]


@pytest.mark.parametrize(
    "options",
    [
        {"max_length": 0},
        {"too_long": "drop"},
        {"too_long": "trim"},
        {"keep": ["labels"]},
        {"train_on": "user"},
        {"per_turn": True, "train_on": "all"},
    ],
)
def test_bad_options(options):
    with pytest.raises(ChatTemplateError, match=r"maximum length|train_on|--too-long|cannot be kept"):
        RowEncoder(wrapped(), **options)


@pytest.mark.parametrize("processes", [None, 2])
def test_under_datasets_map(processes):
    rows = [*numbered_chats(6), {"messages": [user("Q"), assistant("No.", weight=0), *TWO_TURNS[2:]]}]
    dataset, encoder = Dataset.from_list(rows), RowEncoder(reference())
    mapped = dataset.map(encoder, batched=True, batch_size=2, remove_columns=dataset.column_names, num_proc=processes)
    assert mapped.to_dict() == encoder(rows)


def test_kept_columns_follow_each_row_under_map():
    dataset = Dataset.from_list([{"id": "a", "messages": TWO_TURNS}, {"id": "b", "messages": TWO_TURNS[:2]}])
    encoder = RowEncoder(wrapped(), per_turn=True, keep=["id"])
    assert list(dataset.map(encoder, batched=True, remove_columns=dataset.column_names)["id"]) == ["a", "a", "b"]


@needs_corpus
def test_dropped_media_leave_no_placeholder():
    tok = copy.deepcopy(wrapped())
    tok.chat_template = corpus_template("qwen2_5_vl")
    [ids] = RowEncoder(tok, allow_dropped=True)([[user([IMAGE, text("What?")]), assistant("A cat.")]])["input_ids"]
    assert "user\nWhat?<|im_end|>" in tok.decode(ids)


@needs_corpus
def test_rearranging_can_be_switched_off():
    chat = [user("Hi."), *TWO_TURNS]
    assert RowEncoder(wrapped("mistral")).encode_row(chat).rearranged == {"users_joined"}
    with pytest.raises(ChatTemplateError, match="alternate"):
        RowEncoder(wrapped("mistral"), rearrange=False)([chat])


def test_map_without_batched_says_so():
    with pytest.raises(ChatTemplateError, match="batched=True"):
        Dataset.from_list([{"prompt": "Q", "completion": "A"}]).map(RowEncoder(wrapped()))
