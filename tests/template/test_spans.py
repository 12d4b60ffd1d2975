import pytest

from chat_templating import ChatTemplate
from tests.chats import TIDE, assistant, call, user


def bracketed(body, messages, **options):
    """The rendering, with each span in brackets after the index of its message."""
    source = f"{{% for m in messages %}}{body}{{% endfor %}}"
    rendering = ChatTemplate(source).trace(messages, allow_dropped=True, **options)
    text = rendering.text
    for span in reversed(rendering.spans):
        text = f"{text[: span.start]}{span.origin.message}[{text[span.start : span.end]}]{text[span.end :]}"
    return text


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("a{{ m.content }}a", "a0[ a,a ]a"),
        ("{{ ('a' + m.content | trim + ' ').strip() }}", "a0[a,a]"),
        ("{{ m.content.split(',') | reverse | join('a') }}", "0[a ]a0[ a]"),
        ("{{ ('aa' ~ m.content)[1:4] }}", "a0[ a]"),
        ("{{ m.content.replace(',', 'a') }}", "0[ a]a0[a ]"),
        ("{% set b %}a{{ m.content }}{% endset %}{{ b | upper }}", "A0[ A,A ]"),
        ("{% macro f(x) %}a{{ x }}{% endmacro %}{{ f(m.content) + 'a' }}", "a0[ a,a ]a"),
        ("{{ 'a{}a'.format(m.content) }}{{ 'a%sa' % m.content }}", "a0[ a,a ]aa0[ a,a ]a"),
        ("{{ {'a': m.content} | tojson }}", '{"a": "0[ a,a ]"}'),
        ("{{ '<' + m.content | tojson | safe }}", '&lt;"0[ a,a ]"'),
        ("{{ (m.content | safe).split(',') | join('a') }}", "0[ a]a0[a ]"),
        ("{{ ['a', m.content] }}", "['a', '0[ a,a ]']"),
    ],
)
def test_spans_follow_text_through_operations(body, expected):
    assert bracketed(body, [user(" a,a ")]) == expected


def test_equal_and_empty_texts_keep_their_own_spans():
    assert bracketed("a{{ m.content }}", [user("a"), assistant("a"), user("")]) == "a0[a]a1[a]a2[]"


def test_escaped_text_is_one_span():
    assert bracketed("{{ [m.content, 1] | tojson }}", [user('"\n", 1]')]) == '["0[\\"\\n\\", 1]]", 1]'


def test_origins_name_their_place():
    source = "{{ tools[0].function.name }}{{ messages[0].tool_calls[0].function.arguments.port }}"
    rendering = ChatTemplate(source).trace([assistant("", tool_calls=[call("Cork")])], [TIDE], allow_dropped=True)
    paths = [span.origin.path for span in rendering.spans]
    assert paths == ["tools[0].function.name", "messages[0].tool_calls[0].function.arguments.port"]
