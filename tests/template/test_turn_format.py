import pytest

from chat_templating import ChatTemplate
from tests.template.sources import PLAIN

TURN = "{%% for m in messages %%}<{{ m.role }}>%s{%% endfor %%}{{ '<assistant>' if add_generation_prompt }}"
CALLS = "{% for c in m.tool_calls or [] %}<call>{{ c.function | tojson }}</call>{% endfor %}"
THOUGHT = "{% if m.thinking %}{{ m.thinking }}<part>{% endif %}"


@pytest.mark.parametrize(
    ("source", "stops"),
    [
        (PLAIN, ["</end>"]),
        (TURN % "{{ m.content }}", ["<user>"]),
        (TURN % "{{ m.content }}{{ '</s>' if loop.last else '<end>' }}", ["</s>", "<end>"]),
        # A marker after which the reply goes on is no stop.
        (TURN % (THOUGHT + "{{ m.content }}{{ '</s>' if loop.last else '<part>' }}"), ["</s>"]),
        (TURN % (THOUGHT + "{{ m.content }}<part>{{ '<done>' if m.role == 'assistant' }}"), ["<done>"]),
        (TURN % ("{{ m.content }}</text>" + CALLS + "<end>"), ["<end>"]),
        (TURN % ("{{ m.content }}" + CALLS + "{{ '<wait>' if m.tool_calls else '<end>' }}"), ["<end>", "<wait>"]),
    ],
)
def test_stops(source, stops):
    assert ChatTemplate(source).turn_format(eos_token="</s>").stops == stops


def test_variables_change_the_generation_prompt_and_not_the_header():
    template = ChatTemplate(PLAIN + "{{ '<think></think>' if add_generation_prompt and not enable_thinking }}")
    turn_formats = [template.turn_format(enable_thinking=value) for value in (True, False)]
    assert [turn_format.generation_prompt for turn_format in turn_formats] == [
        "<assistant>",
        "<assistant><think></think>",
    ]
    assert {turn_format.header for turn_format in turn_formats} == {"<assistant>"}
