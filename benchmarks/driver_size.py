"""The driver's side of a prediction over 50,000 tiles: planning them, and scheduling a task for each.

python benchmarks/driver_size.py [--tiles 50000] [--threads 512]

The catalogue has its index and one real tile, and a task only names its tile. The scheduler and the journal run in
this process, as in a batch run, and the workers in another.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa

from allskyz.catalog import hats
from allskyz.catalog.output import Output
from allskyz.catalog.storage import write_parquet
from allskyz.catalog.tiles import Tile
from allskyz.stages.clients import own_cluster
from allskyz.stages.cluster import Cluster
from allskyz.stages.portions import SOURCE_TILE_ROWS, sky_portions


class IdleJobs:
    def __init__(self, threads: int) -> None:
        self.threads = threads

    def start(self, resources: ExitStack):
        client = resources.enter_context(own_cluster({"host": "127.0.0.1", "port": 0}))
        options = "--no-nanny --no-dashboard --host 127.0.0.1 --dashboard-address 127.0.0.1:0 --nthreads"
        command = [sys.executable, "-m", "distributed.cli.dask_worker", client.scheduler.address, *options.split()]
        worker = resources.enter_context(
            subprocess.Popen([*command, str(self.threads)], stderr=subprocess.DEVNULL)
        )
        resources.callback(worker.kill)
        return client

    def tend(self) -> None:
        """None ever ends."""


def measure(count: int, threads: int, folder: Path) -> None:
    tiles, catalogue = [Tile(7, 3 * pixel) for pixel in range(count)], folder / "catalogue"
    write_parquet(hats.tile_path(catalogue, tiles[0]), pa.table({"id": [1]}))
    hats.write_index(catalogue, "all sky", tiles, [1400] * count)
    output = Output.of(folder / "out", "predict", {}, [], overwrite=False)
    with Cluster(progress=False, jobs=IdleJobs(threads)) as cluster, cluster.draft(output):
        start = time.perf_counter()
        portions = sky_portions(catalogue, SOURCE_TILE_ROWS, cluster, no_coarser_than=tiles)
        print(f"{len(portions):,} tiles are planned in {time.perf_counter() - start:.1f} s", flush=True)
        for what in ("scheduled", "found done on resuming"):
            start = time.perf_counter()
            done = sum(1 for _ in cluster.map(str, portions, "Predict", step="write"))
            print(f"{done:,} are {what} in {time.perf_counter() - start:.1f} s", flush=True)
    print(f"The driver's peak is {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.2f} GB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiles", type=int, default=50_000)
    parser.add_argument("--threads", type=int, default=512)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measure(arguments.tiles, arguments.threads, Path(scratch))
