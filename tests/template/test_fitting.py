"""Each rearrangement, on a small template with the habit that calls for it."""

import json

import pytest

from chat_templating import ChatTemplate, ChatTemplateError
from chat_templating.errors import DroppedInputError, LimitError
from chat_templating.template.fitting import needs
from tests.chats import ASK, TIDE, assistant, call, parts, render, result, system, user
from tests.requests import Moor, answer, calling, openai_call
from tests.template.sources import CALLS, OBJECT_ARGUMENTS, PARTS_ONLY, PLAIN, TURNS

ALTERNATING = TURNS % (
    "{{ raise_exception('Roles must alternate') if (m.role == 'user') != (loop.index0 is even) or m.role == 'system' }}"
    "{{ m.content | trim }}"
)
FIRST_SYSTEM_ONLY = TURNS % "{{ raise_exception('Late') if m.role == 'system' and not loop.first }}{{ m.content }}"
ONE_THING_A_TURN = TURNS % (
    "{% if m.tool_calls %}<call>{{ m.tool_calls[0].function | tojson }}</call>{% else %}{{ m.content }}{% endif %}"
)
WITH_IDS = TURNS % (
    "{{ m.tool_call_id ~ '=' if m.role == 'tool' }}{{ m.content }}"
    + CALLS % "{{ c.id }} {{ c.function.arguments | tojson }}"
)
NINE_CHARACTERS = WITH_IDS + (
    "{% for m in messages %}{% for id in (m.tool_calls or []) | map(attribute='id') %}"
    "{{ raise_exception('Nine') if id | length != 9 }}{% endfor %}{% endfor %}"
)
NAMED_RESULTS = TURNS % (
    "{{ m.name ~ '=' if m.role == 'tool' }}{{ m.content }}" + CALLS % "{{ c.function.arguments | tojson }}"
)
QUOTED_RESULTS = TURNS % (
    "{{ m.content | tojson if m.role == 'tool' else m.content }}" + CALLS % "{{ c.function.arguments | tojson }}"
)
TYPED_PARAMETERS = (
    "{% macro show(properties) %}{% for name, p in properties | dictsort if name not in ['type', 'description'] %}"
    "{{ name }}:{{ p.type | upper }}{{ '?' if p.nullable }}{{ p.enum | join('/') }}({{ p.description }})"
    "{{ '[' ~ show(p.properties) ~ ']' if p.properties }};{% endfor %}{% endmacro %}"
    "{% for t in tools or [] %}{{ t.function.name + ' ' + t.function.description }} "
    "{{ show(t.function.parameters.properties) }}{% endfor %}" + PLAIN
)
CORK, SLIGO = openai_call("Cork", "a"), openai_call("Sligo", "b")


def turns(*texts):
    return "".join(f"<{text}</end>" for text in texts)


@pytest.mark.parametrize(
    ("source", "messages", "expected", "kinds"),
    [
        (ALTERNATING, [system("S"), user("U")], turns("user>S\n\nU"), ["system_moved"]),
        (ALTERNATING, [user("U"), user("V")], turns("user>U\n\nV"), ["users_joined"]),
        (ALTERNATING, [user("U"), system("S")], turns("user>U\n\nS"), ["system_moved", "users_joined"]),
        (ALTERNATING, [assistant("A"), user("U")], turns("user>", "assistant>A", "user>U"), ["user_added"]),
        (ALTERNATING, [system("S"), assistant("A")], turns("user>S", "assistant>A"), ["system_moved"]),
        (
            ALTERNATING,
            [user("U"), assistant("A"), assistant("B")],
            turns("user>U", "assistant>A\n\nB"),
            ["replies_joined"],
        ),
        (
            FIRST_SYSTEM_ONLY,
            [system("S"), system("T"), user("U")],
            turns("system>S\n\nT", "user>U"),
            ["systems_joined"],
        ),
        (
            FIRST_SYSTEM_ONLY,
            [user("U"), system("S"), assistant("A"), system("T"), user("V")],
            turns("user>U", "user>S", "assistant>A", "user>T\n\nV"),
            ["system_moved", "system_moved"],
        ),
    ],
)
def test_turns_are_rearranged_only_on_request(source, messages, expected, kinds):
    rendering = ChatTemplate(source).trace(messages)
    assert render(source, messages) == rendering.text == expected
    assert [step.kind for step in rendering.rearranged] == kinds
    with pytest.raises(ChatTemplateError, match=r"messages\[\d\]"):
        render(source, messages, rearrange=False)
    assert render(PLAIN, messages) == turns(*(f"{message['role']}>{message['content']}" for message in messages))


