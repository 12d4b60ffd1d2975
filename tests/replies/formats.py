"""Small templates, one for each way in which real ones write a reply."""

from tests.replies.helpers import JSON_CALL, PYTHON_CALL, TAGGED_CALL, template

_EACH = "{% for k, v in f.arguments.items() %}"
_TEXT_OR_JSON = "{{ v if v is string else v | tojson }}"
_CALLS = "{% for c in m.tool_calls or [] %}{% set f = c.function %}"
_OBJECT = "{{ {'name': f.name, 'parameters': f.arguments} | tojson }}"
_TOOLS = "{{ tools | tojson if tools }}"

CALL_STYLES = {
    "json": JSON_CALL,
    "tagged": TAGGED_CALL,
    "python": PYTHON_CALL,
    "name as key": "<call>{{ {f.name: f.arguments} | tojson }}</call>",
    "nested object": "<call>{{ {'type': 'function', 'function': f} | tojson }}</call>",
    "arguments as text": "<call>{{ {'tool': f.name, 'input': f.arguments | tojson} | tojson }}</call>",
    "python dict": "<call>{{ f }}</call>",
    "id between": "[CALL]{{ f.name }}[ID]{{ c.id }}[ARGS]{{ f.arguments | tojson }}",
    "id last": "<call>{{ {'name': f.name, 'arguments': f.arguments, 'id': c.id} | tojson }}</call>",
    "whole call": "{{ '<calls>' if loop.first else '\\n' }}{{ c | tojson }}{{ '</calls>' if loop.last }}",
    "id first": "<|call|>{{ c.id }}<|name|>{{ f.name }}<|args|>{{ f.arguments | tojson }}<|end_call|>",
    "indented tags": '<use name="{{ f.name }}">\n'
    + _EACH
    + '{{ "    " }}<arg name="{{ k }}">'
    + _TEXT_OR_JSON
    + "</arg>\n{% endfor %}</use>",
    "name in the tag": "<function={{ f.name }}>{{ f.arguments | tojson(indent=2) }}</function>",
    "numbered": "<call>{{ loop.index }}. {{ f.name }}({{ f.arguments | tojson }})</call>",
    "prose": "{{ '\\n' }}Action: {{ f.name }}{{ '\\n' }}Action Input: {{ f.arguments | tojson }}",
    "fenced": "{{ '\\n' }}```tool_call\n{{ {'name': f.name, 'args': f.arguments} | tojson }}\n```",
    "key as tag": "<call name='{{ f.name }}'>" + _EACH + "<{{ k }}>" + _TEXT_OR_JSON + "</{{ k }}>{% endfor %}</call>",
    "typed tags": '<invoke name="{{ f.name }}">'
    + _EACH
    + '<arg name="{{ k }}" string="{{ (v is string) | tojson }}">'
    + _TEXT_OR_JSON
    + "</arg>{% endfor %}</invoke>",
    "python lines": PYTHON_CALL.replace("<calls>[", "<calls>")
    .replace("]</calls>", "</calls>")
    .replace("else ', ' }}{{ f", "else '\\n' }}{{ f"),
    "tags with spaces": TAGGED_CALL.replace("tool_call", "tool call").replace("</", "</my "),
    "cdata": TAGGED_CALL.replace("{{ v if", "{{ '<![CDATA[' + v + ']]>' if v is string and '\\n' in v else v if"),
    "bare python": PYTHON_CALL.replace("<calls>", "").replace("</calls>", ""),
    "all quoted": PYTHON_CALL.replace("{{ v | tojson }}", '"' + _TEXT_OR_JSON + '"'),
    "bare and all quoted": PYTHON_CALL.replace("<calls>", "")
    .replace("</calls>", "")
    .replace("{{ v | tojson }}", '"{{ v }}"'),
    "raw strings": PYTHON_CALL.replace("{{ v | tojson }}", '{{ "\'" + v + "\'" if v is string else v | tojson }}'),
    "list": "{{ '[CALLS][' if loop.first else ', ' }}" + _OBJECT + "{{ ']' if loop.last }}",
    "bare json": _OBJECT,
    "own quotes": "<call>run:{{ f.name }}{{ '{' }}"
    + _EACH
    + "{{ k }}:{{ '<q>' + v + '<q>' if v is string else v | tojson }}{{ ',' if not loop.last }}{% endfor %}}</call>",
    "tags in tags": "{% macro tags(v) %}{% if v is mapping %}{% for k, x in v.items() %}]<ns>[<{{ k }}>{{ tags(x) }}"
    "]<ns>[</{{ k }}>{% endfor %}{% elif v is string %}{{ v }}{% elif v is iterable %}{% for x in v %}"
    "]<ns>[<item>{{ tags(x) }}]<ns>[</item>{% endfor %}{% else %}{{ v | tojson }}{% endif %}{% endmacro %}"
    "{{ ']<ns>[<calls>\\n' if loop.first }}]<ns>[<use name=\"{{ f.name }}\">{{ tags(f.arguments) }}]<ns>[</use>\n"
    "{{ ']<ns>[</calls>' if loop.last }}",
}

