import traceback

import pytest
from huggingface_hub import hf_hub_download

from chat_templating import AutoChatTokenizer, ChatTemplateError
from tests.storage.checkpoints import NEW, OLD, TOOL_USE, ids, make_checkpoint, plain
from tests.storage.loopback_hub import OTHER_TOKEN, OWNER_TOKEN, Refusal, hang_up

REPO = "owner/model"


@pytest.fixture
def repo(hub, tmp_path):
    return hub.add(REPO, make_checkpoint(tmp_path / "model", {"chat_template.jinja": OLD}))


@pytest.fixture
def tok(repo):
    tok = AutoChatTokenizer.from_pretrained(REPO)
    tok.chat_template = NEW
    return tok


def test_pushes_round_trip(repo, tok):
    for templates in ({"default": NEW, "tool_use": TOOL_USE}, OLD):
        tok.chat_template = templates
        commit = tok.push_chat_template(REPO, commit_message="Mine")
        assert (commit.oid, repo.at().title) == (repo.at().sha, "Mine")
        assert (plain(REPO).chat_template, ids(plain(REPO))) == (templates, ids(tok))


def test_a_pull_request_with_an_explicit_token(repo, tok):
    commit = tok.push_chat_template(REPO, create_pr=True, token=OTHER_TOKEN)
    assert plain(REPO, revision=commit.pr_revision).chat_template == NEW
    assert plain(REPO).chat_template == OLD


def test_nothing_to_change(repo, tok):
    head = tok.push_chat_template(REPO).oid
    with pytest.warns(UserWarning, match="Nothing to change"):
        assert tok.push_chat_template(REPO, create_pr=True) is None
    assert set(repo.refs.values()) == {head}


def test_a_template_that_changed_since_the_load_survives(repo, tok):
    theirs = repo.commit({"chat_template.jinja": TOOL_USE.encode()})
    with pytest.raises(ChatTemplateError, match=r"Conflict.*after this tokenizer was loaded"):
        tok.push_chat_template(REPO)
    assert repo.at() is theirs


def test_other_changes_since_the_load_are_kept(repo, tok):
    repo.commit({"tokenizer_config.json": b'{"tokenizer_class": "PreTrainedTokenizerFast", "model_max_length": 77}'})
    tok.push_chat_template(REPO)
    assert (plain(REPO).chat_template, plain(REPO).model_max_length) == (NEW, 77)


def test_new_tokens_need_the_whole_tokenizer_pushed(repo, tok):
    tok.use_format("chatml")
    with pytest.raises(ChatTemplateError, match=r"no token for <\|im_end\|>.*push_to_hub"):
        tok.push_chat_template(REPO)
    assert len(repo.commits) == 1


def test_a_dropped_connection_does_not_make_a_push_trust_the_cache(hub, repo, tok):
    theirs = repo.commit({"README.md": b"New"})
    hf_hub_download(REPO, "README.md")
    hub.before["info"] = hang_up
    with pytest.raises(ChatTemplateError, match="cannot be reached"):
        tok.push_chat_template(REPO)
    assert repo.at() is theirs


def test_a_token_that_the_server_repeats_is_hidden(hub, tok):
    def fail():
        raise Refusal(400, message=f"Cannot handle Bearer {OWNER_TOKEN}")

    hub.before["commit"] = fail
    with pytest.raises(ChatTemplateError, match="Cannot handle Bearer <token>") as caught:
        tok.push_chat_template(REPO)
    assert OWNER_TOKEN not in "".join(traceback.format_exception(caught.value))


def test_a_malformed_token_is_not_quoted(tok):
    with pytest.raises(ChatTemplateError, match="characters that no token has") as caught:
        tok.push_chat_template(REPO, token="hf_sec\nret")
    assert "hf_sec" not in str(caught.value)


@pytest.mark.parametrize("upload", ["commit", "pull request", "save_pretrained"])
def test_uploading_the_whole_tokenizer_removes_stale_templates(repo, tok, tmp_path, upload):
    repo.commit({"additional_chat_templates/tool_use.jinja": TOOL_USE.encode(), "notes.jinja": b"Mine"})
    revision = "main"
    if upload == "save_pretrained":
        tok.save_pretrained(str(tmp_path / "saved"), push_to_hub=True, repo_id=REPO)
    elif upload == "commit":
        assert tok.push_to_hub(REPO).oid == repo.at().sha
    else:
        revision = tok.push_to_hub(REPO, create_pr=True).pr_revision
        assert plain(REPO).chat_template == {"default": OLD, "tool_use": TOOL_USE}
    assert plain(REPO, revision=revision).chat_template == NEW
    assert "notes.jinja" in repo.at(revision).files


def test_a_tokenizers_own_upload_is_no_conflict(repo, tok):
    tok.push_to_hub(REPO)
    tok.chat_template = TOOL_USE
    tok.push_chat_template(REPO)
    assert plain(REPO).chat_template == TOOL_USE


def test_the_same_template_from_someone_else_is_no_conflict(repo, tok):
    repo.commit({"chat_template.jinja": NEW.encode()})
    tok.push_chat_template(REPO)
    assert repo.at().changed == ("tokenizer_config.json",)