def test_spans_and_errors_follow_the_text():
    messages = [system("Be terse."), user(parts("Name ", "a knot.")), user("Now.")]
    rendering = ChatTemplate(ALTERNATING).trace(messages)
    assert [
        (rendering.text[span.start : span.end], span.origin.path, span.origin.message) for span in rendering.spans
    ] == [
        ("Be terse.", "messages[0].content", 0),
        ("Name ", "messages[1].content[0]", 1),
        ("a knot.", "messages[1].content[1]", 1),
        ("Now.", "messages[2].content", 2),
    ]
    with pytest.raises(DroppedInputError, match=r"messages\[2\].content \(role 'user'\): 'Now.'"):
        render(ALTERNATING.replace("| trim", "[:25]"), messages)


def test_an_image_keeps_its_place_in_joined_messages():
    source = PARTS_ONLY + "{{ raise_exception('One only') if messages | length > 1 and messages[1].role == 'user' }}"
    messages = [system("S"), user([{"type": "image"}, *parts("U")]), user("V")]
    assert render(source, messages) == turns("user>S\n\n<image>U\n\nV")


def test_the_second_system_message_gets_the_blame():
    source = "{{ raise_exception('No user') if messages[-1].role != 'user' }}" + FIRST_SYSTEM_ONLY
    with pytest.raises(ChatTemplateError, match=r"(?s)Late.*messages\[1\] \(role 'system'\)"):
        render(source, [system("S"), system("T"), ASK], rearrange=False)


@pytest.mark.parametrize("rearrange", [True, False])
def test_results_take_the_order_of_their_calls(rearrange):
    stray = answer("stray", "c")
    given = [ASK, calling(CORK, SLIGO), answer("11:15", "b"), stray, answer("06:40", "a")]
    assert render(OBJECT_ARGUMENTS, given, rearrange=rearrange).endswith(
        turns("tool>06:40", "tool>stray", "tool>11:15")
    )
    assert render(WITH_IDS, given).endswith(turns("tool>b=11:15", "tool>c=stray", "tool>a=06:40"))


def test_names_tie_results_only_where_they_differ():
    wind = {"type": "function", "id": "b", "function": {"name": "wind", "arguments": {"port": "Cork"}}}
    reverse = [answer("second", "b"), answer("first", "a")]
    assert render(NAMED_RESULTS, [ASK, calling(CORK, wind), *reverse]).endswith(
        turns("tool>wind=second", "tool>tide_table=first")
    )
    assert render(NAMED_RESULTS, [ASK, calling(CORK, SLIGO), *reverse]).endswith(
        turns("tool>tide_table=first", "tool>tide_table=second")
    )


@pytest.mark.parametrize("ids", [(None, None), ("a", "b"), ("same", "same"), ("abc123def", "call_" + "x" * 24)])
def test_ids_that_the_template_accepts(ids):
    chat = [ASK, calling(openai_call("Cork", ids[0]), openai_call("Sligo", ids[1])), *map(answer, "xy", ids)]
    messages = ChatTemplate(NINE_CHARACTERS).trace(chat).messages
    made = [entry["id"] for entry in messages[1]["tool_calls"]]
    assert made == [message["tool_call_id"] for message in messages[2:]]
    assert len(set(made)) == 2
    assert ids[0] != "abc123def" or made[0] == ids[0]
    assert render(NINE_CHARACTERS, [*chat, ASK]).startswith(render(NINE_CHARACTERS, chat))


