"""Where tiles are worked on: threads of this process, or a Dask cluster."""

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import torch

from mihc_cli.errors import MihcError
from mihc_cli.inference.tile_worker import Arrays, TileWorker
from mihc_cli.progress import Progress
from mihc_cli.slides.reader import Box

MOST_THREADS = 8  # beyond this they mostly wait for the interpreter, so further cores go to torch's own threads
GPU_BYTES_PER_PIXEL = 200
MOST_GPU_PIXELS = 16_000_000  # a larger batch is no quicker, and leaves the GPU idle while it is read


class Pending(Protocol):
    def result(self) -> list[Arrays]: ...

    def cancel(self) -> Any: ...


@dataclass(frozen=True)
class Pool:
    """`start` takes a slide's worker and returns the function that queues a batch for it."""

    start: Callable[[TileWorker], Callable[[list[Box]], Pending]]
    threads: Callable[[], int]
    batch_pixels: int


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

    def start(worker: TileWorker) -> Callable[[list[Box]], Pending]:
        return lambda batch: executor.submit(worker.work, batch)

    try:
        yield Pool(start, lambda: threads, _batch_pixels(threads))
    finally:
        executor.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)


def _worker_batch_pixels() -> int:
    from distributed import get_worker

    return _batch_pixels(get_worker().state.nthreads)


def _unchanged(worker: TileWorker) -> TileWorker:
    return worker


@contextmanager
def _cluster_pool(scheduler: str, progress: Progress) -> Iterator[Pool]:
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise MihcError("--scheduler needs Dask: install mihc[cluster].") from None
    try:
        client = Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise MihcError(f"No Dask scheduler answers at {scheduler}.") from error

    def start(worker: TileWorker) -> Callable[[list[Box]], Pending]:
        # A task rather than scattered data, so that the scheduler can remake it when its holder dies.
        shared = client.submit(_unchanged, worker, pure=False)
        return partial(client.submit, TileWorker.work, shared, pure=False)

    with client:
        if not client.nthreads():
            progress.note(f"Waiting for a worker to join {scheduler}")
        try:
            batch_pixels = client.submit(_worker_batch_pixels, pure=False).result()
            yield Pool(start, lambda: max(1, sum(client.nthreads().values())), batch_pixels)
        except (CancelledError, KilledWorker) as error:
            raise MihcError("The scheduler went away, or its workers keep dying. Run this again to resume.") from error
