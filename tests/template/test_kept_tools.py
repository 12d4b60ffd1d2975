"""Tools that come back are kept, with their text and its proof. No later call may see anything stale."""

import copy
from random import Random

import pytest

from chat_templating import ChatTemplate
from chat_templating.errors import DroppedInputError
from tests.chats import ASK, REPLY, TIDE, system
from tests.template.sources import PLAIN, WITH_TOOLS

# Enough for tools to be seen, kept, recorded and reused, by each of the two programs.
CALLS = 8
EACH_TOOL = "{% for t in tools %}{{ t | tojson }}{% endfor %}"
IN_OWN_WORDS = (
    "{% for t in tools %}{{ t.function.name }}: {{ t.function.description }}"
    "{% for name, p in t.function.parameters.properties.items() %} {{ name }}={{ p | tojson }}{% endfor %}"
    "{% endfor %}" + PLAIN
)


def tool(name):
    made = copy.deepcopy(TIDE)
    made["function"]["name"] = name
    return made


def days_of(tools):
    return tools[-1]["function"]["parameters"]["properties"]["days"]


CHANGES = {
    "description": lambda tools: tools[0]["function"].update(description="Tides for a bay."),
    "name": lambda tools: tools[-1]["function"].update(name="wind_table"),
    "integer": lambda tools: days_of(tools).update(default=1),
    "equal float": lambda tools: days_of(tools).update(default=1.0),
    "equal boolean": lambda tools: days_of(tools).update(default=True),
    "order of keys": lambda tools: days_of(tools).update(type=days_of(tools).pop("type")),
    "order of tools": lambda tools: tools.reverse(),
    "one more": lambda tools: tools.append(tool(f"table_{len(tools)}")),
}


@pytest.mark.parametrize("source", [WITH_TOOLS, IN_OWN_WORDS], ids=["as JSON", "in its own words"])
@pytest.mark.parametrize("calls_before", [1, 2, 3, CALLS])
def test_tools_changed_in_place_are_written_as_they_are_now(source, calls_before):
    template, tools = ChatTemplate(source), [tool("tide_table"), tool("moon_table")]
    for name, change in CHANGES.items():
        before = [template.render([ASK], tools) for _ in range(calls_before)]
        change(tools)
        assert template.render([ASK], tools) == template.render_raw(messages=[ASK], tools=tools) != before[-1], name


def test_changing_tools_leaves_those_that_were_equal_as_they_are():
    template, random = ChatTemplate(WITH_TOOLS), Random(0)
    lists = [[tool("tide_table"), tool("moon_table")] for _ in range(3)]
    for _ in range(200):
        tools = random.choice(lists)
        if random.random() < 0.1:
            random.choice(list(CHANGES.values()))(tools)
        assert template.render([ASK], tools) == template.render_raw(messages=[ASK], tools=tools)


@pytest.mark.parametrize(
    "source",
    [
        "{% if messages[0].role != 'system' %}" + EACH_TOOL + "{% endif %}",
        "{% set listed %}" + EACH_TOOL + "{% endset %}{{ listed if messages[0].role != 'system' }}",
        "{% set most = 1 if messages[0].role == 'system' else 2 %}"
        "{% for t in tools %}{{ t | tojson if loop.index <= most }}{% endfor %}",
    ],
    ids=["loop not run", "text not written", "one left out"],
)
def test_tools_that_were_written_before_are_missed_where_they_are_not(source):
    template, tools = ChatTemplate(source + PLAIN), [tool("tide_table"), tool("moon_table")]
    for _ in range(CALLS):
        assert "moon_table" in template.render([ASK], tools)
    for _ in range(CALLS):
        with pytest.raises(DroppedInputError, match=r"tools\[1\]"):
            template.render([system("Be terse."), ASK], tools)


def test_reused_tools_prove_nothing_about_the_messages():
    template = ChatTemplate(EACH_TOOL + "{% for m in messages[:2] %}<{{ m.role }}>{{ m.content }}</end>{% endfor %}")
    for _ in range(CALLS):
        template.render([ASK, REPLY], [TIDE])
    with pytest.raises(DroppedInputError, match=r"messages\[2\]"):
        template.render([ASK, REPLY, {"role": "user", "content": TIDE["function"]["description"]}], [TIDE])
