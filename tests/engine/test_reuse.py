"""What a loop wrote over frozen mappings is reused only where writing it again would give the same."""

import copy
import random
from datetime import datetime

import pytest

from chat_templating.engine import Program, frozen, traced
from chat_templating.engine.reuse import MAX_LOOPS
from chat_templating.template.checks.proof import proves_written

TOOLS = [
    {"function": {"name": name, "description": f"<Does {name}>", "parameters": {f"{name}_b": 1, f"{name}_a": 2.0}}}
    for name in ("first", "second", "third")
]
START = (
    "{% set ns = namespace(count=0) %}{% set shared = namespace(count=0) %}{% set comma = joiner() %}"
    "{% set label = flag ~ '!' %}{% set alias = shared %}"
    "{% macro name(t) %}{{ t.function.name }}{% endmacro %}{% macro flagged(t) %}{{ name(t) }}{{ flag }}{% endmacro %}"
    "{% macro counted() %}{% set shared.count = shared.count + 1 %}{% endmacro %}"
    "{% macro maybe() %}{% if false %}{% set late = 1 %}{% endif %}{{ late }}{% endmacro %}"
)
PURE = [
    *["{% for key in t.function.parameters %}{{ key }}{% endfor %}", "{{ t.function.parameters|tojson }}"],
    *["{{ t|tojson }}", "{{ name(t)|trim }}", "{{ t.function.description|upper }}", "{{ loop.index }}{{ loop.last }}"],
    "{% set own = namespace(n=0) %}{% for k in t.function %}{% set own.n = own.n + 1 %}{% endfor %}{{ own.n }}",
    *["{% if loop.index == 2 %}{% break %}{% endif %}", "{{ loop.previtem }}", "{{ t.function.name[1:] }}"],
]
DEPENDENT = [
    *["{{ flag }}", "{{ flagged(t) }}", "{{ label }}", "{{ maybe() }}", "{{ text }}", "{{ items }}", "{{ outer }}"],
    *["{% set ns.count = ns.count + 1 %}", "{{ ns.count }}", "{{ counted() }}", "{{ comma() }}", "{{ later() }}"],
    *[
        "{{ strftime_now('%Y') }}",
        "{% generation %}x{% endgeneration %}",
        "{% if flag %}{% set late = 2 %}{% endif %}{{ late }}",
    ],
]
AROUND = ["@", "@", "@@", "{% for outer in items %}@{% endfor %}", "{% set all %}@{% endset %}{{ all|trim }}"]
AROUND += ["{% macro show(outer) %}@{% endmacro %}{{ show(flag) }}{{ show(2) }}"]
LOOPS = ["tools", "tools", "tools", "tools if t.function.name != text", "tools if loop is defined and loop.first"]


def frozen_tools():
    return [frozen(tool, True) for tool in copy.deepcopy(TOOLS)]


def generated_template(pick):
    body = "".join(pick(PURE * 4 + DEPENDENT) for _ in range(pick([1, 2, 3])))
    loop = f"{{% for t in {pick(LOOPS)} %}}{body}{{% endfor %}}"
    later = "{% macro later() %}{{ flag }}{% endmacro %}"
    return START + later + pick(AROUND).replace("@", loop) + "{{ ns.count }}{{ shared.count }}{{ comma() }}"


def outcome(program, variables, tracing, now):
    run = program.run(variables, tracing, now)
    stretches = [stretch for stretch in run.stretches() if stretch[0] and (stretch[1] or stretch[4])] if tracing else []
    names = [name for tool in variables["tools"] for name in tool["function"]["parameters"]]
    return run.text, run.rewrote, stretches, [proves_written(run, [], values) for values in (variables["tools"], names)]


def test_reuse_equals_writing_again():
    reused = 0
    for seed in range(150):
        pick = random.Random(seed).choice
        program, kept, items = Program(generated_template(pick)), frozen_tools(), [1]
        variables = {"flag": 1, "late": "a", "text": "first", "items": items}
        for year in range(2000, 2014):
            items[:] = range(pick([1, 2]))
            variables |= pick([{}] * 5 + [{"flag": pick([1, True, 1.0, 0, "x"])}, {"late": "b"}, {"text": "second"}])
            chosen, tracing, now = (
                pick([(0, 1, 2)] * 6 + [(0, 2), (0, 2, 1)]),
                pick([False, True]),
                datetime(year, 1, 1),
            )
            given = variables | ({"text": traced(variables["text"], "origin")} if tracing else {})
            fresh = frozen_tools()
            again = outcome(program, given | {"tools": [fresh[at] for at in chosen]}, tracing, now)
            assert outcome(program, given | {"tools": [kept[at] for at in chosen]}, tracing, now) == again, (
                program.source
            )
        reused += any(kept[0]._passages.values())
    assert 60 < reused < 140


@pytest.mark.parametrize(
    "source",
    [
        "{% for t in tools %}<{{ t.function.name }}>{% endfor %}",
        "{% macro one(t) %}<{{ two(t) }}>{% endmacro %}{% macro two(t) %}{{ t.function.name }}{% endmacro %}"
        "{% for t in tools %}{{ one(t)|trim }}{% endfor %}",
    ],
)
def test_the_third_run_writes_the_text_of_the_second(source):
    program, tools = Program(source), frozen_tools()
    pieces = [program.run({"tools": tools}).out for _ in range(3)]
    assert pieces[1] != pieces[2] == ["<first><second><third>"]


@pytest.mark.parametrize("expression", ["range(1000)|random", "[range(1000)]|map('random')|first"])
def test_chance_is_not_kept(expression):
    program, tools = Program(f"{{% for t in tools %}}{{{{ {expression} }}}}{{% endfor %}}"), frozen_tools()
    assert len({program.run({"tools": tools}).text for _ in range(8)}) > 4


def test_what_is_kept_is_bounded():
    program = Program("{% for t in tools %}{{ 'x' * 9999 }}{% endfor %}" + "{% for t in tools %}x{% endfor %}" * 20)
    tools = frozen_tools()
    for _ in range(3):
        program.run({"tools": tools})
    kept = [passage.text for passage in tools[0]._passages.values() if passage]
    assert kept == ["xxx"] * (MAX_LOOPS - 1)
