"""What `{% generation %}` blocks mark is the same from a plain run as from a traced one."""

from random import Random

import pytest

from chat_templating import ChatTemplate
from chat_templating.template.tracing import TracingRunner
from tests.chats import AGAIN, ASK, FINAL, REPLY, RESULT, assistant, call, result, user
from tests.template.sources import TURNS

BLOCK = "{% generation %}{{ m.content }}{% endgeneration %}"
MARKED_CALLS = TURNS % (
    "{% if m.role == 'assistant' %}{% generation %}"
    "{% if m.tool_calls %}<call>{{ m.tool_calls[0].function | tojson }}</call>{% else %}{{ m.content }}{% endif %}"
    "{% endgeneration %}{% elif m.role == 'tool' %}{{ m.content | tojson }}{% else %}{{ m.content }}{% endif %}"
)
CORK = '<call>{"name": "tide_table", "arguments": {"port": "Cork"}}</call>'
SLIGO = CORK.replace("Cork", "Sligo")
AROUND = [
    *["{% generation %}@{% endgeneration %}"] * 4,
    "[@]",
    "{% if loop.index > 2 %}@{% else %}@{% endif %}",
    "{% for _ in range(2) %}@{% endfor %}",
    "{% for _ in [1] recursive %}@{% endfor %}",
    "{% with other = 1 %}@{% endwith %}",
    "{% set kept %}@{% endset %}({{ kept }})",
    "{% set unused %}@{% endset %}{{ m.content }}",
    "{% filter trim %} @ {% endfilter %}",
    "{% macro say() %}@{% endmacro %}{{ '(' + say() }}",
    "{% macro wrap() %}({{ caller() }}){% endmacro %}{% call wrap() %}@{% endcall %}",
    "{% generation %}{% endgeneration %}@",
]


def writing_replies(body):
    return TURNS % ("{% if m.role == 'assistant' %}" + body + "{% else %}{{ m.content }}{% endif %}")


def learned(source, messages, train_on="assistant"):
    """The learned texts, which are those of a traced run both before and after the template is specialized."""
    template = ChatTemplate(source)
    renderer = template.renderer()
    rendering = renderer.trace(renderer.read(messages))
    text, ranges = rendering.text, renderer.learned(rendering, train_on)
    assert renderer.text_and_learned(messages, train_on) == (text, ranges), source
    template.specialize()
    assert renderer.text_and_learned(messages, train_on) == (text, ranges), source
    return [text[start:end] for start, end in ranges]


@pytest.mark.parametrize(
    "body",
    [
        BLOCK,
        "{% macro say(m) %}" + BLOCK + "{% endmacro %}{{ say(m) }}",
        "{% macro say(m) %}" + BLOCK + "{% endmacro %}{{ '(' + say(m) + ')' }}",
        "{% macro wrap() %}({{ caller() }}){% endmacro %}{% call wrap() %}" + BLOCK + "{% endcall %}",
        "{% set kept %}" + BLOCK + "{% endset %}({{ kept }})",
        "{% set unused %}{% generation %}Draft.{% endgeneration %}{% endset %}(" + BLOCK + ")",
        "{% filter trim %}  " + BLOCK + "  {% endfilter %}",
        "{% generation %}" + BLOCK + "{% endgeneration %}",
        "{% generation %}{% set kept %}{{ m.content }}{% endset %}{{ kept }}{% endgeneration %}",
        "{% generation %}{{ '' }}{% endgeneration %}" + BLOCK,
    ],
    ids=["plain", "macro", "macro in a sum", "call", "set", "unused set", "filter", "nested", "set within", "empty"],
)
def test_a_block_marks_its_text_wherever_it_stands(body):
    assert learned(writing_replies(body), [ASK, REPLY, AGAIN, FINAL]) == ["Bowline.", "Clove hitch."]


def generated(random, depth):
    if not depth:
        return random.choice(["{{ m.content }}", "{{ m.content | trim }}!"])
    first, *rest = random.choice(AROUND).split("@")
    return first + "".join(generated(random, depth - 1) + part for part in rest)


def test_generated_blocks_mark_what_tracing_finds():
    for seed in range(60):
        body = generated(random := Random(seed), random.randint(1, 3)) + BLOCK
        assert learned(writing_replies(body), [ASK, assistant(" Bowline.\n"), AGAIN, FINAL])[-1] == "Clove hitch."


def test_blocks_that_stay_in_place_need_no_tracing(monkeypatch):
    renderer = ChatTemplate(writing_replies(BLOCK)).renderer()
    monkeypatch.delattr(TracingRunner, "trace")
    text, [(start, end)] = renderer.text_and_learned([ASK, REPLY], "assistant")
    assert text[start:end] == "Bowline."


@pytest.mark.parametrize(("train_on", "expected"), [("assistant", [CORK, SLIGO]), ("last", [SLIGO])])
def test_text_split_from_a_call_is_not_learned_although_it_is_marked(train_on, expected):
    first = assistant("Let me look.", tool_calls=[call("Cork")])
    second = assistant("And further north.", tool_calls=[call("Sligo")])
    assert learned(MARKED_CALLS, [ASK, first, RESULT, second], train_on) == expected


def test_nor_where_no_header_shows_its_turn():
    messages = [ASK, assistant("Let me look.", tool_calls=[call("Cork")]), RESULT, REPLY]
    source = MARKED_CALLS.replace("<{{ m.role }}>", "").replace("<assistant>", "")
    assert learned(source, messages) == [CORK, "Bowline."]


def test_nor_is_it_learned_with_everything_else():
    messages = [ASK, assistant("Let me look.", tool_calls=[call("Cork")]), RESULT, REPLY]
    assert "<assistant>Let me look.</end>" in ChatTemplate(MARKED_CALLS).render(messages)
    texts = "".join(learned(MARKED_CALLS, messages, "all"))
    assert "Let me look." not in texts
    assert all(text in texts for text in (ASK["content"], CORK, RESULT["content"], REPLY["content"]))


@pytest.mark.parametrize("content", ['{"high": "At 06:40"}', "[]", 'At "06:40"\n'])
def test_blocks_after_a_quoted_result_keep_their_place(content):
    messages = [ASK, assistant("", tool_calls=[call("Cork")]), result(content), REPLY, user("Thanks.")]
    assert learned(MARKED_CALLS, messages) == [CORK, "Bowline."]


@pytest.mark.parametrize("filters", ["lower | trim", "replace('\\r', '') | trim", "tojson | tojson"])
def test_a_reply_s_own_quotes_are_not_taken_for_those_of_json(filters):
    renderer = ChatTemplate("{% for m in messages %}{{ m.content | " + filters + " }}\n{% endfor %}").renderer()
    messages = [user("a question for you"), assistant('"A quoted answer"')]
    traced = renderer.learned(renderer.trace(messages), "assistant")
    assert renderer.text_and_learned(messages, "assistant")[1] == traced
