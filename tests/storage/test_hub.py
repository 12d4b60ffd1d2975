import time

import pytest
from huggingface_hub import constants, hf_hub_download, scan_cache_dir

from chat_templating.errors import ChatTemplateError
from chat_templating.storage import read_templates, resolve_commit
from tests.storage.checkpoints import NEW, OLD, TOOL_USE, make_checkpoint, plain
from tests.storage.loopback_hub import hang_up

REPO = "owner/model"


@pytest.fixture
def repo(hub, tmp_path):
    files = {"chat_template.jinja": OLD, "additional_chat_templates/tool_use.jinja": TOOL_USE, "model.safetensors": "0"}
    return hub.add(REPO, make_checkpoint(tmp_path / "model", files))


def test_only_the_small_files_are_downloaded(hub, repo):
    stored = read_templates(REPO)
    assert stored.templates == {"default": OLD, "tool_use": TOOL_USE}
    assert (stored.special_tokens, stored.commit) == ({"eos_token": "</s>"}, repo.at().sha)
    assert hub.downloads() == {
        "tokenizer_config.json",
        "chat_template.jinja",
        "additional_chat_templates/tool_use.jinja",
    }


def test_revisions(repo):
    first = repo.at().sha
    branch = repo.commit({"chat_template.jinja": NEW.encode()}, ref="refs/pr/1")
    assert read_templates(REPO, "refs/pr/1").templates["default"] == NEW
    assert read_templates(REPO, first).templates["default"] == OLD
    assert (resolve_commit(REPO), resolve_commit(REPO, "refs/pr/1")) == (first, branch.sha)


def test_a_commit_during_the_read_is_not_mixed_in(hub, repo):
    first = repo.at().sha
    changes = {"chat_template.jinja": NEW.encode(), "tokenizer_config.json": b'{"eos_token": "<new>"}'}
    hub.before["resolve"] = lambda: repo.commit(changes)
    stored = read_templates(REPO)
    assert (stored.templates["default"], stored.special_tokens, stored.commit) == (OLD, {"eos_token": "</s>"}, first)
    assert read_templates(REPO).templates["default"] == NEW


def test_a_dropped_connection_reads_the_cache(hub, repo):
    online = read_templates(REPO)
    hub.before = {"info": hang_up}
    assert read_templates(REPO) == online
    assert hub.before == {}


def test_offline_mode_reads_the_cache(hub, repo, monkeypatch):
    online = read_templates(REPO)
    hub.requests.clear()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert read_templates(REPO) == online
    with pytest.raises(ChatTemplateError, match="not in the cache"):
        read_templates("owner/another")
    assert hub.requests == []


@pytest.mark.parametrize(
    ("source", "revision", "message"),
    [
        ("owner/typo", None, "no model repo 'owner/typo'"),
        ("chatmll", None, r"built-in format \(chatml, "),
        ("two words", None, "not a valid Hub id"),
        (REPO, "v2", "no branch, tag or commit 'v2'"),
        (REPO, "0" * 40, "no branch, tag or commit '000"),
    ],
)
def test_unknown_names(repo, source, revision, message):
    with pytest.raises(ChatTemplateError, match=message):
        read_templates(source, revision)


@pytest.mark.parametrize("status", [401, 403, 429, 500, 503])
@pytest.mark.parametrize("filled_by", [read_templates, plain])
def test_a_full_cache_serves_at_once_whatever_the_hub_answers(hub, repo, status, filled_by, monkeypatch):
    filled_by(REPO)
    hub.outage = status
    monkeypatch.setattr(time, "sleep", lambda seconds: pytest.fail("It waited."))
    assert read_templates(REPO).templates == {"default": OLD, "tool_use": TOOL_USE}


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize("cached", [[], ["model.safetensors"]])
def test_with_no_template_in_the_cache_a_busy_hub_is_asked_again(hub, repo, status, cached, monkeypatch):
    for file in cached:
        hf_hub_download(REPO, file)
    hub.outage = status
    monkeypatch.setattr(time, "sleep", lambda seconds: setattr(hub, "outage", None))
    assert read_templates(REPO).templates == {"default": OLD, "tool_use": TOOL_USE}


def test_a_hub_that_stays_down_is_named_as_the_cause(hub, repo, monkeypatch):
    hub.outage = 503
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    with pytest.raises(ChatTemplateError, match="503"):
        read_templates(REPO)


def test_a_file_that_the_cache_lacks_is_not_taken_for_absent(repo):
    resolve_commit(REPO)
    hf_hub_download(REPO, "tokenizer_config.json")
    with pytest.raises(ChatTemplateError, match=r"owner/model/chat_template\.jinja is not in the cache"):
        read_templates(REPO, local_files_only=True)


def test_the_cache_stays_sound_for_huggingface_hub(repo):
    read_templates(REPO)
    scanned = scan_cache_dir(constants.HF_HUB_CACHE)
    assert (scanned.warnings, [list(cached.refs) for cached in scanned.repos]) == ([], [["main"]])
