import json
import shutil
import warnings

import pytest
from transformers.utils import hub as transformers_hub

from chat_templating import AutoChatTokenizer, ChatTemplateMixin
from chat_templating.storage import read_templates
from chat_templating.storage.copies import as_attribute
from tests.storage.checkpoints import CHAT, NEW, OLD, TOOL_USE, contents, ids, make_checkpoint, plain, write, write_gguf
from tests.support import FIXTURES

load = AutoChatTokenizer.from_pretrained
NAMED_FILES = {"chat_template.jinja": OLD, "additional_chat_templates/tool_use.jinja": TOOL_USE}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("file", ["chat_template.jinja", "tokenizer_config.json", "tokenizer.json"])
def test_a_file_saved_on_windows_loads_the_same(tmp_path, file):
    folder = make_checkpoint(tmp_path / "model", NAMED_FILES)
    expected = plain(folder)
    write(folder / file, "\ufeff" + (folder / file).read_text(encoding="utf-8").replace("\n", "\r\n"))
    tok = load(folder)
    assert (tok.chat_template, ids(tok), tok.name_or_path) == (expected.chat_template, ids(expected), str(folder))


def test_loading_tells_of_a_stale_copy_once(tmp_path):
    make_checkpoint(tmp_path, {"chat_template.jinja": OLD}, chat_template=NEW)
    with pytest.warns(UserWarning, match="chat_template.jinja and tokenizer_config.json hold different") as caught:
        assert load(tmp_path).chat_template == OLD
    assert len(caught) == 1


@pytest.mark.filterwarnings("error")
def test_a_template_given_by_the_caller_wins(tmp_path):
    make_checkpoint(tmp_path, NAMED_FILES, chat_template=TOOL_USE)
    assert load(tmp_path, chat_template=NEW).chat_template == NEW


def test_a_damaged_processor_file_does_not_stop_the_tokenizer(tmp_path):
    make_checkpoint(tmp_path, {"chat_template.json": "{"}, chat_template=OLD)
    with pytest.warns(UserWarning, match=r"chat_template\.json is not valid JSON"):
        assert load(tmp_path).chat_template == OLD


def test_named_templates_in_a_gguf_file(tmp_path):
    from transformers import PreTrainedTokenizerFast

    class Tokenizer(ChatTemplateMixin, PreTrainedTokenizerFast):
        pass

    write_gguf(tmp_path / "model.gguf", [{"name": "default", "template": OLD}, {"name": "rag", "template": NEW}])
    assert Tokenizer.from_pretrained(tmp_path, gguf_file="model.gguf").chat_template == {"default": OLD, "rag": NEW}


def test_named_templates_in_a_subfolder(tmp_path):
    make_checkpoint(tmp_path / "tokenizer", NAMED_FILES)
    assert load(tmp_path, subfolder="tokenizer").chat_template == {"default": OLD, "tool_use": TOOL_USE}


def test_a_processors_template_serves_a_tokenizer_without_one(hub, tmp_path):
    folder = make_checkpoint(tmp_path / "model", {"chat_template.json": {"chat_template": NEW}})
    hub.add("owner/model", folder)
    assert load(folder).chat_template == load("owner/model").chat_template == NEW


@pytest.mark.parametrize("config", [{"chat_template": OLD}, {}])
def test_a_cached_load_makes_the_requests_of_transformers(hub, tmp_path, config):
    hub.add("owner/model", make_checkpoint(tmp_path / "model", **config))
    counts = []
    for loader in (load, plain, load):
        hub.requests.clear()
        loader("owner/model")
        counts.append(len(hub.requests))
    assert counts[2] <= counts[1]


@pytest.mark.skipif(
    not hasattr(transformers_hub, "resolve_revision"), reason="this transformers asks for each file anew"
)
def test_template_and_tokenizer_come_from_one_commit(hub, tmp_path):
    repo = hub.add("owner/model", make_checkpoint(tmp_path / "first", {"chat_template.jinja": OLD}))
    newer = contents(make_checkpoint(tmp_path / "second", {"chat_template.jinja": NEW}, tokens=["<new>"]))
    first = repo.at().sha
    hub.before["resolve"] = lambda: repo.commit(newer)
    loaded = [load("owner/model"), load("owner/model"), load("owner/model", revision=first)]
    assert [(tok.chat_template, "<new>" in tok.get_vocab()) for tok in loaded] == [
        (OLD, False),
        (NEW, True),
        (OLD, False),
    ]


