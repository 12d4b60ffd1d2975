import pytest

from chat_templating import ChatTemplate, ChatTemplateError
from chat_templating.analysis import check
from chat_templating.formats import FORMAT_NAMES
from tests.contract.samples import CUE, MARKERS, SOUND, TURN, checkpoint, tokenizer, with_template
from tests.storage.checkpoints import write, write_gguf
from tests.support import SMOL


def faults(audit):
    return [(finding.severity, finding.rule) for finding in audit.findings if finding.severity != "note"]


def looping(body, end=CUE):
    return "{% for m in messages %}" + body + "{% endfor %}" + end


def cued(text):
    return looping(TURN, "{% if add_generation_prompt %}{{ '" + text + "' }}{% endif %}")


@pytest.mark.parametrize("source", [*FORMAT_NAMES, SMOL])
def test_sound_templates_have_no_error(source):
    assert check(source).ok


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (SOUND, []),
        (SOUND.replace("in messages", "in messages if m.role != 'system'"), []),
        (SOUND.replace("in messages", "in messages if m.role != 'assistant'"), [("error", "dropped-input")]),
        (SOUND.replace("in messages", "in messages[-2:]"), [("error", "dropped-input")]),
        ("{{ tools | tojson }}" + SOUND, [("warning", "dropped-input")]),
        (SOUND + "{{ 1 + messages[0].role }}", [("error", "render-error")]),
        ("{{ bos_token }}{{ bos_token }}" + SOUND, [("error", "doubled-bos")]),
        (looping(TURN, ""), [("error", "generation-prompt")]),
        (looping(TURN, "{{ '<|turn|>assistant\\n' }}"), [("error", "generation-prompt")]),
        (cued("<|turn|>model\\n"), [("error", "generation-prompt")]),
        (cued("<|turn|>assistant \\n"), [("error", "generation-prompt")]),
        (cued("\\n<|turn|>assistant\\n"), [("error", "generation-prompt")]),
        (cued("<|turn|>assistant\\n\\n"), [("error", "generation-prompt")]),
        (cued("<|turn|>assistant\\n<|done|>"), [("error", "generation-prompt")]),
        (cued("<|turn|>assistant"), [("warning", "generation-prompt")]),
        (cued("<|turn|>assistant\\n<think>\\n"), [("warning", "generation-prompt")]),
        ("{{ messages | length }}" + SOUND, [("warning", "rewritten-history")]),
        (
            SOUND.replace("m.content", "(m.get('reasoning_content', '') if loop.last else '') + m.content"),
            [("warning", "rewritten-history")],
        ),
        (
            looping("\n    " + TURN, CUE.replace("{{", "\n    {{")),
            [("error", "leaked-indentation")],
        ),
        (
            looping("\n\t<|turn|>{{ m.role }}\n{{ m.content }}<|done|>\n", CUE.replace("'<", "'\\t<")),
            [("error", "leaked-indentation")],
        ),
        ("Rules:\n  - be kind\n" + looping("\n    " + TURN.replace("{{", "{{-")), []),
        (SOUND.replace("<|done|>", "").replace("<|turn|>", ""), [("warning", "end-of-turn")]),
    ],
)
def test_faults_in_the_text(source, expected, tmp_path):
    assert faults(check(write(tmp_path / "template.jinja", source))) == expected


def test_a_finding_has_an_example_that_shows_it(tmp_path):
    source = SOUND.replace("in messages", "in messages if m.role != 'assistant'")
    finding = check(write(tmp_path / "template.jinja", source)).findings[0]
    assert [message["role"] for message in finding.example.arguments["messages"]] == ["user", "assistant"]
    assert finding.example.text == ChatTemplate(source).render_raw(**finding.example.arguments)
    assert "never sees it" in finding.cost and "raise_exception" in finding.fix


@pytest.mark.parametrize(
    ("body", "notes"),
    [
        ("{% if m.role != 'system' %}" + TURN + "{% endif %}", {"rearranged-input"}),
        ("{% if m.role == 'system' %}{{ raise_exception('No.') }}{% endif %}" + TURN, set()),
    ],
)
def test_what_rearranging_solves_is_listed_and_is_no_fault(body, notes, tmp_path):
    audit = check(write(tmp_path / "template.jinja", looping(body)))
    assert {finding.rule for finding in audit.findings} == {"unsupported-input", *notes}
    assert faults(audit) == []
    phrase = audit.to_dict()["rearrangements"]["default"][0]
    assert "system message" in phrase and f"\n  - {phrase}\n" in str(audit)


