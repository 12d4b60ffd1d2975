"""One conversation reads as one, in whatever dialect it came."""

import json
from dataclasses import replace

import pyarrow
import pytest

from chat_templating.messages import (
    assistant_spoke_last,
    is_batch,
    is_message,
    open_request,
    read_messages,
    read_tools,
    to_dict,
)
from tests.messages.spellings import SPELLINGS, Story, documented, story

spellings = pytest.mark.parametrize("write", SPELLINGS.values(), ids=SPELLINGS)


def meaning(body):
    """Without what fitting decides: the form of arguments and of no text, a result's name, a role's synonym."""
    request = open_request(body)
    tools = read_tools(request.tools, request.tools_path)
    messages = read_messages(request, tools)
    for call in (call for message in messages for call in message.calls):
        call.arguments = json.loads(call.arguments) if isinstance(call.arguments, str) else call.arguments
    messages = [replace(message, content=message.content or "", name=None, role_as_given=None) for message in messages]
    # As text, since templates print keys in their order.
    return messages, [json.dumps(tool.schema) for tool in tools]


@spellings
def test_one_conversation_has_one_meaning(write):
    for seed in range(25):
        body = write(story(seed))
        before = repr(body)
        assert meaning(body) == meaning(documented(story(seed))), seed
        assert repr(body) == before


@pytest.mark.parametrize("name", ["gemini, as JSON", "bedrock", "sharegpt"])
def test_rows_that_went_through_arrow_and_pandas(name):
    bodies = [SPELLINGS[name](story(seed)) for seed in range(8)]
    table = pyarrow.Table.from_struct_array(pyarrow.array(bodies))
    for rows in (table.to_pylist(), table.to_pandas().to_dict("records")):
        for body, row in zip(bodies, rows, strict=True):
            assert meaning(row)[0] == meaning(body)[0]


@spellings
def test_a_written_message_reads_as_an_equal_one(write):
    for seed in range(5):
        messages = read_messages(write(story(seed)))
        assert read_messages([to_dict(message) for message in messages]) == messages


@spellings
def test_a_request_is_told_from_its_items_and_from_a_batch(write):
    body = write(story(3))
    items = open_request(body).items
    assert is_batch([body, body]) and is_batch([items, items])
    assert not is_batch(body) and not is_message(body)
    assert all(is_message(item) and not is_batch([item]) for item in items)


@spellings
def test_who_spoke_last(write):
    turns = story(3).turns
    for count, turn in enumerate(turns, 1):
        assert assistant_spoke_last(write(Story("", turns[:count]))) == (turn.role == "assistant" and not turn.uses)
