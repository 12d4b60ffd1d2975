"""`check`, contracts and `inspect` on a processor."""

import json

import pytest

from chat_templating import Contract
from chat_templating.analysis import check, inspect
from chat_templating.contract import assert_contract
from tests.multimodal.processors import (
    TEMPLATE,
    TENSORS,
    every_processor,
    image,
    medium,
    ours,
    picture,
    plain_tiny,
    reply,
    tiny,
    user,
)


def errors(source):
    return [finding.rule for finding in check(source).findings if finding.severity == "error"]


@every_processor
def test_inspect_shows_the_real_ids_with_each_medium_as_one_block(name):
    chat = [user(medium(name), "What is it?"), reply("A cat."), user("And this?", medium(name, 1)), reply("A dog.")]
    expected = ours(name).apply_chat_template(chat, return_assistant_tokens_mask=True, **TENSORS)
    shown = inspect(ours(name), chat)
    assert [token.id for token in shown.tokens] == expected["input_ids"][0].tolist()
    assert [token.learned for token in shown.tokens] == expected["assistant_masks"][0].bool().tolist()
    sources = dict.fromkeys(token.source for token in shown.tokens if token.medium)
    assert list(sources) == ["messages[0].content[0]", "messages[2].content[1]"]
    for view in (shown.table(), shown.runs(), shown.to_html()):
        assert view.count(f"[{medium(name)['type']}: ") == 2
    assert len(shown.table().splitlines()) < 110


@every_processor
def test_a_real_processor_has_no_fault_with_media_and_keeps_its_contract(name):
    assert not [
        finding for finding in check(ours(name)).findings if "media" in finding.rule or finding.rule == "missing-bos"
    ]
    contract = Contract.from_tokenizer(ours(name))
    assert medium(name)["type"] in contract.terms.media and contract.compare(ours(name)).ok


@pytest.mark.parametrize(
    ("written", "rules"),
    [
        ("<image>", []),
        ("", ["dropped-media"]),
        ("<img>", ["media-placeholder"]),
        ("<image><image>", ["media-placeholder"]),
    ],
)
def test_check_finds_a_template_that_does_not_fit_its_processor(written, rules, tmp_path):
    processor = plain_tiny(TEMPLATE.replace("<image>", written))
    tiny(processor.chat_template).save_pretrained(tmp_path)
    assert errors(processor) == errors(tmp_path) == rules


def test_a_contract_notices_other_pixels_and_other_token_counts():
    contract, processor = Contract.from_tokenizer(tiny()), tiny()
    processor.image_processor.image_std = [0.5, 0.5, 0.5]
    assert "media.image.arrays.pixel_values" in str(contract.compare(processor))
    processor = tiny()
    processor.patch_size = 4
    assert "media.image.ids" in str(contract.compare(processor))
    assert not contract.compare(tiny().tokenizer).ok


def test_the_commands_load_a_folders_processor(run_cli, tmp_path):
    tiny().save_pretrained(model := tmp_path / "model")
    contract = tmp_path / "contract.yaml"
    assert run_cli("contract", model, "-o", contract)[0] == 0
    assert Contract.load(contract).terms.media["image"].arrays["pixel_values"].shape == [1, 3, 16, 16]
    assert run_cli("verify", contract)[0] == 0
    assert_contract(contract)
    config = model / "processor_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"patch_size": 4}))
    assert run_cli("verify", contract)[0] == 1

    picture().save(file := tmp_path / "picture.png")
    (chat := tmp_path / "chat.json").write_text(json.dumps([user(image(str(file)), "Hi")]))
    assert "[image: 16 tokens]" in run_cli("inspect", model, chat)[1]
