"""What every estimator must do."""

import numpy as np
import pytest

from allskyz.estimators.base import Workshop
from allskyz.estimators.model import ESTIMATORS
from allskyz.estimators.settings import TrainSettings
from allskyz.pz.metrics import score
from allskyz.pz.summaries import summarise
from allskyz.stored import fetch, store
from support import photometry_of, training_set

QUICK = {
    "blend": {"trees": 20, "steps": 150, "width": 48, "weight_decay": 0.2, "shift": False, "learn": False},
    "network": {"steps": 300, "width": 48},
    "forest": {"trees": 40},
    "mlpqna": {"weight_decay": 1.0},
}


def fit(method, training, folder):
    return ESTIMATORS[method].fit(
        training, TrainSettings(method=method, **QUICK.get(method, {})), Workshop(folder)
    )


@pytest.fixture(scope="module", params=ESTIMATORS)
def method(request):
    return request.param


@pytest.fixture(scope="module")
def fitted(method, training_table, tmp_path_factory):
    return fit(method, training_set(training_table), tmp_path_factory.mktemp(method))


def test_gives_normalised_densities_even_with_bands_missing(fitted, targets):
    estimator, photometry = fitted[0], photometry_of(targets)
    photometry.flux[3:, ::2] = photometry.flux_err[3:, ::2] = np.nan
    density = estimator.pz(photometry)
    assert density.shape == (len(targets), estimator.grid.size)
    assert density.min() >= 0
    np.testing.assert_allclose(density @ estimator.grid.widths, 1, atol=1e-5)
    assert estimator.pz(photometry[:0]).shape == (0, estimator.grid.size)


def test_learns_and_its_held_out_estimates_foretell_the_score(fitted, training_table, targets):
    estimator, held_out = fitted
    fresh = score(summarise(estimator.pz(photometry_of(targets)), estimator.grid)["z_phot"], targets["z_spec"])
    assert fresh.nmad < {"mlpqna": 0.2, "knn": 0.08}.get(estimator.settings.method, 0.06)
    z_phot = summarise(held_out(training_set(training_table)), estimator.grid)["z_phot"]
    assert 0.85 < score(z_phot, training_table["z_spec"]).nmad / fresh.nmad < 1.5


def test_a_sources_result_does_not_depend_on_the_others(fitted, targets):
    photometry = photometry_of(targets)
    density = fitted[0].pz(photometry)
    for count in (1, 17, 129, len(targets)):
        rows = np.random.default_rng(count).permutation(len(targets))[:count]
        assert (fitted[0].pz(photometry[rows]) == density[rows]).all()


def test_training_does_not_depend_on_row_order(method, fitted, training_table, targets, tmp_path):
    order = np.random.default_rng(0).permutation(len(training_table))
    estimator, held_out = fit(method, training_set(training_table)[order], tmp_path)
    assert (estimator.pz(photometry_of(targets)) == fitted[0].pz(photometry_of(targets))).all()
    some = training_set(training_table)[:200]
    np.testing.assert_array_equal(held_out(some), fitted[1](some))


def test_survives_saving_as_plain_data(method, fitted, targets, tmp_path):
    store(tmp_path, method, fitted[0])
    assert {path.suffix for path in tmp_path.iterdir()} <= {".npy", ".json"}
    loaded = fetch(tmp_path, method, ESTIMATORS[method])
    assert (loaded.pz(photometry_of(targets)) == fitted[0].pz(photometry_of(targets))).all()


def test_extreme_fluxes_and_a_single_band_still_give_densities(fitted, targets):
    photometry = photometry_of(targets)[:40]
    photometry.flux[:, :10] *= np.float32(10.0) ** np.arange(-20, 30, 5, dtype=np.float32)
    photometry.flux[:, 10:15] *= -1
    photometry.flux_err[:, 15:20] = 0
    photometry.flux_err[:, 20:25] *= 1e12
    photometry.flux[1:, 25:] = photometry.flux_err[1:, 25:] = np.nan
    np.testing.assert_allclose(fitted[0].pz(photometry) @ fitted[0].grid.widths, 1, atol=1e-5)
