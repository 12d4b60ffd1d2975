"""A plain render, which trusts the proof, and a traced one must agree on whether input was dropped."""

import json
import random

import pytest

from chat_templating import ChatTemplate, ChatTemplateError
from chat_templating.engine import Program, frozen
from chat_templating.errors import DroppedInputError
from chat_templating.template.checks.proof import proves_written
from chat_templating.template.checks.scalars import unwritten_scalars

KEEPING = """
@|trim; @.strip(); @.lstrip('\\n'); @.rstrip(' \\n'); @|upper; @.lower(); @|title; @|capitalize; @|string; @|tojson
@|safe; @|e; @|indent(2); @|center(30); '<' + @; @ ~ '>'; '' + @; [@, 'x']|join(' '); [@]|string; same(@); @|default('')
@.replace('\\n', ' '); @|replace(' ', ''); ('x|' + @).split('|')[-1]; {'k': @}|tojson; '%s' % @; '{}'.format(@)
([@]|tojson)[1:-1]; ({'k': @}|tojson)[:-1]; @.split('</r>')|join; @|tojson(indent=1, ensure_ascii=true)
"""
LOSING = """
@.replace(@.split('\\n')[0], ''); @|replace(@[:3], 'x'); @.replace('ab', ''); @.replace('cd', '-'); @.replace('AB', '')
('a' + @).replace('ab', ''); @.strip('ab'); @.lstrip('AB<'); @.strip(@[:2]); @|trim('a'); @[:-1]; @[1:-1]; @[:4]
@.split('\\n')[0]; @.split('</r>')[-1]; @.replace(word, ''); @|truncate(6, true, '', 0); @|length; @|striptags
@.removeprefix('ab'); (@ if @|length > 3 else ''); (@|tojson)[1:-1]; @.replace('', '-'); @.replace('a', 'a')
@|first; @|wordcount
"""
OPERATIONS = [
    item.strip() for text in (KEEPING, KEEPING, LOSING) for item in text.strip().replace("\n", ";").split(";")
]
TEXTS = ["", " ", "a", "ab", "cabd", "bcd ab", " one\ntwo\n", "abab the rest is long", "<r>Why</r> So.", "[x]", 'é "ß"']
VALUES = [*TEXTS, 0, 1, 5, 1234, 0.0, 2.5, True, False, None, [], [1, "two"], {"deep": 0, "er": "text"}]
ARGUMENTS = [
    "{{ c.function.arguments|tojson }}",
    "{{ (c.function|tojson)[:-1] }}",
    "{{ c.function.arguments }}",
    *(
        "{% for k, v in c.function.arguments|dictsort %}" + body + ";{% endfor %}"
        for body in [
            *["{{ k }}={{ v }}", "{{ k ~ '=' ~ v|tojson }}", "{{ k }}={{ TEXT if v is string else v|string }}"] * 2,
            *[
                "{{ k }}=",
                "{{ k }}={{ v if v }}",
                "{{ k }}={{ v if v is string }}",
                "{{ v }}",
                "{{ k }}{{ loop.index }}",
            ],
            "{{ k }}={{ ('true' if v else 'false') if v is boolean else v }}",
        ]
    ),
]
TOOLS = [
    {"type": "function", "function": {"name": name, "description": "Helps.", "parameters": {"properties": {key: {}}}}}
    for name, key in [("look_up", "text"), ("abacus", "x")]
]
TOOL_BODIES = [
    *["{{ t|tojson }}", "{{ t.function|string }}", "{{ t|tojson if loop.first }}", "{{ t.function.description }}"],
    *["{{ TEXT }}({% for key in t.function.parameters.properties %}{{ key }}{% endfor %})"] * 3,
]


def generated_template(pick):
    def text(subject):
        for _ in range(pick([0, 1, 1, 2, 3])):
            subject = pick(OPERATIONS).replace("@", f"({subject})")
        return subject

    arguments = pick(ARGUMENTS).replace("TEXT", f"({text('v')})")
    tool = pick(TOOL_BODIES).replace("TEXT", text("t.function.name"))
    condition = pick(["true"] * 6 + ["m.role != 'tool'", "m.content", "not loop.first"])
    return (
        "{% macro same(text) %}{{ text }}{% endmacro %}{% set word = 'a' ~ 'b' %}"
        f"{{% set tools = tools or [] %}}{{% for t in tools %}}{tool}{{% endfor %}}"
        "{% for m in messages %}<{{ m.role }}>"
        f"{{% if {condition} %}}{{{{ {text('m.content')} }}}}{{% endif %}}"
        f"{{% for c in m.tool_calls or [] %}}{{{{ c.function.name }}}}({arguments}){{% endfor %}}</>{{% endfor %}}"
    )


def generated_chat(pick):
    messages = [{"role": "user", "content": pick(TEXTS)}]
    if pick([True, False]):
        arguments = {key: pick(VALUES) for key in ("x", "count", "text")[: pick([1, 2, 3])]}
        call = {"type": "function", "function": {"name": "look_up", "arguments": arguments}}
        echo = arguments.get("text") if isinstance(arguments.get("text"), str) else "found"
        messages += [{"role": "assistant", "content": "", "tool_calls": [call]}, {"role": "tool", "content": echo}]
    messages += [{"role": "assistant", "content": pick(TEXTS)}] * pick([0, 1])
    return pick([messages, json.loads(json.dumps(messages))])


