import os
from contextlib import contextmanager

import numpy as np
import psutil
import pytest
from slide_files import simulated, write_pyramid

from mihc_cli.progress import Progress
from mihc_cli.workflows.annotate import annotate

distributed = pytest.importorskip("distributed", reason="the cluster extra is not installed")


class Killing(Progress):
    def __init__(self, victim):
        self.victim, self.tiles = victim, 0

    @contextmanager
    def task(self, description, total):
        yield self.advance

    def advance(self, amount):
        self.tiles += 1
        if self.tiles == 8:
            self.victim.kill()


def test_a_cluster_that_loses_a_worker_writes_the_same_file_as_a_local_run(tmp_path):
    slide = write_pyramid(tmp_path / "slide.tif", np.tile(simulated(256), (3, 3, 1)), mpp=0.55)
    local = annotate([slide], panel="pdac7", out=tmp_path / "local", tile_side=128).done[0]
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        progress = Killing(psutil.Process(min(client.run(os.getpid).values())))
        result = annotate(
            [slide],
            panel="pdac7",
            out=tmp_path / "cluster",
            tile_side=128,
            scheduler=cluster.scheduler_address,
            progress=progress,
        )
        assert progress.tiles == 36 and progress.victim.pid not in client.run(os.getpid, on_error="ignore").values()
    assert sum(local.counts.values()) > 100
    assert result.done[0].path.read_bytes() == local.path.read_bytes()
