"""Running a worker over a slide's tiles: in a fixed order, a few batches ahead, from where the last run stopped."""

from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import groupby, islice

from mihc_cli.inference.checkpoint import Checkpoint
from mihc_cli.inference.pools import Pending, Pool
from mihc_cli.inference.tile_worker import Arrays, Worker, window_around
from mihc_cli.progress import Progress
from mihc_cli.slides.reader import Box

TILE_SIDE = 1024
BATCHES_PER_THREAD = 3


def run_tiles(
    worker: Worker, cores: list[Box], pool: Pool, checkpoint: Checkpoint, progress: Progress, name: str
) -> Iterator[tuple[Box, Arrays]]:
    """Yield every core with its product. The order is the same on any pool, resumed or not."""
    ordered = sorted(cores, key=lambda core: (-core.width, -core.height, core.y0, core.x0))
    remaining = [core for core in ordered if not checkpoint.has(core)]
    if len(remaining) < len(cores):
        progress.note(f"{name}: resuming with {len(cores) - len(remaining)} of {len(cores)} tiles done")
    fresh, is_fresh = _computed(worker, remaining, pool), set(remaining)
    with progress.task(name, sum(core.width * core.height for core in remaining)) as advance:
        for core in ordered:
            if core in is_fresh:
                arrays = next(fresh)
                checkpoint.save(core, arrays)
                advance(core.width * core.height)
            else:
                arrays = checkpoint.load(core)
            yield core, arrays


def _batches(cores: list[Box], pixels: int) -> Iterator[list[Box]]:
    for _, group in groupby(cores, key=lambda core: (core.width, core.height)):
        alike = list(group)
        window = window_around(alike[0])
        size = max(1, pixels // (window.width * window.height))
        yield from (alike[start : start + size] for start in range(0, len(alike), size))


def _computed(worker: Worker, cores: list[Box], pool: Pool) -> Iterator[Arrays]:
    queued: deque[Pending] = deque()
    with pool.watched(), ExitStack() as on_exit:
        on_exit.callback(lambda: [pending.cancel() for pending in queued])
        submit, batches = pool.start(worker), _batches(cores, pool.batch_pixels)
        while True:
            # The queue is short so that memory does not grow with the slide when writing is the slow step.
            room = max(0, BATCHES_PER_THREAD * pool.threads() - len(queued))
            queued.extend(submit(batch) for batch in islice(batches, room))
            if not queued:
                return
            yield from queued.popleft().result()
