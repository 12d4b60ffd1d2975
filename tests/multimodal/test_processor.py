"""The mixin as a class, and unusual templates and processors."""

import copy
import gc
import pickle
import weakref

import pytest
import transformers

from chat_templating import AutoChatProcessor, ChatProcessorMixin, ChatTemplateMixin, wrap
from chat_templating.errors import ChatTemplateError, LoadError, MediaError, UnsupportedProcessorError
from tests.multimodal.processors import (
    TEMPLATE,
    TENSORS,
    assert_same,
    image,
    learned_text,
    picture,
    plain_tiny,
    reply,
    tiny,
    turn,
    user,
)
from tests.support import BUILT, tokenizer_source

CHAT = [user(image(picture()), "Name a knot"), reply("Bowline")]
LONGER = [*CHAT, user(image(picture(1))), reply("Clove hitch")]


def test_it_is_a_real_subclass_that_pickles():
    original = plain_tiny()
    processor = wrap(original, locked=True, media_sources={"timeout": 3})
    assert isinstance(processor, transformers.LlavaProcessor) and isinstance(processor.tokenizer, ChatTemplateMixin)
    assert type(original) is transformers.LlavaProcessor and not isinstance(original.tokenizer, ChatTemplateMixin)
    expected = processor.apply_chat_template(CHAT, **TENSORS)
    for other in (pickle.loads(pickle.dumps(processor)), copy.deepcopy(processor), wrap(processor)):
        assert type(other) is type(processor) and other.locked and other.media_sources.timeout == 3
        assert_same(other.apply_chat_template(CHAT, **TENSORS), expected)


def test_a_processor_that_was_used_can_be_freed():
    processor = tiny()
    processor.apply_chat_template(CHAT, **TENSORS)
    reference = weakref.ref(processor)
    del processor
    gc.collect()
    assert reference() is None


class Mine(ChatProcessorMixin, transformers.LlavaProcessor):
    pass


@pytest.mark.parametrize("make", [tiny, lambda: plain_tiny(cls=Mine)])
def test_plain_transformers_loads_what_it_saves(make, tmp_path):
    processor = make()
    (tmp_path / "chat_template.json").write_text('{"chat_template": "stale"}')
    processor.save_pretrained(tmp_path)
    loaded = transformers.AutoProcessor.from_pretrained(tmp_path)
    assert type(loaded) is transformers.LlavaProcessor
    assert loaded.chat_template == loaded.tokenizer.chat_template == TEMPLATE
    expected = loaded.apply_chat_template(copy.deepcopy(CHAT), **TENSORS)
    for again in (
        AutoChatProcessor.from_pretrained(tmp_path, locked=True),
        Mine.from_pretrained(tmp_path, locked=True),
    ):
        assert again.locked and again.tokenizer.locked
        assert_same(again.apply_chat_template(CHAT, **TENSORS), expected)


def test_its_template_is_saved_and_loaded_alone(tmp_path):
    processor = tiny()
    processor.save_pretrained(tmp_path)
    processor.chat_template = f"New {TEMPLATE}"
    processor.save_chat_template(tmp_path)
    assert transformers.AutoProcessor.from_pretrained(tmp_path).chat_template == f"New {TEMPLATE}"
    other = tiny()
    other.load_chat_template(tmp_path)
    assert other.apply_chat_template(CHAT).startswith("New ")


def test_a_text_only_checkpoint_gives_our_tokenizer(tmp_path):
    tokenizer = AutoChatProcessor.from_pretrained(tokenizer_source(BUILT), allow_dropped=True)
    assert isinstance(tokenizer, ChatTemplateMixin) and tokenizer.allow_dropped
    with pytest.raises(LoadError, match="No processor"):
        AutoChatProcessor.from_pretrained(tmp_path)


def test_changes_to_the_processor_and_its_tokenizer_take_effect():
    processor, chat = tiny(), [user("a <new>")]

    def result():
        return processor.apply_chat_template(chat, tokenize=True, return_dict=True)

    before = result()["input_ids"][0]
    processor.chat_template = "b" + TEMPLATE
    assert len(result()["input_ids"][0]) == len(before) + 1
    processor.tokenizer.add_tokens(["<new>"])
    assert processor.tokenizer.convert_tokens_to_ids("<new>") in result()["input_ids"][0]
    processor.tokenizer.add_bos_token = True
    assert result()["input_ids"][0][0] == processor.tokenizer.bos_token_id
    original = plain_tiny()
    processor.return_mm_token_type_ids = original.return_mm_token_type_ids = True
    assert result().keys() == original.apply_chat_template(chat, tokenize=True, return_dict=True).keys()


def test_the_callers_own_objects_are_left_alone():
    options = {"text_kwargs": {"padding": True}, "images_kwargs": {"do_normalize": False}}
    given, chat = copy.deepcopy(options), [{"role": "user", "content": "a"}, *CHAT[1:], CHAT[0]]
    result = tiny().apply_chat_template([chat, CHAT], processor_kwargs=given, return_labels=True, **TENSORS)
    assert given == options and chat[0] == {"role": "user", "content": "a"} and result["pixel_values"].min() >= 0


@pytest.mark.parametrize("limit", [{}, {"max_length": 24}])
def test_options_in_a_group_and_beside_it_hold_together(limit):
    flat, grouped = {"do_rescale": False}, {"do_normalize": False}
    expected = tiny().apply_chat_template(LONGER, **flat, **grouped, **limit, **TENSORS)
    result = tiny().apply_chat_template(LONGER, **flat, images_kwargs=grouped, text_kwargs=limit, **TENSORS)
    assert_same(result, expected)
    assert result["pixel_values"].max() > 100 and len(result["pixel_values"]) == (1 if limit else 2)


