"""Prose about reasoning stays whole, and a learned reply keeps its reasoning."""

import pytest

from chat_templating import ChatTemplate
from chat_templating.errors import DroppedInputError
from tests.chats import AGAIN, ASK, CALL, RESULT, TOKENS, assistant, parts, render, user
from tests.support import built, corpus_template, corpus_templates, needs_corpus
from tests.template.sources import THINKING, TURNS
from tests.template.test_fitting import ALTERNATING, ONE_THING_A_TURN

PROSE = "Qwen wraps its reasoning in <think> and </think> tags. Gemma has <|channel> and <channel|>. Remove them."
NEVER_WRITES = TURNS % "{{ m.content.split('</think>')[-1] }}" + "{{ '<think>\n' if add_generation_prompt }}"
REASONED = [
    ASK,
    assistant("Bowline.", reasoning_content="First."),
    AGAIN,
    assistant("Hitch.", reasoning_content="Next."),
]


def learned(source, messages, train_on="assistant", **options):
    renderer = ChatTemplate(source).renderer(**TOKENS | options)
    rendering = renderer.trace(messages)
    return [rendering.text[start:end] for start, end in renderer.learned(rendering, train_on)]


@needs_corpus
@pytest.mark.parametrize("name", corpus_templates())
def test_prose_about_reasoning_stays_whole(name):
    template = ChatTemplate(corpus_template(name))
    for chat in (
        [ASK, assistant(PROSE), AGAIN],
        [ASK, assistant(PROSE)],
        [ASK, assistant(parts("So: ", PROSE)), AGAIN],
    ):
        text = template.render(chat, allow_dropped=True, **TOKENS)
        assert PROSE in text.replace("\u2060", "")
        assert template.trace(chat, allow_dropped=True, **TOKENS).text == text


@pytest.mark.parametrize(
    ("reply", "kept"),
    [
        ("<think>R</think>A", "A"),
        ("R</think>A", "A"),
        (" <think>R <think></think>Use </think> to close.", "Use </think> to close."),
        ("Open with <think>.", "Open with <think>."),
        ("A <think>B</think> C", "A <think>B</think> C"),
    ],
)
def test_only_a_replys_own_block_is_reasoning(reply, kept):
    assert f"<assistant>{kept}</end>" in render(THINKING, [ASK, assistant(reply), AGAIN])


@pytest.mark.parametrize("first", [REASONED[1], assistant("<think>First.</think>Bowline.")])
def test_a_learned_reply_never_loses_its_reasoning_unnoticed(first):
    chat = [ASK, first, *REASONED[2:]]
    with pytest.raises(DroppedInputError, match=r"reasoning.*messages\[1\].*keep_history=True"):
        learned(THINKING, chat)
    last = ["<think>Next.</think>Hitch.</end>"]
    assert learned(THINKING, chat, "last") == learned(THINKING, [ASK, first | {"weight": 0}, *chat[2:]]) == last
    assert learned(THINKING, chat, allow_dropped=True) == ["Bowline.</end>", *last]
    assert learned(THINKING, chat, keep_history=True) == ["<think>First.</think>Bowline.</end>", *last]


@pytest.mark.parametrize(
    "body",
    [
        "{{ m.content.split('</think>')[-1] if loop.revindex > 2 else m.content }}",
        "{{ '<think>' ~ m.content.split('<think>')[-1] if '</think>' in m.content else m.content }}",
        "{% set end = '</think>' %}{{ m.content.split(end)[-1] }}",
    ],
)
@pytest.mark.parametrize(
    "content", ["It has <think> and </think> tags.", parts("It has <think> and ", "</think> tags.")]
)
def test_prose_stays_whole_however_the_template_cuts(body, content):
    assert "It has <think> and </think> tags." in render(TURNS % body, [ASK, assistant(content), AGAIN, assistant("A")])


def test_a_greeting_keeps_its_reasoning_too():
    chat = [assistant("Hello.", reasoning_content="Greet."), *REASONED[2:]]
    assert learned(THINKING, chat, keep_history=True)[0] == "<think>Greet.</think>Hello.</end>"


def test_reasoning_that_the_template_never_writes():
    assert render(NEVER_WRITES, REASONED[:2], keep_history=True).endswith(
        "<assistant><think>\nFirst.\n</think>\n\nBowline.</end>"
    )
    assert learned(NEVER_WRITES, [*REASONED[:3], assistant("Hitch.")], keep_history=True) == [
        "First.\n</think>\n\nBowline.</end>",
        "\n</think>\n\nHitch.</end>",
    ]
    with pytest.raises(DroppedInputError, match=r"messages\[1\].reasoning_content"):
        render(ALTERNATING, REASONED[:2], keep_history=True)


@needs_corpus
@pytest.mark.parametrize("name", ["qwen3", "qwen3_6", "gptoss", "glm4moe", "deepseek_r1_distill", "diffusion_gemma"])
def test_each_turn_stands_as_it_was_generated(name):
    source, options = corpus_template(name), {"keep_history": True, "enable_thinking": True}
    chat = [ASK, CALL | {"reasoning_content": "Look it up."}, RESULT, *REASONED[1:]]
    runs = learned(source, chat, **options)
    assert [[word in run for run in runs] for word in ("Look it up.", "First.", "Next.")] == [
        [True, False, False],
        [False, True, False],
        [False, False, True],
    ]
    whole = render(source, chat, **options)
    assert whole.startswith(render(source, chat[:5], add_generation_prompt=True, **options))


def test_weights_follow_the_text():
    joined = [
        ASK,
        assistant("Granny.", weight=0),
        assistant("Bowline."),
        AGAIN,
        assistant("Reef."),
        assistant("No.", weight=0),
    ]
    assert learned(ALTERNATING, joined) == ["Bowline.</end>", "Reef."]
    assert learned(ALTERNATING, [ASK, assistant("Granny."), assistant("Bowline.")], "last") == ["Bowline.</end>"]
    in_parts = [ASK, assistant([{"type": "text", "text": "Well, ", "weight": 0}, *parts("bowline.")])]
    assert learned(ALTERNATING, in_parts) == ["bowline.</end>"]
    [call] = learned(ONE_THING_A_TURN, [ASK, CALL | {"content": "Let me look."}])
    assert call.startswith("<call>")


def test_a_fraction_is_no_weight():
    with pytest.raises(ValueError, match=r"messages\[1\] has the weight 0.5"):
        built().apply_chat_template([user("Q"), assistant("A", weight=0.5)], return_labels=True)
