"""Each shortcut of the compiler equals the plain way, on templates near the edge of where it applies."""

import json
import random

import pytest
from jinja2 import nodes

from chat_templating import ChatTemplateError
from chat_templating.engine import Program, frozen, to_json, traced
from chat_templating.engine.analysis.loops import idling_flag, only_sets_a_flag
from chat_templating.engine.analysis.macros import direct_macros
from chat_templating.engine.analysis.namespaces import local_namespaces
from chat_templating.engine.jsontext import json_writer
from chat_templating.engine.origins import carry_json_origins, carry_origins
from chat_templating.engine.sandbox import SANDBOX
from chat_templating.engine.traced import stretches_of
from tests.engine.oracle import assert_same_as_jinja

NAMESPACE_USES = [
    *["{% set p = namespace(a=1, b='x') %}", "{% set q = namespace(a=n) %}"] * 2,
    *["{{ p.a }}", "{{ p.b }}", "{{ q.a }}", "{{ p.unset is defined }}", "{% set p.a = p.a + 1 %}"] * 3,
    *["{% set q.b = s %}{{ q.b }}", "{% set p.b %}<{{ p.b }}>{% endset %}", "{% set p.a, q.a = q.a, p.a %}"] * 2,
    *["{% set q = namespace(a=q.a) %}", "{% set q = p %}", "{{ q['a'] }}", "{{ q is defined }}", "{{ q.get('a') }}"],
    *["{% set q.get = d.get %}", "{{ f() }}", "{% set q = namespace(d) %}"],
]
BLOCKS = [
    *["{% if n %}@{% endif %}", "{% if z %}@{% else %}@{% endif %}", "{% for x in xs %}@{% endfor %}"] * 2,
    *["{% for x in xs if p.a < 3 %}@{% endfor %}", "{% for q in ms %}@{% endfor %}", "{% with %}@{% endwith %}"],
    *["{% macro f() %}@{% endmacro %}", "{% for x in [1] recursive %}@{% endfor %}", "{% set t %}@{% endset %}{{ t }}"],
    "{% generation %}@{% endgeneration %}",
]


def nested(pick, statements, depth):
    body = ""
    for _ in range(pick([1, 2, 3])):
        if depth and pick([True, False]):
            first, *rest = pick(BLOCKS).split("@")
            body += first + "".join(nested(pick, statements, depth - 1) + part for part in rest)
        else:
            body += pick(statements)
    return body


def assert_shortcut_is_exact(make_source, applies, count=250):
    """There must be many templates that render with the shortcut, and many that render without it."""
    verdicts = []
    for seed in range(count):
        source = make_source(random.Random(seed).choice)
        if assert_same_as_jinja(source):
            verdicts.append(bool(applies(SANDBOX.parse(source))))
    assert min(verdicts.count(True), verdicts.count(False)) > count // 12


def test_namespaces_in_local_variables():
    def source(pick):
        start = "{% set p = namespace(a=0, b='') %}{% set q = namespace(a=5) %}"
        return start + nested(pick, NAMESPACE_USES, 2) + "{{ p.a }}"

    assert_shortcut_is_exact(source, lambda tree: "q" in local_namespaces(tree))


def test_macros_as_python_functions():
    calls = ["g(1)", "g()", "g(1, 2, 3)", "g(b=s)", "g(s, c=xs)", "g(g(1), b=g(c=2))", "g(0)|trim|upper", "h(3)"] * 3
    calls += ["g(c=1, a=2)", "g(*[1])", "g.name", "g(1, 2, 3, 4)", "g(1, a=2)", "g(x=1)", "[g][0](1)", "g is callable"]
    statements = [f"{{{{ {call} }}}}" for call in calls] + ["{% set t = g(n) %}{{ t }}", "{% set s = 'new' %}"] * 3
    statements += ["{% set g = h %}", "{% call g() %}{% endcall %}", "{% macro g() %}other{% endmacro %}"]

    def source(pick):
        return (
            "{% set p = namespace(a=0) %}"
            + pick(["", "", "", "{{ h(0) }}"])
            + "{% macro h(n) %}{{ g(n) }}{% if n %}{{ h(n - 1) }}{% endif %}{% endmacro %}"
            + "{% macro g(a, b=s, c=a) %} {{ a }}{{ b }}"
            + pick(["{{ c }}", "{{ c }}", "{{ c }}", "{{ varargs }}"])
            + " {% endmacro %}"
            + nested(pick, statements, 1)
        )

    assert_shortcut_is_exact(source, lambda tree: "g" in direct_macros(tree))