TURN_STYLES = {
    "each part a turn": "{% for m in messages %}{% if m.role != 'assistant' %}<|go|>{{ m.role }}<|is|>{{ m.content }}"
    "{% else %}{% if m.reasoning_content %}<|go|>bot for=me<|is|>{{ m.reasoning_content }}<|more|>{% endif %}"
    "{% if m.content %}<|go|>bot for={{ 'log' if m.tool_calls else 'you' }}<|is|>{{ m.content }}{% endif %}"
    "{% for c in m.tool_calls or [] %}{{ '<|more|>' if m.content or not loop.first }}"
    "<|go|>bot for={{ c.function.name }}<|is|><args>{{ c.function.arguments | tojson }}</args>{% endfor %}"
    "{% endif %}<|over|>{% endfor %}{{ '<|go|>bot' if add_generation_prompt }}",
    "tags of three tokens": "{% macro on(t) %}<|on|>{{ t }}<|is|>{% endmacro %}"
    "{% macro off(t) %}<|off|>{{ t }}<|is|>{% endmacro %}"
    + _TOOLS
    + "{% for m in messages %}{{ on('turn by=\"' + m.role + '\"') }}{% if m.role != 'assistant' %}{{ m.content }}"
    "{% else %}{{ on('plan') }}{{ m.reasoning_content or '' }}{{ off('plan') }}{{ on('say') }}{{ m.content }}"
    "{{ off('say') }}{{ on('uses') if m.tool_calls }}"
    + _CALLS
    + "{{ on('use tool=\"' + f.name + '\" n=\"' ~ loop.index ~ '\"') }}"
    + _EACH
    + "{% set kind = 'text' if v is string else 'flag' if v is boolean else 'count' if v is number else 'data' %}"
    "{{ on('arg key=\"' + k + '\" kind=\"' + kind + '\"') }}"
    + _TEXT_OR_JSON
    + "{{ off('arg') }}{% endfor %}{{ off('use') }}{% endfor %}{{ off('uses') if m.tool_calls }}{% endif %}"
    "{{ off('turn') }}<|done|>{% endfor %}{{ on('turn by=\"assistant\"') + on('plan') if add_generation_prompt }}",
    "a call is a role": _TOOLS + "<|next|>\n\n{% for m in messages %}{{ m.role }}<|says|>\n{{ m.content }}<|next|>\n\n"
    "{% for c in (m.tool_calls or [])[:1] %}{% set f = c.function %}tool use<|says|>\n"
    + _OBJECT
    + "<|next|>\n\n{% endfor %}{% endfor %}{{ 'assistant<|says|>\\n' if add_generation_prompt }}",
    "content in tags before calls": _TOOLS + "{% for m in messages %}<|head|>{{ m.role }}<|body|>\n\n"
    "{{ '<|code_start|>' + m.content + '<|code_end|>' if m.tool_calls else m.content }}"
    + _CALLS
    + _OBJECT
    + "{% endfor %}<|eot|>{% endfor %}{{ '<|head|>assistant<|body|>\\n\\n' if add_generation_prompt }}",
}

# A turn of these holds text or calls, never both.
TEXT_OR_CALLS = {
    "reasoning ends as a turn does": _TOOLS + "{% for m in messages %}"
    "{{ '<|go|>assistant<|plan|>' + m.reasoning_content + '<|over|>' if m.reasoning_content }}<|go|>{{ m.role }}"
    "{% if m.tool_calls %}" + _CALLS + "<|use|>" + _OBJECT + "{% endfor %}<|ask|>"
    "{% else %}<|is|>{{ m.content }}<|over|>{% endif %}{% endfor %}{{ '<|go|>assistant' if add_generation_prompt }}",
    "text has its own end": _TOOLS + "{% for m in messages %}<|go|>{{ m.role }}<|is|>"
    "{{ '<think>' + m.reasoning_content + '</think>' if m.reasoning_content }}"
    "{{ '<|text|>' + m.content + '<|end_text|>' if not m.tool_calls }}" + _CALLS + JSON_CALL + "{% endfor %}"
    "<|over|>{% endfor %}{{ '<|go|>assistant<|is|>' if add_generation_prompt }}",
}

FORMATS = {name: template(call) for name, call in CALL_STYLES.items()} | TURN_STYLES | TEXT_OR_CALLS
