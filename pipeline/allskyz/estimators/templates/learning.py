"""What a spectroscopic sample teaches the models, by expectation maximisation at its known redshifts."""

from dataclasses import replace

import numpy as np

from allskyz.estimators.settings import TrainSettings
from allskyz.estimators.templates.bands import Errors, by_nearness_to_reference
from allskyz.estimators.templates.corrections import fit_corrections
from allskyz.estimators.templates.fitting import fit_at, whiten
from allskyz.estimators.templates.library import Kind
from allskyz.estimators.templates.models import Models, as_given
from allskyz.estimators.templates.prior import case_tables, cases_of, learned_prior, magnitude_rows, with_own_kinds
from allskyz.keyed import label_key, uniform
from allskyz.photometry.measurements import TrainingSet

_ROUNDS = 12
_DRAWS = 3  # models that stand for each object's posterior
_TAILS = 4.0  # degrees of freedom of the residuals, which have outliers
_FLOORS = np.geomspace(0.005, 1, 24)
_IMAGINED_OBJECTS = 10  # that speak for the assumed errors
_EVEN_SHARE = 0.1  # of a kind's weight, which all its models keep
_WIDENING = 1.5  # from the core of those residuals to a Gaussian that holds as many


def learn(start: Models, sample: TrainingSet, settings: TrainSettings) -> Models:
    photometry, importance = sample.photometry, sample.weight / sample.weight.mean()
    nodes, rows = _places(start, sample)
    models, correction = start, np.zeros(start.fluxes.shape, np.float32)
    for number in range(_ROUNDS):
        posterior, luminosity = posterior_at_truth(models, sample)
        levels = (
            np.arange(_DRAWS) + uniform(photometry.keys, label_key(settings.seed, "draw", number))[:, None]
        ) / _DRAWS
        drawn = (
            (np.cumsum(posterior, axis=1)[:, None, :-1] < levels[:, :, None].astype(np.float32))
            .sum(axis=2)
            .ravel()
        )
        owner = np.repeat(np.arange(len(sample)), _DRAWS)
        expected = luminosity[owner, drawn, None] * models.fluxes[drawn, :, nodes[owner]]
        misfit = _Misfit(
            photometry.flux.T[owner], photometry.flux_err.T[owner], expected, importance[owner] / _DRAWS, models
        )

        weight, residual = misfit.relative()
        cells = np.ravel_multi_index(
            (drawn[:, None], np.arange(weight.shape[1]), nodes[owner, None]), correction.shape
        ).ravel()
        totals, pulls = (
            np.bincount(cells, values.ravel(), correction.size).reshape(correction.shape)
            for values in (weight, weight * residual)
        )
        correction = fit_corrections(start, totals, pulls + totals * correction)
        errors = as_given(misfit.errors(start.errors), photometry.bands, settings)
        models = replace(models, fluxes=start.fluxes * np.exp(correction), errors=errors)
        if settings.magnitude_prior:
            shares = importance[:, None] * (posterior @ np.eye(len(Kind), dtype=np.float32)[models.kinds])
            prior = learned_prior(start.prior, start.z, rows, nodes, shares)
            models = replace(models, prior=prior, weights=_weights(start, importance @ posterior))
    if settings.method == "blend" and settings.magnitude_prior:
        models = replace(models, prior=with_own_kinds(models.prior, start.prior, rows))
    widened = Errors(*(_WIDENING * part for part in models.errors))
    return replace(models, errors=as_given(widened, photometry.bands, settings), usual_chi2=_WIDENING**-2)


