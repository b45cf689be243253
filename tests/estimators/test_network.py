import numpy as np
import pytest
from scipy import stats

from allskyz.estimators.network import losses, perceptron
from allskyz.estimators.network.lessons import Lessons, Teacher
from allskyz.estimators.network.perceptron import Shape, outputs_of, train_perceptron
from allskyz.estimators.network.shifting import Shifter
from allskyz.estimators.settings import TrainSettings
from allskyz.photometry.degrading import without_surveys
from support import photometry_of, training_set


def log_likelihood(outputs, log_z):
    logits, centres, widths = np.split(outputs, 3)
    shares, widths = np.exp(logits) / np.exp(logits).sum(), 0.0015 + 0.05 * np.exp(widths)
    return np.log(stats.t.pdf(np.reshape(log_z, (-1, 1)), 7, 0.1 * centres, widths) @ shares)


@pytest.mark.parametrize("seed", range(3))
def test_the_mixture_and_its_gradient_are_those_of_scipys_t(seed):
    outputs = np.random.default_rng(seed).normal(np.repeat([0, 5, 0], 12), 1)
    points, masses = np.float32(np.linspace(0, 2, 50)), np.zeros((1, 50), np.float32)
    losses.add_mixture(np.float32([outputs]), points, masses)
    assert np.ptp(np.log(masses[0]) - log_likelihood(outputs, points)) < 1e-3

    gradient = np.float32([outputs])
    losses.mixture_gradient(gradient, np.float32([0.45]))
    steps = 1e-6 * np.eye(36)
    expected = np.ravel(
        [log_likelihood(outputs - step, 0.45) - log_likelihood(outputs + step, 0.45) for step in steps]
    )
    np.testing.assert_allclose(
        gradient[0] / np.linalg.norm(gradient), expected / np.linalg.norm(expected), atol=1e-4
    )


@pytest.mark.parametrize("rate", [0.005, 0.5])
def test_a_perceptron_learns_a_curve_even_at_a_rate_that_runs_away(monkeypatch, rate):
    def draw(rng, count):
        x = rng.uniform(-2, 2, count)
        return np.float32(np.c_[x, np.ones(count)]), 0.5 + 0.3 * np.sin(2 * x) + rng.normal(0, 0.02, count)

    monkeypatch.setattr(perceptron, "_PEAK_RATE", rate)
    shape, rng = Shape(2, 48, 5, 36), np.random.default_rng(0)
    weights = train_perceptron(shape, draw, losses.first_mixture(np.linspace(0, 1.5)), rng, steps=1200, decay=0.01)
    inputs, truth = draw(rng, 300)
    scores = [
        log_likelihood(*pair) for pair in zip(outputs_of(weights, shape, inputs).astype(float), truth, strict=True)
    ]
    assert np.mean(scores) > 2  # the truth itself scores 2.5


def test_copies_reach_beyond_the_sample_but_do_not_pile_up_at_the_grids_end(training_table):
    training = training_set(training_table).shuffled(0)
    training = training[training.z_spec < 1]
    lessons = Lessons.of(training, Shifter.of(training, TrainSettings(z_max=1.3)))
    inputs, log_z = Teacher(lessons, np.arange(len(training))).redshifts(np.random.default_rng(0), 20_000)
    assert np.isfinite(inputs).all() and log_z.min() > 0
    assert (log_z > np.log(2)).mean() > 0.01 and (log_z > np.log(2.295)).mean() < 0.001


def test_blanking_takes_whole_surveys_but_never_everything(targets):
    photometry = photometry_of(targets)
    gone = np.isnan(without_surveys(photometry, 1, np.random.default_rng(0)).flux)
    assert not gone.all(axis=0).any()
    for instrument in ("sdss", "ps1", "decam", "wise"):
        assert gone[[band.startswith(instrument) for band in photometry.bands]].all(axis=0).mean() > 0.1
