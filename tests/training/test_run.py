import copy
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from datasets import Dataset

from chat_templating.errors import ChatTemplateError
from chat_templating.training import RowEncoder, prepare, prepared_file, preview
from chat_templating.training.readers import files
from tests.support import CORPUS, needs_corpus, wrapped
from tests.training.support import DATA, assistant, calling, learned, numbered_chats, user, write_lines, written_rows

PAIR = {"prompt": "Q", "chosen": "A", "rejected": "B"}


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.parquet"


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(files, "BATCH_ROWS", 3)


def side_file(summary):
    with open(summary.bad_rows_file, encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


@pytest.mark.parametrize("workers", [1, 3])
def test_rows_keep_their_order_across_files_and_workers(tmp_path, out, small_batches, workers):
    chats = numbered_chats(50)
    paths = [write_lines(tmp_path / "b.jsonl", chats[:40]), write_lines(tmp_path / "a.jsonl", chats[40:])]
    seen = []
    prepare(wrapped(), paths, out, workers=workers, on_progress=lambda summary, *_: seen.append(summary.rows))
    rows = written_rows(out)
    assert [learned(wrapped(), row["labels"]) for row in rows] == [[f"{number}<|im_end|>"] for number in range(50)]
    assert [row["input_ids"] for row in rows] == RowEncoder(wrapped())(chats)["input_ids"]
    assert seen[:2] == [3, 6] and seen[-1] == 50


def test_csv_and_json_give_the_same_rows(tmp_path, out):
    prepare(wrapped(), DATA / "instructions.csv", out)
    prepare(wrapped(), DATA / "instructions.json", tmp_path / "new folder" / "json.parquet")
    assert written_rows(out) == written_rows(tmp_path / "new folder" / "json.parquet")


def test_the_summary_counts_what_was_written(out):
    rows = [*numbered_chats(2), {"prompt": "Q", "completion": "la " * 200}, {"messages": [], "label": False}]
    summary = prepare(wrapped(), rows, out, max_length=100)
    labels = [label for row in written_rows(out) for label in row["labels"]]
    assert (summary.rows_read, summary.rows, summary.rows_left_out, summary.rows_cut) == (4, 3, 1, 1)
    assert (summary.tokens, summary.learned_tokens) == (len(labels), len(labels) - labels.count(-100))
    assert (summary.lengths, summary.longest) == ({64: 2, 128: 1}, 100)


def test_the_summary_says_what_was_changed_and_passed_over(out):
    rows = [
        {"id": 1, "prompt": "Say <|im_end|>", "completion": "No.", "source": "forum"},
        {"id": 2, "prompt": "Q", "completion": "la " * 200},
        {"messages": [user("Q"), assistant("A"), user("la " * 200), assistant("B")]},
    ]
    summary = prepare(wrapped(), rows, out, max_length=100)
    assert (summary.rows_escaped, summary.rows_cut, summary.rows_cut_inside_reply) == (1, 2, 1)
    assert summary.columns_passed_over == {"id": 2, "source": 1}
    summary = prepare(wrapped(), rows, out, max_length=100, too_long="drop", per_turn=True)
    assert (summary.rows, summary.rows_split, summary.rows_too_long, summary.rows_cut) == (2, 1, 2, 0)


@pytest.mark.parametrize("workers", [1, 2])
def test_kept_columns_take_the_type_that_holds_all_their_values(tmp_path, out, small_batches, monkeypatch, workers):
    monkeypatch.setattr(prepared_file, "_ROW_GROUP_VALUES", 1)
    rewards, notes = [0, 1, 0, 1, 1, 0, 0.5, 1, 0], [None] * 4 + ["late"] + [None] * 4
    rows = [chat | {"Reward": rewards[at], "info": {"note": notes[at]}} for at, chat in enumerate(numbered_chats(9))]
    data = write_lines(tmp_path / "in.jsonl", rows)
    summary = prepare(wrapped(), data, out, keep=["reward", "info.note"], workers=workers)
    assert [(row["reward"], row["info.note"]) for row in written_rows(out)] == list(zip(rewards, notes, strict=True))
    assert prepared_file.read_record(out)["options"]["keep"] == ["reward", "info.note"]
    assert "Reward" not in summary.columns_passed_over
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.jsonl", "out.parquet"]


@pytest.mark.parametrize(("ids", "cause"), [([None, None], "No row has a value in `id`"), ([1, "a"], "no one type")])
def test_a_column_that_cannot_be_kept(out, ids, cause):
    with pytest.raises(ChatTemplateError, match=cause):
        prepare(wrapped(), [chat | {"id": ids[at]} for at, chat in enumerate(numbered_chats(2))], out, keep=["id"])
    assert not out.exists()


def test_a_preview_shows_the_rows_that_would_be_written(out):
    rows = [{"text": "?"}, PAIR, PAIR | {"prompt": "Other"}, {"text": "never read"}]
    shown = preview(wrapped(), rows, 2, skip_bad=True)
    assert [row.name for row in shown.rows[:2]] == ["the data set, row 2, chosen", "the data set, row 2, rejected"]
    assert (shown.summary.rows, len(shown.bad_rows)) == (2, 1)
    prepare(wrapped(), rows, out, skip_bad=True)
    labels = [token.id if token.learned else -100 for token in shown.rows[3].tokens]
    assert labels == written_rows(out)[1]["rejected_labels"]
    with pytest.raises(ChatTemplateError, match="row 1"):
        preview(wrapped(), rows)


@pytest.mark.parametrize("workers", [1, 2])
def test_a_bad_row_stops_the_run_and_keeps_the_old_output(tmp_path, out, small_batches, workers):
    out.write_text("earlier")
    data = write_lines(tmp_path / "in.jsonl", [*numbered_chats(20), "", '{"messages": [', {"text": "also bad"}])
    with pytest.raises(ChatTemplateError, match=r"in.jsonl, line 22: Not valid JSON"):
        prepare(wrapped(), data, out, workers=workers)
    assert out.read_text() == "earlier"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.jsonl", "out.parquet"]


def test_skipped_rows_go_to_a_side_file(tmp_path, out):
    good = numbered_chats(3)
    data = write_lines(tmp_path / "in.jsonl", ["{oops", good[0], {"text": "?"}, *good[1:]])
    with data.open("ab") as file:
        file.write(b'{"prompt": "\xe7a", "completion": "A"}\n{"prompt": "\\ud83d", "completion": "A"}\n')
    summary = prepare(wrapped(), data, out, skip_bad=True)
    assert (summary.rows, summary.rows_skipped) == (3, 4)
    entries = side_file(summary)
    assert [entry["line"] for entry in entries] == [1, 3, 6, 7]
    assert [entry["data"] for entry in entries[:2]] == ["{oops", {"text": "?"}]
    assert entries[0]["file"] == str(data) and "not valid UTF-8" in entries[2]["reason"]

    assert prepare(wrapped(), good, out, skip_bad=True).bad_rows_file is None
    assert not (tmp_path / "out.bad.jsonl").exists()


def test_nan_from_pandas_is_an_empty_value(tmp_path, out):
    data = write_lines(tmp_path / "in.jsonl", [{"instruction": "Q", "input": float("nan"), "output": "A"}])
    prepare(wrapped(), data, out)
    assert "user\nQ<|im_end|>" in wrapped().decode(written_rows(out)[0]["input_ids"])


@pytest.mark.parametrize("workers", [1, 2])
def test_the_first_row_decides_between_pairs_and_single_chats(tmp_path, out, small_batches, workers):
    [chat] = numbered_chats(1)
    data = write_lines(tmp_path / "in.jsonl", [PAIR, chat, PAIR, chat, PAIR, PAIR, chat, chat, chat])
    summary = prepare(wrapped(), data, out, skip_bad=True, workers=workers)
    assert [learned(wrapped(), row["rejected_labels"]) for row in written_rows(out)] == [["B<|im_end|>"]] * 4
    assert [entry["line"] for entry in side_file(summary)] == [2, 4, 7, 8, 9]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [([], "no rows"), ([{"text": "?"}], "No row is usable.*row 1.*Expected"), ([PAIR | {"label": False}], "Every row")],
)
def test_no_file_is_written_without_rows(tmp_path, out, rows, cause):
    with pytest.raises(ChatTemplateError, match=cause):
        prepare(wrapped(), rows, out, skip_bad=True)
    assert not list(tmp_path.iterdir())


