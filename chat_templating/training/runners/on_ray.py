"""Spreading batches over a Ray cluster. Only the driver touches files, so no shared disk is needed."""

import functools
import logging
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from types import ModuleType
from typing import Any

from chat_templating.errors import ChatTemplateError, import_extra
from chat_templating.training.encoder import RowEncoder
from chat_templating.training.readers.batches import Batch
from chat_templating.training.runners.encoded_batch import Results, encode_batch
from chat_templating.training.runners.local_ray import ray_session
from chat_templating.training.runners.workers import warm_up

_BATCHES_PER_CPU = 16
_MOST_BATCHES_AT_ONCE = 256


def encode_on_ray(encoder: RowEncoder, batches: Iterator[Batch], address: str | None, cpus: int | None) -> Results:
    """Each batch with its result. The input goes to Ray Data a window at a time, which bounds the driver's memory."""
    with ray_session(address, cpus) as ray, _quiet_and_ordered(import_extra("ray.data", "ray")):
        # Sent once: as part of the function, the vocabulary would travel with every window.
        shared_encoder = ray.put(pickle.dumps(encoder))
        while window := list(islice(batches, _window_size(ray))):
            items = [{"batch": pickle.dumps(batch)} for batch in window]
            results = ray.data.from_items(items, override_num_blocks=len(items)).map_batches(
                _work, fn_args=([shared_encoder],), batch_size=None, batch_format="pyarrow"
            )
            try:
                yield from zip(window, (pickle.loads(row["result"]) for row in results.iter_rows()), strict=True)
            except ray.exceptions.RayError as error:
                raise ChatTemplateError(
                    f"Ray failed. Every node needs the same version of chat-templating. Ray says: {error}"
                ) from error


def _window_size(ray: ModuleType) -> int:
    return min(max(1, int(ray.cluster_resources().get("CPU", 1))) * _BATCHES_PER_CPU, _MOST_BATCHES_AT_ONCE)


@contextmanager
def _quiet_and_ordered(ray_data: ModuleType) -> Iterator[None]:
    callers_context = ray_data.DataContext.get_current()
    context = callers_context.copy()
    context.execution_options.preserve_order = True
    context.enable_progress_bars = context.print_on_execution_start = False
    logger = logging.getLogger("ray.data")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with ray_data.DataContext.current(context):
            yield
    finally:
        logger.setLevel(level)


def _work(table: Any, shared_encoder: list[Any]) -> Any:
    encoder = _encoder_of(shared_encoder[0])
    results = [pickle.dumps(encode_batch(encoder, pickle.loads(batch))) for batch in table["batch"].to_pylist()]
    return import_extra("pyarrow", "data").table({"result": results})


@functools.lru_cache(maxsize=1)
def _encoder_of(reference: Any) -> RowEncoder:
    encoder = pickle.loads(import_extra("ray", "ray").get(reference))
    warm_up(encoder)
    return encoder
