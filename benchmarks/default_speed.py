"""The whole `allskyz predict` process with the default model, beside FlexZBoost, on one core.

python benchmarks/default_speed.py [SAMPLE...] [--rows 100000]

FlexZBoost is timed on 20,000 sources already in memory, without its start-up, reading or writing.
"""

import argparse
import tempfile
from pathlib import Path

from flexzboost_peer import FlexZBoost
from predict_speed import peer_rate, tables
from processes import run_allskyz

PEER_ROWS = 20_000


def compare(name: str, rows: int, folder: Path) -> None:
    train, targets = tables(name, rows)
    for stem, table in (("train", train), ("targets", targets), ("few", targets[:100])):
        table.to_parquet(folder / f"{stem}.parquet", index=False)
    training = run_allskyz("train", folder / "train.parquet", "--out", folder / "model")
    print(f"{name}: training on {len(train):,} rows takes {training}")
    options = "--model", folder / "model", "--out", folder / "z.parquet", "--overwrite"
    # The first fills numba's cache.
    _, few, many = (
        run_allskyz("predict", folder / f"{stem}.parquet", *options, cores=1)
        for stem in ("train", "few", "targets")
    )
    ours, theirs = rows / many.seconds, peer_rate(FlexZBoost(train), targets[:PEER_ROWS])
    print(
        f"  100 sources: {few}; {rows:,}: {many}, {ours:,.0f}/s; FlexZBoost {theirs:,.0f}/s; {ours / theirs:.1f}x",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", nargs="*", default=["radio82", "atlas"])
    parser.add_argument("--rows", type=int, default=100_000)
    arguments = parser.parse_args()
    for sample in arguments.samples:
        with tempfile.TemporaryDirectory() as scratch:
            compare(sample, arguments.rows, Path(scratch))
