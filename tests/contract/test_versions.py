"""Each format version is read under its own rule."""

import pytest

from chat_templating import Contract
from chat_templating.formats import get_format
from tests.contract.samples import MARKERS, SOUND, VERSION_1_OWN_CHATS, VERSION_2, WAITING, tokenizer
from tests.support import wrapped

TOKENS = (*MARKERS, "<|wait|>", "<|also|>")
GENERATION = {"generation_config.json": {"eos_token_id": [258, 260]}}


def keys(report):
    return [difference.key for difference in report.differences]


def test_version_2_is_written_and_its_fixture_holds():
    stored = Contract.load(VERSION_2)
    assert stored.verify(wrapped()).ok
    now = Contract.from_tokenizer(wrapped()).terms
    assert now.format_version == 2
    assert now.model_copy(update={"libraries": stored.terms.libraries}) == stored.terms


def test_version_2_holds_the_stops_of_every_branch_and_of_the_checkpoint(tmp_path):
    contract = Contract.from_tokenizer(tokenizer(tmp_path / "old", WAITING, TOKENS, GENERATION))
    assert contract.terms.stop_token_ids == [258, 259, 260]
    assert keys(contract.compare(tokenizer(tmp_path / "new", WAITING, TOKENS))) == ["stop_token_ids"]


def test_version_1_holds_with_the_stops_and_the_chats_that_it_recorded(tmp_path):
    contract = Contract.load(VERSION_1_OWN_CHATS)
    assert (contract.terms.format_version, contract.terms.stop_token_ids) == (1, [258])
    assert contract.verify(tokenizer(tmp_path, WAITING, TOKENS, GENERATION)).ok


def test_version_2_does_not_get_version_1s_rule(tmp_path):
    contract = Contract.load(VERSION_1_OWN_CHATS)
    contract.terms.format_version = 2
    assert "stop_token_ids" in keys(contract.compare(tokenizer(tmp_path, WAITING, TOKENS, GENERATION)))


@pytest.mark.parametrize(
    "source",
    [
        WAITING.replace("m.content | tojson", "m.content"),
        WAITING.replace("call.function.name", "call.function.name ~ ' '"),
        WAITING.replace("tools | tojson", "tools | tojson(indent=1)"),
        WAITING.replace("<|wait|>", "<|also|>"),
        SOUND,
        get_format("chatml").source,
    ],
)
def test_version_1_still_fails_for_a_changed_template(source, tmp_path):
    assert source != WAITING
    assert not Contract.load(VERSION_1_OWN_CHATS).compare(tokenizer(tmp_path, source, TOKENS)).ok


def test_version_1_still_fails_for_another_eos_or_an_edited_text(tmp_path):
    contract = Contract.load(VERSION_1_OWN_CHATS)
    assert "stop_token_ids" in keys(contract.compare(tokenizer(tmp_path / "eos", WAITING, TOKENS, eos_token="</s>")))
    contract.terms.conversations[-1].text += " "
    assert keys(contract.compare(tokenizer(tmp_path / "same", WAITING, TOKENS))) == ["conversations"]