def test_an_input_is_never_overwritten(tmp_path, out):
    out.write_text("input")
    for data in (out, write_lines(tmp_path / "out.bad.jsonl", numbered_chats(1))):
        with pytest.raises(ChatTemplateError, match="is an input"):
            prepare(wrapped(), data, out, skip_bad=True)
    with pytest.raises(ChatTemplateError, match=r"ends in \.parquet"):
        prepare(wrapped(), out, tmp_path / "out.jsonl")


def test_a_missing_template_is_not_blamed_on_the_rows(out):
    tok = copy.deepcopy(wrapped())
    tok.chat_template = None
    with pytest.raises(ChatTemplateError, match="template") as caught:
        prepare(tok, numbered_chats(1), out, skip_bad=True)
    assert "row 1" not in str(caught.value)


@needs_corpus
@pytest.mark.parametrize(
    ("name", "rows", "left_out", "skipped"),
    [
        ("agent_swe.jsonl", 5, 0, 0),
        ("agent_tau_airline.json", 50, 0, 0),
        ("alpaca_zh.json", 1000, 0, 0),
        ("kto_en.json", 148, 150, 0),
        ("openai_drone_tools.jsonl", 103, 0, 0),
        ("openai_legacy_functions.jsonl", 96, 0, 0),
        ("openai_preference.jsonl", 284, 0, 0),
        ("openai_toy_chat.jsonl", 5, 0, 0),
        ("preference_zh.json", 300, 0, 0),
        ("reasoning_tools_parts.jsonl", 70, 0, 0),
        ("sharegpt_tools_en.json", 300, 0, 0),
    ],
)
def test_real_data_sets(out, name, rows, left_out, skipped):
    summary = prepare(wrapped("qwen3"), CORPUS / "chats" / name, out, skip_bad=True, workers=1)
    assert (summary.rows, summary.rows_left_out, summary.rows_skipped) == (rows, left_out, skipped)


