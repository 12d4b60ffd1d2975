"""One conversation gives one prompt, in whatever dialect it came."""

from dataclasses import replace

import pytest

from chat_templating import ChatTemplate, ChatTemplateError
from chat_templating.messages import open_request
from tests.chats import NOW, TOKENS
from tests.messages.spellings import SPELLINGS, Story, Turn, documented, story
from tests.support import corpus_template, corpus_templates

# It writes every field, each in a way that would show a difference in form.
EVERYTHING = (
    "{% for tool in tools or [] %}{{ tool | tojson }}{% endfor %}"
    "{% for m in messages %}<{{ m.role }}>{{ m.tool_call_id }}{{ m.name or '' }}"
    "{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}{{ m.content or '' }}"
    "{% for c in m.tool_calls or [] %}<call>{{ c.id }} {{ c.function.name }} {{ c.function.arguments | tojson }}</call>"
    "{% endfor %}</end>{% endfor %}{{ '<assistant>' if add_generation_prompt }}"
)


def prompt(template, body):
    """Or the kind of error, where the template has no place for tools."""
    try:
        return template.render(body, add_generation_prompt=True, now=NOW, **TOKENS)
    except ChatTemplateError as error:
        return type(error)


@pytest.mark.parametrize("write", SPELLINGS.values(), ids=SPELLINGS)
def test_one_conversation_gives_one_prompt(write):
    template = ChatTemplate(EVERYTHING)
    for seed in range(15):
        expected = prompt(template, documented(story(seed)))
        assert isinstance(expected, str)
        assert prompt(template, write(story(seed))) == expected, seed


@pytest.fixture(scope="module")
def bodies():
    """A story with tools and reasoning, and one that every template can write."""
    with_tools = story(3)
    spoken = Story(with_tools.system, [Turn(turn.role, turn.text) for turn in with_tools.turns if not turn.uses])
    writers = [documented, *SPELLINGS.values()]
    without_tools = [replace(open_request(write(spoken)), tools=None) for write in writers]
    return [write(with_tools) for write in writers], without_tools


@pytest.mark.parametrize("name", corpus_templates())
def test_one_prompt_on_real_templates(name, bodies):
    template = ChatTemplate(corpus_template(name))
    for spellings in bodies:
        assert len({prompt(template, body) for body in spellings}) == 1
