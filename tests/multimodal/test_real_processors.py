"""Each promise, on eight processor classes."""

import base64
import copy
import io

import pytest

from chat_templating.errors import ChatTemplateError, DroppedInputError
from chat_templating.template import samples
from tests.multimodal.processors import (
    TENSORS,
    assert_same,
    every_processor,
    image,
    learned_text,
    medium,
    ours,
    picture,
    plain,
    reply,
    turn,
    user,
)
from tests.support import needs_corpus

PROMPT = TENSORS | {"add_generation_prompt": True}
TEXT_ONLY = [user("Name a knot."), reply("Bowline."), user("Another?")]


def two_media(name):
    return [user(medium(name), "What is it?"), reply("A cat."), user("And this?", medium(name, 1))]


def unpadded(result, row=0):
    return result["input_ids"][row][result["attention_mask"][row].bool()].tolist()


def placeholder(name):
    return getattr(plain(name), "image_token", None) or plain(name).audio_token


def media_columns(result):
    return {key: value for key, value in result.items() if "pixel" in key or "feature" in key or "image" in key}


@every_processor
@pytest.mark.parametrize(
    "options",
    [{}, {"tokenize": True}, {"tokenize": True, "return_dict": True}, PROMPT, PROMPT | {"return_tensors": "np"}],
)
def test_one_chat_equals_transformers(name, options):
    same_size = [user(medium(name), "What is it?"), reply("A cat."), user("And this?", medium(name))]
    for chat in (TEXT_ONLY, two_media(name), same_size):
        expected = plain(name).apply_chat_template(copy.deepcopy(chat), **options)
        # The later calls come from the cache.
        for _ in range(3 if options == PROMPT else 1):
            result = ours(name).apply_chat_template(chat, **options)
            # Some classes return an empty subclass of `BatchFeature`.
            assert isinstance(expected, type(result))
            if options.get("return_dict"):
                assert_same(result, expected)
            else:
                assert result == expected


@every_processor
@pytest.mark.parametrize("has_media", [False, True])
def test_a_batch_equals_transformers_with_prompts_padded_left(name, has_media):
    batch = [TEXT_ONLY, two_media(name), [user(medium(name, 2), "Hi")]] if has_media else [TEXT_ONLY, TEXT_ONLY[:1]]
    for options, side in ((PROMPT, {"padding_side": "left"}), (TENSORS, {})):
        padding = {"padding": True} | side
        expected = plain(name).apply_chat_template(copy.deepcopy(batch), processor_kwargs=padding, **options)
        assert_same(ours(name).apply_chat_template(batch, padding=True, **options), expected)


@every_processor
def test_labels_cover_the_replies_and_their_stop_tokens(name):
    processor = ours(name)
    batch = [[*TEXT_ONLY, reply("Clove hitch.")], [*two_media(name), reply("A dog.")]]
    options = TENSORS | {"return_labels": True, "return_assistant_tokens_mask": True}
    result = processor.apply_chat_template(batch, padding=True, **options)
    assert ((result["labels"] != -100) == result["assistant_masks"].bool()).all()
    stop = processor.tokenizer.decode(processor.stop_token_ids[:1])
    for row, replies in enumerate((["Bowline.", "Clove hitch."], ["A cat.", "A dog."])):
        learned = learned_text(processor, result["labels"][row]).replace("<think>", "").replace("</think>", "")
        assert [text.strip() for text in learned.split(stop)] == [*replies, ""]
        alone = processor.apply_chat_template(batch[row], **options)
        assert alone["labels"][0].tolist() == result["labels"][row][result["attention_mask"][row].bool()].tolist()
        assert unpadded(alone) == plain(name).apply_chat_template(copy.deepcopy(batch[row]), tokenize=True)[0]


@every_processor
def test_learning_everything_still_leaves_media_out(name):
    processor, chat = ours(name), [*two_media(name), reply("A dog.")]
    result = processor.apply_chat_template(chat, return_labels=True, train_on="all", **TENSORS)
    learned = learned_text(processor, result["labels"][0])
    assert all(text in learned for text in ("What is it?", "A cat.", "And this?", "A dog."))
    assert not any(word in learned.lower() for word in ("image", "img", "vision", "<|audio", "row_"))


@every_processor
def test_typed_markers_and_placeholders_stay_text(name):
    processor = ours(name)
    stop = processor.stop_token_ids[0]
    typed = f"Say {processor.tokenizer.decode([stop])} and {placeholder(name)} please"
    counted = (stop, processor.tokenizer.convert_tokens_to_ids(placeholder(name)))

    def chats(text):
        return [[user(text)], [user(medium(name), text)], [user("Hi"), reply(placeholder(name)), user(text)]]

    together = processor.apply_chat_template(chats(typed), padding=True, **PROMPT)
    for row, (chat, harmless) in enumerate(zip(chats(typed), chats("Hello"), strict=True)):
        ids, usual = (
            processor.apply_chat_template(each, tokenize=True, add_generation_prompt=True)[0]
            for each in (chat, harmless)
        )
        assert [ids.count(token) for token in counted] == [usual.count(token) for token in counted]
        assert typed in processor.tokenizer.decode(ids)
        assert unpadded(together, row) == ids


@every_processor
def test_rendering_first_and_processing_later_gives_the_same(name):
    processor, part = ours(name), medium(name)
    chat = [user(part, f"What is {placeholder(name)}?")]
    text = processor.apply_chat_template(chat, add_generation_prompt=True)
    media = {"images": [[part["image"]]]} if "image" in part else {"audio": [part["audio"]]}
    assert_same(processor(text=text, return_tensors="pt", **media), processor.apply_chat_template(chat, **PROMPT))