def test_loops_that_end_once_idle():
    items = ["xs", "range(4)", "range(3, -1, -1)", "d", "lazy", "[1, 2, none]", "ms if x != 1"]
    before = ["", "", "", "{% set i = xs|length - loop.index %}", "{% set i = x + x %}", "{{ x }}"]
    tests = ["p.done", "not p.done", "not p.done and x", "p.done and x", "not p.done or x", "x and not p.done"]
    work = ["{{ x }}", "{{ x }}{% set p.done = not p.done %}", "{% set p.done = x in (1, 'a') %}{{ loop.last }}"]
    branches = ["@", "@", "{% else %}@", "{% elif x %}@{% else %}!", "@{% else %}-"]

    def source(pick):
        return (
            f"{{% set lazy = xs|select %}}{{% set p = namespace(done={pick(['true', 'false'])}) %}}"
            f"{{% for x in {pick(items)} %}}{pick(before)}{{% if {pick(tests)} %}}"
            f"{pick(branches).replace('@', pick(work))}{{% endif %}}{pick(['', '', '', '.', '{% else %}none'])}"
            "{% endfor %}{{ p.done }}{{ lazy|list }}"
        )

    assert_shortcut_is_exact(source, lambda tree: idling_flag(tree.find(nodes.For)), count=400)


def test_loops_that_end_with_their_first_match():
    items = ["ms", "ms[::-1]", "ms + [1]", "ms + [missing]", "ms|select", "[d] + ms", "xs"]
    tests = ["m.role == 'user'", "'extra' not in m", "m['extra'] != none", "not m.deep", "m.deep.k", "loop.last"]
    work = ["{% set p.found = true %}"] * 4 + ["{% set p.found = m.role %}", "{% set p.found = 1 %}{{ m }}"]

    def source(pick):
        test = pick([pick(tests), f"{pick(tests)} {pick(['and', 'or'])} {pick(tests)}"])
        return (
            f"{{% set p = namespace(found=false) %}}{{% for m in {pick(items)} %}}{{% if {test} %}}{pick(work)}"
            f"{pick(['', '', '', '{% else %}{% set p.found = 0 %}'])}{{% endif %}}{{% endfor %}}{{{{ p.found }}}}"
        )

    assert_shortcut_is_exact(source, lambda tree: only_sets_a_flag(tree.find(nodes.For)))


def test_a_search_for_each_item_takes_linear_time():
    """Done in full, these 200 million passes would be far over the limit on time."""
    source = (
        "{% for i in range(1, 20000) %}{% set ns = namespace(found=false) %}{% for j in range(i - 1, -1, -1) %}"
        "{% if not ns.found %}{% set ns.found = true %}{% if j == 4000 %}!{% endif %}{% endif %}"
        "{% endfor %}{% endfor %}"
    )
    assert Program(source).run({}).text == "!"


