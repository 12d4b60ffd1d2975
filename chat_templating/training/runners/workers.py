"""Spreading batches over this machine's cores, and getting the results back in order."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from itertools import chain, islice

from chat_templating.encoding import codec_for
from chat_templating.errors import ChatTemplateError
from chat_templating.training.encoder import RowEncoder
from chat_templating.training.readers.batches import Batch
from chat_templating.training.runners.encoded_batch import EncodedBatch, Results, encode_batch

# Beyond this the one process that reads and writes is the limit, and more workers only cost memory.
_MOST_WORKERS = 8
_BATCHES_PER_WORKER = 3
_FEWEST_BATCHES_TO_SHARE = 3

_encoder: RowEncoder


def default_workers() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _MOST_WORKERS)


def encode_here(encoder: RowEncoder, batches: Iterator[Batch], workers: int) -> Results:
    """Each batch with its result. Only a few batches per worker are in flight, so memory stays flat."""
    first = list(islice(batches, _FEWEST_BATCHES_TO_SHARE))
    batches = chain(first, batches)
    is_large = len(first) == _FEWEST_BATCHES_TO_SHARE
    if is_large:
        # It takes a second and leaves the other cores idle, so the caller goes on with its own set-up.
        threading.Thread(target=warm_up, args=(encoder,)).start()
    if is_large and workers > 1 and not multiprocessing.current_process().daemon:
        return _encode_in_pool(encoder, batches, workers)
    return ((batch, encode_batch(encoder, batch)) for batch in batches)


def warm_up(encoder: RowEncoder) -> None:
    codec_for(encoder.tok).encoder.warm_up()


def _encode_in_pool(encoder: RowEncoder, batches: Iterator[Batch], workers: int) -> Results:
    warm_up(encoder)
    # A forked worker starts with transformers imported and shares the vocabulary's memory.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    pool = ProcessPoolExecutor(workers, context, _start_worker, (encoder,))
    pending: deque[tuple[Batch, Future[EncodedBatch]]] = deque()
    try:
        for batch in batches:
            pending.append((batch, pool.submit(_work, batch)))
            if len(pending) >= workers * _BATCHES_PER_WORKER:
                done, future = pending.popleft()
                yield done, future.result()
        for done, future in pending:
            yield done, future.result()
    except BrokenExecutor as error:
        raise ChatTemplateError("A worker process died, perhaps for lack of memory. Try fewer workers.") from error
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(encoder: RowEncoder) -> None:
    global _encoder
    _encoder = encoder
    # The collector would otherwise walk, and so copy, every object inherited from the parent.
    gc.freeze()
    gc.set_threshold(20_000)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    warm_up(encoder)


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _work(batch: Batch) -> EncodedBatch:
    return encode_batch(_encoder, batch)
