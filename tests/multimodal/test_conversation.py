import copy
import json
import pickle

import pytest
from PIL import Image

from chat_templating.errors import ChatTemplateError
from tests.multimodal.processors import (
    SMOL_VLM,
    TENSORS,
    assert_same,
    every_processor,
    image,
    medium,
    ours,
    picture,
    reply,
    require_smol_vlm,
    tiny,
    tiny_model,
    user,
)

PROMPT = TENSORS | {"add_generation_prompt": True}
GREEDY = {"max_new_tokens": 4, "do_sample": False}


def spelled_out(processor, text):
    """Ids that a model might sample, and no encoder would give."""
    has_space = f" {text}" in processor.apply_chat_template([user("Hi"), reply(text)])
    first = processor.tokenizer.tokenize(f"a {text[0]}")[1:] if has_space else [text[0]]
    return [*processor.tokenizer.convert_tokens_to_ids([*first, *text[1:]]), processor.stop_token_ids[0]]


@every_processor
@pytest.mark.parametrize("keep_history", [False, True])
def test_prompts_are_expanded_and_keep_the_sampled_ids(name, keep_history):
    processor = ours(name)
    chat = processor.start_chat(keep_history=keep_history, enable_thinking=False)
    chat.add(user(medium(name), "What is it?"))
    assert_same(chat.model_inputs(), processor.apply_chat_template(chat.messages, enable_thinking=False, **PROMPT))
    sampled = spelled_out(processor, "Kitten")
    assert chat.add_reply(chat.prompt_ids() + sampled)["content"] == "Kitten"
    chat.add(user("And this?", medium(name, 1)))
    inputs, expected = (
        chat.model_inputs(),
        processor.apply_chat_template(chat.messages, enable_thinking=False, **PROMPT),
    )
    ids, usual = (each["input_ids"][0].tolist() for each in (inputs, expected))
    assert str(sampled)[1:-1] in str(ids) and ids[:40] == usual[:40] and ids[-40:] == usual[-40:]
    for key, value in expected.items():
        assert inputs[key].shape == (1, len(ids)) if value.shape == (1, len(usual)) else inputs[key].equal(value)


def test_the_model_sees_the_pixels_of_every_turn():
    processor = tiny()
    model = tiny_model(processor)
    chat = processor.start_chat(model)
    for seed in range(2):
        chat.add(user(image(picture(seed)), "Name a knot"))
        by_hand = copy.copy(chat)
        output = model.generate(**by_hand.model_inputs(), eos_token_id=chat.stop_token_ids, **GREEDY)
        assert chat.send(**GREEDY) == by_hand.add_reply(output[0])
    with pytest.raises(ChatTemplateError, match="ChatCollator"):
        chat.training_examples()


def test_old_turns_leave_a_full_context_with_their_media():
    processor, last = tiny(), user(image(picture(1)), "two")
    expected = processor.apply_chat_template([last], **PROMPT)
    earlier = [user(image(picture()), "one"), {"role": "assistant", "content": "a"}]
    # Enough for all, if an image took one token.
    room = len(processor.apply_chat_template([*earlier, last], **PROMPT)["input_ids"][0]) - 1
    assert_same(processor.start_chat(messages=[*earlier, last], max_length=room).model_inputs(), expected)
    with pytest.raises(ChatTemplateError, match="context is full"):
        processor.start_chat(messages=[*earlier, last], max_length=room, keep_history=True).prompt_ids()


def test_a_chat_with_files_is_saved_and_resumed(tmp_path):
    picture().save(path := str(tmp_path / "picture.png"))
    processor = tiny()
    chat = processor.start_chat(messages=[user(image(path), "Name a knot")])
    chat.add_reply(spelled_out(processor, "Bowline"))
    chat.add("Another")
    for again in (processor.resume_chat(json.loads(json.dumps(chat.state()))), pickle.loads(pickle.dumps(chat))):
        assert_same(again.model_inputs(), chat.model_inputs())


def test_smolvlm_names_a_colour_on_the_command_line(run_cli, tmp_path, monkeypatch):
    from chat_templating import loading

    require_smol_vlm()
    load_processor = loading.load_processor
    # One tile in place of seventeen.
    monkeypatch.setattr(
        loading, "load_processor", lambda *args, **kw: load_processor(*args, **kw, do_image_splitting=False)
    )
    Image.new("RGB", (64, 64), "red").save(file := tmp_path / "square.png")
    question = "What colour is this? Answer in one word."
    status, out, _ = run_cli("chat", SMOL_VLM, question, "--image", file, "--max-new-tokens", 6, "--temperature", 0)
    assert status == 0 and "red" in out.lower()


def test_the_command_refuses_an_image_that_cannot_be_shown(run_cli, tmp_path):
    from tests.support import BUILT, tokenizer_source

    tiny().save_pretrained(tmp_path)
    (file := tmp_path / "square.png").write_text("no picture")
    cases = [(tmp_path, "absent.png", "no image file"), (tmp_path, file, "none of the formats")]
    for model, name, reason in [*cases, (tokenizer_source(BUILT), file, "takes only text")]:
        status, _, error = run_cli("chat", model, "Hi", "--image", name)
        assert status != 0 and reason in error
