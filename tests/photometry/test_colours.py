import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from allskyz.photometry.colours import Colours
from allskyz.photometry.magnitudes import Softening, feature_rows
from exactness import with_gaps
from support import photometry_of

SAMPLE = with_gaps(400, 1).photometry
COLOURS = Colours.of(SAMPLE)


@given(st.integers(0, 399))
def test_filtering_gives_the_normal_distributions_conditional_mean(index):
    seen = np.isfinite(SAMPLE.flux[:, index])
    offsets = feature_rows(SAMPLE, Softening(COLOURS.softening))[:-1, index] - COLOURS.mean
    noisy = COLOURS.covariance[seen][:, seen] + np.diag(COLOURS.errors(SAMPLE)[seen, index] ** 2)
    expected = COLOURS.covariance[:, seen] @ np.linalg.solve(noisy, offsets[seen])
    np.testing.assert_allclose(COLOURS.filtered(SAMPLE)[:, index], expected, atol=2e-3)


def test_a_missing_band_is_imputed_from_the_others_and_the_rest_stay(targets):
    photometry = photometry_of(targets)
    band = photometry.bands.index("decam_r_model")
    filled = COLOURS.without_gaps(photometry.blanked(np.arange(25)[:, None] == band))
    assert np.median(np.abs(filled.flux[band] / photometry.flux[band] - 1)) < 0.06
    assert (np.delete(filled.flux, band, 0) == np.delete(photometry.flux, band, 0)).all()