def test_a_result_repeats_the_id_that_the_template_makes_up():
    source = WITH_IDS.replace("{{ c.function.name }} {{ c.id }}", "fn.{{ c.function.name }}:{{ loop.index0 }}")
    chat = [
        ASK,
        calling(openai_call("Cork", None), openai_call("Sligo", None)),
        *(answer(text, None) for text in "xyz"),
    ]
    assert render(source, chat).endswith(turns("tool>fn.tide_table:0=x", "tool>fn.tide_table:1=y", "tool>=z"))


@pytest.mark.parametrize("between", [[], [assistant("Wait.")], [system("S")]])
def test_results_that_come_after_other_turns(between):
    cork, sligo = answer("06:40", "a"), answer("11:15", "b")
    in_order = [ASK, calling(CORK), calling(SLIGO), *between, cork, sligo]
    assert render(OBJECT_ARGUMENTS, in_order).endswith(turns("tool>06:40", "tool>11:15"))
    rounds = [ASK, calling(CORK), cork, calling(SLIGO), sligo, *between]
    assert render(OBJECT_ARGUMENTS, [*in_order[:-2], sligo, cork]) == render(OBJECT_ARGUMENTS, rounds)
    assert render(NAMED_RESULTS, in_order) == render(NAMED_RESULTS, rounds)


def test_a_name_that_is_written_by_position_ties_nothing():
    source = NAMED_RESULTS.replace("m.name", "messages[1].tool_calls[loop.index0 - 2].function.name")
    wind = {"type": "function", "id": "b", "function": {"name": "wind", "arguments": {"port": "Cork"}}}
    chat = [ASK, calling(CORK, wind), answer("second", "b"), answer("first", "a")]
    assert render(source, chat).endswith(turns("tool>tide_table=first", "tool>wind=second"))


def test_a_user_after_a_result_where_a_reply_must_come_between():
    check = "{{ raise_exception('Alternate') if m.role == 'user' and loop.previtem and loop.previtem.role == 'tool' }}"
    source = OBJECT_ARGUMENTS.replace("{{ m.content }}", check + "{{ m.content }}")
    renderer = ChatTemplate(source).renderer()
    rendering = renderer.trace([ASK, calling(CORK), answer("06:40", "a"), user("Stop.")])
    assert rendering.text.endswith(turns("tool>06:40", "assistant>", "user>Stop."))
    assert len(renderer.learned(rendering, "assistant")) == 1


def test_no_text_runs_into_another_speakers():
    source = (
        "{% for m in messages %}{{ '<user>' if m.role == 'user' }}{{ '<bot>' if m.role == 'assistant' "
        "and loop.previtem and loop.previtem.role == 'user' }}{{ m.content }}"
        "{{ '</end>' if m.role == 'assistant' }}{% endfor %}"
    )
    assert render(source, [system("S"), assistant("A"), user("U")]) == "S<user><bot>A</end><user>U"
    assert render(source, [user("U"), system("S")]) == "<user>U<user>S"


@pytest.mark.parametrize("is_user", ["m.role == 'user'", "loop.index0 is even"])
def test_no_turn_goes_to_the_wrong_speaker(is_user):
    source = "{% for m in messages %}{{ '<u>' if IS_USER else '<a>' }}{{ m.content }}<e>{% endfor %}"
    chat = [system("S"), user("U"), assistant("A"), system("T"), user("V")]
    assert render(source.replace("IS_USER", is_user), chat) == "<u>S\n\nU<e><a>A<e><u>T\n\nV<e>"


def test_a_result_never_passes_for_a_reply():
    source = "{% for m in messages %}{{ '<u>' if m.role == 'user' else '<a>' }}{{ m.content }}{% endfor %}"
    with pytest.raises(ChatTemplateError, match=r"messages\[1\] as the assistant's own words"):
        render(source, [ASK, result("06:40")])


def test_a_system_message_alone_becomes_a_user_turn():
    source = "{{ raise_exception('No user') if messages[-1].role != 'user' }}" + PLAIN
    assert render(source, [system("S")]) == turns("user>S")


def test_a_reply_gets_the_blank_field_that_the_template_insists_on():
    check = "{{ raise_exception('No field') if m.role == 'assistant' and m.reasoning_content is undefined }}"
    assert render(TURNS % (check + "{{ m.content }}"), [user("U"), assistant("A")]) == turns("user>U", "assistant>A")


