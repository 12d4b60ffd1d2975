"""Installing mistral-common changes which class transformers picks, so it is on the path only for this file."""

import json
import pickle
from pathlib import Path

import pytest
import transformers
from packaging.version import Version

from chat_templating import AutoChatTokenizer, ChatTemplateError, ChatTemplateMixin, wrap
from chat_templating.formats import get_format
from chat_templating.storage import is_mistral_common
from tests.storage.checkpoints import CHAT, ids, make_checkpoint, plain, write

mistral_common = pytest.importorskip("mistral_common")
load = AutoChatTokenizer.from_pretrained
needs_conversion = pytest.mark.skipif(
    Version(transformers.__version__) < Version("5.27"), reason="an older transformers may not convert tekken.json"
)
TEMPLATE = get_format("instant_messaging").source
TEXT = "'The' iPhone, 12345 km to 東京/\n\n  CamelCase"


@pytest.fixture(scope="module")
def tekken():
    """The package's own vocabulary, cut short so that it loads quickly."""
    whole = json.loads((Path(mistral_common.__file__).parent / "data/tekken_240718.json").read_bytes())
    whole["config"] |= {"default_vocab_size": 9000, "num_vocab_tokens": 8000}
    return json.dumps(whole | {"vocab": whole["vocab"][:8000]})


@pytest.fixture
def folder(tmp_path, tekken):
    write(tmp_path / "repo/model/config.json", '{"model_type": "mistral"}')
    folder = write(tmp_path / "repo/model/tekken.json", tekken).parent
    assert is_mistral_common(type(plain(folder)))
    return folder


@pytest.mark.parametrize("way", ["folder", "wrap", "repo", "wrap from a repo", "subfolder"])
def test_the_checkpoints_template_and_tokenizer_json_are_used(hub, folder, way):
    make_checkpoint(folder, {"chat_template.jinja": TEMPLATE})
    hub.add("owner/model", folder)
    tok = {
        "folder": lambda: load(folder),
        "wrap": lambda: wrap(plain(folder)),
        "repo": lambda: load("owner/model"),
        "wrap from a repo": lambda: wrap(plain("owner/model")),
        "subfolder": lambda: load(folder.parent, subfolder="model"),
    }[way]()
    assert (tok.chat_template, tok.stop_token_ids) == (TEMPLATE, [256])
    labels = tok.apply_chat_template(CHAT[:2], return_labels=True)["labels"]
    assert tok.decode([label for label in labels if label != -100]).strip() == "Next door.</s>"


def test_options_that_mistral_common_refuses_are_taken(folder):
    tok = load(make_checkpoint(folder), chat_template=TEMPLATE, pad_token="</s>")
    assert (tok.chat_template, tok.pad_token) == (TEMPLATE, "</s>")


@needs_conversion
def test_tekken_json_alone_gives_mistral_commons_ids(folder, tmp_path):
    theirs, tok = plain(folder), load(folder)
    assert tok.encode(TEXT) == theirs.encode(TEXT)
    assert ids(tok) == ids(pickle.loads(pickle.dumps(tok))) == theirs.apply_chat_template(CHAT)["input_ids"]
    labels = tok.apply_chat_template(CHAT[:2], return_labels=True)["labels"]
    assert (tok.decode([label for label in labels if label != -100]), tok.stop_token_ids) == ("Next door.</s>", [2])
    tok.save_pretrained(tmp_path / "saved")
    assert ids(load(tmp_path / "saved")) == ids(tok)


@needs_conversion
def test_a_tokenizer_json_with_the_wrong_split_pattern_gives_mistral_commons_ids(folder):
    expected = plain(folder).encode(TEXT)
    load(folder).save_pretrained(folder)
    converted = json.loads((folder / "tokenizer.json").read_bytes())
    converted["pre_tokenizer"]["pretokenizers"][0]["pattern"] = {"Regex": r"\w+|\W"}
    write(folder / "tokenizer.json", json.dumps(converted))
    assert plain(folder, mistral_format=False).encode(TEXT) != expected
    assert load(folder).encode(TEXT) == expected


def test_wrap_keeps_the_settings(folder):
    make_checkpoint(folder, chat_template=TEMPLATE)
    tok = wrap(plain(folder, padding_side="right", model_max_length=77))
    assert (tok.padding_side, tok.model_max_length) == ("right", 77)


def test_what_cannot_work_says_why(folder):
    from transformers import MistralCommonBackend

    with pytest.raises(ChatTemplateError, match="`mode` is an option of MistralCommonBackend"):
        load(folder, mode="finetuning")
    with pytest.raises(ChatTemplateError, match="MistralCommonBackend"):
        type("Mine", (ChatTemplateMixin, MistralCommonBackend), {})


def test_a_conversion_that_gives_other_ids_is_refused(folder, monkeypatch):
    monkeypatch.setattr("mistral_common.tokens.tokenizers.tekken.Tekkenizer.encode", lambda *args, **options: [])
    with pytest.raises(ChatTemplateError, match=r"has no tokenizer\.json.*Upgrade transformers"):
        load(folder)
