"""Contracts and audits on real templates and tokenizers."""

import contextlib
import datetime
import random
import re
from types import SimpleNamespace

import jinja2
import pytest

from chat_templating import ChatTemplateError, Contract
from chat_templating.contract import check, inspect
from tests.contract.samples import with_template
from tests.support import (
    CORPUS,
    CORPUS_TOKENIZERS,
    bench_rows,
    corpus_template,
    corpus_templates,
    needs_corpus,
    reference,
    wrapped,
)

pytestmark = needs_corpus

MUTATIONS = 4
EDITS = [
    (r"\\n|\n", ""),
    (r"(?<=>)(?=['\"\\\n{])", " "),
    (r"(?<=\{\{)-|-(?=\}\})", ""),
    (r"(?<=['\"])(?=[<\[#])", "x"),
    (r"==", "!="),
    (r"(?<=\bif )", "not "),
    (r"eos_token|bos_token", "''"),
    (r"user|assistant|system", "other"),
]


def mutate(source, rng):
    pattern, replacement = rng.choice([edit for edit in EDITS if re.search(edit[0], source)])
    place = rng.choice(list(re.finditer(pattern, source)))
    return source[: place.start()] + replacement + source[place.end() :]


def oracle_ids(source, entry, in_parts):
    """What transformers gives for a recorded conversation. None where it fails."""
    parts = [message | {"content": [{"type": "text", "text": message["content"]}]} for message in entry.messages]
    for tools, documents in ((entry.tools, None), (entry.tools or [], [])):
        with contextlib.suppress(jinja2.TemplateError, TypeError, ValueError):
            return reference().apply_chat_template(
                parts if in_parts else entry.messages,
                tools,
                documents,
                source,
                entry.add_generation_prompt,
            )["input_ids"]
    return None


@pytest.mark.parametrize("name", corpus_templates())
def test_a_contract_holds_and_catches_each_mutation_that_changes_its_tokens(name, tmp_path, monkeypatch):
    clock = SimpleNamespace(now=lambda: datetime.datetime(2025, 1, 15, 12))
    monkeypatch.setattr("transformers.utils.chat_template_utils.datetime", clock)
    source, rng = corpus_template(name), random.Random(name)
    Contract.from_tokenizer(with_template(source)).save(tmp_path / "contract.yaml")
    contract = Contract.load(tmp_path / "contract.yaml")
    assert contract.terms.chat_template_text == source
    assert contract.verify(with_template(source)).notes == []

    recorded = contract.terms.conversations
    in_parts = oracle_ids(source, recorded[0], False) != recorded[0].ids
    confirmed = [entry for entry in recorded if oracle_ids(source, entry, in_parts) == entry.ids]
    assert confirmed
    caught = 0
    while caught < MUTATIONS:
        mutant = mutate(source, rng)
        if any(oracle_ids(mutant, entry, in_parts) != entry.ids for entry in confirmed):
            assert not contract.compare(with_template(mutant)).ok, mutant
            caught += 1


@pytest.mark.parametrize("folder", ["templates", "templates_marked"])
def test_only_templates_that_leak_indentation_have_errors(folder):
    audits = {name: check(CORPUS / folder / f"{name}.jinja") for name in corpus_templates(folder)}
    errors = {name: {f.rule for f in audit.findings if f.severity == "error"} for name, audit in audits.items()}
    leaky = dict.fromkeys(["alpaca", "falcon_instruct"], frozenset({"leaked-indentation", "generation-prompt"}))
    assert {name: rules for name, rules in errors.items() if rules} == (leaky if folder == "templates" else {})


@pytest.mark.parametrize("name", CORPUS_TOKENIZERS)
def test_real_tokenizers_are_sound_and_hold_their_own_contract(name):
    assert check(wrapped(name)).ok
    assert Contract.from_tokenizer(wrapped(name)).verify(reference(name)).notes == []


def test_a_config_without_a_vocabulary_is_audited_by_its_text():
    audit = check(CORPUS / "configs" / "named_list_ASSEMBLED")
    assert audit.ok and audit.skipped
    with pytest.raises(ChatTemplateError, match="no chat template"):
        check(CORPUS / "configs" / "llama2_base")


@pytest.mark.parametrize("name", CORPUS_TOKENIZERS)
def test_inspect_shows_the_ids_and_mask_of_apply_chat_template(name):
    tok = wrapped(name)
    for row in bench_rows("zh", 3) + bench_rows("chat", 3):
        messages = [message for message in row["messages"] if message["role"] != "system"]
        tokens = inspect(tok, messages, add_generation_prompt=False).tokens
        expected = tok.apply_chat_template(messages, return_assistant_tokens_mask=True)
        assert [token.id for token in tokens] == expected["input_ids"]
        assert [token.learned for token in tokens] == expected["assistant_masks"]
        assert {token.message for token in tokens} == {None, *range(len(messages))}
        assert {token.role for token in tokens if token.learned} <= {None, "assistant"}