def test_the_message_to_continue_is_never_split():
    prompt = render(ONE_THING_A_TURN, [ASK, calling(CORK, text="Let me")], continue_final_message=True)
    assert prompt.endswith("</end><assistant>Let me")


def test_a_turn_that_holds_one_thing():
    chat = [ASK, calling(CORK, SLIGO, text="Let me look."), answer("11:15", "b"), answer("06:40", "a")]
    cork, sligo = (
        f'assistant><call>{{"name": "tide_table", "arguments": {{"port": "{port}"}}}}</call>'
        for port in ("Cork", "Sligo")
    )
    assert render(ONE_THING_A_TURN, chat) == turns(
        "user>Name a knot.", "assistant>Let me look.", cork, "tool>06:40", sligo, "tool>11:15"
    )
    assert needs(ChatTemplate(ONE_THING_A_TURN).renderer()) == [
        "parallel calls become one round each",
        "text beside a call becomes a turn before it",
        "results are put in the order of their calls",
    ]


@pytest.mark.parametrize(
    ("content", "written"),
    [
        ('{"a":1.50}', '{"a":1.50}'),
        (' ["é\\n"] ', ' ["é\\n"] '),
        ('{"a"', '"{\\"a\\""'),
        ("12", '"12"'),
        ("{", '"{"'),
        ("ok", '"ok"'),
    ],
)
def test_a_json_result_stands_verbatim(content, written):
    chat = [ASK, calling(CORK), answer(content, "a"), user(json.dumps(content))]
    rendering = ChatTemplate(QUOTED_RESULTS).trace(chat)
    assert rendering.text == render(QUOTED_RESULTS, chat)
    assert rendering.text.endswith(turns(f"tool>{written}", f"user>{json.dumps(content)}"))
    span = rendering.spans[-2]
    assert (span.origin.text, span.first, span.last) == (content, 0, len(content))


@pytest.mark.parametrize(
    ("text", "written"), [('{"port":"Cork"}', '{"port":"Cork"}'), ('{"port": "\\u00e9"}', '{"port": "é"}')]
)
def test_json_text_that_the_template_reads_stays_unless_it_has_escapes(text, written):
    either = "{{ c.function.arguments if c.function.arguments is string else c.function.arguments | tojson }}"
    message = calling({"type": "function", "function": {"name": "tide_table", "arguments": text}})
    assert written in render(TURNS % ("{{ m.content }}" + CALLS % either), [ASK, message])


def test_json_text_that_the_template_wraps_is_parsed():
    wrapping = "({% if c.function.arguments is string %}{{ c.function.arguments }}{% else %}"
    wrapping += "{% for k, v in c.function.arguments.items() %}{{ k }}:{{ v }}{% endfor %}{% endif %})"
    assert "(port:Cork)" in render(TURNS % ("{{ m.content }}" + CALLS % wrapping), [ASK, calling(CORK)])


def test_null_content_does_not_lose_the_end_of_turn():
    source = "{% for m in messages %}<{{ m.role }}>" + CALLS % "{{ c.function.arguments | tojson }}"
    source += "{% if m.content is string %}{{ m.content }}</end>{% endif %}{% endfor %}"
    assert render(source, [ASK, calling(CORK)]).endswith("</call></end>")


def test_reasoning_reaches_a_template_that_reads_it_as_a_part():
    source = TURNS % (
        "{% if m.content is string %}{{ m.content }}{% else %}{% for p in m.content %}"
        "{{ '[THINK]' ~ p.thinking ~ '[/THINK]' if p.type == 'thinking' else p.text }}{% endfor %}{% endif %}"
    )
    rendering = ChatTemplate(source).trace([ASK, assistant("Bowline.", reasoning_content="A classic.")])
    assert rendering.text.endswith("[THINK]A classic.[/THINK]Bowline.</end>")
    assert [span.origin.path for span in rendering.spans[1:]] == [
        "messages[1].reasoning_content",
        "messages[1].content",
    ]