def test_a_template_that_takes_any_order_needs_no_rearranging(tmp_path):
    assert check(write(tmp_path / "template.jinja", SOUND)).rearrangements == {}


def test_bos_against_what_the_tokenizer_adds(tmp_path):
    tok = tokenizer(tmp_path, bos_token="</s>")
    assert faults(check(tok)) == []
    tok.add_bos_token = True
    assert faults(check(tok)) == [("warning", "missing-bos")]
    tok.chat_template = "{{ bos_token }}" + SOUND
    assert ("note", "doubled-bos") in [(finding.severity, finding.rule) for finding in check(tok).findings]
    tok.chat_template = "{{ bos_token }}</s>" + SOUND
    assert faults(check(tok)) == [("error", "doubled-bos")]


@pytest.mark.parametrize(("tokens", "severity"), [(MARKERS[1:], "warning"), (MARKERS[:1], "error")])
def test_a_split_marker_is_an_error_if_it_ends_the_turn(tokens, severity, tmp_path):
    eos = "<|done|>" if "<|done|>" in tokens else "</s>"
    assert faults(check(checkpoint(tmp_path, tokens=tokens, eos_token=eos))) == [(severity, "split-marker")]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"generation_config.json": {"eos_token_id": 256}}, [("error", "end-of-turn")]),
        ({"generation_config.json": {"do_sample": True}}, [("error", "end-of-turn")]),
        ({"generation_config.json": {"eos_token_id": [256, 258]}}, []),
        ({"config.json": {"model_type": "gpt2", "eos_token_id": 256}}, [("error", "end-of-turn")]),
        ({}, [("warning", "end-of-turn")]),
    ],
)
def test_generation_must_stop_on_the_end_of_turn(files, expected, tmp_path):
    audit = check(checkpoint(tmp_path, files=files, eos_token="</s>"))
    assert faults(audit) == expected
    assert not expected or "Add 258 to eos_token_id" in audit.findings[0].fix


def test_a_prompt_that_ends_inside_a_token():
    source = "{% for m in messages %}{{ m.role }}: {{ m.content }}<|im_end|>{% endfor %}"
    audit = check(with_template(source + "{% if add_generation_prompt %}assistant: {% endif %}"))
    assert faults(audit) == [("warning", "generation-prompt")]
    assert faults(check(with_template(source + "{% if add_generation_prompt %}assistant:{% endif %}"))) == []


def test_copies_that_disagree(tmp_path, recwarn):
    audit = check(checkpoint(tmp_path, files={"chat_template.jinja": "Hello. " + SOUND}))
    assert faults(audit) == [("error", "copies-disagree")]
    assert not recwarn.list


def test_each_named_template_is_audited(tmp_path):
    named = [{"name": "default", "template": SOUND}, {"name": "rag", "template": looping(TURN, "")}]
    errors = [finding for finding in check(checkpoint(tmp_path, named)).findings if finding.severity == "error"]
    assert [(finding.template, finding.rule) for finding in errors] == [("rag", "generation-prompt")]


def test_a_template_on_another_models_tokenizer(tmp_path):
    assert faults(check("chatml", tokenizer=checkpoint(tmp_path, None))) == [("error", "split-marker")]


def test_a_gguf_file_is_audited_with_its_own_special_tokens(tmp_path):
    write_gguf(tmp_path / "model.gguf", "<s>{{ bos_token }}" + SOUND)
    assert faults(check(tmp_path / "model.gguf")) == [("error", "doubled-bos")]


@pytest.mark.parametrize(
    ("source", "complaint"),
    [("{% for m in messages %}", "line 1"), ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "limit|deep")],
)
def test_a_template_that_cannot_run_is_unusable_input(source, complaint, tmp_path):
    with pytest.raises(ChatTemplateError, match=complaint):
        check(write(tmp_path / "template.jinja", source))


def test_a_marker_that_a_reply_goes_on_after_is_not_advised_as_a_stop(tmp_path):
    calls = "{% for call in m.tool_calls or [] %}<|turn|>call\n{{ call.function | tojson }}<|done|>\n{% endfor %}"
    tok = tokenizer(tmp_path, looping(TURN + calls), eos_token="</s>")
    assert tok.convert_tokens_to_ids("<|done|>") not in tok.stop_token_ids
    assert not any("eos_token_id" in (finding.fix or "") for finding in check(tok).findings)
