"""Real processors and chats for them."""

import functools
import importlib.util

import numpy as np
import pytest
from PIL import Image

from chat_templating import wrap
from tests.support import SHARED, built_reference, needs_corpus

SMOL_VLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
NAMES = ["smolvlm", "qwen3_vl", "qwen3_5", "llava", "idefics2", "gemma3", "gemma4", "qwen2_audio"]
every_processor = pytest.mark.parametrize("name", [pytest.param(name, marks=needs_corpus) for name in NAMES])
TENSORS = {"tokenize": True, "return_dict": True, "return_tensors": "pt"}
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{% if m.content is string %}{{ m.content }}{% else %}"
    "{% for part in m.content %}{% if part.type == 'image' %}<image>{% elif part.type == 'text' %}{{ part.text }}"
    "{% endif %}{% endfor %}{% endif %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


@functools.cache
def builders():
    spec = importlib.util.spec_from_file_location("shared_processors", SHARED / "tools" / "processors.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    try:
        module.no_video()
    except ImportError:
        module.no_video = _no_video_for_older_versions
    return module


def _no_video_for_older_versions():
    """Passes a processor's check of its type, and can do nothing. A real one needs torchvision."""
    from transformers import ProcessorMixin

    video = object.__new__(ProcessorMixin.get_possibly_dynamic_module("BaseVideoProcessor"))
    video.num_frames, video.fps, video.model_input_names = 8, 1, []
    return video


@functools.cache
def _attempt(build):
    try:
        return build()
    # Where it cannot import an image processor, `AutoProcessor` says that it knows none.
    except (ImportError, ValueError) as error:
        if isinstance(error, ImportError) or "Unrecognized image processor" in str(error):
            return error
        raise


def built_or_skipped(build):
    """Some versions of transformers need torchvision for some processors. Shared between tests."""
    built = _attempt(build)
    if isinstance(built, Exception):
        pytest.skip(f"plain transformers cannot build this processor here: {' '.join(str(built).split())[:100]}")
    return built


def _smol_vlm():
    import transformers

    return transformers.AutoProcessor.from_pretrained(SMOL_VLM)


def require_smol_vlm():
    built_or_skipped(_smol_vlm)


@functools.cache
def plain(name):
    """Plain transformers, the oracle. Shared between tests: do not change it."""
    processor = built_or_skipped(builders().BUILDERS[name])
    if name == "smolvlm":
        # Five tiles for a picture in place of seventeen.
        processor.image_processor.size = {"longest_edge": 1024}
        processor.tokenizer.truncation_side = "right"
    return processor


@functools.cache
def ours(name):
    """Shared between tests: do not change it."""
    return wrap(plain(name))


def plain_tiny(template=TEMPLATE, cls=None):
    """A LLaVA processor that needs no download. A picture takes four tokens."""
    import copy

    import transformers

    tokenizer = copy.deepcopy(built_reference())
    tokenizer.add_tokens(["<image>"], special_tokens=True)
    tokenizer.pad_token = "<|endoftext|>"
    images = transformers.CLIPImageProcessorPil(size={"shortest_edge": 16}, crop_size={"height": 16, "width": 16})
    return (cls or transformers.LlavaProcessor)(images, tokenizer, 8, "default", template, "<image>", 1)


def tiny(template=TEMPLATE, **settings):
    return wrap(plain_tiny(template), **settings)


def tiny_model(processor):
    import torch
    import transformers

    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.LlavaConfig(
        vision_config=transformers.CLIPVisionConfig(image_size=16, patch_size=8, **sizes),
        text_config=transformers.LlamaConfig(vocab_size=len(processor.tokenizer), **sizes),
        image_token_index=processor.image_token_id,
    )
    torch.manual_seed(0)
    return transformers.LlavaForConditionalGeneration(config).eval()


def picture(seed=0, width=64, height=48):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 255, (height, width, 3), dtype=np.uint8))


def image(source):
    return {"type": "image", "image": source}


def medium(name, seed=0):
    return builders().medium(name, seed) if name == "qwen2_audio" else image(picture(seed, 64 + 32 * seed))


def turn(role, *parts):
    return {"role": role, "content": [{"type": "text", "text": part} if type(part) is str else part for part in parts]}


def user(*parts):
    return turn("user", *parts)


def reply(*parts):
    return turn("assistant", *parts)


def assert_same(result, expected):
    assert result.keys() == expected.keys()
    for key, value in expected.items():
        assert type(result[key]) is type(value), key
        if type(value) is list:
            np.testing.assert_equal(result[key], value, err_msg=key)
        else:
            assert result[key].dtype == value.dtype and np.array_equal(result[key], value), key


def learned_text(processor, labels):
    return processor.tokenizer.decode([label for label in np.asarray(labels).tolist() if label != -100])