def test_a_schema_as_pydantic_writes_it():
    assert render(TYPED_PARAMETERS, [ASK], tools=[Moor]).startswith(
        "Moor Book a berth. description:STRING(What the boat looks like.);length:INTEGER | STRING();nights:INTEGER?();"
        "place:OBJECT()[latitude:NUMBER(North of the equator.);];side:STRINGport/starboard();unit:STRING?m/ft();"
    )
    assert "$ref" in render("{{ tools | tojson }}" + PLAIN, [ASK], tools=[Moor])


def tool(properties, **more):
    return {"type": "function", "function": {"name": "f", "parameters": {"properties": properties, **more}}}


@pytest.mark.parametrize(
    ("schema", "shown"),
    [
        ({"type": ["string", "null"]}, "a:STRING?()"),
        ({"anyOf": [{"type": "string"}, {"type": "integer"}]}, "a:STRING | INTEGER()"),
        ({"type": "string", "const": "x"}, "a:STRINGx()"),
        ({"allOf": [{"$ref": "#/$defs/Node"}], "description": "D"}, "a:OBJECT(D)[next:OBJECT();]"),
    ],
)
def test_other_spellings_of_a_parameter(schema, shown):
    node = {"type": "object", "properties": {"next": {"$ref": "#/$defs/Node"}}}
    assert shown in render(TYPED_PARAMETERS, [ASK], tools=[tool({"a": schema}, **{"$defs": {"Node": node}})])


def test_references_that_lead_nowhere_or_multiply():
    with pytest.raises(ChatTemplateError, match=r"tools\[0\] refers to '#/\$defs/Gone'"):
        render(TYPED_PARAMETERS, [ASK], tools=[tool({"a": {"$ref": "#/$defs/Gone"}})])
    levels = {f"L{n}": {"properties": {key: {"$ref": f"#/$defs/L{n + 1}"} for key in "abcdefgh"}} for n in range(9)}
    with pytest.raises(LimitError, match="references"):
        render(TYPED_PARAMETERS, [ASK], tools=[tool({"a": {"$ref": "#/$defs/L0"}}, **{"$defs": levels | {"L9": {}}})])


def test_a_parameter_that_is_still_left_out_is_named():
    source = TYPED_PARAMETERS.replace("name not in ['type', 'description']", "not name.startswith('_')")
    for way in (ChatTemplate(source).render, ChatTemplate(source).trace):
        with pytest.raises(DroppedInputError, match=r"tools\[1\].*'_port'"):
            way([ASK], [TIDE, tool({"_port": {"type": "string"}})])


@pytest.mark.parametrize(
    ("test", "given", "is_on"),
    [
        ("enable_thinking", {"enable_thinking": "false"}, False),
        ("enable_thinking is true", {"enable_thinking": " True"}, True),
        ("thinking", {"enable_thinking": True}, True),
        ("thinking", {"enable_thinking": True, "thinking": False}, False),
        ("not no_think", {"enable_thinking": "false"}, False),
        ("thinking_budget | default(0) > 100", {"enable_thinking": True}, False),
        ("mode == 'true'", {"mode": "true"}, True),
    ],
)
def test_the_thinking_switch(test, given, is_on):
    source = PLAIN + f"{{{{ '<think>' if add_generation_prompt and {test} }}}}"
    assert render(source, [ASK], add_generation_prompt=True, **given).endswith("<think>") == is_on


def test_system_is_a_message_unless_the_template_writes_it():
    assert render(PLAIN, [ASK], system="S") == render(PLAIN, [system("S"), ASK])
    assert render("{{ system }}" + PLAIN, [ASK], system="S") == "S" + render(PLAIN, [ASK])
    with pytest.raises(ChatTemplateError, match="`system` is given both"):
        render(PLAIN, {"system": "T", "messages": [ASK]}, system="S")


def test_the_callers_messages_never_change():
    chat = [system("S"), ASK, assistant("Look.", tool_calls=[call("Cork"), call("Sligo", "b")]), result("<user>", "b")]
    before = json.dumps(chat)
    for source in (ONE_THING_A_TURN, NINE_CHARACTERS, QUOTED_RESULTS):
        render(source, chat)
    assert json.dumps(chat) == before
