"""Where tiles are worked on: threads of this process, or a Dask cluster."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import torch

from mihc_cli.errors import MihcError
from mihc_cli.inference.tile_worker import Arrays, Worker
from mihc_cli.progress import Progress
from mihc_cli.slides.reader import Box

MOST_THREADS = 8  # beyond this they mostly wait for the interpreter, so further cores go to torch's own threads
GPU_BYTES_PER_PIXEL = 200
MOST_GPU_PIXELS = 16_000_000  # a larger batch is no quicker, and leaves the GPU idle while it is read


class ClusterLostError(MihcError):
    """No further slide can be done."""


class Pending(Protocol):
    def result(self) -> list[Arrays]: ...

    def cancel(self) -> Any: ...


@dataclass(frozen=True)
class Pool:
    """`start` takes a slide's worker and returns the function that queues a batch for it.

    Inside `watched`, failures of the pool itself become MihcErrors.
    """

    start: Callable[[Worker], Callable[[list[Box]], Pending]]
    threads: Callable[[], int]
    batch_pixels: int
    watched: Callable[[], AbstractContextManager[None]] = nullcontext


def open_pool(scheduler: str | None, progress: Progress) -> AbstractContextManager[Pool]:
    return _cluster_pool(scheduler, progress) if scheduler else _local_pool()


def _batch_pixels(threads: int) -> int:
    """Let the threads' batches together fill half of the free GPU memory. Other devices take one tile at a time."""
    if not torch.cuda.is_available():
        return 0
    free_bytes, _ = torch.cuda.mem_get_info()
    return min(free_bytes // 2 // threads // GPU_BYTES_PER_PIXEL, MOST_GPU_PIXELS)


@contextmanager
def _local_pool() -> Iterator[Pool]:
    """Each thread takes a batch from file to outlines, so one reads or traces while another runs the network."""
    cores = torch.get_num_threads()
    threads = min(cores, MOST_THREADS)
    executor = ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(cores // threads,))

    def start(worker: Worker) -> Callable[[list[Box]], Pending]:
        return lambda batch: executor.submit(worker.work, batch)

    try:
        yield Pool(start, lambda: threads, _batch_pixels(threads))
    finally:
        executor.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)


def _worker_batch_pixels() -> int:
    from distributed import get_worker

    return _batch_pixels(get_worker().state.nthreads)


def _unchanged(worker: Worker) -> Worker:
    return worker


@contextmanager
def _cluster_pool(scheduler: str, progress: Progress) -> Iterator[Pool]:
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise MihcError("--scheduler needs Dask: run pip install distributed") from None
    for name in ("distributed.client", "distributed.batched"):  # they log tracebacks for what we report in a line
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        client = Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise MihcError(f"No Dask scheduler answers at {scheduler}.") from error

    @contextmanager
    def watched() -> Iterator[None]:
        try:
            yield
        except KilledWorker as error:
            raise MihcError("Workers keep dying on this slide. Their logs may say why.") from error
        except Exception as error:
            if isinstance(error, OSError | CancelledError) or client.status != "running":
                raise ClusterLostError(f"The scheduler at {scheduler} went away. Run this again to resume.") from error
            raise

    def start(worker: Worker) -> Callable[[list[Box]], Pending]:
        # A task rather than scattered data, so that the scheduler can remake it when its holder dies.
        shared = client.submit(_unchanged, worker, pure=False)
        return partial(client.submit, type(worker).work, shared, pure=False)

    with client:
        with watched():
            if not client.nthreads():
                progress.note(f"Waiting for a worker to join {scheduler}")
            batch_pixels = client.submit(_worker_batch_pixels, pure=False).result()
        yield Pool(start, lambda: max(1, sum(client.nthreads().values())), batch_pixels, watched)
