import ipaddress
import os
import socket
import subprocess
import sys

import psutil
import pytest

from chat_templating.errors import ChatTemplateError
from chat_templating.training import RowEncoder, prepare
from chat_templating.training.readers import files
from chat_templating.training.runners import on_ray
from chat_templating.training.runners.local_ray import ray_session
from tests.support import SMOL, wrapped
from tests.training.support import DATA, assistant, numbered_chats, user, write_lines, written_rows


@pytest.fixture(scope="module")
def ray():
    with ray_session(None, 2) as connected:
        yield connected


def is_loopback(address):
    return ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback


def test_ray_gives_the_same_rows_in_the_same_order(ray, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "BATCH_ROWS", 4)
    monkeypatch.setattr(on_ray, "_MOST_BATCHES_AT_ONCE", 8)
    chats = [chat | {"id": at, "source": "us"} for at, chat in enumerate(numbered_chats(60))]
    data = write_lines(tmp_path / "in.jsonl", [*chats[:41], {"text": "?"}, *chats[41:]])
    here = prepare(wrapped(), data, tmp_path / "here.parquet", skip_bad=True, keep=["id"], workers=1)
    there = prepare(wrapped(), data, tmp_path / "ray.parquet", skip_bad=True, keep=["id"], ray=True)
    assert written_rows(tmp_path / "ray.parquet") == written_rows(tmp_path / "here.parquet")
    assert (there.rows, there.tokens, there.columns_passed_over) == (60, here.tokens, {"source": 60})
    assert (tmp_path / "ray.bad.jsonl").read_text() == (tmp_path / "here.bad.jsonl").read_text()

    with pytest.raises(ChatTemplateError, match=r"in\.jsonl, line 42"):
        prepare(wrapped(), data, tmp_path / "stopped.parquet", ray=True)
    assert not (tmp_path / "stopped.parquet").exists()


def test_the_command_joins_a_running_cluster(ray, tmp_path):
    command = [sys.executable, "-m", "chat_templating", "prepare", SMOL, DATA / "chats.jsonl", "-o", "out.parquet"]
    subprocess.run([*command, "--ray", ray.get_runtime_context().gcs_address], cwd=tmp_path, check=True)
    assert written_rows(tmp_path / "out.parquet") == written_rows(DATA / "prepared_v1.parquet")


@pytest.mark.parametrize("batch_format", ["pyarrow", "numpy"])
def test_the_encoder_under_map_batches(ray, batch_format):
    rows = [*numbered_chats(3), {"messages": [user("Q"), assistant("No.", weight=0), user("?"), assistant("Yes.")]}]
    encoder = RowEncoder(wrapped())
    dataset = ray.data.from_items(rows, override_num_blocks=1).map_batches(encoder, batch_format=batch_format)
    assert [list(row["labels"]) for row in dataset.take_all()] == encoder(rows)["labels"]


def test_a_local_ray_stays_on_this_machine(ray):
    started = psutil.Process().children(recursive=True)
    commands, sockets = [], []
    for process in started:
        try:
            commands.append(process.cmdline())
            sockets += process.net_connections()
        except psutil.NoSuchProcess:
            continue
    assert ray.nodes()[0]["NodeManagerAddress"] == "127.0.0.1"
    assert sockets and all(is_loopback(end.ip) for each in sockets for end in (each.laddr, each.raddr) if end)
    # This is the server that would ask the cloud metadata addresses.
    assert not any(part.endswith("dashboard.py") for command in commands for part in command)
    assert os.environ["RAY_USAGE_STATS_ENABLED"] == "0"


def test_an_address_cannot_replace_an_open_connection(ray, tmp_path):
    with pytest.raises(ChatTemplateError, match="already connected"):
        prepare(wrapped(), numbered_chats(1), tmp_path / "out.parquet", ray=ray.get_runtime_context().gcs_address)


def test_an_address_where_nothing_listens_is_refused_at_once(tmp_path):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(ChatTemplateError, match=r"Cannot reach Ray at 127\.0\.0\.1"):
            prepare(wrapped(), numbered_chats(1), tmp_path / "out.parquet", ray=f"127.0.0.1:{ours.getsockname()[1]}")
