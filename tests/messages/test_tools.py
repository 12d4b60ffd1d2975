import json

import pyarrow
import pydantic
import pytest
from google.genai import types as gemini
from langchain_core.tools import tool as langchain_tool

from chat_templating import ChatTemplateError
from chat_templating.messages import read_tools
from chat_templating.messages.tools import serialize

PARAMETERS = {
    "type": "object",
    "properties": {"title": {"type": "string", "description": "Its name."}},
    "required": ["title"],
}
FUNCTION = {"name": "find", "description": "Find a book.", "parameters": PARAMETERS}
FIND = {"type": "function", "function": FUNCTION}


def printed(*tools):
    return [json.dumps(tool.schema) for tool in read_tools(tools)]


def find(title: str):
    """Find a book.

    Args:
        title: Its name.
    """


class Find(pydantic.BaseModel, title="find"):
    """Find a book."""

    title: str = pydantic.Field(description="Its name.")


UPPER = {
    "type": "OBJECT",
    "properties": {"title": {"type": "STRING", "description": "Its name."}},
    "required": ["title"],
}


@pytest.mark.parametrize(
    "tool",
    [
        Find,
        langchain_tool(find, parse_docstring=True),
        read_tools([FIND])[0],
        {"type": "function", "strict": True, **FUNCTION},
        {"name": "find", "description": "Find a book.", "inputSchema": PARAMETERS},
        {"functionDeclarations": [FUNCTION | {"parameters": UPPER}]},
        FUNCTION | {"parameters": UPPER},
        gemini.FunctionDeclaration(name="find", description="Find a book.", parameters_json_schema=PARAMETERS),
    ],
)
def test_ways_to_write_a_tool(tool):
    assert printed(tool) == [json.dumps(FIND)]


def test_a_function():
    assert printed(find) == [json.dumps(FIND)]


@pytest.mark.parametrize(
    "tool",
    [
        {"function": {"parameters": {"a": {"default": None}}, "strict": None, "name": "f"}, "type": "function"},
        {"parameters": PARAMETERS, "name": "f", "returns": "A book."},
        {"type": "code_interpreter"},
    ],
)
def test_what_transformers_would_print_stays_as_it_is(tool):
    assert printed(tool) == [json.dumps(tool)]


def test_a_schema_shares_nothing_with_the_callers():
    for given in (FIND, FUNCTION, Find, {"name": "find", "input_schema": PARAMETERS}):
        read_tools([given])[0].function["parameters"]["required"].clear()
        assert read_tools([given])[0].function["parameters"]["required"] == ["title"]


def test_objects_serialize_to_all_that_they_hold_now():
    declared, wrapped = gemini.Tool(function_declarations=[FUNCTION]), langchain_tool(find)
    before = [serialize([tool]) for tool in (declared, wrapped, Find, FIND)]
    declared.function_declarations[0].parameters.properties["title"].description = wrapped.description = "Changed."
    assert None not in before and b"Its name." in before[2]
    assert len({*before, serialize([declared]), serialize([wrapped])}) == 6
    assert serialize([find]) is None


def test_a_class_that_refers_to_itself():
    class Node(pydantic.BaseModel):
        children: list["Node"]

    function = read_tools([Node])[0].function
    assert (function["name"], list(function["parameters"]["properties"])) == ("Node", ["children"])


def test_tools_that_went_through_arrow():
    other = {"name": "count", "input_schema": {"type": "object", "properties": {"shelf": {"type": "integer"}}}}
    tools = [{"name": "find", "description": "Find a book.", "input_schema": PARAMETERS}, other]
    padded = pyarrow.array(tools).to_pylist()
    assert [tool.schema for tool in read_tools(padded)] == [tool.schema for tool in read_tools(tools)]


def test_a_custom_tool_takes_one_text():
    grammar = {"syntax": "regex", "definition": "[0-9]+"}
    chat = {"type": "custom", "custom": {"name": "dial", "format": {"type": "grammar", "grammar": grammar}}}
    assert printed(chat) == printed({"type": "custom", "name": "dial", "format": {"type": "grammar", **grammar}})
    assert "[0-9]+" in read_tools([chat])[0].function["parameters"]["properties"]["input"]["description"]


def test_a_namespace_goes_before_its_tools_names():
    group = {
        "type": "namespace",
        "name": "books",
        "description": "The library.",
        "tools": [{"type": "function", **FUNCTION}],
    }
    [tool] = read_tools([group])
    assert (tool.path, tool.function["name"]) == ("tools[0].tools[0]", "books.find")
    assert tool.function["description"] == "The library.\n\nFind a book."


@pytest.mark.parametrize(
    ("tools", "words"),
    [
        (FIND, "`tools` must be a list"),
        ([FIND, "find"], "tools[1] is a str"),
        ([{"input_schema": PARAMETERS}], "tools[0].name is missing"),
        ([{"functionDeclarations": [FUNCTION | {"hint": "lost"}]}], "tools[0].functionDeclarations[0].hint"),
    ],
)
def test_bad_tools(tools, words):
    with pytest.raises(ChatTemplateError) as error:
        read_tools(tools)
    assert words in str(error.value)
