"""The match on simulated fields, beside NWAY and the nearest neighbour, and what mixing p(z) gains.

python benchmarks/match_accuracy.py

The fields are those of match_fields.py. NWAY is told the true share of sources with a host, and the true area.
"""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import allskyz
from allskyz.pz.grid import Grid
from match_fields import HOSTED_SHARE, calibration_gap, make_field
from nway_peer import magnitudes, run_nway

RADIUS_ARCSEC = 15
WELL_FILLED = 2500  # sources in a decile, whose share then has a standard error of at most 0.01
VARIANTS = {
    "as it is": {},
    "with colours": {"colours": True},
    "depth varying by 2 mag": {"varying_depth": True},
    "errors quoted 1.4x too small": {"true_over_quoted": 1.4},
    "errors quoted 1.4x too large": {"true_over_quoted": 1 / 1.4},
}


def agreement(folder: Path) -> None:
    field = make_field(1, 4)
    theirs = run_nway(field, folder, RADIUS_ARCSEC, HOSTED_SHARE, {})
    given = {"fit_errors": False, "counterpart_share": HOSTED_SHARE}
    for label, settings in (("NWAY's inputs", given), ("errors and share fitted", {})):
        ours = field.match(folder, method="positions", radius_arcsec=RADIUS_ARCSEC, **settings)
        gaps = [
            np.abs(ours[name].fill_null(0).to_numpy() - getattr(theirs, name)) for name in ("p_any", "p_match")
        ]
        print(
            f"positions alone, {label}: over {len(ours):,} sources, p_any differs from NWAY's by at most "
            f"{gaps[0].max():.4f} and p_match by {gaps[1].max():.4f}"
        )


def wrong_hosts(folder: Path) -> None:
    for count in (1000, 4000, 16_000):
        for colours in (False, True):
            field = make_field(2, count / 1000, colours=colours)
            if colours:
                g, r, z, w1, w2 = (
                    magnitudes(field, f"{band}_model")
                    for band in ("decam_g", "decam_r", "decam_z", "wise_w1", "wise_w2")
                )
                pairs = {"g_r": (g, r), "r_z": (r, z), "z_w1": (z, w1), "w1_w2": (w1, w2)}
                differences = {name: np.where((a > 0) & (b > 0), a - b, -99) for name, (a, b) in pairs.items()}
                trials = {
                    "magnitudes": {"g": g, "r": r, "z": z, "w1": w1, "w2": w2},
                    "r and colours": {"r": r} | differences,
                }
            else:
                trials = {"r": {"r": magnitudes(field, "decam_r")}}
            ours, nearest = (
                field.wrong_share(field.match(folder, **settings)["counterpart_id"])
                for settings in ({}, {"method": "nearest", "radius_arcsec": 30})
            )
            results = {
                label: run_nway(field, folder, RADIUS_ARCSEC, HOSTED_SHARE, priors)
                for label, priors in trials.items()
            }
            theirs = ", ".join(
                f"{field.wrong_share(result.best):.2%} with {label}" for label, result in results.items()
            )
            print(
                f"wrong hosts of {count:,} sources, {'five bands' if colours else 'r alone'}: allskyz {ours:.2%}, "
                f"{ours / nearest:.2f}x the nearest neighbour's {nearest:.2%}; NWAY {theirs}",
                flush=True,
            )


def calibration(folder: Path) -> None:
    for label, variant in VARIANTS.items():
        outcomes = []
        for seed in (3, 4, 5):
            field = make_field(seed, 100, 2000, **variant)
            ours = field.match(folder)
            outcomes.append((ours["p_match"].to_numpy(), field.are_right(ours["counterpart_id"])))
        each = ", ".join(f"{calibration_gap(*outcome, WELL_FILLED):.3f}" for outcome in outcomes)
        pooled = calibration_gap(*map(np.concatenate, zip(*outcomes, strict=True)), WELL_FILLED)
        print(f"worst well-filled decile, {label}: {each} in three fields, {pooled:.3f} pooled", flush=True)


def log_scores(sky: Path, sources: str, model: Path, folder: Path) -> dict[str, float]:
    """The mean log of p(z) at the true redshift, with and without the rivals, over sources whose host has one."""
    surveys = [sky / name for name in ("legacy", "sdss", "ps1")]
    matched = pq.read_table(allskyz.match(sky / sources, surveys, folder / f"{sources}.parquet", progress=False))
    truth, grid, scores = pq.read_table(sky / "truth" / sources), Grid(), {}
    z = truth["z_true"].take(pc.index_in(matched["id"], truth["id"])).to_numpy()
    scored = (z > 0) & matched["counterpart_id"].is_valid().to_numpy()
    for label, rows in (("mixed", matched), ("best alone", matched.drop_columns("rivals"))):
        pq.write_table(rows.filter(scored), folder / "targets.parquet")
        out = allskyz.predict(
            folder / "targets.parquet", model, folder / "z.parquet", pz=True, overwrite=True, progress=False
        )
        pz = pc.list_flatten(pq.read_table(out)["pz"]).to_numpy().reshape(-1, grid.size)
        # A floor, so that no single source decides the mean.
        at_truth = np.maximum(pz[np.arange(len(pz)), np.searchsorted(grid.edges, z[scored]) - 1], 1e-4)
        scores[label] = float(np.log(at_truth).mean())
    return scores


def mixture(folder: Path) -> None:
    sky = allskyz.simulate(folder / "sky", area_deg2=20, object_density=50_000, seed=4, progress=False)
    surveys = [sky / name for name in ("legacy", "sdss", "ps1")]
    spectra = allskyz.match(sky / "spectra", surveys, folder / "spectra", method="nearest", progress=False)
    model = allskyz.train(spectra, folder / "model", method="forest", progress=False)
    for sources in ("xray", "radio"):
        scores = log_scores(sky, sources, model, folder)
        print(
            f"log score of the mock sky's {sources} sources: "
            + ", ".join(f"{name} {value:.3f}" for name, value in scores.items())
        )
    rows = pq.read_table(folder / "radio.parquet", columns=["id", "counterpart_id"])
    lobes = rows.join(pq.read_table(sky / "truth" / "radio"), "id").filter(
        (pc.field("kind") == "lobe") & pc.field("host_id").is_valid()
    )
    right = pc.mean(pc.equal(lobes["counterpart_id"], lobes["host_id"]).fill_null(False).cast(pa.int8())).as_py()
    print(f"{right:.1%} of {len(lobes):,} lobes of its doubles get the right host")


if __name__ == "__main__":
    for check in (agreement, wrong_hosts, calibration, mixture):
        with tempfile.TemporaryDirectory() as scratch:
            check(Path(scratch))
