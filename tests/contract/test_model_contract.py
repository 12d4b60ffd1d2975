import datetime
import pickle
import re
import subprocess
import sys

import pytest
from tokenizers import normalizers

from chat_templating import ChatTemplateError, Contract
from chat_templating.analysis.template_comparison import REWORDED as REWORDED_NOTE
from chat_templating.contract import ContractMismatchError, assert_contract
from chat_templating.formats import get_format
from tests.contract.samples import MARKERS, REWORDED, SOUND, TYPED, VERSION_1, checkpoint, tokenizer, with_template
from tests.support import SMOL, reference, wrapped


@pytest.fixture
def contract(tmp_path):
    return Contract.from_tokenizer(tokenizer(tmp_path / "original"))


def differences(contract, tok):
    with pytest.raises(ContractMismatchError) as raised:
        contract.verify(tok)
    return raised.value.report.differences


def test_it_records_what_transformers_gives():
    terms = Contract.from_tokenizer(wrapped()).terms
    assert re.fullmatch("[0-9a-f]{40}", terms.tokenizer_revision)
    assert terms.chat_template_text == reference().chat_template
    assert (terms.control_tokens, terms.stop_token_ids) == ({"<|im_start|>": 1, "<|im_end|>": 2}, [2])
    assert len(terms.conversations) == 4
    for entry in terms.conversations:
        given = reference().apply_chat_template(entry.messages, add_generation_prompt=entry.add_generation_prompt)
        assert entry.ids == given["input_ids"]


def test_a_plain_transformers_tokenizer_gives_the_same_contract():
    assert Contract.from_tokenizer(reference()) == Contract.from_tokenizer(wrapped())


@pytest.mark.parametrize(
    ("name", "system", "user", "assistant", "has_effect"),
    [
        ("zephyr", "<|system|>\n{content}</s>\n", "<|user|>\n{content}</s>\n", "<|assistant|>\n{content}</s>\n", True),
        ("llama2", "<<SYS>>\n{content}\n<</SYS>>\n\n", "<s>[INST] {content} [/INST]", " {content} </s>", False),
    ],
)
def test_role_patterns(name, system, user, assistant, has_effect, tmp_path):
    terms = Contract.from_tokenizer(
        tokenizer(tmp_path, get_format(name).source, bos_token="<s>", eos_token="</s>")
    ).terms
    assert dict(terms.roles) == {"system": system, "user": user, "assistant": assistant}
    assert terms.generation_prompt_has_effect is has_effect


def test_a_role_that_the_template_refuses_is_null(tmp_path):
    source = "{% if messages[0].role == 'system' %}{{ raise_exception('No') }}{% endif %}" + SOUND
    terms = Contract.from_tokenizer(tokenizer(tmp_path, source)).terms
    assert terms.roles.system is None
    assert [entry.name for entry in terms.conversations] == ["two turns", "two turns, as a prompt"]


def test_a_folders_revision_is_a_hash_of_its_tokenizer_files(contract, tmp_path):
    def revision(name, **options):
        return Contract.from_tokenizer(tokenizer(tmp_path / name, **options)).terms.tokenizer_revision

    assert re.fullmatch("sha256:[0-9a-f]{64}", contract.terms.tokenizer_revision)
    assert revision("same", files={"README.md": "Hello"}) == contract.terms.tokenizer_revision
    assert revision("other", template=REWORDED) != contract.terms.tokenizer_revision


def test_the_date_is_pinned(tmp_path):
    tok = tokenizer(tmp_path, "{{ strftime_now('%Y-%m-%d') }}" + SOUND)
    contract = Contract.from_tokenizer(tok)
    assert contract.terms.conversations[0].text.startswith("2025-01-15<|turn|>")
    contract.terms.date = datetime.date(2030, 1, 1)
    assert not contract.compare(tok).ok


def test_one_changed_space_is_shown_in_context(contract, tmp_path):
    [difference] = differences(contract, tokenizer(tmp_path / "new", SOUND.replace("m.content", "m.content + ' '")))
    assert difference.position == len("_user\nWhat is the capital of France?")
    assert difference.expected == "ance?⟦<|done|> #258⟧↵<|turn|>ass"
    assert difference.found == "ance?⟦␣ #220⟧<|done|>↵<|turn|>as"
    assert difference.cause == "The template writes other whitespace."
    assert len(difference.conversations) == 4


def test_another_eos_fails_even_if_no_template_writes_it(contract, tmp_path):
    found = differences(contract, tokenizer(tmp_path / "new", eos_token="</s>"))
    assert [difference.key for difference in found] == ["special_tokens.eos", "stop_token_ids"]


