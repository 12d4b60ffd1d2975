import pytest
from hypothesis import given
from hypothesis import strategies as st

from chat_templating import ChatTemplateError, wrap
from tests.chats import AGAIN, ASK, BRIEF, CALL, FINAL, REPLY, RESULT, assistant, call, parts, result, system, user
from tests.support import built, built_reference
from tests.template.sources import OBJECT_ARGUMENTS

LONG = " ".join(f"w{index}" for index in range(200))


def prompt(messages, max_length=None, tokenizer=None, **options):
    options.setdefault("add_generation_prompt", not options.get("continue_final_message"))
    return (tokenizer or built()).apply_chat_template(
        messages, truncation=bool(max_length), max_length=max_length, return_dict=False, **options
    )


def test_the_oldest_turns_go_first():
    chat = [BRIEF, ASK, REPLY, AGAIN, FINAL, user("More?")]
    for kept in (chat, [BRIEF, *chat[3:]], [BRIEF, chat[5]]):
        expected = prompt(kept)
        assert prompt(chat, len(expected)) == prompt(chat, len(expected) + 3) == expected


def test_a_long_run_of_tools_keeps_its_task_and_whole_rounds():
    last = [assistant("", tool_calls=[call("Sligo")]), result("At 07:15")]
    expected = prompt([BRIEF, ASK, *last], chat_template=OBJECT_ARGUMENTS)
    assert prompt([BRIEF, ASK, CALL, RESULT, *last], len(expected) + 9, chat_template=OBJECT_ARGUMENTS) == expected


@given(max_length=st.integers(20, 400), as_parts=st.booleans())
def test_then_text_goes_and_the_frame_stays(max_length, as_parts):
    ids = prompt([BRIEF, ASK, REPLY, user(parts(LONG) if as_parts else LONG)], max_length)
    text = built().decode(ids)
    assert max_length - 3 <= len(ids) <= max_length
    assert text.startswith("<|im_start|>system\nB")
    assert "<|im_end|>\n<|im_start|>user\nw" in text
    assert text.endswith("<|im_end|>\n<|im_start|>assistant\n")


def test_which_end_of_a_text_stays():
    from_left = wrap(built_reference())
    from_left.truncation_side = "left"
    assert "w199<|im_end|>" in from_left.decode(prompt([BRIEF, user(LONG)], 40, from_left))
    assert built().decode(prompt([BRIEF, ASK, assistant(LONG)], 40, continue_final_message=True)).endswith("w199")


def test_no_room_even_for_the_frame():
    with pytest.raises(ChatTemplateError, match="max_length=5"):
        prompt([BRIEF, ASK], 5)


def test_in_a_run_of_user_messages_the_oldest_go():
    lines = [user(f"Line number {number}") for number in range(40)]
    expected = prompt([BRIEF, *lines[-3:]])
    assert prompt([BRIEF, *lines], len(expected)) == expected


def test_unfinished_reasoning_keeps_its_opening():
    text = built().decode(prompt([BRIEF, ASK, assistant(f"<think>\n{LONG}")], 50, continue_final_message=True))
    assert "assistant\n<think>\n" in text
    assert text.endswith("w199")


def test_a_system_message_is_shortened_last():
    rules = "Be terse. " * 8
    chat, options = [system(rules), user("word " * 500)], {"add_generation_prompt": True, "truncation": True}
    room = len(built().apply_chat_template([system(rules), user("word")], add_generation_prompt=True)["input_ids"])
    texts = [
        built().decode(built().apply_chat_template(chat, max_length=n, **options)["input_ids"])
        for n in (room, room - 9)
    ]
    assert [rules in text for text in texts] == [True, False]
    assert all("Be terse." in text and "user\nw" in text and text.endswith("assistant\n") for text in texts)


def test_a_rendered_prompt_is_never_cut_from_the_right():
    tokenizer, chat, cut = wrap(built_reference()), [user("word " * 50)], {"truncation": True, "max_length": 14}
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
    for text in (prompt, [prompt, "a"]):
        with pytest.raises(ChatTemplateError, match="max_length=14"):
            tokenizer(text, **cut)
    with pytest.raises(ChatTemplateError, match="max_length=14"):
        tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenizer_kwargs=cut | {"stride": 2})
    assert len(tokenizer(tokenizer.apply_chat_template(chat, tokenize=False), **cut)["input_ids"]) == 14
    tokenizer.truncation_side = "left"
    assert tokenizer(prompt, **cut)["input_ids"] == tokenizer(prompt)["input_ids"][-14:]
