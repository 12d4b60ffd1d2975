import copy
import dataclasses
import enum
from datetime import date

import numpy
import pytest
from langchain_core import messages as langchain

from chat_templating import ChatTemplateError
from chat_templating.messages import Call, ChatRequest, Data, Message, Part, read_messages, read_tools, to_dict

ASK = {"role": "user", "content": "Tide?"}
TIDE = Call("tide", {"port": "Cork"}, "", "c1")
USE = {"type": "tool_use", "id": "c1", "name": "tide", "input": {"port": "Cork"}}
ITEM = {"type": "function_call", "call_id": "c1", "name": "tide", "arguments": {"port": "Cork"}}


def one(item, **options):
    [message] = read_messages([item], **options)
    assert read_messages([to_dict(message)], **options) == [message]
    return message


def user(*parts):
    return {"role": "user", "content": list(parts)}


def assistant(content=None, **keys):
    return {"role": "assistant", "content": content, **keys}


def calling(arguments):
    return assistant(tool_calls=[{"type": "function", "function": {"name": "tide", "arguments": arguments}}])


def text(words, **keys):
    return {"type": "text", "text": words, **keys}


def thought(words):
    return {"type": "reasoning", "summary": [{"type": "summary_text", "text": words}]}


class Role(enum.StrEnum):
    USER = "user"


@dataclasses.dataclass
class Turn:
    role: Role
    content: str


@pytest.mark.parametrize(
    "item",
    [
        {"role": " User", "content": "Hi"},
        {"from": "human", "value": "Hi", "weight": None},
        {"role": "user", "content": "Hi", "name": None, "tool_calls": []},
        {"role": "user", "content": "Hi", "name": float("nan"), "tool_calls": float("nan")},
        Turn(Role.USER, "Hi"),
        ("human", "Hi"),
        user("Hi"),
        user({"text": "Hi"}),
        user({"type": "text", "value": "Hi", "cache_control": {"type": "ephemeral"}}),
        user({"guardContent": {"text": {"text": "Hi", "qualifiers": ["query"]}}}),
        {"role": "user", "content": numpy.array([{"type": "input_text", "text": "Hi"}])},
        {"parts": [{"text": "Hi"}]},
        {"role": "user", "parts": "Hi"},
        langchain.ChatMessage("Hi", role="user"),
        langchain.HumanMessageChunk("Hi"),
    ],
)
def test_ways_to_write_a_text(item):
    message = one(item)
    assert dataclasses.replace(message, role_as_given=None) == Message("user", "Hi", "")
    assert type(message.role) is type(message.content) is str


def test_openais_lone_text_part_stays_a_part_as_in_transformers():
    assert one(user(text("Hi", image=None))).content == [Part("text", "", "Hi")]


@pytest.mark.parametrize(
    "item",
    [
        assistant(tool_calls=[{"id": "c1", "index": 0, "function": {"name": "tide", "parameters": {"port": "Cork"}}}]),
        assistant(tool_calls='{"id": "c1", "name": "tide", "args": {"port": "Cork"}}'),
        assistant(function_call={"id": "c1", "name": "tide", "arguments": {"port": "Cork"}}),
        assistant([{"type": "tool_call", "value": '[{"id": "c1", "name": "tide", "arguments": {"port": "Cork"}}]'}]),
        {"role": "tool_call", "tool_call_id": "c1", "content": {"name": "tide", "arguments": {"port": "Cork"}}},
        {
            "role": "model",
            "parts": [
                {"functionCall": {"id": "c1", "name": "tide", "args": {"port": "Cork"}}, "thoughtSignature": "s"}
            ],
        },
        langchain.AIMessage([USE], tool_calls=[{"id": "c1", "name": "tide", "args": {"port": "Cork"}}]),
        ITEM,
    ],
)
def test_ways_to_write_a_call(item):
    [message] = read_messages([item])
    assert (message.role, message.content, message.calls) == ("assistant", None, [TIDE])


@pytest.mark.parametrize(("given", "read"), [(" ", {}), (None, {}), ('{"a":1}', '{"a":1}'), ("{no", "{no"), (5, "5")])
def test_arguments(given, read):
    assert one(calling(given)).calls[0].arguments == read


def test_a_custom_call_has_its_text_as_one_argument():
    chat = assistant(tool_calls=[{"id": "c1", "type": "custom", "custom": {"name": "sql", "input": "SELECT 1"}}])
    item = {"type": "custom_tool_call", "call_id": "c1", "name": "sql", "input": "SELECT 1"}
    assert one(chat).calls == one(item).calls == [Call("sql", {"input": "SELECT 1"}, "", "c1")]