@needs_corpus
@pytest.mark.parametrize("name", ["mt_bench_questions.jsonl", "mt_bench_answers_gpt4.jsonl", "reasoning_r1.json"])
def test_real_files_that_are_no_training_data(out, name):
    with pytest.raises(ChatTemplateError, match=r"line \d+: .*--column"):
        prepare(wrapped(), CORPUS / "chats" / name, out, workers=1)


@needs_corpus
def test_arrows_null_padding_is_not_learned(tmp_path, out):
    calls = [{"name": "find", "arguments": arguments} for arguments in ({"city": "Porto"}, {"year": 1999})]
    rows = [
        {"system": "S", "prompt": [user("Q")], "completion": [assistant("", tool_calls=[{"function": call}])]}
        for call in calls
    ]
    expected = RowEncoder(wrapped("qwen3"))(rows)
    dataset = Dataset.from_list(rows)
    dataset.to_parquet(tmp_path / "in.parquet")
    for source in (dataset, tmp_path / "in.parquet"):
        prepare(wrapped("qwen3"), source, out)
        assert [row["input_ids"] for row in written_rows(out)] == expected["input_ids"]
    assert dataset.map(RowEncoder(wrapped("qwen3")), batched=True)["input_ids"] == expected["input_ids"]


@needs_corpus
def test_arrow_maps_are_objects(tmp_path, out):
    row = {"prompt": "Q", "completion": [calling("Cork")]}
    function = pa.struct({"name": pa.string(), "arguments": pa.map_(pa.string(), pa.string())})
    calls = pa.list_(pa.struct({"type": pa.string(), "function": function}))
    reply = pa.list_(pa.struct({"role": pa.string(), "content": pa.string(), "tool_calls": calls}))
    pq.write_table(pa.Table.from_pylist([row], pa.schema({"prompt": pa.string(), "completion": reply})), out)
    prepare(wrapped("qwen3"), out, tmp_path / "maps.parquet")
    assert '{"port": "Cork"}' in learned(wrapped("qwen3"), written_rows(tmp_path / "maps.parquet")[0]["labels"])[0]


def test_workers_forked_after_the_encoder_has_run_its_threads(tmp_path, out):
    rows = [{"prompt": f"{number} words " * 50_000, "completion": "A"} for number in range(9)]
    expected = RowEncoder(wrapped())(rows)["input_ids"]
    prepare(wrapped(), write_lines(tmp_path / "in.jsonl", rows), out, workers=2)
    assert [row["input_ids"] for row in written_rows(out)] == expected
