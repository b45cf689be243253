"""What the networks are trained on: an endless supply of altered copies of the training objects."""

from dataclasses import dataclass, replace

import numpy as np

from allskyz.estimators.network.inputs import Encoder
from allskyz.estimators.network.shifting import Shifter
from allskyz.photometry.bands import instruments_of
from allskyz.photometry.degrading import shallower, with_errors, without_extras, without_surveys
from allskyz.photometry.measurements import Photometry, TrainingSet
from allskyz.photometry.wavelengths import reference_band

# Shares of the copies that are altered in each way.
_SHIFTED, _FAINTER, _OTHERS_ERRORS, _SHALLOWER = 0.75, 0.15, 0.3, 0.15
_WITHOUT_SURVEYS, _WITHOUT_BANDS, _WITHOUT_EXTRAS = 0.4, 0.25, 0.2  # the second is for a single survey
_SHIFT, _SPARSE_ROWS = 0.04, 5000  # in log(1 + z). A larger sample has smaller gaps to fill
_REACH_MAG = 2.0  # beyond the sample's faint end
_BY_DISTANCE = (0.7, 0.35)  # the share of a fainter copy's dimming that distance explains: mean and scatter
_FAINTER_QUASARS, _ANYWHERE, _QUASAR_LOG_Z = 0.4, 0.6, (0.92, 0.3)
_BRIGHTNESS_SCATTER, _ERROR_SCATTER, _FRESH_NOISE = 0.1, 0.2, 0.3


@dataclass(frozen=True)
class Lessons:
    training: TrainingSet  # for the classifier, `z_spec` holds the number of the class
    encoder: Encoder
    shifter: Shifter | None
    reference: int
    sky_error: np.ndarray  # by band: the error of its faintest objects

    @classmethod
    def of(cls, training: TrainingSet, shifter: Shifter | None) -> "Lessons":
        """The objects are in a random order."""
        photometry = training.photometry
        sky_error = np.zeros((len(photometry.bands), 1), np.float32)
        for band, (flux, error) in enumerate(zip(photometry.flux, photometry.flux_err, strict=True)):
            if np.isfinite(flux).any():
                sky_error[band] = np.median(error[flux <= np.nanpercentile(flux, 20)])
        return cls(
            training, Encoder.of(photometry), shifter, reference_band(photometry, training.curves), sky_error
        )


