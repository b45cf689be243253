"""What a description says must reach the redshift and the result."""

import healpy
import numpy as np
import pyarrow as pa
import pytest

import allskyz
from allskyz import AllskyzError, Flag
from allskyz.catalog.standard import bands_of, numbers
from allskyz.photometry.curves import builtin_curve
from allskyz.photometry.extinction import extinction_coefficient
from support import read, with_columns, write

POGSON = 2.5 / np.log(10)


@pytest.fixture
def predict(model, tmp_path):
    def predict(table, **options):
        path = write(tmp_path / "in.parquet", table)
        return read(allskyz.predict(path, model, tmp_path / "z.parquet", overwrite=True, **options))

    return predict


def same_redshifts(first, second, tolerance=0.002):
    """Rounding can send one tree of 40 another way, for a rare source."""
    difference = np.abs(numbers(first, "z_mean") - numbers(second, "z_mean"))
    assert np.mean(difference < tolerance) > 0.98


@pytest.mark.parametrize("system", ["ab", "vega", "asinh"])
def test_fluxes_and_magnitudes_give_the_same_redshift(targets, predict, system):
    names = bands_of(targets.schema.names)
    targets = targets.filter(np.all([numbers(targets, f"{band}_flux") > 0 for band in names], axis=0))
    columns, bands = {name: targets[name] for name in ("id", "ebv")}, {}
    for band in names:
        flux, error = (numbers(targets, f"{band}_{kind}") / 3630.781e6 for kind in ("flux", "flux_err"))
        mag, mag_err, extra = -2.5 * np.log10(flux), POGSON * error / flux, {}
        if system == "vega":
            mag, extra = mag - 1.5, {"ab_offset": 1.5}
        elif system == "asinh":
            mag, mag_err = (
                -POGSON * (np.arcsinh(flux / 2e-10) + np.log(1e-10)),
                POGSON * error / np.hypot(flux, 2e-10),
            )
            extra = {"asinh_softening": 1e-10}
        columns |= {band: mag, f"e_{band}": mag_err}
        bands[band] = {"mag": band, "error": f"e_{band}", "system": system} | extra
    assert len(targets) > 100
    same_redshifts(predict(targets), predict(pa.table(columns), survey={"bands": bands}))


def test_extinction_is_removed_once_wherever_it_comes_from(targets, predict, tmp_path):
    observed = with_columns(targets, ebv=np.full(len(targets), 0.2))
    expected = predict(observed)
    healpy.write_map(tmp_path / "dust.fits", np.full(48, 0.2), coord="G")
    same_redshifts(expected, predict(targets, extinction=tmp_path / "dust.fits"))
    corrected = {
        f"{band}_{kind}": numbers(targets, f"{band}_{kind}") * 10 ** (0.4 * 0.2 * extinction_coefficient(band))
        for band in bands_of(targets.schema.names)
        for kind in ("flux", "flux_err")
    }
    for extinction in ("survey", tmp_path / "dust.fits"):
        same_redshifts(
            expected,
            predict(with_columns(observed, **corrected), survey={"dereddened": True}, extinction=extinction),
        )
    assert np.median(np.abs(numbers(expected, "z_mean") - numbers(predict(targets), "z_mean"))) > 0.01
    with pytest.raises(AllskyzError, match=r"trained on dereddened fluxes, but .* give an 'ebv' column"):
        predict(targets.drop_columns("ebv"), survey={"dereddened": False})


def test_a_users_own_curve_dereddens_its_band(training_table, tmp_path):
    np.savetxt(tmp_path / "g.dat", builtin_curve("sdss_g"))
    band = {"flux": "sdss_g_psf_flux", "error": "sdss_g_psf_flux_err", "unit": "uJy"}
    path = write(tmp_path / "in.parquet", training_table)
    with pytest.raises(AllskyzError, match=r"'mine_g' has no known A/E\(B-V\)"):
        allskyz.train(path, tmp_path / "model", survey={"bands": {"mine_g": band}})
    tiled = allskyz.ingest(
        path, tmp_path / "tiled", survey={"bands": {"mine_g": band | {"curve": str(tmp_path / "g.dat")}}}
    )
    (tmp_path / "g.dat").unlink()
    assert (
        '"mine_g": true'
        in (allskyz.train(tiled, tmp_path / "model", method="forest", trees=2) / "model.json").read_text()
    )


def test_mask_bits_and_carried_columns_reach_a_runs_result(sky, model, tmp_path):
    write(
        tmp_path / "run.toml",
        f"out = 'out'\nmodel = '{model}'\n"
        f"[sources]\npath = '{sky / 'xray'}'\nsurvey.carry = {{ quoted_error = 'pos_err' }}\n"
        f"[[photometry]]\npath = '{sky / 'legacy'}'\n"
        "survey = { columns.masked = 'id & 1 != 0', carry.dust = 'ebv' }\n",
    )
    result = read(allskyz.run(tmp_path / "run.toml"))
    masked = (result["flags"].to_numpy() & Flag.MASKED) > 0
    assert masked.any() and list(masked) == list(result["counterpart_id"].fill_null(0).to_numpy() % 2 == 1)
    assert result["quoted_error"].equals(read(sky / "xray")["pos_err"])
    assert result["dust"].is_null().equals(result["counterpart_id"].is_null())
