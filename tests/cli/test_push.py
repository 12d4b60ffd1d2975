import pytest

from tests.storage.checkpoints import BROKEN, CHATML_TOKENS, NEW, OLD, make_checkpoint, plain, template, write
from tests.storage.loopback_hub import OTHER_TOKEN, OWNER_TOKEN, hub

__all__ = ["hub"]

REPO = "owner/model"
TEMPLATE_FILES = ("additional_chat_templates/rag.jinja", "chat_template.jinja", "tokenizer_config.json")


@pytest.fixture
def repo(hub, tmp_path):
    files = {"chat_template.jinja": OLD, "additional_chat_templates/rag.jinja": OLD, "model.safetensors": "0"}
    return hub.add(REPO, make_checkpoint(tmp_path / "model", files))


@pytest.fixture
def new(tmp_path):
    return write(tmp_path / "new.jinja", NEW)


def test_one_commit_holds_only_the_templates_files(run_cli, hub, repo, new):
    read = repo.at().sha
    status, out, _ = run_cli("push", REPO, new)
    assert (status, out) == (0, f"{hub.url}/{REPO}/commit/{repo.at().sha}\n")
    assert (repo.at().parent, repo.at().changed) == (read, TEMPLATE_FILES)
    assert hub.downloads() <= set(TEMPLATE_FILES)
    assert plain(REPO).chat_template == NEW


def test_a_branch(run_cli, repo, new):
    repo.refs["draft"] = main = repo.at().sha
    assert run_cli("push", REPO, new, "--revision", "draft", "-m", "Try it")[0] == 0
    assert (repo.at().sha, repo.at("draft").title) == (main, "Try it")


def test_a_pull_request_shows_a_sample_before_and_after(run_cli, hub, repo, new, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", OTHER_TOKEN)
    main = repo.at()
    assert run_cli("push", REPO, new, "--pr")[:2] == (0, f"{hub.url}/{REPO}/discussions/1\n")
    proposal = repo.at("refs/pr/1")
    assert (repo.at(), proposal.parent, proposal.changed) == (main, main.sha, TEMPLATE_FILES)
    before, after = proposal.description.split("**After**")[:2]
    assert "old user: " in before and "néw" not in before and "néw user: " in after


def test_a_template_cannot_break_out_of_the_description(run_cli, repo, tmp_path):
    run_cli("push", REPO, write(tmp_path / "fences.jinja", template("```\n# Title")), "--pr")
    assert "````text\n```\n# Title user" in repo.at("refs/pr/1").description


@pytest.mark.parametrize("config", [{}, {"chat_template": BROKEN}, {"chat_template": 3}])
def test_a_missing_or_broken_template_can_be_replaced(run_cli, hub, new, tmp_path, config):
    hub.add(REPO, make_checkpoint(tmp_path / "model", **config))
    assert run_cli("push", REPO, new, "--pr")[0] == 0
    assert plain(REPO, revision="refs/pr/1").chat_template == NEW


def test_a_dry_run_shows_the_diff_and_needs_no_token(run_cli, hub, repo, tmp_path, monkeypatch):
    monkeypatch.delenv("HF_TOKEN")
    status, out, _ = run_cli("push", REPO, write(tmp_path / "new.jinja", template("\x1b[2Jnew")), "--dry-run")
    assert status == 0 and all(method != "POST" for method, _ in hub.requests)
    assert "--- a/chat_template.jinja\n+++ b/chat_template.jinja\n" in out
    assert "\n-old {{ m.role }}" in out and "\n+\\x1b[2Jnew {{ m.role }}" in out
    assert "--- a/additional_chat_templates/rag.jinja\n+++ /dev/null\n" in out


def test_a_concurrent_commit_is_never_overwritten(run_cli, hub, repo, new):
    hub.before["commit"] = lambda: repo.commit({"tokenizer_config.json": b"{}"}, title="Theirs")
    status, _, err = run_cli("push", REPO, new)
    assert (status, repo.at().title) == (2, "Theirs")
    assert "Conflict" in err


def test_nothing_to_change(run_cli, hub, new, tmp_path):
    repo = hub.add(REPO, make_checkpoint(tmp_path / "model", chat_template=NEW))
    assert run_cli("push", REPO, new, "--pr")[:2] == (0, f"Nothing to change: {REPO} already has this template.\n")
    assert len(repo.commits) == 1


@pytest.mark.parametrize(
    ("token", "target", "message"),
    [
        ("", REPO, "needs a Hub access token"),
        ("hf_expiredToken", REPO, "rejected the access token"),
        (OTHER_TOKEN, REPO, "no permission to write to owner/model. Propose the change with --pr"),
        (OWNER_TOKEN, "owner/typo", "no model repo 'owner/typo'"),
    ],
)
def test_each_refusal_has_its_message_and_hides_the_token(run_cli, repo, new, monkeypatch, token, target, message):
    monkeypatch.setenv("HF_TOKEN", token)
    status, out, err = run_cli("push", target, new)
    assert (status, out, len(repo.commits)) == (2, "", 1)
    assert message in err and "hf_" not in err


def test_a_format_needs_its_tokens(run_cli, hub, repo, tmp_path):
    status, _, err = run_cli("push", REPO, "chatml")
    assert (status, len(repo.commits)) == (2, 1)
    assert "no token for <|im_end|>, <|im_start|>" in err and 'use_format("chatml", model)' in err
    hub.add("owner/ready", make_checkpoint(tmp_path / "ready", tokens=CHATML_TOKENS))
    assert run_cli("push", "owner/ready", "chatml")[0] == 0


def test_a_broken_template_is_not_pushed(run_cli, repo, tmp_path):
    status, _, err = run_cli("push", REPO, write(tmp_path / "broken.jinja", BROKEN))
    assert (status, len(repo.commits)) == (2, 1)
    assert "line 4" in err


def test_another_repos_template_at_a_revision(run_cli, hub, repo, tmp_path):
    other = hub.add("other/chat", make_checkpoint(tmp_path / "chat", chat_template=OLD))
    other.commit({"chat_template.jinja": NEW.encode()}, ref="v2")
    assert run_cli("push", REPO, "other/chat", "--template-revision", "v2")[0] == 0
    assert plain(REPO).chat_template == NEW