class Teacher:
    """Draws from some of the objects, by their weights."""

    def __init__(self, lessons: Lessons, objects: np.ndarray, caution: float = 1) -> None:
        """With less `caution`, as precise data allow, fewer copies are moved in redshift."""
        # A copy that is moved loses any band without a curve, which the others must then teach.
        has_all_curves = lessons.shifter is not None and np.isfinite(lessons.shifter.log_fluxes[0, 0]).all()
        self._shifted = _SHIFTED * min(caution, 1.2 if has_all_curves else 0.5)
        self._lessons, self._photometry = lessons, lessons.training.photometry
        flux = self._photometry.flux[lessons.reference]
        self._magnitude = -2.5 * np.log10(np.maximum(flux, lessons.sky_error[lessons.reference] + 1e-9))
        self._objects = objects[np.argsort(self._magnitude[objects], kind="stable")]  # from bright to unknown
        self._weight_below = np.cumsum(lessons.training.weight[self._objects])
        self._known = int(np.isfinite(self._magnitude[objects]).sum())

    def redshifts(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        ranks, shifter = self._ranks(rng, count), self._lessons.shifter
        if shifter is None or not self._known:
            objects = self._objects[ranks]
            return self._inputs(self._photometry[objects], ranks, rng), np.log1p(self._truth(ranks))
        objects, z = self._objects[ranks], self._truth(ranks)
        is_quasar = shifter.is_quasar[objects]
        fainter = rng.random(count) < np.where(is_quasar, _FAINTER_QUASARS, _FAINTER)
        fainter &= ((ranks > self._known // 5) | is_quasar) & (ranks < self._known)
        faint_end = self._magnitude[self._objects[int(0.97 * self._known)]]
        dimming = np.fmax(faint_end + _REACH_MAG * rng.random(count) - self._magnitude[objects], 0)
        by_distance = np.minimum(dimming, 4) * np.clip(rng.normal(*_BY_DISTANCE, count), -0.3, 1.3)
        old, reach = np.log1p(z), _SHIFT * min(_SPARSE_ROWS / len(self._objects), 1) ** 0.4
        nudge = (
            np.clip(rng.normal(size=count), -3, 3)
            * np.minimum(reach, old / 4)
            * (rng.random(count) < self._shifted)
        )
        # A distant object's brightness says little of its distance, and a faint quasar may be anywhere.
        further = np.log1p(z * 10 ** (0.2 * by_distance / (1 + 1.5 * z**2)))
        anywhere = np.maximum(rng.normal(*_QUASAR_LOG_Z, count), old)
        further = np.where(is_quasar & (rng.random(count) < _ANYWHERE), anywhere, further)
        wanted = np.where(fainter, further, old + nudge)
        factors, log_z = shifter.shift(objects, old, wanted, rng)
        # A band without a curve has a NaN factor, and goes unobserved.
        to_dimming = np.nan_to_num(10 ** (-0.4 * dimming) / factors[self._lessons.reference], nan=1)
        factors = factors * np.where(fainter, np.minimum(to_dimming, 1e4), 1).astype(np.float32)
        return self._inputs(self._scaled(self._photometry[objects], factors, rng), ranks, rng), log_z

    def classes(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        ranks = self._ranks(rng, count)
        return self._inputs(self._photometry[self._objects[ranks]], ranks, rng), self._truth(ranks)

    def _ranks(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return np.searchsorted(self._weight_below, rng.random(count) * self._weight_below[-1])

    def _truth(self, ranks: np.ndarray) -> np.ndarray:
        return self._lessons.training.z_spec[self._objects[ranks]]

    def _scaled(self, copies: Photometry, factors: np.ndarray, rng: np.random.Generator) -> Photometry:
        """The sky's part of an error stays, and the object's own part scales."""
        errors = copies.flux_err
        sky = np.minimum(errors, self._lessons.sky_error)
        own = np.sqrt(errors - sky) * np.sqrt(errors + sky) * np.minimum(factors, np.sqrt(factors))
        return with_errors(
            replace(copies, flux=copies.flux * factors, flux_err=errors * factors), np.hypot(sky, own), rng
        )

    def _inputs(self, copies: Photometry, ranks: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        count, shape = len(copies), copies.flux.shape
        # Errors can betray which table an object came from, so some copies get those of a similar object.
        near = ranks + rng.normal(0, 0.02 * len(self._objects), count).astype(int)
        donors = self._objects[np.clip(near, 0, len(self._objects) - 1)]
        own, theirs = (self._photometry.flux_err[:, objects] for objects in (self._objects[ranks], donors))
        swapped = (rng.random(count) < _OTHERS_ERRORS) & (own > 0) & (theirs > 0)
        ratio = np.clip(np.divide(theirs, own, out=np.ones_like(own), where=swapped), 0.1, 3)
        copies = shallower(with_errors(copies, copies.flux_err * ratio, rng), _SHALLOWER, rng)

        brightness = np.exp(_BRIGHTNESS_SCATTER * rng.standard_normal(count, np.float32))
        flux = copies.flux + _FRESH_NOISE * copies.flux_err * rng.standard_normal(shape, np.float32)
        errors = copies.flux_err * np.exp(_ERROR_SCATTER * rng.standard_normal(shape, np.float32))
        copies = replace(copies, flux=flux * brightness, flux_err=errors * brightness)
        share = _WITHOUT_SURVEYS if instruments_of(copies.bands).any() else _WITHOUT_BANDS
        copies = without_extras(without_surveys(copies, share, rng), _WITHOUT_EXTRAS, rng)
        # A flux near the limit of float32 may have overflowed on the way.
        return np.nan_to_num(self._lessons.encoder.encode(copies), copy=False, posinf=0, neginf=0)
