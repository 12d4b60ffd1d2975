import io
import subprocess
import sys

import gguf
import pytest
from hypothesis import given
from hypothesis import strategies as st

from chat_templating.errors import ChatTemplateError
from chat_templating.storage import read_templates
from chat_templating.storage.gguf import read_gguf
from tests.storage.checkpoints import NEW, TOOL_USE, write_gguf

NAMED = [{"name": "default", "template": NEW}, {"name": "tool_use", "template": TOOL_USE}]


@pytest.fixture(scope="module")
def small_file(tmp_path_factory):
    return write_gguf(tmp_path_factory.mktemp("gguf") / "model.gguf", NEW, vocabulary_size=5).read_bytes()


@pytest.mark.parametrize("endianess", gguf.GGUFEndian)
def test_named_templates_and_tokens(tmp_path, endianess):
    stored = read_templates(write_gguf(tmp_path / "model.gguf", NAMED, endianess=endianess))
    assert stored.templates == {"default": NEW, "tool_use": TOOL_USE}
    assert stored.special_tokens == {"bos_token": "<s>", "eos_token": "</s>", "pad_token": "</s>"}


def test_a_file_is_known_by_its_content(tmp_path):
    assert read_templates(write_gguf(tmp_path / "sha256-0123", NEW)).templates == {"default": NEW}
    assert read_templates(write_gguf(tmp_path / "base.gguf", None)).templates == {}


def test_a_folder_of_gguf_files_asks_for_one(tmp_path):
    write_gguf(tmp_path / "q4.gguf", NEW)
    with pytest.raises(ChatTemplateError, match=r"Name one, such as .*q4\.gguf"):
        read_templates(tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_a_file_of_several_gigabytes_takes_little_memory(tmp_path):
    path = write_gguf(tmp_path / "large.gguf", NEW, vocabulary_size=262_144, weight_bytes=5 * 2**30)
    program = (
        "import re, sys; from chat_templating.storage import read_templates;"
        "print(read_templates(sys.argv[1]).special_tokens['eos_token'],"
        r"re.search(r'VmHWM:\s*(\d+)', open('/proc/self/status').read())[1])"
    )
    eos, peak_kilobytes = subprocess.check_output([sys.executable, "-c", program, path], text=True).split()
    path.unlink()
    assert eos == "</s>"
    assert int(peak_kilobytes) < 100_000


def test_an_unfinished_download_is_refused(small_file):
    end_of_metadata = small_file.index(NEW.encode()) + len(NEW.encode())
    for length in [*range(200), *range(end_of_metadata - 600, end_of_metadata)]:
        with pytest.raises(ChatTemplateError, match="not a readable GGUF file"):
            read_gguf(io.BytesIO(small_file[:length]), "model.gguf")


@given(position=st.integers(-900, 130), byte=st.integers(0, 255))
def test_damage_gives_a_result_or_our_error(small_file, position, byte):
    damaged = bytearray(small_file)
    damaged[position] = byte
    try:
        assert set(read_gguf(io.BytesIO(damaged), "model.gguf").special_tokens) <= {
            "bos_token",
            "eos_token",
            "pad_token",
        }
    except ChatTemplateError as error:
        assert "model.gguf" in str(error)


def test_a_hub_file_is_read_without_its_weights(hub, tmp_path_factory):
    folder = tmp_path_factory.mktemp("repo")
    write_gguf(folder / "q4.gguf", NEW, weight_bytes=40 * 2**20)
    repo = hub.add("owner/model-GGUF", folder)
    stored = read_templates("owner/model-GGUF/q4.gguf")
    assert (stored.templates, stored.commit) == ({"default": NEW}, repo.at().sha)
    assert hub.bytes_sent < 10 * 2**20
    with pytest.raises(ChatTemplateError, match=r"such as owner/model-GGUF/q4\.gguf"):
        read_templates("owner/model-GGUF")
