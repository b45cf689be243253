"""Training at the size of Borisov et al. 2021, on simulated rows: memory, model size, and sharing.

python benchmarks/training_size.py FOLDER [--rows 580000]

The model stays in FOLDER, and is not trained again if it is there.
"""

import argparse
import pickle
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pyarrow.parquet as pq
from distributed import Client, LocalCluster
from sklearn.tree import DecisionTreeRegressor

import allskyz
from allskyz.simulation.sky import photometric_sample
from processes import run_allskyz


def write_sample(path: Path, rows: int, seed: int) -> None:
    pq.write_table(photometric_sample(rows, seed), path)


def pickled_bytes_per_node() -> float:
    """Of a one-output tree, which is the smallest kind that scikit-learn has."""
    rng = np.random.default_rng(0)
    tree = DecisionTreeRegressor().fit(rng.random((50_000, 1)), rng.random(50_000))
    return len(pickle.dumps(tree)) / tree.tree_.node_count


def report_sharing(folder: Path) -> None:
    write_sample(folder / "targets.parquet", 200_000, seed=2)
    local = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
    with local, Client(local) as client:
        paths = folder / "targets.parquet", folder / "model", folder / "z.parquet"
        allskyz.predict(*paths, scheduler=local.scheduler_address, overwrite=True, progress=False)
        for pid in client.run(lambda: psutil.Process().pid).values():
            nodes = next(area for area in psutil.Process(pid).memory_maps() if area.path.endswith("nodes.npy"))
            print(
                f"worker process: maps {nodes.rss / 1e6:.0f} MB of the model, its share of which is "
                f"{nodes.pss / 1e6:.0f} MB; {nodes.anonymous / 1e6:.0f} MB are a copy of its own"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=580_000)
    arguments = parser.parse_args()
    folder, model = arguments.folder, arguments.folder / "model"
    folder.mkdir(parents=True, exist_ok=True)
    if not model.exists():
        with ProcessPoolExecutor(1) as pool:  # a child's peak memory starts from its parent's
            pool.submit(write_sample, folder / "train.parquet", arguments.rows, 1).result()
        usage = run_allskyz(
            "train", folder / "train.parquet", "--method", "forest", "--features", "paper", "--out", model
        )
        print(f"train on {arguments.rows:,} simulated rows, all workers together: {usage}", flush=True)

    size = sum(path.stat().st_size for path in model.iterdir())
    pickled = np.load(model / "forest.starts.npy")[-1] * pickled_bytes_per_node()
    print(f"model {size / 1e9:.2f} GB; as many nodes pickled {pickled / 1e9:.2f} GB; ratio 1/{pickled / size:.1f}")
    report_sharing(folder)
