"""The cache of media gives what the processor would, and stays within its bound."""

import copy

import numpy as np
import pytest
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st

from chat_templating.multimodal.adapter import adapter_for
from chat_templating.multimodal.cache import MediaCache
from chat_templating.multimodal.reuse import ReusingPreprocessor
from tests.multimodal.processors import TENSORS, assert_same, built_or_skipped, image, picture, plain_tiny, tiny, user


def inputs(processor, *sources, times=1):
    for _ in range(times):
        result = processor.apply_chat_template([user(*map(image, sources), "Look")], **TENSORS)
    return result


def test_a_growing_chat_prepares_each_new_image_once(monkeypatch):
    processor, seen = tiny(), []
    inputs(processor, picture(8), picture(9), times=2)
    preprocess = type(processor.image_processor).preprocess

    def counting(self, images, **options):
        seen.extend(images[0])
        return preprocess(self, images, **options)

    monkeypatch.setattr(type(processor.image_processor), "preprocess", counting)
    inputs(processor, picture(0), times=5)
    inputs(processor, picture(0), picture(1), times=5)
    assert seen == [picture(0), picture(1)]


def test_images_that_come_once_are_not_kept():
    processor = tiny()
    for seed in range(3):
        inputs(processor, picture(seed))
    assert adapter_for(processor).cache.bytes == 0


@pytest.mark.parametrize("as_array", [False, True])
def test_an_image_changed_in_place_is_not_stale(as_array):
    processor, source = tiny(), np.array(picture()) if as_array else picture()
    before = inputs(processor, source, times=3)
    if as_array:
        source[20:23, 30] = 255
    else:
        source.paste((255, 255, 255), (30, 20, 31, 23))
    after = inputs(processor, source)
    assert not after["pixel_values"].equal(before["pixel_values"])
    assert_same(after, inputs(plain_tiny(), source))


def test_a_changed_file_palette_setting_or_result_is_not_stale(tmp_path):
    processor, original, path = tiny(), plain_tiny(), str(tmp_path / "picture.bmp")
    picture().save(path)
    inputs(processor, path, times=3)
    picture(1).save(path)
    assert_same(inputs(processor, path), inputs(original, path))

    inputs(processor, path, times=3)["pixel_values"].zero_()
    assert_same(inputs(processor, path), inputs(original, path))

    processor.image_processor.image_mean = original.image_processor.image_mean = [0.1, 0.2, 0.3]
    assert_same(inputs(processor, path), inputs(original, path))

    indexed = picture().convert("P")
    inputs(processor, indexed, times=3)
    indexed.putpalette(indexed.getpalette()[::-1])
    assert_same(inputs(processor, indexed), inputs(original, indexed))


@pytest.mark.parametrize("bound", [0, 100_000])
def test_the_cache_is_bounded(bound):
    processor = tiny()
    processor.media_cache_bytes = bound
    for seed in range(12):
        inputs(processor, picture(seed), times=2)
    assert bound / 2 <= adapter_for(processor).cache.bytes <= bound


IMAGE_PROCESSORS = {
    "pads images to one size": lambda: transformers.Idefics2ImageProcessorPil(
        size={"shortest_edge": 16, "longest_edge": 64}
    ),
    "tiles only a lone image": lambda: transformers.LlavaOnevisionImageProcessorPil(
        size={"height": 16, "width": 16}, image_grid_pinpoints=[[16, 32], [32, 32]]
    ),
    "lists patches": lambda: transformers.Qwen2VLImageProcessorPil(),
}


@pytest.mark.parametrize("kind", IMAGE_PROCESSORS)
@settings(max_examples=10)
@given(
    st.lists(st.lists(st.integers(0, 3), min_size=1, max_size=3), min_size=4, max_size=8),
    st.sampled_from(["pt", "np", None]),
)
def test_any_sequence_of_calls_equals_the_processors_own(kind, calls, tensors):
    own = built_or_skipped(IMAGE_PROCESSORS[kind])
    reusing = ReusingPreprocessor(copy.deepcopy(own), MediaCache(1 << 24))
    for seeds in calls:
        images = [[picture(seed, 32 if seed == 3 else 64) for seed in seeds]]
        assert_same(reusing(images, return_tensors=tensors), own(images, return_tensors=tensors))


def sound(seed):
    """Their lengths differ by less than a frame, so padding changes the features and not their shape."""
    return np.sin(np.arange(1600 + 20 * seed, dtype="float32") / (3 + seed))


@pytest.mark.parametrize("padding", ["longest", "max_length"])
@settings(max_examples=10)
@given(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=3), min_size=4, max_size=8))
def test_any_sequence_of_sounds_equals_the_extractors_own(padding, calls):
    own = transformers.WhisperFeatureExtractor(chunk_length=1)
    reusing = ReusingPreprocessor(copy.deepcopy(own), MediaCache(1 << 24))
    options = {"padding": padding, "sampling_rate": 16_000, "return_attention_mask": True, "return_tensors": "pt"}
    for seeds in calls:
        sounds = list(map(sound, seeds))
        assert_same(reusing(sounds, **options), own(sounds, **options))


def test_a_sound_is_kept_and_is_not_stale_when_changed_in_place():
    own, cache, samples = transformers.WhisperFeatureExtractor(chunk_length=1), MediaCache(1 << 24), sound(0)
    reusing, options = ReusingPreprocessor(own, cache), {"sampling_rate": 16_000, "return_tensors": "np"}
    before = [reusing([samples], **options) for _ in range(3)][-1]
    assert cache.bytes > before["input_features"].nbytes
    samples[701] = 0.123
    after = reusing([samples], **options)
    assert_same(after, own([samples], **options))
    assert (after["input_features"] != before["input_features"]).any()


def test_random_features_are_drawn_anew_each_time():
    own, cache = transformers.WhisperFeatureExtractor(chunk_length=1, dither=0.01), MediaCache(1 << 24)
    reusing = ReusingPreprocessor(own, cache)
    for seed in range(4):
        results = []
        for extractor in (reusing, own):
            transformers.set_seed(seed)
            results.append(extractor([sound(0)], sampling_rate=16_000, return_tensors="np"))
        assert_same(*results)
