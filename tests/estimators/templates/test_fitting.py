from dataclasses import replace

import numpy as np
import pytest

from allskyz.estimators.base import Workshop
from allskyz.estimators.settings import TrainSettings
from allskyz.estimators.templates.estimator import TemplateFit
from allskyz.estimators.templates.library import Kind
from allskyz.estimators.templates.models import build_models
from allskyz.estimators.templates.synthetic import comoving_distance
from allskyz.photometry.measurements import TrainingSet
from allskyz.pz.metrics import score
from allskyz.pz.summaries import summarise
from templates_accuracy import fast_path_errors

GALAXIES = (Kind.PASSIVE, Kind.SPIRAL, Kind.STARBURST)


def scores(estimator, photometry, z):
    return score(summarise(estimator.pz(photometry), estimator.grid)["z_phot"], z)


@pytest.mark.parametrize(
    ("noise", "settings"), [(1e-4, {"error_floor": 0}), (1, {}), (100, {"magnitude_prior": False})]
)
def test_the_fast_path_is_the_brute_force(untrained, noise, settings):
    rng, photometry = np.random.default_rng(0), untrained.typical_objects()[:18]
    photometry.flux_err[:] *= noise
    photometry.flux[:] += photometry.flux_err * rng.standard_normal(photometry.flux.shape)
    photometry.flux[0, ::3], photometry.flux[-2:, ::4] = 0, np.nan  # limits and gaps
    photometry.flux[:, 5] *= -1
    photometry.facts[:] = np.array([[1, 0, np.nan]])[0][np.stack(np.divmod(np.arange(18) % 9, 3))]
    in_pz, in_chi2 = fast_path_errors(photometry, **settings)
    assert in_pz < 0.005 and in_chi2 < 0.01


def test_a_models_own_fluxes_give_it_back(untrained, models):
    photometry, chosen = untrained.typical_objects()[:40], np.arange(40) * 6 + 1
    photometry.flux[:] = 3 * models.fluxes[chosen, :, 100].T
    photometry.flux_err[:] = 0
    best = untrained.estimate(photometry)[1]
    assert best["template"].tolist() == models.names[chosen].tolist()
    assert best["template_ebv"] == pytest.approx(models.ebv[chosen])
    assert best["template_class"].tolist() == [Kind(kind).name.lower() for kind in models.kinds[chosen]]
    assert best["z_chi2"] == pytest.approx(models.z[100]) and (best["chi2"] < 0.01).all()


def test_a_limit_counts_and_a_missing_band_does_not(untrained, mock):
    photometry, _ = mock(30, [Kind.STARBURST])
    photometry.flux[4] = np.nan
    without = untrained.estimate(photometry)[1]
    photometry.flux[4] = 0
    limited = untrained.estimate(photometry)[1]
    assert (without["chi2_bands"] == 9).all() and (limited["chi2_bands"] == 10).all()
    assert (limited["chi2"] > without["chi2"] + 10).all()


@pytest.mark.parametrize("value", [0, 1e-30, 1e25, -1e10])
def test_absurd_fluxes_still_give_a_distribution(untrained, value):
    photometry = untrained.typical_objects()[:4]
    photometry.flux[:, 0] = photometry.flux[2, 1] = photometry.flux[:, 2] = value
    photometry.flux_err[:, 2] = photometry.flux_err[:, 3] = abs(value)
    density = untrained.pz(photometry)
    assert density.min() >= 0
    np.testing.assert_allclose(density @ untrained.grid.widths, 1, atol=1e-4)


def test_x_ray_sources_get_agn_templates_within_the_papers_luminosities(untrained, mock):
    photometry, _ = mock(200, [Kind.QUASAR], (0.05, 3), magnitude=18)

    def best(xray, point_like):
        photometry.facts[:] = [[xray], [point_like]]
        fit = untrained.estimate(photometry)[1]
        z = fit["z_chi2"].astype(float)
        # Without a K correction.
        return set(fit["template_class"]), 18 - 5 * np.log10(comoving_distance(z) * np.sqrt(1 + z) * 1e5)

    classes, absolute = best(1, 1)
    assert classes <= {"obscured", "hybrid", "quasar"} and absolute.min() < -27 and absolute.max() < -19
    classes, absolute = best(1, 0)
    assert classes <= {"obscured", "hybrid", "quasar"} and np.quantile(absolute, 0.2) > -24.5
    assert best(0, 0)[0] <= {"passive", "spiral", "starburst"}


def test_the_evidence_picks_the_library_where_nothing_is_known(untrained, mock):
    for kinds, z_range in ((GALAXIES, (0.2, 0.6)), ([Kind.QUASAR], (0.8, 3))):
        assert scores(untrained, *mock(200, kinds, z_range)).outlier_share < 0.1


def test_an_offset_between_surveys_is_allowed_for(untrained, mock):
    photometry, _ = mock(200, GALAXIES)
    photometry.flux[6:8] *= 0.75
    rigid = replace(untrained, errors=untrained.errors._replace(aperture=np.zeros(10)))
    assert np.median(untrained.estimate(photometry)[1]["chi2"]) < 0.5 * np.median(
        rigid.estimate(photometry)[1]["chi2"]
    )


def test_even_steps_give_the_same_distributions(untrained, mock):
    settings, (photometry, _) = TrainSettings(method="templates", z_step=0.005), mock(50, GALAXIES)
    even = TemplateFit.of(build_models(untrained.bands, {}, settings), untrained.bands, settings)
    gap = np.cumsum((even.pz(photometry) - untrained.pz(photometry)) * even.grid.widths, axis=1)
    assert np.abs(gap).max() < 0.02


def test_zero_points_trends_and_floors_are_learned(untrained, mock, tmp_path):
    (photometry, z), rng = mock(900, GALAXIES), np.random.default_rng(1)
    photometry.flux[1] *= 1.25
    photometry.flux[3] *= 1 - 0.3 * z
    photometry.flux[5] *= rng.lognormal(0, 0.15, len(z))
    training = TrainingSet(photometry, z, np.ones(len(z)))[:600]
    learned, _ = TemplateFit.fit(
        training, TrainSettings(method="templates", error_floor={"wise_w2": 0.4}), Workshop(tmp_path)
    )
    assert scores(learned, photometry[600:], z[600:]).nmad < min(
        0.5 * scores(untrained, photometry[600:], z[600:]).nmad, 0.025
    )
    assert (
        0.12 < learned.errors.floor[5] < 0.25 and learned.errors.floor[2] < 0.04 and learned.errors.floor[9] == 0.4
    )
