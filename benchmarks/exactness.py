"""The fast paths beside plain references, and a result's independence of order, tiling and workers.

python benchmarks/exactness.py

All input is simulated. The tests call the same references on smaller and nastier cases.
"""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from astropy.coordinates import SkyCoord
from scipy.stats import norm

import allskyz
from allskyz.catalog.photometry import PhotometryPlan
from allskyz.catalog.standard import bands_of, numbers
from allskyz.estimators.base import Workshop
from allskyz.estimators.forest.estimator import Forest
from allskyz.estimators.forest.growing import Nursery, fit_tree
from allskyz.estimators.settings import TrainSettings
from allskyz.photometry.measurements import Photometry, TrainingSet
from allskyz.pz.grid import Grid
from allskyz.pz.kde import smooth_votes
from allskyz.simulation.sky import photometric_sample
from allskyz.stored import fetch


def scikit_learn_votes(forest: Forest, workspace: Path, photometry: Photometry) -> np.ndarray:
    """Grow each of the forest's trees again, and let scikit-learn predict from a plain feature matrix."""
    rows, votes = forest.rows(photometry), []
    for tree in range(forest.settings.trees):
        regressor, pairs = fit_tree(fetch(workspace, "nursery", Nursery), forest.settings, tree)
        votes.append(np.expm1(regressor.predict((rows[pairs[:, 0]] - rows[pairs[:, 1]]).T)[:, 0].copy()))
    return np.float32(votes).T


def direct_kde(votes: np.ndarray, bandwidth: float, grid: Grid) -> np.ndarray:
    """One Gaussian for each vote, cut off at the grid's ends and integrated over each bin."""
    votes = votes.astype(float)
    sigma = max(bandwidth * np.sqrt(votes.std() * (1 + votes.mean())), grid.step * (1 + votes.mean()))
    masses = np.diff(norm.cdf(grid.edges[:, None], votes, sigma), axis=0)
    return (masses / masses.sum(axis=0)).mean(axis=1) / grid.widths


def astropy_match(sources: dict, objects: dict, radius_arcsec: float) -> tuple[np.ndarray, np.ndarray]:
    """The nearest object's id, or -1, and its separation, from the whole tables at once."""
    ours, theirs = (
        SkyCoord(np.array(table["ra"]), np.array(table["dec"]), unit="deg") for table in (sources, objects)
    )
    row, separation, _ = ours.match_to_catalog_sky(theirs)
    return np.where(separation.arcsec <= radius_arcsec, np.array(objects["id"])[row], -1), separation.arcsec


def with_gaps(rows: int, seed: int) -> TrainingSet:
    table = photometric_sample(rows, seed)
    photometry = PhotometryPlan.make(table.schema, bands_of(table.schema.names), (), "survey").apply(table)
    gaps = np.random.default_rng(seed).random(photometry.flux.shape) < 0.1
    photometry.flux[gaps] = photometry.flux_err[gaps] = np.nan
    return TrainingSet(photometry, numbers(table, "z_spec"), np.ones(rows))


def check_forest(folder: Path) -> None:
    forest, _ = Forest.fit(with_gaps(5000, 1), TrainSettings(perturb=False), Workshop(folder))
    targets = with_gaps(20_000, 2).photometry
    votes = forest.votes(targets)
    different = (votes != scikit_learn_votes(forest, folder, targets)).sum()
    print(f"votes, a tenth of the fluxes missing: {different} of {votes.size:,} differ from scikit-learn's")
    direct = np.array([direct_kde(source, forest.bandwidth, forest.grid) for source in votes[:1000]])
    error = smooth_votes(votes[:1000], forest.bandwidth, forest.grid) - direct
    print(
        f"KDE of 1,000 sources against a direct sum: at worst {(abs(error).max(1) / direct.max(1)).max():.2%} of "
        f"the peak, and {abs(np.cumsum(error * forest.grid.widths, axis=1)).max():.5f} in cumulative probability"
    )


def check_match(folder: Path) -> None:
    for ra, dec in ((0, 0), (0, 90), (45, 41.81)):
        sky = allskyz.simulate(folder / f"sky{dec}", ra=ra, dec=dec, area_deg2=20, progress=False)
        survey = allskyz.ingest(sky / "legacy", folder / f"legacy{dec}", tile_rows=5000, progress=False)
        out = allskyz.match(
            sky / "radio",
            survey,
            folder / f"match{dec}.parquet",
            method="nearest",
            radius_arcsec=15,
            progress=False,
        )
        ours = pq.read_table(out)
        theirs, _ = astropy_match(ours, pq.read_table(sky / "legacy"), 15)
        different = (ours["counterpart_id"].fill_null(-1).to_numpy() != theirs).sum()
        print(f"tiled match around ({ra}, {dec}): {different} of {len(ours):,} differ from astropy's")


def check_invariance(folder: Path) -> None:
    pq.write_table(photometric_sample(5000, 1), folder / "train.parquet")
    model = allskyz.train(folder / "train.parquet", folder / "model", method="forest", progress=False)
    targets, results = photometric_sample(100_000, 2), []
    for case, (workers, tile_rows) in enumerate(((1, 100_000), (2, 7001), (3, 1500))):
        pq.write_table(
            targets.take(np.random.default_rng(case).permutation(len(targets))), folder / "targets.parquet"
        )
        out = folder / f"result{case}"
        allskyz.predict(
            folder / "targets.parquet", model, out, workers=workers, tile_rows=tile_rows, progress=False
        )
        results.append(pq.read_table(out / "dataset", partitioning=None).sort_by("id"))
    same = all(result.equals(results[0]) for result in results)
    print(
        f"{len(targets):,} sources in 3 orders, tilings and worker counts: {'identical' if same else 'DIFFERENT'}"
    )


if __name__ == "__main__":
    for check in (check_forest, check_match, check_invariance):
        with tempfile.TemporaryDirectory() as scratch:
            check(Path(scratch))
