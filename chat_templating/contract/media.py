"""The part of a contract that says what a processor makes of a picture and a sound."""

import math
from collections.abc import Iterator
from itertools import groupby

import numpy

from chat_templating.analysis.media_samples import expanded_sample, media_taken
from chat_templating.analysis.model_format import ModelFormat
from chat_templating.analysis.report import Difference
from chat_templating.contract.schema import RecordedArray, RecordedMedium
from chat_templating.errors import ChatTemplateError, DroppedInputError

# Two libraries resize a little differently. Another normalisation changes far more.
_TOLERANCE = 0.02


def record_media(model_format: ModelFormat) -> dict[str, RecordedMedium]:
    """For each medium that both the processor and the template take."""
    recorded = {}
    for kind in media_taken(model_format):
        try:
            recorded[kind] = _record(model_format, kind)
        except DroppedInputError:
            continue
    return recorded


def media_differences(recorded: dict[str, RecordedMedium], model_format: ModelFormat) -> Iterator[Difference]:
    for kind, then in recorded.items():
        key = f"media.{kind}"
        if kind not in media_taken(model_format):
            yield Difference(key, f"a processor that takes {kind}", "none", f"The processor takes no {kind}.")
            continue
        try:
            now = _record(model_format, kind)
        except ChatTemplateError as error:
            yield Difference(key, "a prompt", "an error", str(error).partition("\n")[0])
            continue
        if now.ids != then.ids:
            cause = f"A chat with {kind} gives other tokens: the template or the processor's settings changed."
            yield Difference(f"{key}.ids", then.ids, now.ids, cause)
        for name in then.arrays | now.arrays:
            old, new = then.arrays.get(name), now.arrays.get(name)
            if old is None or new is None or not _are_alike(old, new):
                cause = f"The processor prepares {kind} in another way, as with another size or normalisation."
                yield Difference(f"{key}.arrays.{name}", str(old or "none"), str(new or "none"), cause)


def _record(model_format: ModelFormat, kind: str) -> RecordedMedium:
    expanded = expanded_sample(model_format, kind)
    runs = [(token, len(list(run))) for token, run in groupby(expanded.row.ids)]
    arrays = {}
    for name, value in expanded.inputs.items():
        if name not in ("input_ids", "attention_mask") and (array := numpy.asarray(value)).dtype.kind in "biuf":
            mean, deviation = (round(float(measure(dtype=numpy.float64)), 3) for measure in (array.mean, array.std))
            arrays[name] = RecordedArray(shape=list(array.shape), mean=mean, deviation=deviation)
    return RecordedMedium(
        ids=" ".join(f"{token}x{count}" if count > 1 else str(token) for token, count in runs), arrays=arrays
    )


def _are_alike(old: RecordedArray, new: RecordedArray) -> bool:
    pairs = ((old.mean, new.mean), (old.deviation, new.deviation))
    return old.shape == new.shape and all(math.isclose(*pair, rel_tol=_TOLERANCE, abs_tol=_TOLERANCE) for pair in pairs)
