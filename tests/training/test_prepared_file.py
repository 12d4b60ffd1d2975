import copy
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from chat_templating.errors import ChatTemplateError
from chat_templating.training import load_prepared, prepare, prepared_file, read_record
from chat_templating.training.readers import files
from tests.support import SMOL, wrapped
from tests.training.support import DATA, learned, numbered_chats, write_lines, written_rows

VERSION_1 = DATA / "prepared_v1.parquet"


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")


def test_a_file_of_format_version_1_opens():
    dataset = load_prepared(VERSION_1, wrapped())
    assert dataset.column_names == ["input_ids", "labels"]
    replies = [["Lisbon.<|im_end|>"], ["Bonjour, ça va ?<|im_end|>"], ["It is 56.<|im_end|>"]]
    assert [learned(wrapped(), labels) for labels in dataset["labels"]] == replies
    assert read_record(VERSION_1)["format_version"] == 1


def test_the_same_input_still_gives_those_rows_and_that_record(tmp_path):
    prepare(wrapped(), DATA / "chats.jsonl", tmp_path / "out.parquet", max_length=512)
    record, stored = read_record(tmp_path / "out.parquet"), read_record(VERSION_1)
    assert written_rows(tmp_path / "out.parquet") == written_rows(VERSION_1)
    assert record["chat_template"] == wrapped().chat_template
    assert record["tokenizer"] == stored["tokenizer"] and record["tokenizer"]["name"] == SMOL
    assert (record["options"] | {"now": None}).items() >= (stored["options"] | {"now": None}).items()
    assert record["format_version"] == 2


def test_a_file_prepared_again_is_not_served_from_the_cache(tmp_path):
    for count in (2, 3):
        prepare(wrapped(), numbered_chats(count), tmp_path / "out.parquet")
        assert len(load_prepared(tmp_path / "out.parquet")) == count


def test_rows_are_written_as_they_come(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "BATCH_ROWS", 2)
    monkeypatch.setattr(prepared_file, "_ROW_GROUP_VALUES", 1)
    prepare(wrapped(), write_lines(tmp_path / "in.jsonl", numbered_chats(5)), tmp_path / "out.parquet", workers=1)
    assert pq.read_metadata(tmp_path / "out.parquet").num_row_groups == 3


def test_another_template_or_vocabulary_is_refused():
    tok = copy.deepcopy(wrapped())
    tok.chat_template += "!"
    with pytest.raises(ChatTemplateError, match="another chat template, from"):
        load_prepared(VERSION_1, tok)
    tok.add_tokens(["<new>"])
    with pytest.raises(ChatTemplateError, match="another chat template and vocabulary"):
        load_prepared(VERSION_1, tok)


@pytest.mark.parametrize(
    ("metadata", "cause"),
    [(None, "was not written by"), ({"chat_templating": json.dumps({"format_version": 3})}, "format version 3")],
)
def test_other_files_are_refused(tmp_path, metadata, cause):
    pq.write_table(pa.table({"input_ids": [[1]]}, metadata=metadata), tmp_path / "other.parquet")
    with pytest.raises(ChatTemplateError, match=cause):
        load_prepared(tmp_path / "other.parquet")
