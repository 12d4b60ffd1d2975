import pytest

from chat_templating import ChatTemplateError, Contract
from chat_templating.contract import ContractMismatchError, detect
from chat_templating.formats import FORMAT_NAMES, get_format
from tests.contract.samples import GPT2, one_thread, tiny_model, tokenizer, with_template
from tests.support import model, wrapped

__all__ = ["one_thread"]

pytestmark = pytest.mark.usefixtures("one_thread")


def failures(tok, weights):
    with pytest.raises(ContractMismatchError) as raised:
        Contract.from_tokenizer(tok).verify(tok, model=weights)
    return [difference.key for difference in raised.value.report.differences]


def test_a_chat_model_passes_with_its_own_template():
    report = Contract.from_tokenizer(wrapped()).verify(wrapped(), model=model())
    assert "Paris" in report.notes[1]


@pytest.mark.parametrize("name", ["vicuna", "zephyr"])
def test_it_fails_with_another_format(name):
    assert "generation.header" in failures(with_template(get_format(name).source), model())


def test_a_base_model_neither_expects_the_header_nor_answers():
    keys = failures(with_template(get_format("chatml").source, GPT2), model(GPT2))
    assert {"generation.header", "generation.answer"} <= set(keys)


def test_a_model_that_lacks_the_tokens_fails_without_a_crash(tmp_path):
    assert failures(tokenizer(tmp_path), tiny_model(257)) == ["generation.vocabulary"]


def test_a_model_that_never_stops_fails_and_is_given_back_in_training(tmp_path):
    weights = tiny_model(259).train()
    assert "generation.stop" in failures(tokenizer(tmp_path), weights)
    assert all(module.training for module in weights.modules())


def test_what_is_no_model_is_refused():
    with pytest.raises(ChatTemplateError, match="causal language model"):
        Contract.from_tokenizer(wrapped()).verify(wrapped(), model="a name")


def test_the_weights_show_which_format_a_chat_model_knows():
    tok = with_template(None)
    detection = detect(tok, model())
    assert [candidate.format for candidate in detection.ranking if candidate.fits] == ["chatml"]
    assert len(detection.ranking) == len(FORMAT_NAMES)
    assert detection.command == "chat-templating push HuggingFaceTB/SmolLM2-135M-Instruct chatml --pr"
    assert tok.chat_template is None


def test_no_format_fits_a_base_model():
    detection = detect(with_template(None, GPT2), model(GPT2))
    assert (detection.best, detection.command) == (None, None)
    assert "none fits" in str(detection)


def test_the_weights_overrule_a_vocabulary_that_has_the_tokens(tmp_path):
    tok = tokenizer(tmp_path, None, get_format("chatml").control_tokens, eos_token="</s>", bos_token="</s>")
    assert detect(tok).best == "chatml"
    assert detect(tok, tiny_model(259)).best is None