@pytest.mark.parametrize("templates", [NEW, {"default": NEW, "rag": TOOL_USE}, {"rag": NEW}, None])
def test_save_pretrained_over_an_older_save(tmp_path, templates):
    tok = load(make_checkpoint(tmp_path, NAMED_FILES | {"chat_template.json": {"chat_template": OLD}}))
    tok.chat_template = templates
    saved = tok.save_pretrained(tmp_path)
    assert plain(tmp_path).chat_template == load(tmp_path).chat_template == templates
    assert read_templates(tmp_path).disagreements == []
    assert read_templates(tmp_path / "tokenizer_config.json").templates == read_templates(tmp_path).templates
    assert {str(path) for path in tmp_path.rglob("*.jinja")} <= set(saved)


def test_saving_an_unchanged_tokenizer_keeps_the_processors_own_template(tmp_path):
    tok = load(make_checkpoint(tmp_path, chat_template=OLD))
    write(tmp_path / "chat_template.json", json.dumps({"chat_template": NEW}))
    tok.save_pretrained(tmp_path)
    assert read_templates(tmp_path / "chat_template.json").templates == {"default": NEW}


def test_a_filename_prefix_keeps_saves_apart(tmp_path):
    tok = load(make_checkpoint(tmp_path, NAMED_FILES))
    before, tok.chat_template = contents(tmp_path), NEW
    tok.save_pretrained(tmp_path, filename_prefix="draft")
    assert contents(tmp_path).items() >= (before | {"draft-chat_template.jinja": NEW.encode()}).items()


def test_push_to_hub_round_trips(hub, tmp_path):
    tok = load(make_checkpoint(tmp_path / "model", NAMED_FILES))
    tok.push_to_hub("owner/new")
    assert (plain("owner/new").chat_template, ids(plain("owner/new"))) == (tok.chat_template, ids(tok))
    assert json.loads(hub.repos["owner/new"].at().files["tokenizer_config.json"])["chat_template"]


def test_save_pretrained_pushes_a_template_that_was_already_in_the_folder(hub, tmp_path):
    hub.add("owner/model", make_checkpoint(tmp_path / "remote", {"chat_template.jinja": OLD}))
    folder = make_checkpoint(tmp_path / "model", {"chat_template.jinja": NEW})
    load(folder).save_pretrained(str(folder), push_to_hub=True, repo_id="owner/model")
    assert plain("owner/model").chat_template == NEW


@pytest.mark.filterwarnings("error")
def test_a_folder_saved_by_version_0_1_opens(tmp_path):
    folder = shutil.copytree(FIXTURES / "storage" / "saved_by_0_1", tmp_path / "model")
    tok = load(folder)
    assert set(tok.chat_template) == {"default", "tool_use"}
    assert (tok.eos_token, tok.pad_token) == ("<|im_end|>", "</s>")
    assert tok.apply_chat_template(CHAT[2:])["input_ids"] == [
        257,
        84,
        82,
        68,
        81,
        198,
        51,
        71,
        64,
        77,
        74,
        82,
        258,
        198,
    ]
    assert ids(tok) == ids(plain(folder))


def load_with_warnings(source, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        tok = load(source, **options)
    return tok.chat_template, sum("hold different templates" in str(warning.message) for warning in caught)


@pytest.mark.parametrize("subfolder", ["", "inner/most"])
@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"processor_config.json": {"chat_template": NEW}}, (NEW, 0)),
        (NAMED_FILES, ({"default": OLD, "tool_use": TOOL_USE}, 0)),
        ({"chat_template.jinja": OLD, "chat_template.json": {"chat_template": NEW}}, (OLD, 1)),
    ],
)
def test_a_repo_loads_as_its_folder_does(hub, tmp_path, files, expected, subfolder):
    make_checkpoint(tmp_path / "model" / subfolder, files | {"config.json": {}})
    hub.add("owner/model", tmp_path / "model")
    assert load_with_warnings(tmp_path / "model", subfolder=subfolder) == expected
    assert load_with_warnings("owner/model", subfolder=subfolder) == expected
    assert load_with_warnings("owner/model", subfolder=subfolder, local_files_only=True) == expected
    assert as_attribute(read_templates("owner/model", subfolder=subfolder).templates) == expected[0]


def test_a_byte_order_mark_in_a_subfolder(tmp_path):
    config = make_checkpoint(tmp_path / "inner", chat_template=OLD) / "tokenizer_config.json"
    write(config, "\ufeff" + config.read_text())
    assert load(tmp_path, subfolder="inner").chat_template == OLD
