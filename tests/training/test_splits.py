"""Patterns, folders, standard input, and data sets on a Hub that the test runs itself."""

import io
import json
import sys
from urllib.parse import urlsplit

import pytest
from datasets import Dataset
from huggingface_hub import HfFileSystem

from chat_templating.errors import ChatTemplateError
from chat_templating.training.readers.sources import list_sources
from tests.storage.loopback_hub import Handler, hub  # noqa: F401
from tests.training.support import read, write_lines

CARD = """---
configs:
- config_name: tides
  data_files: [{split: train, path: tides/*.jsonl}, {split: test, path: held_out.jsonl}]
- config_name: knots
  data_files: [{split: train_sft, path: knots.jsonl}]
---
"""


def row(name):
    return {"prompt": "2024-05-20", "completion": name}


def make(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write_lines(folder / name, [row(name)])
    return folder


def replies(source, **selection):
    return [values["completion"] for _, values in read(source, **selection)]


@pytest.fixture
def with_card(tmp_path):
    folder = make(tmp_path / "set", "tides/a.jsonl", "tides/b.jsonl", "held_out.jsonl", "knots.jsonl")
    (folder / "README.md").write_text(CARD)
    return folder


class DatasetHandler(Handler):
    """Serves each repo as a data set. `datasets` also lists single folders."""

    def route(self, path):
        return super().route(path.replace("/api/datasets/", "/api/models/").removeprefix("/datasets"))

    def tree(self, repo_id, revision, folder):
        files = self.entries(repo_id, revision)
        folders = {entry["path"].rpartition("/")[0] for entry in files} - {""}
        entries = files + [{"type": "directory", "path": name, "oid": "0" * 40} for name in folders]
        is_deep = "recursive=true" in urlsplit(self.path).query.lower()
        inside = [entry for entry in entries if entry["path"].startswith(f"{folder}/" if folder else "")]
        return 200, [entry for entry in inside if is_deep or entry["path"].rpartition("/")[0] == (folder or "")], {}


@pytest.fixture
def data_hub(hub, monkeypatch, tmp_path):  # noqa: F811
    hub.RequestHandlerClass = DatasetHandler
    monkeypatch.setattr("datasets.config.HF_ENDPOINT", hub.url)
    monkeypatch.setattr("datasets.config.HF_HUB_OFFLINE", False)
    # These two would ask other hosts: the counter of downloads, and the data set viewer.
    monkeypatch.setattr("datasets.config.HF_UPDATE_DOWNLOAD_COUNTS", False)
    monkeypatch.setattr("datasets.config.USE_PARQUET_EXPORT", False)
    HfFileSystem.clear_instance_cache()
    return hub


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr("datasets.config.DOWNLOADED_DATASETS_PATH", tmp_path / "cache" / "downloads")


def test_a_pattern(tmp_path):
    make(tmp_path, "b.jsonl", "a.jsonl", "c.json", "deep/d.jsonl", "odd[1].jsonl")
    assert replies(f"{tmp_path}/?.jsonl") == ["a.jsonl", "b.jsonl"]
    assert replies(f"{tmp_path}/deep/**") == ["deep/d.jsonl"]
    assert replies(f"{tmp_path}/odd[1].jsonl") == ["odd[1].jsonl"]
    with pytest.raises(ChatTemplateError, match="No file matches"):
        read(f"{tmp_path}/*.csv")


def test_a_folder_of_files_in_several_formats(tmp_path):
    folder = make(tmp_path / "set", "b.jsonl", "train.json", "deep/c.jsonl", ".hidden.jsonl", "notes.txt")
    (folder / "a.csv").write_text("prompt,completion\nQ,007\n")
    assert replies(folder) == ["007", "b.jsonl", "deep/c.jsonl", "train.json"]
    with pytest.raises(ChatTemplateError, match=r"more\.xlsx: Unknown kind"):
        read(make(folder, "more.xlsx"))


def test_a_folder_keeps_its_test_split_out(tmp_path):
    folder = make(tmp_path / "set", "train-1.jsonl", "train-2.jsonl", "test.jsonl")
    assert replies(folder) == ["train-1.jsonl", "train-2.jsonl"]
    assert replies(folder, split="test") == ["test.jsonl"]
    with pytest.raises(ChatTemplateError, match=r"no split 'dev'.*train, test"):
        read(folder, split="dev")
    with pytest.raises(ChatTemplateError, match=r"more\.jsonl belongs to none"):
        read(make(folder, "more.jsonl"))


def test_a_folder_with_a_card(with_card):
    assert replies(with_card, config="knots") == ["knots.jsonl"]


@pytest.mark.parametrize("selection", [{"split": "test"}, {"config": "tides"}])
def test_a_selection_that_nothing_has_is_refused(tmp_path, selection):
    with pytest.raises(ChatTemplateError, match="None of these sources"):
        read(make(tmp_path, "a.jsonl") / "a.jsonl", **selection)


@pytest.mark.parametrize("text", [json.dumps(row("A")), "\ufeffprompt;completion\r\n2024-05-20;A\r\n"])
def test_standard_input(monkeypatch, text):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    assert [values for _, values in read("-")] == [row("A")]


def test_a_hub_id_with_config_and_split(data_hub, with_card):
    data_hub.add("owner/set", with_card)
    assert read("owner/set", config="tides") == [(1, row("tides/a.jsonl")), (1, row("tides/b.jsonl"))]
    assert replies("owner/set@main", config="tides", split="test") == ["held_out.jsonl"]
    assert [source.name for source in list_sources("owner/set", config="knots")] == ["owner/set/knots.jsonl"]
    with pytest.raises(ChatTemplateError, match=r"(?s)tides.*knots|knots.*tides"):
        read("owner/set")


def test_a_hub_id_of_parquet_files(data_hub, tmp_path):
    for split in ("train", "test"):
        Dataset.from_list([row(split)]).to_parquet(tmp_path / "set" / "data" / f"{split}-00000-of-00001.parquet")
    data_hub.add("owner/set", tmp_path / "set")
    assert replies("owner/set") == ["train"]


def test_a_card_that_says_how_to_parse_is_left_to_datasets(data_hub, tmp_path):
    (folder := tmp_path / "set").mkdir()
    (folder / "rows.csv").write_text("Q,A\n")
    card = "---\nconfigs:\n- {config_name: default, data_files: rows.csv, column_names: [prompt, completion]}\n---\n"
    (folder / "README.md").write_text(card)
    data_hub.add("owner/set", folder)
    assert read("owner/set") == [(1, {"prompt": "Q", "completion": "A"})]


def test_only_what_can_be_a_hub_id_goes_to_the_hub(data_hub):
    for name in ("data/typo.jsonl", "typo", "a/b/c"):
        with pytest.raises(ChatTemplateError, match="No such file"):
            read(name)
    assert not data_hub.requests
    with pytest.raises(ChatTemplateError, match="no file or folder here, and cannot be loaded from the Hub"):
        read("owner/typo")
