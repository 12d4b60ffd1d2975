"""jinja2's sandbox, as transformers sets it up, is what the engine must equal."""

import warnings

import pytest
from transformers.utils.chat_template_utils import _compile_jinja_template

from chat_templating import ChatTemplateError
from chat_templating.engine import Program, traced

DATA = {
    "s": " Ab <c>, 'd'\n",
    "e": "",
    "n": 3,
    "z": None,
    "xs": ["b", "a", "ab", "a"],
    "ns_": [2, 0, 1],
    "d": {"role": "user", "items": [1, "two"], "f": 1.5e-7, "deep": {"k": 'q"é'}},
    "ms": [{"role": "user", "content": "hi "}, {"role": "assistant", "content": "x,y", "extra": None}],
}


def with_origins(value):
    if isinstance(value, dict):
        return {with_origins(key): with_origins(item) for key, item in value.items()}
    if isinstance(value, list):
        return [with_origins(item) for item in value]
    return traced(value, value) if isinstance(value, str) else value


def assert_same_as_jinja(source):
    """Returns whether the template renders at all."""
    try:
        with warnings.catch_warnings(action="ignore"):
            expected = _compile_jinja_template(source).render(**DATA)
    except Exception:
        with pytest.raises(ChatTemplateError):
            Program(source).run(DATA)
        return False
    if " at 0x" in expected.lower():
        return False
    program = Program(source)
    assert program.run(DATA).text == expected, source
    run = program.run({name: with_origins(value) for name, value in DATA.items()}, tracing=True)
    assert run.text == expected, source
    assert sum(stretch[0] for stretch in run.stretches()) == len(expected), source
    return True
