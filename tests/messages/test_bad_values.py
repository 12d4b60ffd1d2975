"""Whatever value stands anywhere in a request, reading gives messages or one of our errors."""

import contextlib
import copy
import random

import pytest

from chat_templating import ChatTemplateError
from chat_templating.messages import assistant_spoke_last, is_batch, is_message, open_request, read_messages, read_tools
from tests.messages.spellings import SPELLINGS, Story, Turn, dumped, story
from tests.messages.test_nothing_is_lost import CASES

TRIALS = 300
VALUES = [None, 7, 0.5, float("nan"), True, "", "x", b"x", [], [None], [[1]], ["x"], {}, {"x": 1}, {1: 2}, int]
VALUES += [("a", "b"), {"type": ["text"]}]


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], (dict, list)):
            yield from places(value[key])


def bodies():
    for name, write in SPELLINGS.items():
        if "," in name or name in ("bedrock", "sharegpt", "openai chat"):
            body = write(story(3))
            yield dumped(body | {"tools": None} if "langchain" in name else body)
    yield from (place(example) for place, example, _ in CASES)


@pytest.mark.parametrize("body", list(bodies()))
def test_any_value_in_any_place(body):
    body = copy.deepcopy(body)
    trials = [(owner, key, value) for owner, key in places(body) for value in VALUES]
    for owner, key, value in random.Random(0).sample(trials, min(TRIALS, len(trials))):
        before, owner[key] = owner[key], value
        with contextlib.suppress(ChatTemplateError):
            request = open_request(body)
            assert not is_batch(body) and isinstance(assistant_spoke_last(body), bool)
            assert all(isinstance(is_message(item), bool) for item in request.items)
            assert read_messages(request, read_tools(request.tools))
        owner[key] = before


def outcome(body):
    try:
        return repr(read_messages(body))
    except ChatTemplateError as error:
        return str(error)


@pytest.mark.parametrize("write", SPELLINGS.values(), ids=SPELLINGS)
def test_the_text_lane_gives_what_the_general_way_gives(write, monkeypatch):
    talk = Story("", [Turn("user", "Tide?"), Turn("assistant", "06:40.")])
    items = open_request(write(talk)).items
    variants = [items, write(story(3)), items := dumped(items)]
    for owner, key in list(places(items)):
        before = owner[key]
        for owner[key] in [*VALUES, "text", "tool", "model"]:
            variants.append(copy.deepcopy(items))
        owner[key] = before
    with_lane = list(map(outcome, variants))
    monkeypatch.setattr("chat_templating.messages.items.lone_text", lambda keys: None)
    assert with_lane == list(map(outcome, variants))
