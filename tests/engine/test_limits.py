"""Hostile templates end with a clear error, in a process that has 1 GB and little time."""

import json
import subprocess
import sys

import pytest

from chat_templating import ChatTemplate, ChatTemplateError
from tests.chats import assistant, user
from tests.support import ROOT

BIG = "{% set big = 'a' * 3000000 %}"
NAMESPACE = "{% set ns = namespace(v='ab', l=['a'], t=(1,), n=3) %}"


def repeated(statement, times=200):
    return f"{NAMESPACE}{{% for i in range({times}) %}}{{% set {statement} %}}{{% endfor %}}"


HOSTILE = [
    "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
    "{% for a in range(99999) %}{% for b in range(99999) if false %}{% endfor %}{% endfor %}",
    "{% for a in range(99999) %}{% for b in range(99999) %}text{% endfor %}{% endfor %}",
    "{{ range(10 ** 9) | list }}",
    "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}",
    "{% macro f(n) %}{% if n %}{{ f(n - 1) }}{{ f(n - 1) }}{% endif %}{% endmacro %}{{ f(60) }}",
    "{% macro f() %}{{ f(varargs, varargs) }}{% endmacro %}{{ f() }}",
    "{% for x in [1] recursive %}{{ loop([1]) }}{% endfor %}",
    *map(repeated, ["ns.v = ns.v + ns.v", "ns.v = ns.v ~ ns.v", "ns.v = ns.v * 2", "ns.v = [ns.v, ns.v] | join"]),
    *map(repeated, ["ns.v = ns.v.replace('a', ns.v)", "ns.v = ns.v | replace('', 'xy')", "ns.v = ns.v | tojson"]),
    *map(repeated, ["ns.v = '%s%s' % (ns.v, ns.v)", "ns.v = '{0}{0}'.format(ns.v)", "ns.v = ns.v.join(ns.v)"]),
    *map(repeated, ["ns.l = ns.l + ns.l", "ns.l = [ns.l, ns.l]", "ns.l = dict(a=ns.l, b=ns.l)", "ns.n = ns.n * ns.n"]),
    *map(repeated, ["ns.v = ns.v | safe + ns.v", "ns.v = [ns.v] | string", "ns.l = [ns.l] | batch(2, ns.l) | list"]),
    *map(repeated, ["ns.v = (ns.v ~ ' ').encode().hex()", "ns.l = [1, 2] | map(attribute='x', default=ns.l) | list"]),
    repeated("ns.t = (ns.t,)", 99999) + "{{ {ns.t: 1} }}",
    repeated("ns.l = ns.l | select", 99999) + "{{ ns.l | list }}",
    *(
        f"{{{{ {expression} }}}}"
        for expression in [
            *("9 ** (9 ** 9)", "2 ** 100000", "'a' * 10 ** 10", "[1] * 10 ** 9", "['a' * 10 ** 6] * 10 ** 5"),
            *("'a'.center(10 ** 10)", "'a' | center(10 ** 10)", "'a'.zfill(10 ** 10)", "'a\\nb' | indent(10 ** 10)"),
            *("'%9999999999d' % 1", "'%*d' % (10 ** 10, 1)", "'%.9999999999f' | format(1.5)", "'%9999999999d' is odd"),
            *("'{:9999999999}'.format(1)", "'{:{}}'.format(1, 10 ** 10)", "'\\t'.expandtabs(2 * 10 ** 9)"),
            *("[[1]] | tojson(indent=10 ** 10)", "[1] | batch(10 ** 10, 0) | list", "[1] | slice(10 ** 10) | list"),
            *("1 | round(10 ** 9, 'ceil')", "(1).to_bytes(10 ** 10, 'big')", "lipsum(10 ** 9)"),
            *("['a'] | map('center', 10 ** 10) | list", "range(9999) | join('a' * 10 ** 6)"),
            *("('a' * 10 ** 6).translate({97: 'b' * 10 ** 6})", "([[1]] * 100000) | sum(start=[]) * 1000"),
            *("''.__class__", "messages.__class__.__mro__", "messages | attr('__len__')", "''['__class__']"),
            *("'{0.__class__}'.format('')", "raise_exception.__globals__", "namespace(_a=1)", "cycler.__init__"),
            *("messages.append(1)", "messages[0].update(a=1)", "namespace(a=1)._attributes", "lipsum.__globals__"),
            "(" * 3000 + "1" + ")" * 3000,
            "1" + " | abs" * 3000,
        ]
    ),
    *(
        f"{BIG}{{{{ {expression} }}}}"
        for expression in [
            "big | wordwrap(1)",
            "big | list",
            "big | sort",
            "big.rfind(big[:99999] ~ 'b' ~ big[:99999])",
        ]
    ),
    BIG + "{% for i in range(99999) %}{{ big }}{% endfor %}",
    BIG + "{% for i in range(99999) %}{% set x = big.count('aa') %}{% endfor %}",
    BIG + "{% set x = big.swapcase() %}" * 1000,
    "{% if true %}" * 1000 + "{% endif %}" * 1000,
    "{% for a in [1] %}" * 25 + "{% endfor %}" * 25,
    "x" * 300_000,
    # Slow, but on no single probe slow enough.
    "{% for a in range(20) %}{% for b in range(99999) %}{% endfor %}{% endfor %}{{ raise_exception('no') }}",
    "{% set p = 2 ** 61 - 1 %}{{ dict.fromkeys(range(0, p * 60000, p)) }}",
    "{% set s %}{% for i in range(60000) %}{{ i * (2 ** 61 - 1) }} {% endfor %}{% endset %}"
    "{{ dict.fromkeys(s.split() | map('int') | list) }}",
    "{{ range(99999) | sort(attribute='real.' * 3000 + 'real') }}",
    "{{ 'é'.encode('punycode') }}",
    "".join(f"{{% set a{number} = 1 %}}" for number in range(3000)) + "{% if x %}{% endif %}" * 3000,
    # Each would make compiling quadratic, if its shortcut had no bound.
    "{% macro f0() %}{% endmacro %}"
    + "".join(f"{{% macro f{n + 1}() %}}{{{{ f{n}() }}}}{{% endmacro %}}" for n in range(450))
    + "{% for m in messages %}{{ f450() }}{% endfor %}" * 1500,
    "{% set ns = namespace() %}" * 2000 + "".join(f"{{{{ ns.a{n} }}}}" for n in range(2000)) + "{{ ns.a.b }}",
    "{% macro f(" + ", ".join(f"a{n}" for n in range(490)) + ") %}{{ a1.b }}{% endmacro %}" + "{{ f(a489=1) }}" * 2500,
    "{% for m in [1] %}" * 17 + "{{ m.a }}" * 12000 + "{% endfor %}" * 17,
]

