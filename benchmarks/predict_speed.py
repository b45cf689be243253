"""The whole `allskyz predict` process on a million sources, beside the recipe on one core.

python benchmarks/predict_speed.py [CASE...] [--rows 1000000] [--large-model FOLDER]

Both learn 300 trees from the same rows. The recipe is timed on 5,000 sources already in memory, without its
start-up, reading or writing. `--large-model` also times the model of training_size.py on the simulated
targets, against the recipe's rate with its much smaller forest.
"""

import argparse
import os
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import allskyz
from allskyz.simulation.sky import photometric_sample
from processes import run_allskyz
from recipe import Recipe
from reference_samples import SAMPLES

RECIPE_ROWS = 5000


def tables(case: str, rows: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Training rows and targets. A real sample's test rows are drawn again and again, with new ids."""
    if case == "simulated":
        return photometric_sample(10_000, 1).to_pandas(), photometric_sample(rows, 2).to_pandas()
    train, test = next(SAMPLES[case]())
    sky = np.random.default_rng(0).random((2, rows))
    positions = {"id": np.arange(rows), "ra": 360 * sky[0], "dec": np.degrees(np.arcsin(2 * sky[1] - 1))}
    return train, test.sample(rows, replace=True, random_state=0).assign(**positions)


def peer_rate(peer, targets: pd.DataFrame) -> float:
    """On one core, which all of this process's threads are moved to."""
    cores, threads = os.sched_getaffinity(0), [int(path.name) for path in Path("/proc/self/task").iterdir()]
    for thread in threads:
        os.sched_setaffinity(thread, {min(cores)})
    with threadpool_limits(1):
        start = time.perf_counter()
        peer.predict(targets)
        seconds = time.perf_counter() - start
    os.sched_setaffinity(0, cores)
    return len(targets) / seconds


def time_predict(label: str, targets: Path, rows: int, model: Path, out: Path, recipe_rate: float) -> None:
    seconds = []
    for workers in (1, 2):
        arguments = "predict", targets, "--model", model, "--out", out, "--workers", workers
        seconds.append(run_allskyz(*arguments, cores=workers).seconds)
        shutil.rmtree(out) if out.is_dir() else out.unlink()
    one, two = seconds
    print(
        f"  {label:<30} one core {one:5.1f} s, {rows / one:6,.0f}/s, {rows / one / recipe_rate:3.0f}x the recipe; "
        f"two workers {two:5.1f} s, {one / two:.2f}x that",
        flush=True,
    )


def compare(case: str, rows: int, large_model: Path | None, folder: Path) -> None:
    train, targets = tables(case, rows)
    for name, table in (("train", train), ("targets", targets)):
        table.to_parquet(folder / f"{name}.parquet", index=False)
    model = allskyz.train(folder / "train.parquet", folder / "model", method="forest", progress=False)
    allskyz.predict(
        folder / "train.parquet", model, folder / "warm.parquet", progress=False
    )  # fills numba's cache
    runs = [("to one file", model, "z.parquet"), ("to HATS", model, "z")]
    if case == "simulated":
        grown = allskyz.train(
            folder / "train.parquet", folder / "grown", min_leaf=1, method="forest", progress=False
        )
        runs += [("fully grown trees, to one file", grown, "z.parquet")]
        runs += [("the large model, to one file", large_model, "z.parquet")] if large_model else []
    recipe_rate = peer_rate(Recipe(train), targets[:RECIPE_ROWS])
    print(f"{case}, {len(train):,} training rows: the recipe does {recipe_rate:.0f} sources/s", flush=True)
    for label, model, out in runs:
        time_predict(label, folder / "targets.parquet", rows, model, folder / out, recipe_rate)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["simulated", "radio82", "quasars"])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--large-model", type=Path)
    options = parser.parse_args()
    for name in options.cases:
        with tempfile.TemporaryDirectory() as scratch:
            compare(name, options.rows, options.large_model, Path(scratch))
