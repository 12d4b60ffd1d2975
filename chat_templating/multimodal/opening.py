"""From a media part to what a processor takes: an image, a sound's samples, or a video's frames or file."""

import io
import math
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy

from chat_templating import compat
from chat_templating.errors import MediaError, MissingExtraError, import_extra
from chat_templating.messages.model import Part
from chat_templating.multimodal.cache import Content, MediaCache
from chat_templating.multimodal.reading import is_encoded, read_bytes
from chat_templating.multimodal.sources import MediaSources

if TYPE_CHECKING:
    from PIL.Image import Image

# Pillow reads more, and for some of those it starts another program.
_IMAGE_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "PPM", "JPEG2000", "ICO")
# Processors scale the shorter side up, so a thin line of few pixels would become huge.
_MAX_ASPECT_RATIO = 200
# Pillow holds a pixel in four.
_BYTES_PER_PIXEL = 4


class Opener:
    """Opens the media of one call, each once. Close it when the processor has read them."""

    def __init__(self, allowed: MediaSources, cache: MediaCache, sampling_rate: int) -> None:
        self._allowed, self._cache, self._sampling_rate = allowed, cache, sampling_rate
        # Each holds its source too, so that no other object takes its id.
        self._opened: dict[tuple[str, int], tuple[object, Any]] = {}

    def open(self, part: Part) -> Any:
        key = (part.kind, id(part.source))
        if key not in self._opened:
            try:
                self._opened[key] = (part.source, self._decode(part))
            except MissingExtraError:
                raise
            except Exception as error:  # Each decoder has exceptions of its own.
                reason = str(error).strip().rstrip(".") or type(error).__name__
                raise MediaError(f"The {part.kind} in {part.path} cannot be used: {reason}.") from error
        return self._opened[key][1]

    def close(self) -> None:
        if "_folder" in vars(self):
            self._folder.cleanup()

    @cached_property
    def _folder(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="chat-templating-")

    def _decode(self, part: Part) -> Any:
        if part.source is None:
            raise MediaError(f"it is only a placeholder. Put the data, a path or an address under {part.kind!r}")
        if part.kind == "image":
            return self._image(part.source)
        if part.kind == "audio":
            return self._sound(part.source, (part.fields or {}).get("sampling_rate"))
        return self._video(part.source)

    def _image(self, source: Any) -> Any:
        if isinstance(source, Mapping):
            # A data set's image that was not decoded.
            source = source.get("bytes") or source.get("path")
        if is_encoded(source):
            return self._image_of_file(read_bytes(source, self._allowed))
        if isinstance(source, import_extra("PIL.Image", "vision").Image):
            self._check_size(*source.size)
            source.load()
        elif getattr(source, "ndim", None) in (2, 3):
            self._check_size(*sorted(source.shape)[-2:])
        else:
            raise MediaError(f"a {type(source).__name__} is no image, array of pixels, file or address")
        return source

    def _image_of_file(self, data: bytes) -> "Image":
        content = Content(data)
        image = self._cache.get(content)
        if image is not None:
            self._check_size(*image.size)
            return image
        from transformers.image_utils import load_image

        pillow = import_extra("PIL.Image", "vision")
        formats = [name for name in _IMAGE_FORMATS if name in pillow.registered_extensions().values()]
        try:
            # This reads only the header.
            image = pillow.open(io.BytesIO(data), formats=formats)
        except pillow.UnidentifiedImageError:
            raise MediaError(f"its {len(data):,} bytes are in none of the formats {', '.join(formats)}") from None
        self._check_size(*image.size)
        image = load_image(image)
        if self._cache.recurs(content):
            self._cache.put(content, image, len(data) + image.width * image.height * _BYTES_PER_PIXEL)
        return image

    def _check_size(self, width: int, height: int) -> None:
        if width * height > self._allowed.max_pixels:
            raise MediaError(
                f"it has {width} by {height} pixels, and media_sources has max_pixels={self._allowed.max_pixels:,}"
            )
        if not width or not height or max(width, height) > _MAX_ASPECT_RATIO * min(width, height):
            raise MediaError(
                f"it has {width} by {height} pixels, and no side may be {_MAX_ASPECT_RATIO} times the other"
            )

    def _sound(self, source: Any, rate: int | None) -> numpy.ndarray:
        # A data set gives a mapping, or a decoder that answers to the same keys.
        if hasattr(source, "get_all_samples") or (isinstance(source, Mapping) and "array" in source):
            with suppress(KeyError):
                rate = source["sampling_rate"]
            source = source["array"]
        elif isinstance(source, Mapping):
            source = source.get("bytes") or source.get("path")
        if is_encoded(source):
            samples = self._sound_of_file(read_bytes(source, self._allowed))
            rate = self._sampling_rate
        else:
            samples = source if isinstance(source, numpy.ndarray) else numpy.asarray(source, numpy.float32)
        if samples.ndim != 1 or not samples.size:
            raise MediaError(f"its samples have the shape {samples.shape}. Pass one channel that is not empty")
        if rate is None or rate == self._sampling_rate:
            return samples
        self._check_length(len(samples) / rate)
        return import_extra("soxr", "audio").resample(samples, rate, self._sampling_rate)

    def _sound_of_file(self, data: bytes) -> numpy.ndarray:
        soundfile = import_extra("soundfile", "audio")
        # transformers may have a decoder for a format that this one lacks.
        with suppress(soundfile.SoundFileError):
            self._check_length(soundfile.info(io.BytesIO(data)).duration)
        samples = compat.load_sound(self._as_file(data), self._sampling_rate)
        return self._decoded_as_librosa_would(data) if samples is None else samples

    def _decoded_as_librosa_would(self, data: bytes) -> numpy.ndarray:
        channels, rate = import_extra("soundfile", "audio").read(io.BytesIO(data), dtype="float32", always_2d=True)
        samples = channels.mean(axis=1)
        if rate == self._sampling_rate:
            return samples
        length = math.ceil(len(samples) * self._sampling_rate / rate)
        resampled = import_extra("soxr", "audio").resample(samples, rate, self._sampling_rate)[:length]
        return numpy.pad(resampled, (0, length - len(resampled)))

    def _check_length(self, seconds: float) -> None:
        if seconds > self._allowed.max_seconds:
            raise MediaError(
                f"it lasts {seconds:,.0f} seconds, and the max_seconds of media_sources is {self._allowed.max_seconds}"
            )

    def _video(self, source: Any) -> Any:
        """The processor decodes a file itself, since it chooses the frames."""
        if is_encoded(source):
            return self._as_file(read_bytes(source, self._allowed))
        if isinstance(source, list | tuple):
            return [self._image(frame) for frame in source]
        if getattr(source, "ndim", None) != 4:
            raise MediaError(f"a {type(source).__name__} is no list or array of frames, file or address")
        return source

    def _as_file(self, data: bytes) -> str:
        path = Path(self._folder.name, str(len(self._opened)))
        path.write_bytes(data)
        return str(path)