def test_keywords_reach_the_processor_or_the_template():
    processor = tiny("{{ greeting }}" + TEMPLATE)
    result = processor.apply_chat_template(CHAT, greeting="Bowline", do_normalize=False, **TENSORS)
    assert processor.decode(result["input_ids"][0]).startswith("Bowline") and result["pixel_values"].min() >= 0
    with pytest.raises(ChatTemplateError, match="Did you mean 'add_generation_prompt'"):
        processor.apply_chat_template(CHAT, add_generation_promt=True)


def test_a_locked_processor_keeps_its_checks():
    for arguments in ({"allow_dropped": True}, {"sanitize_control_tokens": False}, {"videos": ["film.mp4"]}):
        with pytest.raises(ChatTemplateError, match="locked"):
            tiny(locked=True).apply_chat_template(CHAT, **arguments, **TENSORS)


def test_media_follow_a_template_that_moves_turns():
    result = tiny(TEMPLATE.replace("in messages", "in messages | reverse")).apply_chat_template(LONGER, **TENSORS)
    assert result["pixel_values"].equal(tiny().apply_chat_template(LONGER, **TENSORS)["pixel_values"].flip(0))


def test_the_media_of_a_turn_that_may_be_dropped_go_with_it():
    processor = tiny(TEMPLATE.replace("in messages", "in messages[-2:]"), allow_dropped=True)
    assert_same(processor.apply_chat_template(LONGER, **TENSORS), tiny().apply_chat_template(LONGER[2:], **TENSORS))


def test_one_chats_placeholder_cannot_take_the_next_chats_image():
    batch = [[user("<image>")], [user({"type": "image"})]]
    with pytest.raises(ChatTemplateError, match=r"conversation\[0\].*<image> 1 times, for 0 media"):
        tiny(sanitize_control_tokens=False).apply_chat_template(batch, padding=True, **TENSORS)


def test_bare_parts_take_the_images_beside_the_chat():
    bare = [user({"type": "image"}, "Name a knot"), reply("Bowline")]
    expected = tiny().apply_chat_template(CHAT, **TENSORS)
    assert_same(tiny().apply_chat_template(bare, images=[picture()], **TENSORS), expected)
    with pytest.raises(MediaError, match=r"messages\[0\].content\[0\].*only a placeholder"):
        tiny().apply_chat_template(bare, **TENSORS)
    with pytest.raises(ChatTemplateError, match="2 `images`, but the chat has places for 1"):
        tiny().apply_chat_template(bare, images=[picture(), picture()], **TENSORS)


def test_an_image_in_a_reply_or_a_result_is_not_learned():
    processor = tiny()
    chat = [user("a"), reply("one", image(picture()), "two"), turn("tool", image(picture(1))), reply("three")]
    result = processor.apply_chat_template(chat, return_labels=True, **TENSORS)
    assert learned_text(processor, result["labels"][0]) == "onetwo<|im_end|>three<|im_end|>"
    assert len(result["pixel_values"]) == 2


def test_truncation_from_the_left_drops_the_first_turns():
    processor = tiny()
    processor.tokenizer.truncation_side = "left"
    expected = processor.apply_chat_template(LONGER[2:], return_labels=True, **TENSORS)
    limit = expected["input_ids"].shape[1] + 4
    assert_same(processor.apply_chat_template(LONGER, return_labels=True, max_length=limit, **TENSORS), expected)


def test_replies_are_read_by_the_processors_template():
    processor = tiny(TEMPLATE.replace("<|im_end|>", "<|endoftext|>"))
    assert processor.tokenizer.convert_ids_to_tokens(processor.stop_token_ids[0]) == "<|endoftext|>"
    assert processor.parse_response("Bowline<|endoftext|>", prefix="") == {"role": "assistant", "content": "Bowline"}


class Shouting(transformers.LlavaProcessor):
    def __call__(self, images=None, text=None, **options):
        texts = [text] if isinstance(text, str) else text
        return super().__call__(
            images=images, text=[each.replace("a knot", "A KNOT") + "!" for each in texts], **options
        )


def test_a_class_that_rewrites_text_keeps_its_way_and_gives_no_labels():
    original = plain_tiny(cls=Shouting)
    for chat in (CHAT, [user("Name a knot")]):
        assert_same(wrap(original).apply_chat_template(chat, **TENSORS), original.apply_chat_template(chat, **TENSORS))
    with pytest.raises(UnsupportedProcessorError, match="Shouting cannot be served exactly: it rewrites"):
        wrap(original).apply_chat_template(CHAT, return_labels=True, **TENSORS)


class WithDefaults(transformers.LlavaProcessor):
    def apply_chat_template(self, conversation, **options):
        return super().apply_chat_template(conversation, add_generation_prompt=True, **options)


class OnItsOwn(transformers.LlavaProcessor):
    def apply_chat_template(self, conversation, **options):
        return str(conversation)


def test_a_class_with_its_own_method_reaches_ours_or_is_refused():
    processor = pickle.loads(pickle.dumps(wrap(plain_tiny(cls=WithDefaults))))
    text = processor.apply_chat_template([user("<image>")])
    assert text.endswith("assistant\n") and "<image>" not in text
    with pytest.raises(UnsupportedProcessorError, match="OnItsOwn cannot be served exactly"):
        wrap(plain_tiny(cls=OnItsOwn))