CAPPED_RUN = """
import json, resource, sys, time
from chat_templating import ChatTemplate, ChatTemplateError
resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (90, 90))
for source in json.load(sys.stdin):
    start = time.process_time()
    try:
        ChatTemplate(source).render([{"role": "user", "content": "Hi"}], allow_dropped=True)
        outcome = "no error"
    except ChatTemplateError as error:
        outcome = "out of memory" if "MemoryError" in str(error) else "refused"
    print(json.dumps([outcome, time.process_time() - start]), flush=True)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
def test_hostile_templates_are_refused():
    done = subprocess.run(
        [sys.executable, "-c", CAPPED_RUN], input=json.dumps(HOSTILE), capture_output=True, text=True, cwd=ROOT
    )
    outcomes = [json.loads(line) for line in done.stdout.splitlines()]
    assert len(outcomes) == len(HOSTILE), (HOSTILE[len(outcomes)][:200], done.stderr)
    assert [source[:200] for source, (outcome, _) in zip(HOSTILE, outcomes, strict=True) if outcome != "refused"] == []


def test_objects_from_outside_show_no_methods(tmp_path):
    source = "{{ messages[0].content }}{{ path }}{{ path.touch is defined }}"
    assert ChatTemplate(source).render([user("Hi")], path=tmp_path / "x") == f"Hi<{type(tmp_path).__name__}>False"


@pytest.mark.parametrize(
    "source",
    [
        "{% for m in messages %}<{{ m.role }}>{{ m.content | trim }}{% endfor %}",
        "{% macro all() %}{% for m in messages %}{{ '<' ~ m.role ~ '>' ~ m.content }}{% endfor %}{% endmacro %}"
        "{{ all() | trim }}",
    ],
)
@pytest.mark.parametrize(("count", "length"), [(10_000, 1000), (2, 5_000_000)])
def test_large_chats_are_within_the_limits(source, count, length):
    messages = [(assistant if index % 2 else user)(f"{index}".ljust(length, "a")) for index in range(count)]
    template = ChatTemplate(source)
    assert template.render(messages) == "".join(f"<{m['role']}>{m['content']}" for m in messages)
    assert len(template.trace(messages).spans) == count


def test_input_that_holds_itself():
    message = user("Hi")
    message["extra"] = [message]
    with pytest.raises(ChatTemplateError, match="holds itself"):
        ChatTemplate("{{ messages[0].content }}").render([message])


def test_a_template_with_very_many_separators():
    source = "".join(f"{{{{ 'a'.split('{'-' * count}') }}}}" for count in range(1, 560))
    with pytest.raises(ChatTemplateError, match="leaves this out"):
        ChatTemplate(source).render([user("Hi")])
