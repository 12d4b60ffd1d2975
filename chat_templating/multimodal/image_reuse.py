"""Preprocessing an image once, however many turns of a chat it stays in."""

import pickle
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy

from chat_templating.multimodal.cache import Content, MediaCache
from chat_templating.multimodal.features import Features, axes_that_give, copy_of, joined, size_of

_GLIMPSE = (6, 6)
_NEAREST = 0
# In place of axes, for a processor whose result for one image depends on the others.
_NOT_APART = "not apart"


class _ImageKey(NamedTuple):
    pixels: Content
    # All else that says what the pixels mean.
    form: Hashable


class ReusingImageProcessor:
    """Stands in for an image processor during one call, and gives exactly what it would."""

    def __init__(self, image_processor: Any, cache: MediaCache) -> None:
        self._image_processor, self._cache = image_processor, cache

    def __getattr__(self, name: str) -> Any:
        return getattr(self._image_processor, name)

    def __call__(self, images: Any, *args: Any, **options: Any) -> Any:
        is_nested = type(images) is list and len(images) == 1 and type(images[0]) is list
        flat = images[0] if is_nested else images
        if args or type(flat) is not list or not all(map(_has_key, flat)):
            return self._image_processor(images, *args, **options)

        def process(some: list[Any]) -> Any:
            return self._image_processor([some] if is_nested else some, **options)

        if not flat or not self._cache.is_worth_keeping(list(map(_glimpse, flat))):
            return process(flat)
        try:
            settings = pickle.dumps((type(self._image_processor), vars(self._image_processor), options, is_nested))
        except (pickle.PicklingError, AttributeError, TypeError):
            return process(flat)
        return self._reusing(flat, settings, process)

    def _reusing(self, images: list[Any], settings: bytes, process: Callable[[list[Any]], Any]) -> Any:
        cache, keys = self._cache, [_key(image) for image in images]

        def kept(start: int, end: int) -> Features:
            key = (settings, *keys[start:end])
            features = cache.get(key)
            if features is None:
                features = process(images[start:end])
                pixels = sum(len(image.pixels.data) for image in keys[start:end])
                # With every step switched off, the caller's own array can come back.
                if any(isinstance(image, numpy.ndarray) for image in images[start:end]):
                    features = copy_of(features)
                cache.put(key, features, size_of(features) + pixels + len(settings))
            return features

        # Some processors treat images differently in company, so joining is first checked against the real thing.
        count = len(images)
        axes = cache.get((settings, count))
        if count == 1 or axes == _NOT_APART or cache.get((settings, *keys)) is not None:
            return copy_of(kept(0, count))
        each = [kept(at, at + 1) for at in range(count)]
        if axes is not None and (result := joined(each, axes)) is not None:
            return result
        whole = kept(0, count)
        if axes is None:
            cache.put((settings, count), axes_that_give(whole, each) or _NOT_APART, len(settings))
        return copy_of(whole)


def _has_key(image: Any) -> bool:
    return hasattr(image, "getpalette") or (type(image) is numpy.ndarray and image.ndim > 1)


def _glimpse(image: Any) -> Hashable:
    if isinstance(image, numpy.ndarray):
        return image.shape, image.flat[:: image.size // 64 + 1].tobytes()
    return image.size, image.resize(_GLIMPSE, _NEAREST).tobytes()


def _key(image: Any) -> _ImageKey:
    if isinstance(image, numpy.ndarray):
        return _ImageKey(Content(image.tobytes()), (image.shape, image.dtype.str))
    palette = bytes(image.getpalette(None) or ()) if image.palette else None
    form = (image.mode, image.size, palette, image.info.get("transparency"), image.info.get("exif"))
    return _ImageKey(Content(image.tobytes()), form)
