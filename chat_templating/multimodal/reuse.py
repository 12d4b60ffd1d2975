"""Preprocessing an image or a sound once, however many turns of a chat it stays in."""

import pickle
import random
import sys
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy

from chat_templating.multimodal.cache import Content, MediaCache
from chat_templating.multimodal.features import Features, axes_that_give, copy_of, joined, size_of

_GLIMPSE = (6, 6)
_NEAREST = 0
# In place of axes, where the result for one medium may depend on the others.
_NOT_APART = "not apart"


class _MediumKey(NamedTuple):
    content: Content
    # All else that says what the pixels or samples mean.
    form: Hashable


class ReusingPreprocessor:
    """Stands in for an image processor or a sound's extractor during one call, and gives exactly what it would."""

    def __init__(self, preprocessor: Any, cache: MediaCache) -> None:
        self._preprocessor, self._cache = preprocessor, cache

    def __getattr__(self, name: str) -> Any:
        return getattr(self._preprocessor, name)

    def __call__(self, *args: Any, **options: Any) -> Any:
        if not args and "images" in options:
            args = (options.pop("images"),)
        media = args[0] if len(args) == 1 else None
        is_nested = type(media) is list and len(media) == 1 and type(media[0]) is list
        flat = media[0] if media and is_nested else media
        if type(flat) is not list or not all(map(_has_key, flat)):
            return self._preprocessor(*args, **options)

        def process(some: list[Any]) -> Any:
            return self._preprocessor([some] if is_nested else some, **options)

        if not flat or not self._cache.is_worth_keeping(list(map(_glimpse, flat))):
            return process(flat)
        try:
            settings = pickle.dumps((type(self._preprocessor), vars(self._preprocessor), options, is_nested))
        except (pickle.PicklingError, AttributeError, TypeError):
            return process(flat)
        return self._reusing(flat, settings, process)

    def _reusing(self, media: list[Any], settings: bytes, process: Callable[[list[Any]], Any]) -> Any:
        cache, keys = self._cache, [_key(medium) for medium in media]

        def kept(start: int, end: int) -> Features:
            key = (settings, *keys[start:end])
            features = cache.get(key)
            if features is None:
                before = _random_states()
                features = process(media[start:end])
                if _random_states() != before:
                    # Noise or a random crop must be drawn anew each time.
                    return features
                size = sum(len(medium.content.data) for medium in keys[start:end])
                # With every step switched off, the caller's own array can come back.
                if any(isinstance(medium, numpy.ndarray) for medium in media[start:end]):
                    features = copy_of(features)
                cache.put(key, features, size_of(features) + size + len(settings))
            return features

        # Some processors treat images differently in company, so joining is first checked against the real thing.
        count = len(media)
        axes: Any = _NOT_APART if any(map(_is_sound, media)) else cache.get((settings, count))
        if count == 1 or axes == _NOT_APART or cache.get((settings, *keys)) is not None:
            return copy_of(kept(0, count))
        each = [kept(at, at + 1) for at in range(count)]
        if axes is not None and (result := joined(each, axes)) is not None:
            return result
        whole = kept(0, count)
        if axes is None:
            cache.put((settings, count), axes_that_give(whole, each) or _NOT_APART, len(settings))
        return copy_of(whole)


def _random_states() -> tuple[Any, ...]:
    torch = sys.modules.get("torch")
    of_torch = None if torch is None else torch.get_rng_state().numpy().tobytes()
    return random.getstate(), pickle.dumps(numpy.random.get_state(legacy=False)), of_torch


def _is_sound(medium: Any) -> bool:
    """Sounds are padded to one length, which can change their features without changing their shapes."""
    return isinstance(medium, numpy.ndarray) and medium.ndim == 1


def _has_key(medium: Any) -> bool:
    return hasattr(medium, "getpalette") or (type(medium) is numpy.ndarray and medium.ndim > 0)


def _glimpse(medium: Any) -> Hashable:
    if isinstance(medium, numpy.ndarray):
        return medium.shape, medium.flat[:: medium.size // 64 + 1].tobytes()
    return medium.size, medium.resize(_GLIMPSE, _NEAREST).tobytes()


def _key(medium: Any) -> _MediumKey:
    if isinstance(medium, numpy.ndarray):
        return _MediumKey(Content(medium.tobytes()), (medium.shape, medium.dtype.str))
    palette = bytes(medium.getpalette(None) or ()) if medium.palette else None
    form = (medium.mode, medium.size, palette, medium.info.get("transparency"), medium.info.get("exif"))
    return _MediumKey(Content(medium.tobytes()), form)
