import pytest

from chat_templating import AutoChatTokenizer, ChatTemplateError
from chat_templating.storage import read_templates
from tests.storage.checkpoints import NEW, OLD, TOOL_USE, contents, make_checkpoint, plain, write

REPO = "owner/model"
CHANGED = ("inner/additional_chat_templates/rag.jinja", "inner/chat_template.jinja", "inner/tokenizer_config.json")


@pytest.fixture
def folder(tmp_path):
    make_checkpoint(tmp_path / "model/inner", {"chat_template.jinja": OLD, "additional_chat_templates/rag.jinja": OLD})
    return tmp_path / "model"


@pytest.fixture
def repo(hub, folder):
    return hub.add(REPO, folder)


def changed(source):
    tok = AutoChatTokenizer.from_pretrained(source, subfolder="inner")
    tok.chat_template = NEW
    return tok


def test_a_push_goes_to_the_subfolder_that_was_loaded(repo):
    changed(REPO).push_chat_template(REPO)
    assert (repo.at().changed, plain(REPO, subfolder="inner").chat_template) == (CHANGED, NEW)


def test_a_save_goes_to_the_subfolder_that_was_loaded(folder):
    assert sorted(changed(folder).save_chat_template(folder)) == [str(folder / file) for file in CHANGED]


def test_a_conflict_is_one_in_the_subfolder(repo):
    tok = changed(REPO)
    repo.commit({"chat_template.jinja": TOOL_USE.encode()})
    tok.push_chat_template(REPO)
    repo.commit({"inner/chat_template.jinja": TOOL_USE.encode()})
    with pytest.raises(ChatTemplateError, match="Conflict"):
        tok.push_chat_template(REPO)


def test_another_repo_needs_its_subfolder_named(repo, folder):
    tok = changed(folder)
    with pytest.raises(ChatTemplateError, match=r"no tokenizer.*\(subfolder=\): inner"):
        tok.push_chat_template(REPO)
    with pytest.raises(ChatTemplateError, match="no subfolder 'typo'"):
        tok.push_chat_template(REPO, subfolder="typo")
    tok.push_chat_template(REPO, subfolder="inner")
    assert (len(repo.commits), repo.at().changed) == (2, CHANGED)


@pytest.mark.parametrize("spelling", ["inner", "inner/", "./inner", ".\\inner\\"])
def test_spellings(repo, folder, spelling):
    for source in (REPO, folder):
        assert read_templates(source, subfolder=spelling).templates == {"default": OLD, "rag": OLD}


@pytest.mark.parametrize("subfolder", ["typo", "..", "/inner"])
def test_a_wrong_subfolder_is_named(repo, folder, subfolder):
    for source in (REPO, folder):
        with pytest.raises(ChatTemplateError, match=f"subfolder '{subfolder}'"):
            read_templates(source, subfolder=subfolder)


def test_the_commands(run_cli, repo, folder, tmp_path):
    before, new = contents(folder), write(tmp_path / "new.jinja", NEW)
    for command, target in (("set", folder), ("push", REPO)):
        status, _, errors = run_cli(command, target, new)
        assert status == 2 and "--subfolder" in errors
    assert contents(folder) == before
    assert run_cli("set", folder, new, "--subfolder", "inner")[0] == 0
    push = ("push", REPO, folder, "--subfolder", "inner", "--template-subfolder", "inner")
    assert "+++ b/inner/chat_template.jinja" in run_cli(*push, "--dry-run")[1]
    assert run_cli(*push)[0] == 0
    assert repo.at().files == contents(folder)
