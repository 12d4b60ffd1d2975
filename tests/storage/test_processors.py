"""The functions that a processor's mixin calls, on a real processor that needs no other package."""

import pytest

from chat_templating import storage
from tests.storage.checkpoints import OLD, WITH_IMAGES, make_checkpoint, plain

pytestmark = pytest.mark.filterwarnings("ignore:.* hold different templates")
REPO = "owner/model"
CHANGED = f"Changed {WITH_IMAGES}"
SETTINGS = {
    "processor_config.json": {"processor_class": "AudioFlamingo3Processor"},
    "preprocessor_config.json": {"feature_extractor_type": "WhisperFeatureExtractor"},
}
LAYOUTS = {
    "older file": {"chat_template.json": {"chat_template": WITH_IMAGES}},
    "config": {"processor_config.json": SETTINGS["processor_config.json"] | {"chat_template": WITH_IMAGES}},
    "jinja file": {"chat_template.jinja": WITH_IMAGES},
}


def plain_processor(source, **options):
    from transformers import AudioFlamingo3Processor

    return AudioFlamingo3Processor.from_pretrained(source, **options)


def load(source, **options):
    processor = storage.load_with(plain_processor, source, **options)
    storage.after_load(processor, source, **options)
    upload = processor._upload_modified_files
    processor._upload_modified_files = lambda *args, **kw: storage.upload_with_processor(processor, upload, *args, **kw)
    return processor


@pytest.fixture(params=LAYOUTS)
def folder(request, tmp_path):
    return make_checkpoint(tmp_path / "model", SETTINGS | LAYOUTS[request.param], chat_template=OLD)


def assert_every_copy_is_changed(source):
    assert plain_processor(source).chat_template == plain(source).chat_template == CHANGED
    assert storage.read_templates(source).disagreements == []


def test_a_processor_loads_its_own_copy(hub, folder):
    hub.add(REPO, folder)
    for source in (folder, REPO):
        with pytest.warns(UserWarning, match=r"We use (chat_template\.j|processor_config)"):
            assert load(source).chat_template == WITH_IMAGES


def test_a_processor_with_no_template_loads_its_tokenizers(tmp_path):
    assert load(make_checkpoint(tmp_path, SETTINGS, chat_template=WITH_IMAGES)).chat_template == WITH_IMAGES


@pytest.mark.parametrize("whole", [False, True])
def test_a_save_leaves_no_stale_copy(folder, tmp_path, whole):
    processor = load(folder)
    (tmp_path / "new.jinja").write_text(CHANGED)
    storage.load_chat_template(processor, tmp_path / "new.jinja")
    assert processor.chat_template == processor.tokenizer.chat_template == CHANGED
    if whole:
        processor.save_pretrained(folder)
        storage.after_processor_save(processor, folder)
    else:
        storage.save_chat_template(processor, folder)
    assert_every_copy_is_changed(folder)


@pytest.mark.parametrize("way", ["template", "push_to_hub", "save_pretrained"])
def test_a_push_leaves_no_stale_copy(hub, folder, way):
    hub.add(REPO, folder)
    processor = load(REPO)
    processor.chat_template = CHANGED
    if way == "template":
        storage.push_chat_template(processor, REPO)
    elif way == "push_to_hub":
        processor.push_to_hub(REPO)
    else:
        processor.save_pretrained(str(folder), push_to_hub=True, repo_id=REPO)
    assert_every_copy_is_changed(REPO)


def test_a_push_gives_a_processor_the_file_that_it_reads(hub, tmp_path):
    hub.add(REPO, make_checkpoint(tmp_path / "model", SETTINGS, chat_template=CHANGED))
    storage.push_chat_template(load(REPO), REPO)
    assert_every_copy_is_changed(REPO)
