"""The engine against jinja2's sandbox as transformers sets it up, on generated and hand-picked templates."""

import random

import pytest

from chat_templating import ChatTemplateError
from chat_templating.engine import Program
from tests.engine.oracle import DATA, assert_same_as_jinja

NAMES = [*DATA, "a", "b", "item", "missing"]
ATOMS = ["'a'", "''", "' <b> '", "','", "0", "1", "2", "-1", "1.5", "true", "false", "none", "'role'", "ns.v"]
ATOMS += ["d.role", "d['items']", "d.deep.k", "d.nope", "ms[0].content", "ms[-1]['content']", "xs[1:]", "s[::-1]"]
FILTERS = "trim length string tojson upper lower list first last safe escape title capitalize int abs reverse|list"
FILTERS += " default('d') default('d',true) join join('-') replace('a','<>') tojson(indent=2) indent(2) sort"
FILTERS += " items|list dictsort unique|list map('upper')|list map(attribute='role')|join select|list center(9) sum"
FILTERS += " selectattr('role','eq','user')|list batch(2)|list tojson(sort_keys=true) truncate(5,true,'') wordcount"
METHODS = "strip() lstrip('a') rstrip() split(',') split() startswith('a') replace('a','b') get('role') items()|list"
METHODS += " upper() get('x',1) join(xs) format(s) partition('b') splitlines() rsplit('a',1) count('a') zfill(4)"
TESTS = "defined undefined none string mapping iterable sequence number true false boolean odd in(xs) eq(1) callable"
OPERATORS = ["+", "+", "+", "~", "~", "-", "*", "%", "//", "==", "!=", "<", "in", "not in", "and", "or"]
LOOP = "index index0 first last length revindex revindex0 previtem nextitem depth cycle(1,2) changed(item)"


class Generator:
    def __init__(self, seed):
        self.pick = random.Random(seed).choice

    def expression(self, depth, looping):
        if not depth:
            return self.pick(NAMES + ATOMS + [f"loop.{name}" for name in LOOP.split() if looping])
        pick = self.pick

        def sub():
            return self.expression(pick(range(depth)), looping)

        return pick(
            [
                lambda: f"({sub()} {pick(OPERATORS)} {sub()})",
                lambda: f"({sub()} {pick(OPERATORS)} {sub()})",
                lambda: f"(s + {sub()}|string + '<' + '>' + e)",
                lambda: f"({sub()}|{pick(FILTERS.split())})",
                lambda: f"({sub()}|{pick(FILTERS.split())})",
                lambda: f"(({pick(['s', 'd', sub()])}).{pick(METHODS.split())})",
                lambda: f"({sub()} is {pick(TESTS.split())})",
                lambda: f"({sub()} if {sub()}{pick(['', ' else ' + sub()])})",
                lambda: pick([f"(not {sub()})", f"[{sub()}, {sub()}]", f"{{'role': {sub()} }}", f"({sub()})[{sub()}]"]),
                lambda: pick([f"m({sub()})", f"m(b={sub()})", f"m(1, 2, {sub()}, c=3)"]),
            ]
        )()

    def body(self, depth, looping=False, may_break=False):
        return "".join(self.statement(depth, looping, may_break) for _ in range(self.pick([1, 2, 3])))

    def statement(self, depth, looping, may_break):
        pick = self.pick

        def value():
            return self.expression(pick([0, 1, 2]), looping)

        def tag(text):
            return f"{pick(['', '  '])}{{%{pick(['', '-', '+'])} {text} {pick(['', '-'])}%}}{pick(['', chr(10)])}"

        def inner(**changes):
            return self.body(depth - 1, **{"looping": looping, "may_break": may_break} | changes)

        simple = [
            lambda: pick(["text ", "\n", "{# note #}", "{% raw %}{{ x }}{% endraw %}"]),
            lambda: f"{{{{ {value()} }}}}",
            lambda: f"{{{{ {pick(['a', 'b', 'item', 'ns.v'])} }}}}",
            lambda: tag(f"set {pick(['a', 'b', 's', 'ns.v'])} = {value()}"),
            lambda: tag(f"if {value()}") + tag(pick(["break", "continue"])) + tag("endif") if may_break else "",
        ]
        blocks = [
            lambda: tag(f"if {value()}") + inner() + tag(f"elif {value()}") + inner() + tag("endif"),
            lambda: tag(f"if {value()}") + inner() + tag("else") + inner() + tag("endif"),
            lambda: (
                tag(f"for item in {pick(['xs', 'ms', 'd', 'missing', 'range(2)'])}{pick(['', '', ' if ' + value()])}")
                + inner(looping=True, may_break=True)
                + pick(["", tag("else") + inner()])
                + tag("endfor")
            ),
            lambda: tag(f"set {pick(['a', 'b | trim'])}") + inner() + tag("endset"),
            lambda: tag(f"with a = {value()}") + inner() + tag("endwith"),
            lambda: tag("filter upper") + inner() + tag("endfilter"),
            lambda: tag("generation") + inner(may_break=False) + tag("endgeneration"),
            lambda: tag("call(b) wrap()") + inner(may_break=False) + tag("endcall"),
        ]
        return pick(simple + blocks * bool(depth))()

    def template(self):
        return (
            "{% set ns = namespace(v='') %}{% macro wrap() %}[{{ caller(n) }}]{% endmacro %}"
            "{% macro m(a, b=s) %}{{ a }}{{ b }}{{ varargs }}{{ kwargs }}{% endmacro %}" + self.body(3)
        )