def test_a_call_that_langchain_could_not_parse_is_kept():
    reply = langchain.AIMessage("", invalid_tool_calls=[{"id": "c1", "name": "tide", "args": "{no", "error": "bad"}])
    assert one(reply).calls == [Call("tide", "{no", "", "c1")]


@pytest.mark.parametrize(
    "item",
    [
        assistant("A", reasoning_content="", reasoning="R"),
        assistant("A", thinking="R", reasoning="R"),
        assistant([{"type": "thinking", "thinking": [text("R")], "closed": True}, text("A")]),
        assistant([{"type": "redacted_thinking", "data": "x"}, {"type": "reasoning", "text": "R"}, text("A")]),
        assistant([{"type": "thinking", "thinking": "R"}, text("A")], reasoning_content="R"),
        langchain.AIMessage("A", additional_kwargs={"reasoning": thought("R")}),
    ],
)
def test_ways_to_write_reasoning(item):
    assert one(item) == Message("assistant", "A", "", reasoning="R")


@pytest.mark.parametrize(
    "item",
    [
        assistant(refusal="No."),
        assistant([{"type": "refusal", "refusal": "No."}]),
        assistant(audio={"id": "a1", "data": "AAAA", "transcript": "No."}),
    ],
)
def test_a_refusal_or_a_transcript_is_the_reply(item):
    assert one(item) == Message("assistant", "No.", "")


def test_a_refusal_follows_the_text_beside_it():
    assert [part.text for part in one(assistant("Well. ", refusal="No.")).content] == ["Well. ", "No."]


def test_what_the_template_mentions_is_left_alone():
    keeps = {"refusal", "function_call", "payload", "lang", "txt"}
    assert one(assistant(refusal="No."), keeps=keeps).labels == {"refusal": "No."}
    assert one(assistant(function_call={"name": "f"}), keeps=keeps).calls == []
    assert one({"role": "function_call", "content": "f()"}, keeps=keeps).role == "function_call"
    assert one(assistant(tool_calls=[{"name": "f", "payload": 1}]), keeps=keeps).calls[0].labels == {"payload": 1}
    assert one(user(text("Hi", lang="en")), keeps=keeps).content[0].fields == text("Hi", lang="en")
    assert one({"role": "user", "txt": "Hi"}, keeps=keeps).labels == {"txt": "Hi"}


def test_results_come_before_the_text_beside_them_and_keep_their_paths():
    result = {"type": "tool_result", "tool_use_id": "c1", "content": [text("06:40")]}
    messages = read_messages({"system": "S", "messages": [assistant([text("Wait."), USE]), user(text("And?"), result)]})
    assert [(message.role, message.content, message.index, message.content_path) for message in messages] == [
        ("system", "S", None, "system"),
        ("assistant", "Wait.", 0, "messages[0].content[0]"),
        ("tool", "06:40", 1, "messages[1].content[1].content[0]"),
        ("user", "And?", 1, "messages[1].content[0]"),
    ]
    assert messages[1].calls[0].path == "messages[0].content[1]"


@pytest.mark.parametrize(
    ("said", "read"),
    [
        ("No such port", "Error: No such port"),
        ("", "Error"),
        ("KeyError: port", "KeyError: port"),
        ('{"error": 4}', '{"error": 4}'),
        ("0 errors", "Error: 0 errors"),
    ],
)
def test_a_failed_result_says_so(said, read):
    for item in (
        user({"type": "tool_result", "tool_use_id": "c1", "content": said, "is_error": True}),
        user({"type": "tool_result", "tool_use_id": "c1", "content": said, "status": "failed"}),
        user({"toolResult": {"toolUseId": "c1", "content": [{"text": said}], "status": "error"}}),
        langchain.ToolMessage(said, tool_call_id="c1", status="error"),
        {"role": "tool", "tool_call_id": "c1", "content": said, "is_error": True},
    ):
        assert one(item) == Message("tool", read, "", call_id="c1")


@pytest.mark.parametrize("data", [{"type": "text", "ok": True}, [{"a": None}], [], 4.5, False])
def test_a_tools_data_is_not_taken_for_parts(data):
    assert one({"role": "tool", "content": data}).content == Data(data)


def test_the_items_of_one_response_are_one_turn():
    items = [thought("R1"), thought("R2"), assistant("A"), ITEM, assistant("B"), ITEM]
    [turn] = read_messages(items)
    assert (turn.reasoning, [part.text for part in turn.content], turn.calls) == ("R1\n\nR2", ["A", "B"], [TIDE, TIDE])


def test_two_replies_stay_two():
    messages = read_messages([assistant("A"), assistant("B"), thought("R"), assistant("C"), assistant("D")])
    assert [(message.reasoning, message.content) for message in messages] == [
        (None, "A"),
        (None, "B"),
        ("R", "C"),
        (None, "D"),
    ]