def posterior_at_truth(models: Models, sample: TrainingSet) -> tuple[np.ndarray, np.ndarray]:
    """Shape (object, model): each model's probability and luminosity at the object's own redshift."""
    (nodes, rows), blocks = _places(models, sample), models.packed()
    log_weights, ranges = (table[cases_of(sample.photometry)] for table in case_tables(models.kinds))
    data = whiten(sample.photometry, models.errors, models.instruments)
    slots = np.argsort(blocks.model)[-len(models.kinds) :]
    chi2, luminosity = (
        values[:, slots] for values in fit_at(blocks.fluxes, data, nodes, models.kinds[blocks.model], ranges)
    )
    of_kind = log_weights + np.log(models.prior[rows, :, nodes])
    posterior = of_kind.astype(np.float32)[:, models.kinds] + np.log(models.weights, dtype=np.float32) - chi2 / 2
    posterior = np.exp(np.maximum(posterior - posterior.max(axis=1, keepdims=True), -50))
    return posterior / posterior.sum(axis=1, keepdims=True), luminosity


def _places(models: Models, sample: TrainingSet) -> tuple[np.ndarray, np.ndarray]:
    """Each object's redshift and magnitude, as indices into the prior."""
    nodes = np.searchsorted((models.z[1:] + models.z[:-1]) / 2, sample.z_spec)
    return nodes, magnitude_rows(sample.photometry, by_nearness_to_reference(models.angstrom))


def _weights(start: Models, counts: np.ndarray) -> np.ndarray:
    counts = counts + 1
    return (1 - _EVEN_SHARE) * counts / np.bincount(start.kinds, counts)[start.kinds] + _EVEN_SHARE * start.weights


class _Misfit:
    """Of some objects' fluxes from those of their models. Arrays are by object and band."""

    def __init__(
        self, flux: np.ndarray, error: np.ndarray, expected: np.ndarray, importance: np.ndarray, models: Models
    ) -> None:
        observed = np.isfinite(flux) & (np.hypot(flux, error) > 0)
        self._flux, self._error = (
            np.where(observed, flux, 0).astype(float),
            np.where(observed, error, 1).astype(float),
        )
        self._expected, self._importance = expected.astype(float), importance[:, None] * observed
        self._variance = self._error**2 + (models.errors.floor * self._flux) ** 2

        self._same = (models.instruments[:, None] == models.instruments).astype(float)
        scatter, pull = models.errors.aperture**2, observed * self._flux / self._variance
        self._offset_variance = scatter / (1 + scatter * ((pull * self._flux) @ self._same))
        self._offset = self._offset_variance * ((pull * (self._flux - expected)) @ self._same)
        self._residual = self._flux * (1 - self._offset) - expected

    def relative(self) -> tuple[np.ndarray, np.ndarray]:
        """Weights, and how far each model's log flux should move."""
        trust = (_TAILS + 1) / (_TAILS + self._residual**2 / self._variance)
        weight = self._importance * trust * self._expected**2 / self._variance
        # What an instrument's offsets have in common belongs to its zero points.
        common = (weight * self._offset).sum(axis=0) @ self._same / (weight.sum(axis=0) @ self._same + 1)
        return weight, np.clip((self._residual + common * self._flux) / (self._expected + 1e-30), -1, 1.5)

    def errors(self, assumed: Errors) -> Errors:
        rows = slice(None, None, max(len(self._flux) // 4000, 1))
        importance, squares = (
            self._importance[rows],
            self._residual[rows] ** 2 + (self._offset_variance * self._flux**2)[rows],
        )
        losses = []
        for floor in _FLOORS:
            variance = self._error[rows] ** 2 + (floor * self._flux[rows]) ** 2
            misfit = np.log(variance) + (_TAILS + 1) * np.log1p(squares / variance / _TAILS)
            losses.append(
                _DRAWS * (importance * misfit).sum(axis=0) + _IMAGINED_OBJECTS * np.log(floor / assumed.floor) ** 2
            )
        spread = self._importance * np.minimum(self._offset**2 + self._offset_variance, 0.3**2)
        aperture = (spread.sum(axis=0) @ self._same + _IMAGINED_OBJECTS * assumed.aperture**2) / (
            self._importance.sum(axis=0) @ self._same + _IMAGINED_OBJECTS
        )
        return Errors(_FLOORS[np.argmin(losses, axis=0)], np.sqrt(aperture))
