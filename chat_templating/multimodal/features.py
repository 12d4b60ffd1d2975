"""Copying, joining and comparing what a preprocessor returns: tensors, arrays and lists of them."""

import copy
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy

Features = Mapping[str, Any]
# For each feature, the axis along which the images follow one another.
Axes = dict[str, int]


def size_of(value: Any) -> int:
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return sum(map(size_of, value))
    return getattr(value, "nbytes", None) or sys.getsizeof(value)


def copy_of(features: Features) -> Any:
    """Callers and processors change results in place, so none may share memory with the cache."""
    result: Any = copy.copy(features)
    for name, value in features.items():
        result[name] = _concatenated([value], 0) if getattr(value, "ndim", 0) else copy.deepcopy(value)
    return result


def joined(each: Sequence[Features], axes: Axes) -> Any | None:
    """The features of several images from those of each, in new memory. None where their shapes do not fit."""
    result: Any = copy.copy(each[0])
    for name, axis in axes.items():
        result[name] = _concatenated([features[name] for features in each], axis)
        if result[name] is None:
            return None
    return result


def axes_that_give(whole: Features, each: Sequence[Features]) -> Axes | None:
    """How `each` must be joined to equal `whole`. None if the images were not processed apart from one another."""
    if any(features.keys() != whole.keys() for features in each):
        return None
    axes: Axes = {}
    for name, expected in whole.items():
        values = [features[name] for features in each]
        axis = next((axis for axis in (0, 1) if _equal(_concatenated(values, axis), expected)), None)
        if axis is None:
            return None
        axes[name] = axis
    return axes


def _concatenated(values: list[Any], axis: int) -> Any | None:
    if all(type(value) is list for value in values):
        if axis == 0:
            return copy.deepcopy([item for value in values for item in value])
        inner = _concatenated([value[0] for value in values], 0) if all(len(value) == 1 for value in values) else None
        return None if inner is None else [inner]
    if any(getattr(value, "ndim", 0) <= axis for value in values):
        return None
    if len({(*value.shape[:axis], *value.shape[axis + 1 :], value.dtype) for value in values}) > 1:
        return None
    if isinstance(values[0], numpy.ndarray):
        return numpy.concatenate(values, axis)
    torch = sys.modules["torch"]
    try:
        # numpy asks the system for large pages, and torch would spend longer on getting small ones than on copying.
        return torch.from_numpy(numpy.concatenate([value.numpy() for value in values], axis))
    except (TypeError, RuntimeError):  # Such as for bfloat16, or on a GPU.
        return torch.cat(values, axis)


def _equal(first: Any, second: Any) -> bool:
    if type(first) is not type(second):
        return False
    if isinstance(first, list | tuple):
        return len(first) == len(second) and all(map(_equal, first, second))
    if hasattr(first, "shape"):
        return first.shape == second.shape and first.dtype == second.dtype and bool((first == second).all())
    return bool(first == second)