@pytest.mark.parametrize("first_seed", range(0, 1500, 250))
def test_generated_templates(first_seed):
    rendered = [assert_same_as_jinja(Generator(seed).template()) for seed in range(first_seed, first_seed + 250)]
    assert sum(rendered) > 100


@pytest.mark.parametrize(
    "source",
    [
        "{{ d['items'] }} {{ d.items()|list|length }} {{ d.items is callable }} {{ d['keys']()|list }}",
        "{{ '<' + s|safe + '>' }} {{ '<' ~ s|safe }} {{ (s|safe).replace('A', '&') }} {{ ('<{}'|safe).format('<') }}",
        "{% if false %}{{ s|no_such_filter }}{{ s is no_such_test }}{% endif %}fine",
        "{% set a = 1 %}{% for x in xs %}{{ a }}{% set a = a + 1 %}{{ a }}{% endfor %}{{ a }}",
        "{% generation %}{% set a = 1 %}{% endgeneration %}{{ a is defined }}",
        "{% for x in [[1, [2]], 3] recursive %}{{ loop.depth }}{{ loop(x) if x is iterable else x }}{% endfor %}",
        "{% for a, (b, c) in [(1, (2, 3))] %}{{ a }}{{ b }}{{ c }}{% endfor %}{% set a, b = 4, 5 %}{{ b }}",
        "{% set ns = namespace(n=0) %}{% for x in xs if ns.n < 2 %}{% set ns.n = ns.n + 1 %}{{ x }}{% endfor %}",
        "{% for x in xs %}{% set outer = loop %}{% for y in xs %}{{ outer.index }}{{ loop.index }}"
        "{% endfor %}{% endfor %}",
        "{% macro f(n) %}{{ n }}{% if n %}{{ f(n - 1) }}{% endif %}{% endmacro %}"
        "{{ f(9) }} {{ f.name }} {{ f.arguments }}",
        "{% macro f(a, b=a) %}{{ a }}{{ b }}{% endmacro %}{{ f(*[1]) }}{{ f(**{'a': 2, 'b': 3}) }}{{ f() }}",
        "{% set a = 1 %}{% for x in xs %}{% block one %}{{ a }}{{ x }}{% endblock %}{% endfor %}",
        "{% for x in xs %}{% block one scoped %}{{ x }}{{ loop.index }}{% endblock %}{% endfor %}",
        "{% macro f() %}<{% endmacro %}"
        "{% autoescape true %}<{{ s }}{{ s|safe ~ s }}{{ f() }}{% endautoescape %}{{ s }}",
        "{% autoescape n > 1 %}{{ [s, s|safe]|join('<') }}{% set a %}<{% endset %}{{ a }}{% endautoescape %}",
        "{% set j = joiner('|') %}{% set c = cycler(1, 2) %}{% for x in xs %}{{ j() }}{{ c.next() }}{% endfor %}",
        "{{ dict(a=1) }} {{ dict.fromkeys(xs, 0) }} {{ namespace({'a': 1}, self=2).self }}",
        "{{ '%s-%03d' % (s, n) }} {{ '%(role)s'|format(**d) }} {{ '{0[role]:>8}{k}'.format(d, k=n) }}",
        "{{ '{role}'.format_map(d) }} {{ 2 ** 10 }} {{ 7 / 2 }} {{ xs * 2 }} {{ 1 < n <= 3 }}",
        "{{ d|tojson(indent=4) }}{{ d|tojson(ensure_ascii=true) }}{{ d|tojson(separators=(',', ':')) }}",
        "{{ [[], {}, [{}]]|tojson(indent=2) }}{{ ms|tojson(indent=0) }}{{ ms|tojson(indent='\t') }}",
        "{{ ms|groupby('role')|map(attribute='grouper')|list }}{{ ms|join('/', attribute='role') }}",
        "{{ xs.append is defined }} {{ d._private is defined }} {{ s|attr('upper')() }} {{ s.encode().decode() }}",
        "{{ \"'); import os; ('\" }}{% set class = 1 %}{% set ñ = 2 %}{{ class + ñ }}{{ dict(**{'a b': 1}) }}",
        "a\r\nb\r{% if true %}\r\n c{% endif %}\n",
        "{% print s %}{{ " + " + ".join(["s"] * 120) + " }}",
    ],
)
def test_corners_of_the_language(source):
    assert assert_same_as_jinja(source)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("one\n{% if s %}\nthree", "endif"),
        ("one\n{{ s|no_such_filter }}", "line 2: {{ s|no_such_filter }}"),
        ("one\n\n{{ s + n }}", "line 3: {{ s + n }}"),
        ("{% macro f() %}\n{{ missing.x }}{% endmacro %}\n{{ f() }}", "line 2"),
        ("\n{{ raise_exception('No thanks') }}", "No thanks\n  line 2"),
        ("{% break %}", "outside a loop"),
        ("{% include 'other' %}", "cannot include"),
        ("{{ xs.append(1) }}", "unsafe"),
    ],
)
def test_errors_show_the_line(source, words):
    with pytest.raises(ChatTemplateError) as error:
        Program(source).run(DATA)
    assert words in str(error.value)
