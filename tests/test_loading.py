import pytest

from chat_templating import ChatTemplateError, ChatTemplateMixin
from chat_templating.loading import has_weights_on_disk, load_tokenizer, with_revision
from tests.storage.checkpoints import NEW, OLD, make_checkpoint, plain, write
from tests.storage.loopback_hub import hub  # noqa: F401


def test_a_folder_loads_with_the_mixin_and_a_tokenizer_passes_through(tmp_path):
    tok = load_tokenizer(make_checkpoint(tmp_path, chat_template=OLD), allow_dropped=True)
    assert isinstance(tok, ChatTemplateMixin) and tok.allow_dropped
    assert load_tokenizer(tok) is tok


@pytest.mark.parametrize("name", ["Qwen2", "Llama", "Gemma", "Bert", "T5", "MBart", "XLMRoberta", "GPT2"])
def test_a_config_with_no_vocabulary_is_refused(tmp_path, name):
    write(tmp_path / "tokenizer_config.json", f'{{"tokenizer_class": "{name}Tokenizer"}}')
    with pytest.raises(ChatTemplateError, match="has no vocabulary"):
        load_tokenizer(tmp_path)


def test_an_empty_vocabulary_that_was_saved_is_refused(tmp_path):
    write(tmp_path / "bare/tokenizer_config.json", '{"tokenizer_class": "Qwen2Tokenizer"}')
    plain(tmp_path / "bare").save_pretrained(tmp_path / "saved")
    with pytest.raises(ChatTemplateError, match="has no vocabulary"):
        load_tokenizer(tmp_path / "saved")


def test_a_class_that_needs_no_vocabulary_file_loads(tmp_path):
    write(tmp_path / "tokenizer_config.json", '{"tokenizer_class": "ByT5Tokenizer"}')
    assert load_tokenizer(tmp_path).encode("a", add_special_tokens=False) == [100]


@pytest.mark.filterwarnings("ignore:.* hold different templates")
def test_a_repo_takes_a_revision_and_a_subfolder(hub, tmp_path):  # noqa: F811
    make_checkpoint(tmp_path / "repo/inner", chat_template=OLD)
    write(tmp_path / "repo/tokenizer_config.json", '{"tokenizer_class": "Qwen2Tokenizer"}')
    hub.add("owner/model", tmp_path / "repo").commit({"inner/chat_template.jinja": NEW.encode()}, "next")
    assert load_tokenizer("owner/model", subfolder="inner").chat_template == OLD
    assert load_tokenizer("owner/model@next", subfolder="inner").chat_template == NEW
    assert load_tokenizer(tmp_path / "repo", subfolder="inner").chat_template == OLD
    with pytest.raises(ChatTemplateError, match="has no vocabulary"):
        load_tokenizer("owner/model")


def test_only_the_hub_has_revisions(tmp_path):
    assert with_revision("owner/model@v1", "other") == ("owner/model", "v1")
    with pytest.raises(ChatTemplateError, match="not on the Hub"):
        load_tokenizer(tmp_path, "v1")


def test_weights_are_found_in_the_subfolder(tmp_path):
    write(tmp_path / "inner/model.safetensors", "")
    assert has_weights_on_disk(tmp_path, subfolder="inner") and not has_weights_on_disk(tmp_path)
