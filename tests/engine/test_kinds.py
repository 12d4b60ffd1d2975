"""A program that is told the kinds of its variables equals one that checks them, and both equal jinja2."""

import random

import pytest
from transformers.utils.chat_template_utils import _compile_jinja_template

from chat_templating import ChatTemplateError
from chat_templating.engine import ListOf, Program, Record

CALL = Record({"function": Record({"name": str})})
DECLARED = {"ms": ListOf(Record({"role": str, "content": str}, {"calls": ListOf(CALL)}))}
DATA = {
    "ms": [
        {"role": "user", "content": " a,b\n"},
        {"role": "assistant", "content": "", "calls": [{"function": {"name": "tide", "arguments": {"n": 1}}}]},
        {"role": "tool", "content": "high", "name": 7},
    ],
    "n": 1,
    "xs": ["p", 2],
}
LISTS = ["ms", "ms", "ms[1:]", "ms[::-1]", "ms[:-1]", "ms[9:]", "m.calls", "x", "y", "xs", "range(-1, 4)", "ms|list"]
ITEMS = ["m", "m", "x", "y", "ms[0]", "ms[-1]", "ms[n]", "ms[9]", "ms[x]", "ms[m]", "ms[m - 1]", "ms[9:][0]", "x[0]"]
ITEMS += ["ms[1].calls[0]", "ms[0].calls[0]", "ms[1].calls[0].function", "(m if n else x)", "(ms[0] if x else ms[1])"]
KEYS = [".role", ".content", "['content']", ".name", ".function", ".calls", ".get('role')", ".get('no', 1)", ".items"]
USES = ["@", "@ + '!'", "'<' + @ + y", "@|trim", "@.strip()", "@.split(',')[0]", "@.startswith('u')", "@ is string"]
USES += ["@ is defined", "@ is none", "@ is mapping", "@|length", "@ ~ x", "@.replace('a', 'b')", "@ + @", "@|safe"]
BLOCKS = [
    *["{% for m in LIST %}@{% endfor %}", "{% for x in LIST %}@{{ loop.first }}{% else %}@{% endfor %}"] * 2,
    *["{% if VALUE %}@{% endif %}", "{% if x is string %}@{% elif y is string %}@{% else %}@{% endif %}"] * 2,
    *["{% for m in LIST if VALUE %}@{% endfor %}", "{% with x = VALUE %}@{% endwith %}", "{% set y %}@{% endset %}"],
    *["{% macro f(x=0) %}@{% endmacro %}@{{ f() }}", "{% for m in LIST recursive %}@{% endfor %}"],
    *["{% if true %}@{% else %}@{% endif %}", "{% for x, y in [(1, ms)] %}@{% endfor %}"],
]
STATEMENTS = [
    *["{{ VALUE }}"] * 8,
    *["{% set x = VALUE %}", "{% set y = VALUE %}", "{% set m = ITEM %}", "{% set x = LIST %}"] * 2,
    *["{% set ms = LIST %}", "{% set x, y = 'ab' %}", "{% macro range(a, b) %}ab{% endmacro %}"],
]


def generated(pick, depth):
    body = ""
    for _ in range(pick([1, 2])):
        first, *rest = pick(BLOCKS if depth and pick([True, True, False]) else STATEMENTS).split("@")
        body += first + "".join(generated(pick, depth - 1) + part for part in rest)
    while "VALUE" in body:
        subject = pick(["x", "y", "m.content", pick(ITEMS) + pick(KEYS)])
        body = body.replace("VALUE", pick(USES).replace("@", subject), 1)
    while "LIST" in body or "ITEM" in body:
        body = body.replace("LIST", pick(LISTS), 1).replace("ITEM", pick(ITEMS), 1)
    return body


def outcome(source, declared):
    try:
        return Program(source, declared).run(DATA).text
    except ChatTemplateError as error:
        return type(error), str(error)


@pytest.mark.parametrize("first_seed", range(0, 1500, 500))
def test_declared_kinds_change_neither_text_nor_errors(first_seed):
    rendered = 0
    for seed in range(first_seed, first_seed + 500):
        source = "{% set m = ms[0] %}{% set x = m.role %}{% set y = '' %}" + generated(random.Random(seed).choice, 2)
        result = outcome(source, DECLARED)
        if " at 0x" in result:
            continue
        assert result == outcome(source, None), source
        if isinstance(result, str):
            assert result == _compile_jinja_template(source).render(**DATA), source
            rendered += 1
    assert rendered > 150


def test_an_error_names_its_own_line_where_outputs_are_joined():
    with pytest.raises(ChatTemplateError, match="line 2"):
        Program("{{ 'a' -}}\n{{ missing.key -}}\n{{ 'b' }}").run({})