def test_another_eos_is_named_as_the_cause(tmp_path):
    source = SOUND.replace("'<|done|>\\n'", "eos_token")
    contract = Contract.from_tokenizer(tokenizer(tmp_path / "old", source))
    found = differences(contract, tokenizer(tmp_path / "new", source, eos_token="</s>"))
    assert found[0].cause == "Another EOS token: </s> instead of <|done|>."


def test_a_marker_that_became_a_token_fails_and_the_reverse(tmp_path):
    before, after = (tokenizer(tmp_path / name, tokens=["<|done|>"]) for name in ("before", "after"))
    after.add_tokens(["<|turn|>"])
    assert differences(Contract.from_tokenizer(before), after)[0].cause.endswith("became a single token: <|turn|>.")
    assert "no longer a single token: <|turn|>" in differences(Contract.from_tokenizer(after), before)[0].cause


def test_a_marker_that_no_fixed_conversation_holds_counts_too(tmp_path):
    tok = tokenizer(tmp_path, SOUND + "{% if thinking %}<think>{% endif %}")
    contract = Contract.from_tokenizer(tok)
    tok.add_tokens(["<think>"])
    [difference] = differences(contract, tok)
    assert (difference.expected, difference.found) == ("<think> = plain text", "<think> = 259")


def test_an_unused_new_token_changes_nothing(contract, tmp_path):
    assert contract.verify(tokenizer(tmp_path / "new", tokens=[*MARKERS, "<pad>"])).ok


def test_moved_ids_and_another_normalizer_are_told_apart(contract, tmp_path):
    assert "other ids for" in differences(contract, tokenizer(tmp_path / "moved", tokens=MARKERS[::-1]))[0].cause
    tok = tokenizer(tmp_path / "normalized")
    tok.backend_tokenizer.normalizer = normalizers.NFD()
    assert "split differently" in differences(contract, tok)[0].cause


def test_a_reworded_template_passes_with_a_note(contract, tmp_path):
    assert REWORDED_NOTE in contract.verify(tokenizer(tmp_path / "new", REWORDED)).notes
    assert contract.verify(tokenizer(tmp_path / "same")).notes == []


@pytest.mark.parametrize(
    ("source", "conversation"),
    [
        (SOUND.replace("m.content", "m.content | trim"), "text with spaces around it"),
        (SOUND.replace("in messages", "in messages[-8:]"), "six turns"),
        (SOUND.replace("m.content", "m.get('reasoning_content', '') + m.content"), "reasoning"),
        (
            SOUND + "{% if enable_thinking is false %}No.{% endif %}",
            "one turn, as a prompt, with enable_thinking=False",
        ),
    ],
)
def test_a_change_beyond_the_fixed_conversations_is_no_rewording(source, conversation, contract, tmp_path):
    report = contract.compare(tokenizer(tmp_path / "new", source))
    assert report.differences[0].conversations[0] == conversation
    assert REWORDED_NOTE not in report.notes


def test_a_change_that_adapting_hides_is_found(tmp_path):
    calls = "{% for m in messages %}{% for c in m.tool_calls %}{{ c.function.name + ARGS }}{% endfor %}{% endfor %}"
    old, new = (
        SOUND + "{{ tools | tojson }}" + calls.replace("ARGS", f"c.function.arguments{f}") for f in ("|tojson", "")
    )
    [difference] = differences(
        Contract.from_tokenizer(tokenizer(tmp_path / "old", old)), tokenizer(tmp_path / "new", new)
    )
    assert difference.key == "chat_template_text, in a renderer that does not adapt messages"


def test_named_templates_are_recorded_and_verified(tmp_path):
    def named(folder, **templates):
        listed = [{"name": name, "template": source} for name, source in {"default": SOUND, **templates}.items()]
        return tokenizer(tmp_path / folder, listed)

    with_tools = "{{ tools | tojson }}" + SOUND
    contract = Contract.from_tokenizer(named("old", tool_use=with_tools, rag="Read." + SOUND))
    assert contract.terms.named_templates == {"tool_use": with_tools, "rag": "Read." + SOUND}
    assert "get_weather" in contract.terms.conversations[4].text
    assert differences(contract, named("changed", tool_use=with_tools, rag=SOUND))[0].key == "named_templates.rag"
    assert differences(contract, named("removed", tool_use=with_tools))[0].key == "named_templates"


