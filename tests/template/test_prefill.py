import pytest

from chat_templating import ChatTemplateError
from tests.chats import ASK, assistant, parts, render, system
from tests.template.sources import PARTS_ONLY, PLAIN, THINKING, TRIMMING, TURNS

ASKED = "<user>Name a knot.</end><assistant>"


@pytest.mark.parametrize("source", [PLAIN, TRIMMING, PARTS_ONLY])
@pytest.mark.parametrize("text", ["", " ", " a\n", "</b>", "Name a knot.", "§"])
def test_verbatim(source, text):
    assert render(source, [ASK, assistant(text)], continue_final_message=True) == ASKED + text


def test_the_last_of_several_parts():
    assert render(PARTS_ONLY, [ASK, assistant(parts("a", "b "))], continue_final_message=True) == ASKED + "ab "


@pytest.mark.parametrize(
    ("message", "field", "ending"),
    [
        (assistant("", reasoning_content="So "), "reasoning_content", "<think>So "),
        (assistant("", thinking=""), "thinking", "<think>"),
        (assistant("", reasoning="<think>So"), "reasoning", "<think>So"),
        (assistant("Bow", reasoning_content="So"), True, "<think>So</think>Bow"),
        (assistant("<think>So"), True, "<think>So"),
        (assistant("<think>So</think> Bow"), True, "<think>So</think> Bow"),
    ],
)
def test_reasoning(message, field, ending):
    assert render(THINKING, [ASK, message], continue_final_message=field) == ASKED + ending


def test_a_system_message_that_rides_on_the_last_user_turn_is_kept():
    source = (
        "{% for m in messages if m.role != 'system' %}{% if m.role == 'user' %}"
        "[{{ messages[0].content if loop.last and messages[0].role == 'system' }}|{{ m.content }}]"
        "{% else %}{{ m.content }}.{% endif %}{% endfor %}"
    )
    assert render(source, [system("S"), ASK, assistant("Bow")], continue_final_message=True) == "[S|Name a knot.]Bow"


@pytest.mark.parametrize(
    ("message", "options", "words"),
    [
        (assistant("a"), {"continue_final_message": True, "add_generation_prompt": True}, "exclude each other"),
        (assistant("a"), {"continue_final_message": "draft"}, r"messages\[1\].draft has no text"),
        (
            assistant("", reasoning="R"),
            {"continue_final_message": "reasoning"},
            r"does not write messages\[1\].reasoning",
        ),
    ],
)
def test_errors(message, options, words):
    with pytest.raises(ChatTemplateError, match=words):
        render(PLAIN, [ASK, message], **options)


def test_a_block_is_looked_for_only_within_the_reply():
    source = TURNS % "{{ m.content }}{{ '</note>' if m.role == 'user' and m.note }}"
    prompt = render(source, [ASK | {"note": True}, assistant("</note>A")], continue_final_message=True)
    assert prompt.endswith("</note></end><assistant></note>A")


def test_a_prefill_that_opens_reasoning_replaces_a_lone_closing_marker():
    source = (
        TURNS % "{{ '</think>' if m.role == 'assistant' }}{{ m.content }}" + "{{ '<think>' if add_generation_prompt }}"
    )
    assert render(source, [ASK, assistant("<think>Let me")], continue_final_message=True) == ASKED + "<think>Let me"
