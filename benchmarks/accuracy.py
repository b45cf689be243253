"""A method on the reference samples: scores, calibration, flags, and scores with three times the errors.

python benchmarks/accuracy.py [SAMPLE...] [--method blend] [--variant rf-na] [--peers recipe] [--blank 5]

`--blank` also takes each survey out of the test rows in turn, and compares with a model trained without it,
on so many folds.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import kstest

import allskyz
from allskyz import Flag
from allskyz.pz.metrics import OUTLIER_LIMIT, score
from allskyz.pz.summaries import CONFIDENCE_WINDOW, QUANTILE_LEVELS
from flexzboost_peer import FlexZBoost
from recipe import Recipe
from reference_samples import SAMPLES, Splits, bands_of, with_larger_errors

PEERS = {"recipe": Recipe, "flexzboost": FlexZBoost}
LOW_CONFIDENCES = (0, 0.5, 0.7)

Change = Callable[[pd.DataFrame], pd.DataFrame]


def shallower(test: pd.DataFrame) -> pd.DataFrame:
    return with_larger_errors(test, 3, seed=int(test.id.iloc[0]))


def blanking(instrument: str) -> Change:
    return lambda test: test.assign(**dict.fromkeys(test.filter(regex=f"^{instrument}_"), np.nan))


def results_of(splits: Splits, changes: Sequence[Change] = (), **settings) -> tuple[list[pd.DataFrame], float]:
    """Pooled results for the test rows as they are and after each change, and the longest training in seconds."""
    results, seconds = [], 0.0
    for train, test in splits:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            train.to_parquet(folder / "train.parquet")
            start = time.perf_counter()
            model = allskyz.train(folder / "train.parquet", folder / "model", progress=False, **settings)
            seconds = max(seconds, time.perf_counter() - start)
            results.append([])
            for table in (test, *(change(test) for change in changes)):
                table.to_parquet(folder / "test.parquet")
                out = allskyz.predict(
                    folder / "test.parquet", model, folder / "z.parquet", overwrite=True, progress=False
                )
                results[-1].append(pd.read_parquet(out))
    return [pd.concat(parts) for parts in zip(*results, strict=True)], seconds


def calibration(result: pd.DataFrame) -> dict[str, float]:
    """Over the sources that have a p(z). The gap of `z_conf` is the largest of its five quintiles'."""
    result = result[result.z_phot.notna()]
    held = {n: result.z_spec.between(result[f"z_err{n}_low"], result[f"z_err{n}_high"]).mean() for n in (68, 95)}
    pit = [np.interp(*pair, QUANTILE_LEVELS) for pair in zip(result.z_spec, result.z_quantiles, strict=True)]
    gap = result.z_conf - (abs(result.z_phot - result.z_spec) / (1 + result.z_phot) < CONFIDENCE_WINDOW)
    worst = gap.groupby(pd.qcut(result.z_conf.rank(method="first"), 5, labels=False).to_numpy()).mean().abs().max()
    return {"68%": held[68], "95%": held[95], "KS": kstest(pit, "uniform").statistic, "z_conf gap": worst}


def marked(result: pd.DataFrame, low_confidence: float) -> tuple[float, float]:
    """The shares of the outliers and of the good sources that are doubtful, unsure or without a redshift."""
    is_good = abs(result.z_phot - result.z_spec) / (1 + result.z_spec) <= OUTLIER_LIMIT
    is_marked = (result["flags"] & Flag.DOUBTFUL.value != 0) | ~(result.z_conf >= low_confidence)
    return is_marked[~is_good].mean(), is_marked[is_good].mean()


def figures(z_phot: np.ndarray, z_spec: np.ndarray) -> str:
    scores = score(z_phot, z_spec)
    return f"NMAD {scores.nmad:.4f}, outliers {scores.outlier_share:.2%}, median {scores.bias:+.4f}"


def describe(result: pd.DataFrame) -> str:
    calibrated = ", ".join(f"{name} {value:.3f}" for name, value in calibration(result).items())
    return f"{figures(result.z_phot, result.z_spec)}; {calibrated}"


def compare(name: str, peers: Sequence[str], blank: int, **settings) -> None:
    instruments = sorted({band.split("_")[0] for band in bands_of(next(SAMPLES[name]())[0])})
    instruments = instruments if blank and len(instruments) > 1 else []
    (plain, shallow, *blanked), seconds = results_of(
        SAMPLES[name](), [shallower, *map(blanking, instruments)], **settings
    )
    print(f"{name}, {len(plain):,} test rows; trained in {seconds:.0f} s\n  allskyz    {describe(plain)}")
    estimated = plain[plain.z_phot.notna()]
    if len(estimated) < len(plain):
        print(f"  the {len(estimated):,} with photometry: {figures(estimated.z_phot, estimated.z_spec)}")
    for cut in LOW_CONFIDENCES:
        print(
            "  doubtful or z_conf < {}: {:.0%} of the outliers, {:.0%} of the good".format(
                cut, *marked(estimated, cut)
            )
        )
    print(f"  3x errors  {describe(shallow)}")
    for member in plain.filter(regex="^z_phot_"):
        print(f"  {member.removeprefix('z_phot_'):<10} {figures(plain[member], plain.z_spec)}", flush=True)
    for instrument, result in zip(instruments, blanked, strict=True):
        (own,), _ = results_of(islice(SAMPLES[name](), blank), without=[instrument], **settings)
        ours, theirs = (score(rows.z_phot, rows.z_spec).nmad for rows in (result[: len(own)], own))
        print(f"  no {instrument:<9} NMAD {ours:.4f}, {ours / theirs:.2f}x that of a model without it", flush=True)
    for peer in peers:
        estimates = np.concatenate([PEERS[peer](train).predict(test) for train, test in SAMPLES[name]()])
        print(f"  {peer:<10} {figures(estimates, plain.z_spec)}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", nargs="*", default=list(SAMPLES))
    parser.add_argument("--method", default=argparse.SUPPRESS)
    parser.add_argument("--variant", default=argparse.SUPPRESS)
    parser.add_argument("--peers", nargs="*", default=[], choices=PEERS)
    parser.add_argument("--blank", type=int, default=0, metavar="FOLDS")
    options = vars(parser.parse_args())
    for sample in options.pop("samples"):
        compare(sample, **options)
