import csv
import gzip
import io
import json
from unittest import mock

import datasets
import pytest
from datasets import Dataset, DatasetDict
from hypothesis import given
from hypothesis import strategies as st

from chat_templating.errors import ChatTemplateError
from chat_templating.training.readers import csv_rows, json_rows
from chat_templating.training.readers.batches import Unreadable
from tests.training.support import assistant, read, user

ROWS = [{"prompt": "Ça va, toi ?", "completion": 'Oui; "bien".\nEt toi ?'}, {"prompt": "2+2", "completion": "4"}]
CHAT = [user("Q"), assistant("A")]
FIRST, SECOND = (json.dumps(row, ensure_ascii=False) for row in ROWS)


def saved(tmp_path, name, text, encoding="utf-8"):
    (tmp_path / name).write_bytes(text.encode(encoding))
    return tmp_path / name


def as_csv(rows=ROWS, header=("prompt", "completion"), **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([header, *(row.values() for row in rows)])
    return text.getvalue()


@pytest.mark.parametrize("name", ["rows.json", "rows.JSONL"])
@pytest.mark.parametrize(
    ("text", "lines"),
    [
        (f"{FIRST}\n{SECOND}", [1, 2]),
        (f"\r\n{FIRST}\r\n \r\n\ufeff{SECOND}\r\n", [2, 4]),
        (f"{FIRST}\r{SECOND}\r", [1, 2]),
        (f"[{FIRST},{SECOND}]", [1, 1]),
        (f"[\n{FIRST},\n{SECOND}\n]", [2, 3]),
        (f"[{FIRST}]\n[{SECOND}]\n", [1, 2]),
        (json.dumps(ROWS, indent=2), [2, 6]),
        ("\n".join(json.dumps(row, indent=2) for row in ROWS), [1, 5]),
        (json.dumps({"version": [1], "data": ROWS, "text": "us"}, indent=2), [6, 10]),
    ],
)
def test_json_layouts(tmp_path, name, text, lines):
    assert read(saved(tmp_path, name, text)) == list(zip(lines, ROWS, strict=True))


@pytest.mark.parametrize(
    ("text", "count"),
    [(json.dumps(CHAT, indent=1), 1), (json.dumps([CHAT, CHAT]), 2), (f"{json.dumps(CHAT)}\n" * 3, 3)],
)
def test_bare_message_lists(tmp_path, text, count):
    assert [row for _, row in read(saved(tmp_path, "rows.json", text))] == [CHAT] * count


@given(
    rows=st.lists(st.fixed_dictionaries({"prompt": st.text(), "completion": st.text() | st.integers() | st.none()})),
    layout=st.sampled_from(["lines", "list", "indented"]),
    escaped=st.booleans(),
    window=st.integers(1, 40),
)
def test_json_is_the_same_wherever_the_window_ends(rows, layout, escaped, window):
    if layout == "lines":
        text = "\n".join(json.dumps(row, ensure_ascii=escaped) for row in rows)
    else:
        text = json.dumps(rows, ensure_ascii=escaped, indent=2 if layout == "indented" else None)
    with mock.patch.object(json_rows, "BATCH_CHARACTERS", window):
        assert [json.loads(row) for _, row in json_rows.json_rows(io.StringIO(text), "rows")] == rows


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"[\n{FIRST},\n{SECOND}", "line 3: .*found the end of the file"),
        (f"[\n{FIRST}\n{SECOND}]", "line 3: .*expected ',' or ']'"),
        ('[\n{"prompt":\n oops}]', "line 3: Not valid JSON"),
        ("[" * 100_000, "line 1: Not usable JSON"),
    ],
    ids=["cut short", "no comma", "bare word", "deep"],
)
def test_broken_json_names_the_line(tmp_path, text, cause):
    with pytest.raises(ChatTemplateError, match=f"rows.json, {cause}"):
        read(saved(tmp_path, "rows.json", text))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("rows.json", f'[\n{FIRST},\n{{"prompt": "{"x" * 5000}"}}]'),
        ("rows.jsonl", f'{FIRST}\n{SECOND}\n{{"prompt": "{"x" * 5000}"}}'),
        ("rows.csv", f"prompt,completion\na,b\n{'x' * 5000},y"),
    ],
    ids=["json", "jsonl", "csv"],
)
def test_a_row_past_the_limit_is_refused(tmp_path, monkeypatch, name, text):
    monkeypatch.setattr(json_rows, "BATCH_CHARACTERS", 100)
    monkeypatch.setattr(json_rows, "MAX_ROW_CHARACTERS", 1000)
    monkeypatch.setattr(csv_rows, "MAX_ROW_CHARACTERS", 1000)
    with pytest.raises(ChatTemplateError, match=r"line 3: .*characters"):
        read(saved(tmp_path, name, text))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        as_csv(),
        as_csv(delimiter=";"),
        as_csv(delimiter="\t", lineterminator="\n"),
        as_csv(quoting=csv.QUOTE_ALL, lineterminator="\n").replace("\n", "\r\n"),
        as_csv(header=(" Prompt ", "COMPLETION")),
        "sep=;\nOur prompts;\n;\n" + as_csv(delimiter=";") + ";\n\n",
        "Conversations,\n" + as_csv(),
        as_csv(ROWS[:1]) + as_csv(ROWS[1:]),
        'prompt, completion\n"Ça va, toi ?", "Oui; ""bien"".\nEt toi ?"\n2+2, 4\n',
    ],
)
def test_csv_as_people_save_it(tmp_path, text, encoding):
    assert [row for _, row in read(saved(tmp_path, "rows.csv", text, encoding))] == ROWS