@pytest.mark.parametrize(("source", "cause"), [(None, "has no chat template"), ("{% if %}", "line 1")])
def test_a_lost_or_broken_template_is_a_difference(source, cause, contract, tmp_path):
    [difference] = differences(contract, tokenizer(tmp_path / "new", source))
    assert cause in difference.cause


def test_recording_needs_a_tokenizer_with_a_working_template(tmp_path):
    with pytest.raises(ChatTemplateError, match="has no chat template"):
        Contract.from_tokenizer(tokenizer(tmp_path / "none", None))
    with pytest.raises(ChatTemplateError, match="renders no plain conversation"):
        Contract.from_tokenizer(tokenizer(tmp_path / "mute", "{{ eos_token }}"))
    with pytest.raises(ChatTemplateError, match="not a str"):
        Contract.from_tokenizer(SMOL)


def test_a_typed_contract_is_verified_as_far_as_it_goes():
    notes = Contract.load(TYPED).verify(wrapped()).notes
    assert notes[0] == REWORDED_NOTE
    assert "no token ids" in notes[-1]
    spaced = with_template(wrapped().chat_template.replace("message['content']", "' ' + message['content']"))
    assert differences(Contract.load(TYPED), spaced)[0].cause == "The template writes other whitespace."


@pytest.mark.parametrize(
    ("old", "new", "key"),
    [
        ("assistant: <|im_start|>assistant", "assistant: <|im_start|>user", "roles.assistant"),
        ("user\\n{{ content }}", "user\\n {{ content }}", "roles.user"),
        ('"<|im_start|>system\\n{content}<|im_end|>"', "null", "roles.system"),
        ("eos: <|im_end|>", "eos: </s>", "special_tokens.eos"),
        ("on_inference: true", "on_inference: false", "add_generation_prompt_on_inference"),
        ("on_training: false", "on_training: true", "add_generation_prompt_on_training"),
    ],
)
def test_each_typed_key_is_checked(old, new, key, tmp_path):
    (tmp_path / "typed.yaml").write_text(TYPED.read_text().replace(old, new))
    assert [difference.key for difference in differences(Contract.load(tmp_path / "typed.yaml"), wrapped())] == [key]


def test_a_typed_template_that_does_not_compile_names_its_key(tmp_path):
    (tmp_path / "typed.yaml").write_text(TYPED.read_text().replace("endfor", "end"))
    with pytest.raises(ChatTemplateError, match=r"model_contract\.chat_template_text"):
        Contract.load(tmp_path / "typed.yaml").verify(wrapped())


def test_the_error_lists_each_difference_and_pickles(contract, tmp_path):
    with pytest.raises(ChatTemplateError, match=r"(?s)special_tokens\.eos.*stop_token_ids") as raised:
        contract.verify(tokenizer(tmp_path / "new", eos_token="</s>"))
    assert pickle.loads(pickle.dumps(raised.value)).report == raised.value.report


def test_the_pytest_helper(tmp_path):
    assert_contract(VERSION_1)
    with pytest.raises(AssertionError, match=r"(?s)version_1\.yaml does not hold.*token 0"):
        assert_contract(VERSION_1, checkpoint(tmp_path))


@pytest.mark.parametrize("source", [SOUND.replace("\\n", "\r\n"), "\ufeff" + SOUND])
def test_the_template_is_recorded_exactly_as_the_tokenizer_runs_it(tmp_path, source):
    tok = tokenizer(tmp_path / "model")
    tok.chat_template = source
    Contract.from_tokenizer(tok).save(tmp_path / "contract.yaml")
    contract = Contract.load(tmp_path / "contract.yaml")
    first = contract.terms.conversations[0]
    assert contract.terms.chat_template_text == source
    assert first.ids == tok.apply_chat_template(first.messages)["input_ids"]
    assert contract.verify(tok).notes == []


def test_a_typed_file_may_state_its_version(tmp_path):
    typed = TYPED.read_text(encoding="utf-8").replace("model_contract:\n", "model_contract:\n  format_version: 1\n")
    (tmp_path / "contract.yaml").write_text(typed, encoding="utf-8")
    assert Contract.load(tmp_path / "contract.yaml").terms.format_version == 1


def test_a_template_that_loses_its_system_message_fails_though_rearranging_would_hide_it(contract, tmp_path):
    found = differences(
        contract, tokenizer(tmp_path / "new", SOUND.replace("in messages", "in messages if m.role != 'system'"))
    )
    assert found[0].cause == "Only one of the two templates accepts this conversation."


def test_each_documented_name_imports_without_transformers_or_torch():
    script = "import sys; from chat_templating.contract import *; print({'transformers', 'torch'} & sys.modules.keys())"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"
