"""A processor's template survives what is done to its tokenizer."""

import json

import pytest

from chat_templating import AutoChatTokenizer, ChatTemplateError
from chat_templating.storage import read_templates
from chat_templating.storage.media import lost_media
from tests.storage.checkpoints import NEW, OLD, TOOL_USE, WITH_IMAGES, contents, make_checkpoint, plain, write
from tests.support import corpus_template, needs_corpus

pytestmark = pytest.mark.filterwarnings("ignore:.* hold different templates")
load = AutoChatTokenizer.from_pretrained
REPO = "owner/model"
PROCESSOR_FILES = ["chat_template.json", "processor_config.json"]


def with_processor(folder, file="chat_template.json", own=WITH_IMAGES, tokenizers=OLD):
    return make_checkpoint(folder, {file: {"chat_template": own}}, chat_template=tokenizers)


@pytest.mark.parametrize("file", [*PROCESSOR_FILES, "chat_template.jinja"])
def test_a_template_that_drops_media_needs_the_users_word(run_cli, hub, tmp_path, file):
    content = WITH_IMAGES if file.endswith(".jinja") else {"chat_template": WITH_IMAGES}
    folder = make_checkpoint(tmp_path / "model", {file: content}, chat_template=OLD)
    repo, before = hub.add(REPO, folder), contents(folder)
    for command, target in (("set", folder), ("push", REPO)):
        status, _, errors = run_cli(command, target, "zephyr")
        assert status == 2 and "writes image parts" in errors and "--allow-dropped" in errors
        assert contents(folder) == before or command == "push"
        assert repo.at().files == before
        assert run_cli(command, target, "zephyr", "--allow-dropped")[0] == 0
        assert read_templates(target).templates == read_templates("zephyr").templates


def test_python_needs_it_too(tmp_path):
    tok = load(with_processor(tmp_path))
    tok.chat_template = NEW
    with pytest.raises(ChatTemplateError, match="writes image parts"):
        tok.save_chat_template(tmp_path)
    assert str(tmp_path / "chat_template.json") in tok.save_chat_template(tmp_path, allow_dropped=True)


def test_a_template_that_keeps_the_media_replaces_every_copy(run_cli, tmp_path):
    folder = with_processor(tmp_path / "model")
    assert run_cli("set", folder, write(tmp_path / "new.jinja", f"New{WITH_IMAGES}"))[0] == 0
    assert read_templates(folder / "chat_template.json").templates == {"default": f"New{WITH_IMAGES}"}


@needs_corpus
@pytest.mark.parametrize(
    ("present", "new", "lost"),
    [
        ("idefics3", "qwen3", ["image"]),
        ("qwen3_vl", "gemma3", ["video"]),
        ("qwen3_vl", "qwen2_5_vl", []),
        ("llava_next", "llama3_1", ["image"]),
        ("llama3_1", "zephyr", []),
    ],
)
def test_real_templates(present, new, lost):
    present, new = ({"default": corpus_template(name)} for name in (present, new))
    assert lost_media([present], new, {"bos_token": "<s>", "eos_token": "</s>"}) == lost


@pytest.mark.parametrize("file", PROCESSOR_FILES)
@pytest.mark.parametrize("own", [WITH_IMAGES, NEW])
def test_an_unchanged_tokenizer_never_overwrites_the_processors_template(run_cli, hub, tmp_path, file, own):
    folder = with_processor(tmp_path / "model", file, own)
    repo, before, tok = hub.add(REPO, folder), (folder / file).read_bytes(), load(REPO)
    with pytest.warns(UserWarning, match="keeps the processor's own"), pytest.warns(match="Nothing to change"):
        assert tok.push_chat_template(REPO) is None
    with pytest.warns(UserWarning, match="keeps the processor's own"):
        tok.save_chat_template(folder)
    tok.save_pretrained(folder)
    tok.push_to_hub(REPO)
    assert run_cli("push", REPO, folder)[0] == 0
    assert repo.at().files[file] == (folder / file).read_bytes() == before


def test_a_folder_set_to_itself_is_repaired_and_the_repair_can_be_pushed(run_cli, hub, tmp_path):
    folder = with_processor(tmp_path / "model", own=NEW)
    hub.add(REPO, folder)
    assert run_cli("set", folder, folder)[0] == run_cli("push", REPO, folder)[0] == 0
    assert read_templates(folder).disagreements == read_templates(REPO).disagreements == []


def test_a_processors_template_that_changed_since_the_load_survives(hub, tmp_path):
    repo = hub.add(REPO, with_processor(tmp_path / "model", own=OLD))
    tok = load(REPO)
    tok.chat_template = NEW
    repo.commit({"chat_template.json": json.dumps({"chat_template": TOOL_USE}).encode()})
    with pytest.raises(ChatTemplateError, match="Conflict"):
        tok.push_chat_template(REPO)


def test_save_pretrained_spares_a_processors_template_that_writes_media(tmp_path):
    tok = load(with_processor(tmp_path))
    tok.chat_template = NEW
    with pytest.warns(UserWarning, match="writes no image parts"):
        tok.save_pretrained(tmp_path)
    assert plain(tmp_path).chat_template == NEW
    assert read_templates(tmp_path / "chat_template.json").templates == {"default": WITH_IMAGES}


def test_named_templates_stay_out_of_a_processors_way(hub, tmp_path):
    """A processor refuses to load `chat_template.json` beside named template files."""
    named = [{"name": "default", "template": OLD}, {"name": "tool_use", "template": TOOL_USE}]
    folder = with_processor(tmp_path / "model", tokenizers=named)
    hub.add(REPO, folder)
    tok = load(folder)
    tok.save_pretrained(folder)
    tok.push_to_hub(REPO)
    assert not [file for file in [*contents(folder), *hub.repos[REPO].at().files] if file.endswith(".jinja")]
    assert plain(folder).chat_template == plain(REPO).chat_template == {"default": OLD, "tool_use": TOOL_USE}