def test_csv_rows_have_the_number_of_their_first_line(tmp_path):
    assert [line for line, _ in read(saved(tmp_path, "rows.csv", "Title\n" + as_csv()))] == [3, 5]


@pytest.mark.parametrize("spell", [json.dumps, repr])
def test_csv_cells_may_hold_messages(tmp_path, spell):
    text = as_csv([{"prompt": spell(CHAT[:1]), "completion": '{"from": "Porto"}'}])
    assert read(saved(tmp_path, "rows.csv", text)) == [(2, {"prompt": CHAT[:1], "completion": '{"from": "Porto"}'})]


def test_a_csv_file_of_one_column(tmp_path):
    text = as_csv([{"messages": json.dumps(CHAT)}], header=["messages"])
    assert read(saved(tmp_path, "rows.csv", text)) == [(2, {"messages": CHAT})]


@pytest.mark.parametrize("line", ["Hello, you,Hi", "Hello"])
def test_a_csv_row_of_the_wrong_width_is_not_guessed_at(tmp_path, line):
    [(_, row)] = read(saved(tmp_path, "rows.csv", f"prompt,completion\n{line}\n"))
    assert isinstance(row, Unreadable) and "the header has 2" in row.reason


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("rows.csv", "city,size\nPorto,2\n", "no header with known columns.*city,size.*Expected"),
        ("rows.csv", "prompt,completion,Prompt\n", "`prompt` twice"),
        ("rows.csv", 'prompt,completion\n"open,a\nb,c\n', "line 2: Not valid CSV"),
        ("rows.parquet", "text", "Not a readable Parquet file"),
        ("rows.jsonl.gz", "text", "damaged"),
        ("rows.xlsx", "", "Unknown kind of file"),
    ],
)
def test_unusable_files(tmp_path, name, text, cause):
    with pytest.raises(ChatTemplateError, match=cause):
        read(saved(tmp_path, name, text))


def test_a_named_encoding(tmp_path):
    path = saved(tmp_path, "rows.csv", as_csv(), "cp1252")
    assert [row for _, row in read(path, "cp1252")] == ROWS
    with pytest.raises(ChatTemplateError, match="not the name of an encoding"):
        read(path, "ansi-ish")


def test_gzip(tmp_path):
    (tmp_path / "rows.jsonl.gz").write_bytes(gzip.compress(f"{FIRST}\n{SECOND}\n".encode()))
    assert read(tmp_path / "rows.jsonl.gz") == list(enumerate(ROWS, 1))


def test_data_sets_in_memory_on_disk_and_as_parquet(tmp_path):
    dataset = Dataset.from_list(ROWS)
    dataset.to_parquet(tmp_path / "rows.parquet")
    DatasetDict(train=dataset).save_to_disk(tmp_path / "saved")
    for source in (dataset, dataset.to_iterable_dataset(), tmp_path / "rows.parquet", tmp_path / "saved/train", ROWS):
        assert read(source) == list(enumerate(ROWS, 1))
    assert read(tmp_path / "saved") == read(DatasetDict(dev=dataset), split="dev") == list(enumerate(ROWS, 1))
    with pytest.raises(ChatTemplateError, match=r"Pass one split.*train"):
        read(DatasetDict(train=dataset))


@pytest.mark.skipif(not hasattr(datasets, "Json"), reason="this version of datasets stores no values as JSON")
def test_values_that_datasets_stored_as_json_are_decoded(tmp_path):
    rows = [{"messages": [user("Q"), assistant([{"type": "text", "text": "A"}])]}]
    Dataset.from_list(rows, on_mixed_types="use_json").to_parquet(tmp_path / "rows.parquet")
    assert read(tmp_path / "rows.parquet") == [(1, rows[0])]