def verdict(render, messages, tools):
    try:
        result = render(messages, tools)
    except ChatTemplateError as error:
        return type(error)
    return getattr(result, "text", result)


@pytest.mark.parametrize("first_seed", [0, 150])
def test_plain_and_traced_verdicts_agree(first_seed):
    verdicts = []
    for seed in range(first_seed, first_seed + 150):
        pick = random.Random(seed).choice
        template = ChatTemplate(generated_template(pick))
        for _ in range(12):
            messages, tools = generated_chat(pick), pick([[], TOOLS])
            verdicts.append(verdict(template.render, messages, tools))
            assert verdicts[-1] == verdict(template.trace, messages, tools), (template.source, messages)
    assert verdicts.count(DroppedInputError) > 200
    assert sum(isinstance(item, str) for item in verdicts) > 600


@pytest.mark.parametrize(
    ("expression", "text"),
    [
        ("m.content.replace(m.content.split('\\n')[0], '')", "The first line\nThe second line"),
        ("m.content|replace(m.content[:9], '...')", "The first line"),
        ("(m.content|upper).strip('TE')", "the first line"),
        ("('<a' + m.content).replace('aThe', '')", "The first line"),
    ],
)
def test_text_that_is_taken_out_is_missed(expression, text):
    template = ChatTemplate(f"{{% for m in messages %}}{{{{ {expression} }}}}{{% endfor %}}")
    with pytest.raises(DroppedInputError, match=r"messages\[0\]"):
        template.render([{"role": "user", "content": text}])


def left_out(value_source, arguments):
    program = Program(
        "{% for c in messages[0].tool_calls %}{% for k, v in c.function.arguments|items %}"
        f"{{{{ loop.index }}}}. {{{{ k }}}}={value_source};{{% endfor %}}{{% endfor %}}"
    )
    messages = [{"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": arguments}}]}]
    run = program.run({"messages": messages})
    found = unwritten_scalars(run, messages, lambda others: program.run({"messages": others}).text)
    return [scalar.keys[3:] for scalar in found], proves_written(run, [arguments], [])


@pytest.mark.parametrize("value", [0, 1, 7, 1234, 0.0, 2.5, True, False])
def test_numbers_and_booleans_that_are_left_out(value):
    arguments = {"amount": value, "unit": "kg"}
    assert left_out("{{ v if v is string }}", arguments) == ([("amount",)], False)
    assert left_out("{{ v if v }}", arguments) == (([], True) if value else ([("amount",)], False))
    for source in ("{{ v }}", "{{ v|tojson }}", "{{ '(' ~ v|string }}", "{{ [v]|tojson if v is number else v }}"):
        assert left_out(source, arguments) == ([], True)
    for source in ("{{ v|float if v is number else v }}", "{{ ('on' if v else 'off') if v is boolean else v }}"):
        assert left_out(source, arguments)[0] == []


@pytest.mark.parametrize("value", [0, 12, 2.5, False])
def test_a_render_names_the_number_that_is_left_out(value):
    template = ChatTemplate(
        "{% for m in messages %}<{{ m.role }}>{{ m.content }}{% for c in m.tool_calls or [] %}{{ c.function.name }}("
        "{% for k, v in c.function.arguments|items %}{{ k }}={{ v if v is string }},{% endfor %})"
        "{% endfor %}{% endfor %}"
    )
    call = {"type": "function", "function": {"name": "weigh", "arguments": {"amount": value, "unit": "kg"}}}
    messages = [{"role": "user", "content": "Weigh it."}, {"role": "assistant", "content": "", "tool_calls": [call]}]
    for way in (template.render, template.trace):
        with pytest.raises(DroppedInputError, match=rf"(?s)messages\[1\].tool_calls\[0\].*{json.dumps(value)}"):
            way(messages)


def test_a_number_inside_a_list_that_is_left_out():
    assert left_out("{{ v|select('string')|join }}", {"items": ["one", 2]}) == ([("items", 1)], False)


@pytest.mark.parametrize(
    "source",
    ["{{ (call|tojson)[:-1] }}", "{{ call.name }}{{ (call.arguments|tojson)[1:-1] }}", "{{ [call]|string|trim }}"],
)
def test_calls_that_need_no_traced_render(source):
    call = {"name": "look_up", "arguments": {"q": "a", "n": 1}}
    assert proves_written(Program(source).run({"call": call}), [call["name"], call["arguments"]], [])


def test_one_string_in_two_places_must_be_written_for_each():
    text = "the same object"
    arguments, tool = {"text": text}, frozen({"name": text}, False)
    run = Program("{{ arguments|tojson }}").run({"arguments": arguments})
    assert proves_written(run, [arguments], [])
    assert not proves_written(run, [arguments, text], [])
    assert not proves_written(Program("{{ text }}").run({"text": text}), [text], [tool])


@pytest.mark.parametrize(
    ("expression", "rewrote"),
    [
        *[("s.replace('?', '')", False), ("s.replace('a', 'a')", False), ("s|upper == 'A'", False), ("s|lower", False)],
        *[("word|upper", False), ("s|upper", True), ("s.replace('a', '')", True), ("s.replace(' ', '')", True)],
    ],
)
def test_rewriting_is_reported_only_where_it_could_make_a_marker(expression, rewrote):
    assert Program(f"{{{{ {expression} }}}}").run({"s": "<a b>", "word": "string"}).rewrote is rewrote
