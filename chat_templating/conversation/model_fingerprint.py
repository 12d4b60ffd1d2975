"""Telling whether a model still computes what it did, however it was changed.

A tensor's version counter misses fused optimizers and writes through `.data`, so the values themselves are read. That
is one pass over the weights, as generating one token is. Adapters are switched and scaled through plain attributes.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import torch
from transformers import PreTrainedModel

_SCALARS = (bool, int, float, str, type(None))
# Large tensors are summed in blocks of this many 64-bit words. It is odd, so that flipping every sign does not cancel.
_BLOCK = 1023
_SMALL = 4 * _BLOCK


@dataclass
class Fingerprint:
    """Equal for two moments only if the model's tensors and settings are."""

    settings: list[object]
    digest: bytes
    # `settings` has their `id`, which must not pass to another object.
    working_tensors: list[torch.Tensor] = field(compare=False)


def fingerprint(model: PreTrainedModel) -> Fingerprint | None:
    """None for a model that may be random, as in train mode, or whose weights cannot be read here."""
    modules = list(model.modules())
    if any(module.training for module in modules) or any(not weight.numel() for weight in model.parameters()):
        return None
    loose = [value for module in modules for value in vars(module).values() if isinstance(value, torch.Tensor)]
    tensors = [tensor.detach() for tensor in (*model.parameters(), *model.buffers(), *loose)]
    if any(type(tensor) is not torch.Tensor or tensor.is_meta or tensor.is_sparse for tensor in tensors):
        return None
    # Some recurrent models keep their state in attributes, outside the cache, and replace it at each step.
    working = [tensor for tensor in loose if tensor.is_floating_point()]
    device = model.device.type
    settings: list[object] = [
        [(type(module), _plain_data(vars(module))) for module in modules],
        _plain_data(vars(model.config.get_text_config())),
        [(tensor.dtype, tensor.device, tensor.shape) for tensor in tensors],
        [id(tensor) for tensor in working],
        torch.is_autocast_enabled(device) and torch.get_autocast_dtype(device),
    ]
    return Fingerprint(settings, _digest(tensors), working)


def _plain_data(value: object) -> object:
    """A copy of the numbers, texts and switches in `value`. Other objects are left out."""
    if isinstance(value, dict):
        return [(key, data) for key, item in value.items() if (data := _plain_data(item)) != []]
    if isinstance(value, (list, tuple, set)):
        return [_plain_data(item) for item in value]
    return value if isinstance(value, _SCALARS) else []


def _digest(tensors: Iterable[torch.Tensor]) -> bytes:
    """Each device sums its own tensors, so only a thousandth of their size is copied and hashed."""
    by_device: dict[torch.device, list[torch.Tensor]] = defaultdict(list)
    for tensor in tensors:
        by_device[tensor.device] += _condensed(tensor)
    digest = hashlib.sha256()
    for pieces in by_device.values():
        digest.update(torch.cat(pieces).cpu().numpy())
    return digest.digest()


def _condensed(tensor: torch.Tensor) -> list[torch.Tensor]:
    """Bytes that change when the tensor's do."""
    data = tensor.contiguous().flatten().view(torch.uint8)
    if len(data) <= 8 * _SMALL:
        return [data]
    if data.storage_offset() % 8:
        data = data.clone()
    whole_blocks = len(data) - len(data) % (8 * _BLOCK)
    sums = data[:whole_blocks].view(torch.int64).view(-1, _BLOCK).sum(1)
    return [sums.view(torch.uint8), data[whole_blocks:]]
