"""Storing a conversation, and going on from it."""

import copy
import json
import pickle
from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chat_templating import ChatTemplateError, wrap
from chat_templating.conversation import resume_chat
from tests.conversation.models import tiny_model
from tests.replies.helpers import TOOLS, encode, learned, spelled, template, tokenizer_for
from tests.support import FIXTURES

END = "<|im_end|>"
STORED = FIXTURES / "conversation"


@pytest.fixture
def tok():
    return tokenizer_for(template())


def through_json(chat, model=None):
    return resume_chat(chat.tokenizer, json.loads(json.dumps(chat.state(), allow_nan=False)), model)


def rollout(tok, keep_history):
    """The chat of the stored states."""
    chat = tok.start_chat(system="Be brief.", tools=TOOLS[:1], keep_history=keep_history)
    chat.add("Type <|im_end|>")
    for reply in (encode(tok, "<think>\nHm.\n</think>\n\n") + spelled(tok, "It is sunny"), spelled(tok, "Hello there")):
        chat.add_reply(reply + encode(tok, END), [-0.5] * len(reply) + [-0.25])
        chat.add("And?")
    return chat


STEPS = st.sampled_from(["ask", "reply", "odd", "think", "cut", "go on", "write", "undo", "resume", "resume"])


@settings(max_examples=100)
@given(st.lists(STEPS, min_size=3, max_size=12), st.booleans(), st.sampled_from([None, 70]))
def test_resuming_at_any_point_changes_nothing(steps, keep_history, max_length):
    tok = tokenizer_for(template())
    replies = {
        "reply": encode(tok, "\nIt is sunny" + END),
        "odd": spelled(tok, "Hello there") + encode(tok, END),
        "think": encode(tok, "<think>\nHm.\n</think>\n\n") + spelled(tok, "Paris is") + encode(tok, END),
        "cut": spelled(tok, "the weather"),
    }
    options = {"messages": ["Hi"], "keep_history": keep_history, "max_length": None if keep_history else max_length}
    chats = [tok.start_chat(**options), tok.start_chat(**options)]
    for step in steps:
        if step == "resume":
            chats[1] = through_json(chats[1])
        for chat in chats:
            if step in replies:
                chat.add("Next")
                chat.add_reply(replies[step])
            elif step == "go on" and chat.finish_reason == "length" and chat.messages[-1]["content"] == "the weather":
                chat.prompt_ids(continue_final_message=True)
                chat.add_reply(replies["odd"])
            elif step in ("ask", "write"):
                chat.add({"role": "user" if step == "ask" else "assistant", "content": "Typed"})
            elif step == "undo" and not keep_history and len(chat.messages) > 3:
                del chat.messages[1:3]
    straight, resumed = chats
    assert resumed.prompt_ids() == straight.prompt_ids()
    for chat in chats:
        chat.add_reply(replies["odd"])
    assert (resumed.messages, resumed.training_examples()) == (straight.messages, straight.training_examples())


def test_a_state_holds_the_settings_and_shares_nothing(tok):
    def forecast(city: str):
        """Get the forecast.

        Args:
            city: The city.
        """

    source = "{{ mood }}{{ strftime_now('%Y') }}{{ documents[0].text }}" + template()
    options = {"mood": "Glad", "now": datetime(1999, 1, 1), "documents": [{"text": "Notes"}]}
    chat = tok.start_chat(tools=[forecast], messages=["Hi"], chat_template=source, max_length=900, **options)
    state, prompt = chat.state(), chat.prompt_ids()
    resumed = resume_chat(tok, state)
    assert tok.decode(prompt).startswith("Glad1999Notes")
    state["messages"][0]["content"] = "Changed"
    assert (resumed.prompt_ids(), chat.prompt_ids(), resumed.max_length) == (prompt, prompt, 900)


def test_a_prompt_may_be_answered_after_resuming(tok):
    chat = tok.start_chat(messages=["Hi"], keep_history=True)
    chat.add_reply(encode(tok, "It is"))
    chat.prompt_ids(continue_final_message=True)
    assert through_json(chat).add_reply(encode(tok, " sunny" + END))["content"] == "It is sunny"


def test_a_resumed_chat_goes_on_with_a_model(tok):
    chat = tok.start_chat(tiny_model(tok))
    chat.send("Hi", max_new_tokens=4)
    assert through_json(chat, chat.model).send("And?", max_new_tokens=4) == chat.send("And?", max_new_tokens=4)


@pytest.mark.parametrize("keep_history", [False, True])
def test_a_state_of_version_1_opens(tok, keep_history):
    stored = json.loads((STORED / "states_v1.json").read_text(encoding="utf-8"))[keep_history]
    chat, fresh = resume_chat(tok, stored), rollout(tok, keep_history)
    assert stored["version"] == 1
    assert (chat.messages, chat.prompt_ids()) == (fresh.messages, fresh.prompt_ids())
    assert chat.training_examples() == fresh.training_examples()


def test_a_pickle_of_release_0_1_opens(tok):
    """Each comes with the prompt and the examples that it gave then. The tokenizer is left out of the file."""
    with (STORED / "chats_0_1.pickle").open("rb") as file:
        unpickler = type("Unpickler", (pickle.Unpickler,), {"persistent_load": lambda *_: tok})(file)
        chats = unpickler.load()
    assert len(chats) == 3
    for chat, prompt, examples in chats.values():
        assert (chat.prompt_ids(), chat.training_examples()) == (prompt, examples)
        assert through_json(chat).prompt_ids() == prompt


def test_another_template_or_vocabulary_is_refused(tok):
    state = rollout(tok, True).state()
    other = wrap(tok)
    other.add_tokens(["<|unrelated|>"])
    assert learned(resume_chat(other, state).training_example())
    other.chat_template += " "
    with pytest.raises(ChatTemplateError, match="another chat template"):
        resume_chat(other, state)
    shifted = wrap(tokenizer_for("<a>" + template()))
    shifted.chat_template = template()
    with pytest.raises(ChatTemplateError, match="another vocabulary,"):
        resume_chat(shifted, state)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda state: state.pop("version"), "no state"),
        (lambda state: state.update(version=2), "version 2"),
        (lambda state: state.pop("samples"), "samples"),
        (lambda state: state.update(notes=1), "notes"),
        (lambda state: state["samples"][0]["sampled"].append(-1), r"samples\[0\].sampled"),
        (lambda state: state["samples"].pop(0), r"samples\[0\]"),
        (lambda state: state["samples"][1]["logprobs"].pop(), r"samples\[1\]"),
        (lambda state: state.update(messages=[]), r"samples\[0\]"),
        (lambda state: state["messages"].pop(0), r"samples\[0\]"),
        (lambda state: state.update(ending=None), "ending"),
    ],
)
def test_a_damaged_state_is_refused(tok, damage, cause):
    state = copy.deepcopy(rollout(tok, True).state())
    damage(state)
    with pytest.raises(ChatTemplateError, match=cause):
        resume_chat(tok, state)


def test_what_json_cannot_hold_is_named(tok):
    chat = tok.start_chat(messages=["Hi"])
    chat.add({"role": "user", "content": [{"type": "image", "image": b"\x89PNG"}]})
    with pytest.raises(ChatTemplateError, match=r"messages\[1\] is not"):
        chat.state()
