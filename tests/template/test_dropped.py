import pytest
from hypothesis import given
from hypothesis import strategies as st

from chat_templating import ChatTemplate
from chat_templating.errors import DroppedInputError
from tests.chats import ASK, DOCUMENT, TIDE, assistant, call, parts, render, result, system, user
from tests.template.sources import KNOWN_ROLES_ONLY, PLAIN, THINKING, TRIMMING, TURNS

FIRST_CALL_ONLY = TURNS % "{{ m.content }}{% if m.tool_calls %}{{ m.tool_calls[0].function | tojson }}{% endif %}"
NAMES_ONLY = TURNS % "{{ m.content }}{% for c in m.tool_calls or [] %}{{ c.function.name }}{% endfor %}"
ONE_IMAGE = TURNS % (
    "{{ '<image>' if m.content | selectattr('type', 'eq', 'image') | list }}"
    "{{ m.content | map(attribute='text') | join }}"
)
TITLES = PLAIN + "{% for d in documents or [] %}{{ d.title }}{% endfor %}"
SAME_CALL = call("Cork")


@pytest.mark.parametrize(
    ("source", "chat", "path"),
    [
        *(
            (KNOWN_ROLES_ONLY, {"messages": [user(text), system(text)]}, "messages[1].content")
            for text in ("", "Q", " ")
        ),
        (KNOWN_ROLES_ONLY, {"messages": [system(ASK["content"]), ASK]}, "messages[0].content"),
        (KNOWN_ROLES_ONLY, {"messages": [ASK, result(5)]}, "messages[1].content"),
        (FIRST_CALL_ONLY, {"messages": [ASK, assistant("", tool_calls=[SAME_CALL] * 2)]}, "messages[1].tool_calls[1]"),
        (NAMES_ONLY, {"messages": [ASK, assistant("", tool_calls=[SAME_CALL])]}, "messages[1].tool_calls[0]"),
        (TURNS % "{{ m.content[:5] }}", {"messages": [ASK]}, "'a knot.'"),
        (TURNS % "{{ m.content.split('\n')[0] }}", {"messages": [assistant("one\ntwo"), ASK]}, "'two'"),
        (TURNS % "{{ m.content | truncate(9, true, '', 0) }}", {"messages": [ASK]}, "messages[0].content"),
        (PLAIN, {"messages": [ASK, assistant("A", reasoning_content="R")]}, "messages[1].reasoning_content"),
        (THINKING, {"messages": [ASK, assistant("<think>R</think>A")]}, "messages[1].content"),
        (THINKING, {"messages": [user("What is </think> for?")]}, "messages[0].content"),
        (THINKING, {"messages": [ASK, assistant("A", reasoning_content="R", thinking="Other")]}, "'Other'"),
        (ONE_IMAGE, {"messages": [user([{"type": "image"}, {"type": "image"}, *parts("a")])]}, "messages[0].content["),
        (TITLES, {"messages": [ASK], "documents": [{"title": "A long title", "text": ["one", "two"]}]}, "documents[0]"),
        (TITLES, {"messages": [ASK], "documents": [{"title": "A long title", "content": "One."}]}, "documents[0]"),
        (PLAIN, {"messages": [ASK], "documents": [{"text": 5}]}, "documents[0]"),
        (PLAIN, {"messages": [user("tide_table")], "tools": [TIDE]}, "tools[0]"),
        (PLAIN + "{{ (tools or [1])[0] }}", {"messages": [ASK], "tools": [TIDE, TIDE]}, "tools[1]"),
        (PLAIN, {"messages": [user(DOCUMENT["text"])], "documents": [DOCUMENT]}, "documents[0]"),
    ],
)
def test_what_is_left_out_is_named(source, chat, path):
    with pytest.raises(DroppedInputError, match="allow_dropped") as error:
        render(source, **chat, rearrange=False)
    assert path in str(error.value)
    assert render(source, **chat, allow_dropped=True)


@pytest.mark.parametrize(
    ("source", "messages"),
    [
        (TRIMMING, [user(" \n"), assistant(" a "), user("")]),
        (TURNS % "{% if m.content %}{{ m.content | upper }}{% endif %}", [system(""), user("straße")]),
        (TURNS % "{{ m.content.replace('/fast', '') }}", [system("/fast"), user("a /fast b")]),
        (TURNS % "{{ m.content | indent(2) | tojson }}", [user('a\n"b"')]),
        (TURNS % "{{ m.content.split() | join(' ') }}", [user("a  b\nc")]),
        (TURNS % "{% for c in m.content %}{{ c }}{% endfor %}", [user("abc")]),
        ("{{ messages | tojson }}", [ASK, assistant("", tool_calls=[SAME_CALL]), result(parts("x"))]),
        ("{{ messages | map(attribute='content') | join('\n') }}", [ASK, ASK, user("")]),
        (THINKING, [ASK, assistant("<think>R</think>A", reasoning_content="R"), ASK]),
        (THINKING, [ASK, assistant("<think>R</think>"), ASK]),
        ("{% set end = '</r>' %}" + TURNS % "{{ m.content.split(sep=end)[-1] }}", [ASK, assistant("<r>R</r>A"), ASK]),
        (TURNS % "{{ m.content.split('## Final answer')[-1] }}", [ASK, assistant("R ## Final answer A"), ASK]),
        (TURNS % "{{ '<r>' + m.content[3:] if '<r>' in m.content else m.content }}", [ASK, assistant("<r>R</r>A")]),
    ],
)
def test_no_false_alarm(source, messages):
    assert render(source, messages) == render(source, messages, allow_dropped=True)


TEXTS = st.sampled_from(["", " ", "a", "Q:", "user", " a ", "the same long text", " the same long text\n"])


@given(st.lists(st.tuples(st.sampled_from(["system", "user", "assistant"]), TEXTS), min_size=1, max_size=5))
def test_the_quick_proof_and_the_spans_both_see_every_drop(turns):
    messages = [{"role": role, "content": text} for role, text in turns]
    for source in (KNOWN_ROLES_ONLY, KNOWN_ROLES_ONLY.replace("m.content", "('>' + m.content.strip()) | trim")):
        template = ChatTemplate(source)
        for way in (template.render, template.trace):
            if any(role == "system" for role, _ in turns):
                with pytest.raises(DroppedInputError):
                    way(messages, rearrange=False)
            else:
                assert way(messages, rearrange=False)


def test_a_document_with_keys_of_its_own_needs_only_one_written():
    document = {"title": "Knots", "url": "https://example.org/a/long/address"}
    assert render(TITLES, [ASK], documents=[document]).endswith("Knots")