@pytest.mark.parametrize(
    "source",
    [
        "{{ {'b': 1, 'A': 2, 'a': 3, 'C': 4}|dictsort }}{{ {2: 1, 1: 2}|dictsort }}{{ {}|dictsort }}",
        "{{ range(3)|list }}{{ range(9, 1, -4)|list }}{{ range(70000, 70002)|list }}{{ range(true)|list }}",
        "{% for i in [0, 3, 4, -1, -4, -5, true, 'a', none] %}{{ xs[i] }}{{ d[i] }}{{ s[i] }},{% endfor %}{{ [][-1] }}",
        "{{ xs[0]|upper == 'B' }}{{ z|lower == 'none' }}{{ missing|upper != '' }}{{ s|safe|upper == 'a' }}",
        "{% for x in [s, s|safe, e] %}{% set t = '' + x %}{{ t + '<' }}{% set t = e + x %}{{ t }}{% endfor %}",
        "{% for x in [true, false, 0, s, none, missing] %}{{ 'true' if x else 'false' }}{{ x|string }}{% endfor %}",
        "{{ (d|tojson)[:-1] }}{{ (xs|tojson)[1:-1] }}{{ xs[:-1] }}{{ e[1:-1] }}{{ (xs|length) ~ -1 ~ s }}",
        "{% for x in [ms, xs, [], missing, d] %}{{ x|selectattr('role', 'equalto', 'user')|list }}{% endfor %}",
        "{{ [d]|selectattr('deep.k', '==', 'q')|list }}{{ [d, 1]|selectattr('real', 'eq', 'x')|list }}",
        "{% set t = s ~ ',' ~ ('<'|safe) %}{{ t.split(',')[-1] + '<' }}",
    ],
)
def test_inline_operations(source):
    assert assert_same_as_jinja(source)


@pytest.mark.parametrize("name", ["namespace", "range"])
def test_a_variable_hides_the_function_of_its_name(name):
    program = Program("{% set ns = namespace(a=range(2)|list) %}{{ ns.a }}")
    assert program.run({}).text == "[0, 1]"
    with pytest.raises(ChatTemplateError, match="not callable"):
        program.run({name: "default"})


def json_value(pick, depth):
    def string():
        text = pick(["", "a", 'say "hi"', '", "', "\\", "é\n", "a longer text", "1"])
        whole = traced(text, object())
        return pick([text, whole, whole, whole, whole[1:], traced(text, None)])

    if not depth:
        return pick([string(), string(), string(), 1, 1.5, None, True])
    items = [json_value(pick, pick(range(depth))) for _ in range(pick(range(4)))]
    return pick([items, {string(): item for item in items}, {string(): item for item in items}])


@pytest.mark.parametrize("options", [{}, {"indent": 2}, {"sort_keys": True}, {"ensure_ascii": True}])
def test_origins_in_json_without_a_second_run(options):
    def spans(text):
        position, found = 0, []
        for length, origin, *rest in stretches_of([text]):
            found += [(position, length, origin, *rest)] if origin else []
            position += length
        return position, found

    write = json_writer(**options)
    for seed in range(300):
        pick = random.Random(seed).choice
        value = json_value(pick, pick(range(4)))
        text = write(value)
        quick = carry_json_origins(text, write, value)
        assert quick == text
        if not options.get("sort_keys"):
            assert spans(quick) == spans(carry_origins(text, write, (value,), {})), value
        for start, length, *_ in spans(quick)[1] if not options.get("sort_keys") else ():
            assert text[start - 1] == text[start + length] == '"'


@pytest.mark.parametrize("options", [{}, {"indent": 2}, {"sort_keys": True, "indent": 4}, {"ensure_ascii": True}])
def test_json_of_a_list_of_frozen_mappings(options):
    for seed in range(100):
        pick = random.Random(seed).choice
        items = [{"b": json_value(pick, 2), "a": pick([1, 1e-7, 1e22, float("nan")])} for _ in range(pick([1, 2, 3]))]
        given = [frozen(item, has_floats=True) for item in items]
        expected = json.dumps([*items, "x"], **{"ensure_ascii": False} | options)
        assert [to_json([*given, "x"], **options) for _ in range(2)] == [expected] * 2


def test_cutting_text_of_one_origin():
    text = traced(" a,b ", "origin")
    for start in range(6):
        for end in range(start, 6):
            (general,) = text._cut_all([(start, end)])
            assert (text[start:end], stretches_of([text[start:end]])) == (general, stretches_of([general]))