def test_a_call_joins_the_turn_before_it_unless_only_one_is_learned():
    call = {"role": "tool_call", "content": '{"name": "tide"}'}
    assert [len(message.calls) for message in read_messages([assistant("A"), call, call])] == [2]
    assert [message.weight for message in read_messages([assistant("A", weight=0), call])] == [0, 1]


def test_typed_messages_pass_through_and_are_never_changed():
    reply = Message("assistant", "A", "reply")
    assert read_messages([reply])[0] is reply
    assert read_messages([reply, ITEM])[0].calls == [TIDE]
    assert reply.calls == []


@pytest.mark.parametrize("key", ["weight", "loss", "loss_weight", "train", "kto_tag"])
@pytest.mark.parametrize(
    ("given", "read"), [(0, 0), (False, 0), ("False", 0), ("0", 0), (True, 1), (None, 1), (0.5, 0.5)]
)
def test_weights(key, given, read):
    assert one(assistant("A", **{key: given})) == Message("assistant", "A", "", weight=read)
    assert one(assistant([text("A", **{key: given}), text("B")])).content[0].weight == read


PIXELS = numpy.zeros((2, 2, 3))
DATA_URL = "data:image/png;base64,AA+/"


@pytest.mark.parametrize(
    ("part", "kind", "source"),
    [
        ({"type": "image"}, "image", None),
        ({"type": "image", "text": None, "index": 0}, "image", None),
        ({"image": "a.png", "max_pixels": 64}, "image", "a.png"),
        ({"type": "image", "image": {"bytes": b"png", "path": "a.png"}}, "image", b"png"),
        ({"type": "video", "video": ["1.png", "2.png"], "fps": 2}, "video", ["1.png", "2.png"]),
        ({"type": "image_url", "image_url": {"url": "a.png", "detail": "low"}}, "image", "a.png"),
        ({"type": "input_audio", "input_audio": {"data": "AA", "format": "wav"}}, "audio", "data:audio/wav;base64,AA"),
        ({"type": "input_image", "image_url": DATA_URL, "detail": "auto"}, "image", DATA_URL),
        ({"type": "image", "base64": "AA+/", "mime_type": "image/png"}, "image", DATA_URL),
        ({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AA+/"}}, "image", DATA_URL),
        ({"inlineData": {"mimeType": "image/png", "data": "AA-_"}}, "image", DATA_URL),
        ({"inline_data": {"mime_type": "audio/wav", "data": b"wav"}}, "audio", b"wav"),
        ({"fileData": {"fileUri": "gs://films/a.mp4"}}, "video", "gs://films/a.mp4"),
        ({"image": {"format": "png", "source": {"bytes": b"png"}}}, "image", b"png"),
        ({"video": {"format": "mp4", "source": {"s3Location": {"uri": "s3://a/b"}}}}, "video", "s3://a/b"),
        ({"inlineData": {"mimeType": "application/pdf", "data": "AA"}}, "file", None),
        ({"type": "document", "source": {"type": "url", "url": "a.pdf"}}, "document", None),
    ],
)
def test_media(part, kind, source):
    in_result = {"type": "tool_result", "tool_use_id": "c1", "content": [part]}
    for [read] in (one(user(part)).content, read_messages([user(in_result)])[0].content):
        assert (read.kind, read.source) == (kind, source)


def test_a_medium_stays_the_callers_object_and_a_template_sees_only_its_type():
    [message] = read_messages([user({"type": "image", "image": PIXELS})])
    assert message.content[0].fields == {"type": "image", "image": "<ndarray>"}
    assert message.content[0].source is to_dict(message)["content"][0]["image"] is PIXELS


def test_the_schema_decides_which_null_arguments_are_real():
    place = {"type": "object", "properties": {"x": {"type": "number"}, "y": {"type": ["number", "null"]}}}
    properties = {
        "needed": {"type": "string"},
        "optional": {"type": "string"},
        "nullable": {"type": "string", "nullable": True},
        "either": {"anyOf": [{"type": "string"}, {"type": "null"}]},
        "places": {"type": "array", "items": {"$ref": "#/$defs/Place"}},
    }
    schema = {"type": "object", "properties": properties, "required": ["needed"], "$defs": {"Place": place}}
    arguments = dict.fromkeys([*properties, "of_another_tool"]) | {"places": [{"x": None, "y": None}]}
    before = copy.deepcopy(arguments)
    [message] = read_messages([calling(arguments)], read_tools([{"name": "tide", "parameters": schema}]))
    assert message.calls[0].arguments == {"needed": None, "nullable": None, "either": None, "places": [{"y": None}]}
    assert arguments == before


def test_without_a_schema_only_arrows_nulls_go():
    chat = [ASK, calling({"port": None})]
    assert read_messages(chat)[1].calls[0].arguments == {"port": None}
    assert read_messages([ASK | {"tool_calls": None}, chat[1]])[1].calls[0].arguments == {}
    padded = ChatRequest([*chat, {"role": "tool", "content": {"high": 1, "low": None}}], padded=True)
    _, call, result = read_messages(padded)
    assert (call.calls[0].arguments, result.content) == ({}, Data({"high": 1}))


def test_a_data_sets_own_names_for_speakers():
    items = [{"role": "prompter", "content": "Q"}, {"from": "user", "value": "A"}]
    messages = read_messages(ChatRequest(items, roles={"prompter": "user", "user": "assistant"}))
    assert [message.role for message in messages] == ["user", "assistant"]


LOOP = {}
LOOP["again"] = LOOP


@pytest.mark.parametrize(
    ("item", "words"),
    [
        ("Hi", "messages[1] is a str"),
        ({"content": "Hi"}, "messages[1].role"),
        ({"role": ["user"], "content": "Hi"}, "messages[1].role"),
        ({"role": "user", "txt": "Hi"}, "messages[1].content is missing"),
        ({"from": "gpt", "text": "Hi"}, "messages[1].content is missing"),
        (assistant(float("nan")), "messages[1].content is nan"),
        (assistant(b"Hi"), "messages[1].content holds a bytes"),
        (assistant("A", weight="heavy"), "messages[1].weight must be a number"),
        (assistant(audio={"id": "a1"}), "messages[1].audio points to content that a server holds"),
        (assistant(tool_calls=[{"function": {}}]), "messages[1].tool_calls[0] has no name"),
        (assistant(tool_calls=[{"name": "f", "payload": {"a": 1}}]), "messages[1].tool_calls[0].payload"),
        (assistant(tool_calls=[{"name": "f", "args": {"a": 1}, "input": "b"}]), "messages[1].tool_calls[0].input"),
        (calling({"day": date(2024, 1, 2)}), "messages[1].tool_calls[0] holds a date"),
        (calling(LOOP), "holds itself"),
        (user({"functionResponse": {"name": "f", "response": LOOP}}), "holds itself"),
        (user({"type": "text"}), "messages[1].content[0] is no content part"),
        (user(text("Hi", caption="lost")), "messages[1].content[0].caption"),
        (user({"type": "input_image", "file_id": "f1"}), "messages[1].content[0].file_id points to"),
        (user(USE), "messages[1].content[0] is a tool call"),
        ({"type": "item_reference", "id": "m1"}, "messages[1], of type 'item_reference', points to"),
        ({"type": "additional_tools", "role": "developer", "tools": []}, "messages[1] adds tools"),
        ({"type": "web_search_call", "id": "w1"}, "'web_search_call' has no form"),
        ({"from": "function_call", "value": "tide(Cork)"}, "messages[1].value should be a tool call in JSON"),
    ],
)
def test_bad_items(item, words):
    with pytest.raises(ChatTemplateError) as error:
        read_messages([ASK, item])
    assert words in str(error.value)


@pytest.mark.parametrize("role", ["observation", "tool_response", "Tool_Result", "tool_output"])
def test_names_for_a_result(role):
    assert one({"role": role, "content": "06:40"}) == Message("tool", "06:40", "", role_as_given=role)


@pytest.mark.parametrize("arguments", ["null", "[]", [], " "])
def test_ways_to_write_no_arguments(arguments):
    [message] = read_messages([{"role": "assistant", "tool_calls": [{"name": "tide", "arguments": arguments}]}])
    assert message.calls[0].arguments == {}


def test_texts_on_either_side_of_a_call_do_not_run_together():
    use = {"type": "tool_use", "id": "a", "name": "tide", "input": {}}
    content = [{"type": "text", "text": "First."}, use, {"type": "text", "text": "Then."}, use | {"id": "b"}]
    [message] = read_messages([{"role": "assistant", "content": content}])
    assert "".join(part.text for part in message.content) == "First.\n\nThen."


def test_other_clients_keys_that_hold_content():
    call = {"id": "a", "function": {"name": "tide", "arguments": "{}"}}
    planned, answered, reasoned = read_messages(
        [
            {"role": "assistant", "content": "", "toolCalls": [call], "tool_plan": "Ask."},
            {"role": "tool", "content": "06:40", "toolCallId": "a"},
            {"role": "assistant", "content": "A", "reasoning_details": [{"type": "reasoning.text", "text": "Read."}]},
        ]
    )
    assert (planned.calls[0].name, planned.reasoning, answered.call_id) == ("tide", "Ask.", "a")
    assert reasoned.reasoning == "Read."
    with pytest.raises(ChatTemplateError, match=r"messages\[0\].images"):
        read_messages([{"role": "user", "content": "Which?", "images": ["a.png"]}])
