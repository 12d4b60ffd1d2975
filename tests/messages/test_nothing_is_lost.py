"""A word under any key of a part, a call or a tool is read, or refused by name, or the key carries no content."""

import copy
import re

import pytest
from anthropic import types as claude
from google.genai import types as gemini
from langchain_core.messages import content as langchain
from openai.types import chat, responses

from chat_templating import ChatTemplate, ChatTemplateError
from chat_templating.errors import DroppedInputError
from chat_templating.messages import open_request, read_messages, read_tools, to_dict
from chat_templating.messages.dialects.gemini import snake_case
from chat_templating.messages.keys import NO_CONTENT
from tests.messages.test_prompts import EVERYTHING
from tests.support import ROOT

WORD = "zyzzyva"
# Beside `NO_CONTENT`: marks that say what a thing is, and keys that carry no content in one place only.
MARKS = {"type", "thought", "is_error"}
MARKS_OF_A_RESULT = {"toolset_name"}
SCHEMA = {"type": "object", "properties": {}}


def said(role, part):
    return {"messages": [{"role": role, "content": [part, {"type": "text", "text": "More."}]}]}


def user(part):
    return said("user", part)


def reply(part):
    return said("assistant", part)


def call(entry):
    return {"messages": [{"role": "assistant", "tool_calls": [entry]}]}


def item(entry):
    return {"input": [entry]}


def tool(entry):
    return {"messages": [{"role": "user", "content": "Hi"}], "tools": [entry]}


def under(key, place, **beside):
    return lambda entry: place({key: entry, **beside})


def declared(entry):
    return tool({"function_declarations": [entry]})


# Where it stands, a valid example, and the SDK's type for it or else the names of its other fields.
CASES = [
    (user, {"type": "text", "text": "T"}, chat.ChatCompletionContentPartTextParam),
    (reply, {"type": "refusal", "refusal": "T"}, chat.ChatCompletionContentPartRefusalParam),
    (call, {"type": "function", "function": {"name": "f"}}, chat.ChatCompletionMessageFunctionToolCall),
    (under("function", call), {"name": "f"}, chat.ParsedFunction),
    (under("custom", call, type="custom"), {"name": "f"}, ["input"]),
    (under("custom", tool, type="custom"), {"name": "f"}, ["description", "format"]),
    (user, {"type": "input_text", "text": "T"}, responses.ResponseInputText),
    (reply, {"type": "output_text", "text": "T"}, responses.ResponseOutputText),
    (item, {"type": "function_call", "name": "f"}, responses.ResponseFunctionToolCall),
    (item, {"type": "custom_tool_call", "name": "f"}, responses.ResponseCustomToolCall),
    (item, {"type": "function_call_output", "name": "f"}, responses.ResponseFunctionToolCallOutputItem),
    (item, {"type": "custom_tool_call_output"}, responses.ResponseCustomToolCallOutput),
    (reply, {"type": "reasoning", "summary": []}, responses.ResponseReasoningItem),
    (tool, {"type": "function", "name": "f"}, responses.FunctionTool),
    (tool, {"type": "custom", "name": "f"}, responses.CustomTool),
    (tool, {"type": "namespace", "name": "n", "tools": [{"type": "function", "name": "f"}]}, responses.NamespaceTool),
    (user, {"type": "text", "text": "T"}, claude.TextBlockParam),
    (reply, {"type": "thinking", "thinking": "R"}, claude.ThinkingBlockParam),
    (reply, {"type": "tool_use", "name": "f"}, claude.ToolUseBlockParam),
    (user, {"type": "tool_result"}, claude.ToolResultBlockParam),
    (user, {"type": "image", "source": {"type": "url", "url": "a.png"}}, claude.ImageBlockParam),
    (tool, {"name": "f", "input_schema": SCHEMA}, claude.ToolParam),
    (reply, {"text": "T"}, gemini.Part),
    (reply, {"text": "R", "thought": True}, gemini.Part),
    (reply, {"function_call": {"name": "f"}}, gemini.Part),
    (under("functionCall", reply), {"name": "f"}, gemini.FunctionCall),
    (under("functionResponse", user), {"name": "f"}, gemini.FunctionResponse),
    (under("inlineData", user), {"mime_type": "image/png", "data": "AA"}, gemini.Blob),
    (under("fileData", user), {"file_uri": "a.png"}, gemini.FileData),
    (tool, {"function_declarations": [{"name": "f"}]}, gemini.Tool),
    (declared, {"name": "f"}, gemini.FunctionDeclaration),
    (reply, {"toolUse": {"name": "f"}}, ["text", "toolResult", "cachePoint"]),
    (under("toolUse", reply), {"name": "f"}, ["toolUseId", "input", "type"]),
    (under("toolResult", user), {"content": []}, ["toolUseId", "status", "type"]),
    (under("reasoningText", under("reasoningContent", reply)), {"text": "R"}, ["signature"]),
    (under("citationsContent", reply), {"content": []}, ["citations"]),
    (under("image", user), {"source": {"bytes": "AA"}}, ["format", "error"]),
    (under("toolSpec", tool), {"name": "f", "inputSchema": {"json": SCHEMA}}, ["description", "strict"]),
    (user, {"type": "text", "text": "T"}, langchain.TextContentBlock),
    (reply, {"type": "reasoning"}, langchain.ReasoningContentBlock),
    (call, {"type": "tool_call", "name": "f"}, langchain.ToolCall),
    (user, {"type": "image", "url": "a.png"}, langchain.ImageContentBlock),
    (user, {"type": "image_url", "image_url": {"url": "a.png"}}, ["text", "caption"]),
]


def everything_read(body):
    request = open_request(body)
    tools = read_tools(request.tools)
    return repr(([to_dict(message) for message in read_messages(request, tools)], tools))


TEMPLATE = ChatTemplate(EVERYTHING)


def everything_prompted(body):
    return TEMPLATE.render(body)


@pytest.mark.parametrize(("place", "example", "fields"), CASES)
def test_a_word_under_any_key_is_read(place, example, fields):
    everything_read(place(example))
    check(everything_read, place, example, fields)


@pytest.mark.parametrize(("place", "example", "fields"), CASES)
def test_a_word_under_any_key_is_in_the_prompt(place, example, fields):
    check(everything_prompted, place, example, fields)


def check(everything, place, example, fields):
    if not isinstance(fields, list):
        fields = getattr(fields, "model_fields", None) or fields.__annotations__
    marks = MARKS | MARKS_OF_A_RESULT if example.get("type") == "tool_result" else MARKS
    for key in sorted({*example, *fields, "invented"} - marks):
        for value in (WORD, {"text": WORD}, [{"type": "text", "text": WORD}]):
            try:
                read = everything(place(copy.deepcopy(example) | {key: value}))
            except ChatTemplateError as error:
                assert re.search(r"(messages|input|tools)\[0\]", str(error)), (key, value)
                assert key != "invented" or key in str(error) or isinstance(error, DroppedInputError)
            else:
                assert WORD in read or snake_case(key) in NO_CONTENT, (key, value)


def test_the_docs_list_every_key_that_carries_no_content():
    page = (ROOT / "docs" / "messages.md").read_text(encoding="utf-8")
    assert [key for key in NO_CONTENT if f"`{key}`" not in page] == []
