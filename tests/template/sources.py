"""Small templates, each with one habit of real ones."""

TURNS = "{%% for m in messages %%}<{{ m.role }}>%s</end>{%% endfor %%}"
TURNS += "{%% if add_generation_prompt %%}<assistant>{%% endif %%}"
CALLS = "{%% for c in m.tool_calls or [] %%}<call>{{ c.function.name }} %s</call>{%% endfor %%}"

PLAIN = TURNS % "{{ m.content }}"
TRIMMING = TURNS % "{{ m.content | trim }}"
PARTS_ONLY = TURNS % "{% for p in m.content %}{{ '<image>' if p.type == 'image' else p.text }}{% endfor %}"
OBJECT_ARGUMENTS = TURNS % ("{{ m.content }}" + CALLS % "{{ c.function.arguments | tojson }}")
TEXT_ARGUMENTS = TURNS % ("{{ m.content }}" + CALLS % "{{ c.function.arguments }}")
KEYED_ARGUMENTS = TURNS % (
    "{{ m.content }}" + CALLS % "{% for k, v in c.function.arguments.items() %}{{ k }}={{ v }};{% endfor %}"
)
WITH_TOOLS = "{% for t in tools or [] %}{{ t.function | tojson }}{% endfor %}" + OBJECT_ARGUMENTS
THINKING = TURNS % (
    "{% if loop.last and m.role == 'assistant' %}<think>{{ m.reasoning_content }}</think>{% endif %}"
    "{{ m.content.split('</think>')[-1] }}"
)
KNOWN_ROLES_ONLY = (
    "{% for m in messages %}{% if m.role == 'user' %}Q: {{ m.content }} "
    "{% elif m.role == 'assistant' %}A: {{ m.content }}{{ eos_token }}{% endif %}{% endfor %}"
)
