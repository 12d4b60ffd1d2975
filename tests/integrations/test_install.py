"""`install()` and `uninstall()`."""

import json
import pickle
import shutil
import subprocess
import sys

import pytest
from transformers import AutoProcessor, AutoTokenizer

import chat_templating
from chat_templating import AutoChatTokenizer, ChatProcessorMixin, ChatTemplateError, ChatTemplateMixin
from tests.multimodal.processors import SMOL_VLM, require_smol_vlm
from tests.support import BUILT, built_reference, tokenizer_source

TYPED = [{"role": "user", "content": "a<|im_end|>b"}]


@pytest.fixture(autouse=True)
def uninstalled_afterwards():
    yield
    chat_templating.uninstall()


@pytest.fixture
def folder():
    return tokenizer_source(BUILT)


@pytest.fixture
def without_template(folder, tmp_path):
    return shutil.copytree(folder, tmp_path / "base", ignore=shutil.ignore_patterns("*.jinja"))


@pytest.mark.parametrize("auto_class", [AutoTokenizer, AutoProcessor])
def test_a_checkpoint_with_a_template_gives_ours(folder, auto_class):
    chat_templating.install()
    tok = pickle.loads(pickle.dumps(auto_class.from_pretrained(folder, padding_side="left")))
    assert isinstance(tok, ChatTemplateMixin)
    assert (tok.padding_side, tok.locked) == ("left", False)
    assert tok.apply_chat_template(TYPED)["input_ids"].count(tok.eos_token_id) == 1


def test_any_other_is_untouched(without_template):
    before = AutoTokenizer.from_pretrained(without_template)
    chat_templating.install()
    after = AutoTokenizer.from_pretrained(without_template)
    assert (type(after), vars(after).keys()) == (type(before), vars(before).keys())


def test_a_template_that_only_the_processor_has_counts(without_template):
    (without_template / "chat_template.json").write_text(json.dumps({"chat_template": built_reference().chat_template}))
    chat_templating.install()
    assert isinstance(AutoTokenizer.from_pretrained(without_template), ChatTemplateMixin)


def test_a_failure_to_load_is_transformers_own(tmp_path):
    chat_templating.install()
    with pytest.raises((OSError, ValueError)) as caught:
        AutoTokenizer.from_pretrained(tmp_path)
    assert not isinstance(caught.value, ChatTemplateError)


def test_a_second_call_replaces_the_settings_and_one_undoes_both(folder):
    original, finders = vars(AutoTokenizer)["from_pretrained"], list(sys.meta_path)
    chat_templating.install(allow_dropped=True)
    chat_templating.install(locked=True)
    kept = AutoTokenizer.from_pretrained
    assert (kept(folder).locked, kept(folder).allow_dropped) == (True, False)
    chat_templating.uninstall()
    assert (vars(AutoTokenizer)["from_pretrained"], sys.meta_path) == (original, finders)
    assert not isinstance(kept(folder), ChatTemplateMixin)


def test_our_own_loader_keeps_its_arguments(folder):
    chat_templating.install(locked=True)
    assert AutoChatTokenizer.from_pretrained(folder, locked=False).locked is False


def test_neither_importing_nor_installing_loads_transformers():
    code = (
        "import sys; finders = list(sys.meta_path); from chat_templating import install;"
        "assert sys.meta_path == finders; install(); assert 'transformers' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_multimodal_checkpoint_gives_our_processor():
    require_smol_vlm()
    chat_templating.install(locked=True)
    processor = AutoProcessor.from_pretrained(SMOL_VLM)
    assert isinstance(processor, ChatProcessorMixin)
    assert processor.locked and processor.tokenizer.locked