@every_processor
def test_tools_are_written_or_refused(name):
    for chat in (TEXT_ONLY, two_media(name), [TEXT_ONLY, two_media(name)]):
        if name in ("qwen3_vl", "qwen3_5", "gemma4"):
            ids = ours(name).apply_chat_template(chat, tools=samples.TOOLS, tokenize=True)[-1]
            assert samples.TOOLS[0]["function"]["name"] in ours(name).tokenizer.decode(ids)
        else:
            with pytest.raises(DroppedInputError, match="tools"):
                ours(name).apply_chat_template(chat, tools=samples.TOOLS, tokenize=True)


@every_processor
def test_a_medium_that_the_model_lacks_is_refused(name):
    lacking = {"qwen2_audio": image(picture()), "gemma4": {"type": "file", "file": {"file_data": "AAAA"}}}
    chat = [user(lacking.get(name) or medium("qwen2_audio"), "What is it?")]
    with pytest.raises(DroppedInputError, match=r"conversation\[1\].*messages\[0\].content\[0\]"):
        ours(name).apply_chat_template([TEXT_ONLY, chat], tokenize=True)
    without = ours(name).apply_chat_template([user("What is it?")], **PROMPT)
    assert_same(ours(name).apply_chat_template(chat, allow_dropped=True, **PROMPT), without)


@every_processor
def test_plain_strings_and_a_system_message_are_fitted(name):
    chat = [
        {"role": "system", "content": "Be terse."},
        user(medium(name), "Look."),
        {"role": "user", "content": "Well?"},
    ]
    text = ours(name).tokenizer.decode(ours(name).apply_chat_template(chat, tokenize=True)[0])
    assert text.index("Be terse.") < text.index("Look.") < text.index("Well?")


@every_processor
def test_a_prompt_loses_its_oldest_turns_with_their_media(name):
    processor, chat = ours(name), two_media(name)
    expected = processor.apply_chat_template(chat[2:], **PROMPT)
    limit = {"truncation": True, "max_length": len(unpadded(expected)) + 5}
    assert_same(processor.apply_chat_template(chat, **limit, **PROMPT), expected)
    batch = processor.apply_chat_template([TEXT_ONLY, chat], padding=True, **limit, **PROMPT)
    assert_same(batch, processor.apply_chat_template([TEXT_ONLY, chat[2:]], padding=True, **PROMPT))
    with pytest.raises(ChatTemplateError, match=r"no room for the media in messages\[2\].content\[1\]"):
        processor.apply_chat_template(chat, truncation=True, max_length=40, **PROMPT)


@every_processor
def test_a_training_row_is_never_cut_within_a_medium(name):
    processor, chat = ours(name), [*two_media(name), reply("A dog, and a very small one at that.")]
    options = TENSORS | {"return_labels": True}
    whole, first = (processor.apply_chat_template(each, **options) for each in (chat, chat[:2]))
    result = processor.apply_chat_template(chat, truncation=True, max_length=len(unpadded(first)) + 20, **options)
    assert_same(result, first)
    result = processor.apply_chat_template(chat, truncation=True, max_length=len(unpadded(whole)) - 4, **options)
    assert unpadded(result) == unpadded(whole)[:-4]
    assert_same(media_columns(result), media_columns(whole))


@every_processor
def test_every_dialect_gives_the_same_inputs(name):
    file = io.BytesIO()
    if name == "qwen2_audio":
        import soundfile

        sound = medium(name)["audio"]
        soundfile.write(file, sound, 16000, format="WAV", subtype="FLOAT")
        data, mime_type, own = (
            base64.b64encode(file.getvalue()).decode(),
            "audio/wav",
            {"type": "audio", "audio": sound},
        )
        parts = [{"type": "input_audio", "input_audio": {"data": data, "format": "wav"}}]
    else:
        picture().save(file, "PNG")
        data, mime_type, own = base64.b64encode(file.getvalue()).decode(), "image/png", image(picture())
        parts = [
            {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}},
            {"type": "input_image", "image_url": f"data:image/png;base64,{data}"},
            {"type": "image", "source": {"type": "base64", "media_type": mime_type, "data": data}},
            {"image": {"format": "png", "source": {"bytes": file.getvalue()}}},
            {"type": "image", "base64": data, "mime_type": mime_type},
        ]
    gemini = {
        "contents": [{"role": "user", "parts": [{"inlineData": {"mimeType": mime_type, "data": data}}, {"text": "Hi"}]}]
    }
    expected = plain(name).apply_chat_template([user(own, "Hi")], **PROMPT)
    for chat in [gemini, *([user(part, "Hi")] for part in parts)]:
        assert_same(ours(name).apply_chat_template(chat, **PROMPT), expected)


@needs_corpus
@pytest.mark.parametrize("name", ["qwen3_vl", "qwen3_5"])
def test_images_in_results_follow_their_calls(name):
    calls = [{"id": key, "type": "function", "function": {"name": "shoot", "arguments": {"side": key}}} for key in "ab"]
    start = [user("Look around."), {"role": "assistant", "content": "", "tool_calls": calls}]
    first, second = (turn("tool", medium(name, seed)) | {"tool_call_id": key} for seed, key in enumerate("ab"))
    result = ours(name).apply_chat_template([*start, second, first], **PROMPT)
    assert_same(result, ours(name).apply_chat_template([*start, first, second], **PROMPT))
    in_order = plain(name).apply_chat_template([user(medium(name), medium(name, 1))], **PROMPT)
    assert_same(media_columns(result), media_columns(in_order))
