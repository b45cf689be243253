"""Every public file, read by allskyz and by plain astropy or pandas with the arithmetic written out."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from astropy.coordinates import SkyCoord
from astropy.table import Table

import allskyz
from support import read

pytestmark = pytest.mark.filterwarnings("ignore::astropy.utils.exceptions.AstropyWarning")

NANOMAGGY = 3.630781
VEGA = {"w1": 2.699, "w2": 3.339, "w3": 5.174, "w4": 6.620}
SOFTENING = dict(zip("ugriz", (1.4e-10, 0.9e-10, 1.2e-10, 1.8e-10, 7.4e-10), strict=True))
SDSS_TO_AB = {"u": -0.04, "g": 0, "r": 0, "i": 0, "z": 0.02}


@pytest.fixture
def ingest(real_data, tmp_path):
    """The standard rows in the order of `ids`, or else of their own."""

    def ingest(name, survey=None, ids=None):
        rows = read(allskyz.ingest(real_data / name, tmp_path / "out", survey=survey)).to_pandas().set_index("id")
        assert ids is None or sorted(rows.index) == sorted(ids)
        return rows if ids is None else rows.loc[list(ids)]

    return ingest


def plain(column):
    return np.ma.filled(np.ma.asarray(column).astype(float), np.nan)


def same(ours, theirs, rtol=2e-5, atol=0):
    assert np.isfinite(plain(theirs)).any()
    np.testing.assert_allclose(plain(ours), plain(theirs), rtol=rtol, atol=atol)


def same_positions(rows, ra, dec):
    same(rows.ra, ra, 0, 1e-9)
    same(rows.dec, dec, 0, 1e-9)


def same_band(rows, band, flux, error):
    same(rows[f"{band}_flux"], flux, atol=1e-6)
    same(rows[f"{band}_flux_err"], error)


def from_ab(mag, error, offset=0):
    mag, error = plain(mag), plain(error)
    flux = 3631e6 * 10 ** (
        -0.4 * (np.where((mag > 0) & (mag < 50) & (error >= 0) & (error < 50), mag, np.nan) + offset)
    )
    flux *= 3630.781 / 3631
    return flux, flux * error / 1.0857362


def from_asinh(mag, error, band):
    """The error is the slope of the flux, taken numerically."""

    def flux(mag):
        b = SOFTENING[band]
        return 3630.781e6 * 2 * b * np.sinh(-mag / 1.0857362 - np.log(b)) / 10 ** (0.4 * SDSS_TO_AB[band])

    mag = np.where(plain(mag) > 0, plain(mag), np.nan)
    return flux(mag), (flux(mag - 1e-5) - flux(mag + 1e-5)) / 2e-5 * plain(error)


def from_nanomaggies(flux, ivar, factor=1):
    ivar = np.where(plain(ivar) > 0, plain(ivar), np.nan)
    return np.where(ivar > 0, plain(flux), np.nan) * NANOMAGGY * factor, NANOMAGGY * factor / np.sqrt(ivar)


def test_every_file_has_a_test_here(real_data):
    text = Path(__file__).read_text()
    names = [path.name for folder in ("formats", "samples") for path in (real_data / folder).iterdir()]
    assert [name for name in names if name not in text] == []


@pytest.mark.parametrize(
    ("name", "preset"),
    [
        ("allwise_irsa.tbl", "allwise"),
        ("efeds_clusters.csv", "erosita"),
        ("legacy_dr10_extract.fits", "legacy"),
        ("legacy_dr8_sweep.fits", "legacy"),
        ("ps1_dr2_mean.csv", "ps1"),
        ("pybdsf_sources.fits", "pybdsf"),
        ("sdss_dr16q.fits", "sdss"),
        ("selavy_components.txt", "selavy"),
        ("selavy_components.xml", "selavy"),
        ("hats_m67/ps1_cone_small", "ps1"),
    ],
)
def test_inspect_names_the_right_preset_first(real_data, name, preset):
    assert allskyz.inspect(real_data / "formats" / name).fits[0] == preset


def test_legacy_dr8_sweep(real_data, ingest):
    raw = Table.read(real_data / "formats/legacy_dr8_sweep.fits")
    ids = [f"{row['RELEASE']}_{row['BRICKID']}_{row['OBJID']}" for row in raw]
    rows = ingest("formats/legacy_dr8_sweep.fits", "legacy", ids)
    same_positions(rows, raw["RA"], raw["DEC"])
    same(rows.ebv, raw["EBV"])
    assert list(rows.point_like) == [kind.strip() == "PSF" for kind in raw["TYPE"]]
    for band in ("decam_g", "decam_r", "decam_z", "wise_w1", "wise_w2", "wise_w3", "wise_w4"):
        name = band.split("_")[1].upper()
        same_band(rows, f"{band}_model", *from_nanomaggies(raw[f"FLUX_{name}"], raw[f"FLUX_IVAR_{name}"]))


def test_legacy_dr10_extract_whose_fluxes_were_dereddened(real_data, ingest):
    raw = Table.read(real_data / "formats/legacy_dr10_extract.fits")
    rows = ingest("formats/legacy_dr10_extract.fits", "legacy", [str(name).strip() for name in raw["FULLID"]])
    same(10 ** (-0.4 * 2.165 * rows.ebv), raw["mw_transmission_r"], 1e-4)
    for band in ("decam_g", "decam_r", "decam_i", "decam_z", "wise_w1", "wise_w4"):
        name = band.split("_")[1]
        observed = raw[f"dered_flux_{name}"] * raw[f"mw_transmission_{name}"]
        same_band(rows, f"{band}_model", *from_nanomaggies(observed, raw[f"flux_ivar_{name}"]))


def test_sdss_dr16q(real_data, ingest):
    raw = Table.read(real_data / "formats/sdss_dr16q.fits")
    rows = ingest(
        "formats/sdss_dr16q.fits",
        {"extends": "sdss", "columns": {"id": "SDSS_NAME"}},
        raw["SDSS_NAME"].astype(str),
    )
    same_positions(rows, raw["RA"], raw["DEC"])
    same(rows.z_spec, raw["Z"])
    same(rows.ebv * 3.303, raw["EXTINCTION"][:, 1], 1e-3)
    for place, band in enumerate("ugriz"):
        columns = raw["PSFFLUX"][:, place], raw["PSFFLUX_IVAR"][:, place]
        same_band(rows, f"sdss_{band}_psf", *from_nanomaggies(*columns, 10 ** (-0.4 * SDSS_TO_AB[band])))


def test_sdss_dr16q_with_the_plain_preset_loses_no_row(ingest):
    assert len(ingest("formats/sdss_dr16q.fits", "sdss")) == 50


def test_ps1_mean_magnitudes(real_data, ingest):
    raw = pd.read_csv(real_data / "formats/ps1_dr2_mean.csv").drop_duplicates("objID")
    rows = ingest("formats/ps1_dr2_mean.csv", "ps1", raw.objID)
    same_positions(rows, raw.raMean, raw.decMean)
    for band in "grizy":
        same_band(rows, f"ps1_{band}_psf", *from_ab(raw[f"{band}MeanPSFMag"], raw[f"{band}MeanPSFMagErr"]))


def test_allwise_with_its_upper_limits(real_data, ingest):
    raw = Table.read(real_data / "formats/allwise_irsa.tbl", format="ipac")
    raw = raw[~raw["designation"].mask]  # uploaded positions that IRSA found nothing for
    rows = ingest("formats/allwise_irsa.tbl", "allwise", raw["designation"])
    same_positions(rows, raw["ra"], raw["dec"])
    same(rows.pos_err_maj, np.maximum(raw["sigra"], raw["sigdec"]))
    for band, offset in VEGA.items():
        mag, error = plain(raw[f"{band}mpro"]), plain(raw[f"{band}sigmpro"])
        limit = np.isfinite(mag) & np.isnan(error)
        flux, flux_err = from_ab(mag, np.nan_to_num(error), offset)
        same_band(rows, f"wise_{band}_allwise", np.where(limit, 0, flux), np.where(limit, flux / 2, flux_err))
        assert list(rows[f"wise_{band}_allwise_limit"].eq(True)) == list(limit)
    assert limit.mean() > 0.3


def test_efeds_has_radial_errors(real_data, ingest):
    raw = pd.read_csv(real_data / "formats/efeds_clusters.csv")
    rows = ingest("formats/efeds_clusters.csv", "erosita", raw.ID_SRC)
    same_positions(rows, raw.RA_CORR, raw.DEC_CORR)
    quoted = (raw.RADEC_ERR_CORR > 0).to_numpy()
    same(rows.pos_err[quoted], raw.RADEC_ERR_CORR[quoted] / np.sqrt(2))
    same(rows.feature_xray_flux_cgs, raw.ML_FLUX)
    assert rows.xray_detected.all()


def test_pybdsf(real_data, ingest):
    raw = Table.read(real_data / "formats/pybdsf_sources.fits")
    rows = ingest("formats/pybdsf_sources.fits", "pybdsf", raw["Source_id"])
    same_positions(rows, raw["RA"] % 360, raw["DEC"])
    same(rows.pos_err_maj, np.maximum(3600 * np.maximum(raw["E_RA"], raw["E_DEC"]), 0.2))
    same(rows.feature_radio_flux_mjy, 1000 * raw["Total_flux"])
    same(rows.feature_radio_size_arcsec, 3600 * raw["DC_Maj"])


def test_pybdsf_is_not_taken_for_lotss(ingest):
    with pytest.raises(allskyz.AllskyzError, match="no column 'Source_Name'"):
        ingest("formats/pybdsf_sources.fits", "lotss")


@pytest.mark.parametrize("name", ["selavy_components.txt", "selavy_components.xml"])
def test_selavy(real_data, ingest, name):
    path = real_data / "formats" / name
    if name.endswith("xml"):
        raw = Table.read(path, use_names_over_ids=True).to_pandas()
    else:
        header, _, *lines = path.read_text().splitlines()
        raw = pd.DataFrame([dict(zip(header[1:].split(), line.split(), strict=False)) for line in lines])
    rows = ingest(f"formats/{name}", "selavy", raw.component_id)
    same_positions(rows, raw.ra_deg_cont, raw.dec_deg_cont)
    same(rows.feature_radio_flux_mjy, raw.flux_int)
    same(rows.pos_err_min, np.maximum(np.minimum(plain(raw.ra_err), plain(raw.dec_err)), 0.2))


def test_both_hats_catalogues_matched_in_place(real_data, tmp_path):
    folder = real_data / "formats/hats_m67"
    band = {"filters": list("griz"), "mag": "MAG_PSF_{}", "error": "MAGERR_PSF_{}", "system": "ab"}
    delve = {"columns": {"id": "QUICK_OBJECT_ID"}, "bands": {"decam_{}_psf": band}}
    out = allskyz.match(
        folder / "ps1_cone_small", folder / "delve_cone", tmp_path / "out", survey="ps1", counterpart_survey=delve,
        radius_arcsec=1,
    )  # fmt: skip
    rows = read(out).to_pandas(types_mapper=pd.ArrowDtype)
    ps1, decam = (
        pd.concat(
            pq.read_table(path, partitioning=None).to_pandas(ignore_metadata=True)
            for path in (folder / name).rglob("Npix*")
        )
        for name in ("ps1_cone_small", "delve_cone")
    )
    ps1 = ps1.sort_values("objID")
    assert list(rows.id) == list(ps1.objID)
    same_band(
        rows.astype({"ps1_r_psf_flux": float, "ps1_r_psf_flux_err": float}),
        "ps1_r_psf",
        *from_ab(ps1.rMeanPSFMag, ps1.rMeanPSFMagErr),
    )
    nearest, distance, _ = SkyCoord(ps1.raMean, ps1.decMean, unit="deg").match_to_catalog_sky(
        SkyCoord(decam.RA, decam.DEC, unit="deg")
    )
    close = distance.arcsec < 0.5
    found, expected = rows[close], decam.iloc[nearest[close]]
    assert len(found) > 50 and list(found.counterpart_id) == list(expected.QUICK_OBJECT_ID)
    same(found.decam_g_psf_flux.astype(float), from_ab(expected.MAG_PSF_G, expected.MAGERR_PSF_G)[0])


def test_stripe82_radio(real_data, ingest):
    raw = Table.read(real_data / "samples/stripe82_radio.fits")
    wise = {"filters": list(VEGA), "mag": "{}mag", "error": "e_{}mag", "system": "vega"}
    survey = {
        "extends": "sdss",
        "repeated_ids": "keep_one",
        "columns": {"id": "AllWISE", "ra": "ra_Radio", "dec": "dec_Radio"},
        "bands": {"wise_{}": wise | {"limit_when": "missing(e_{}mag)", "limit_sigma": 2}},
    }
    raw = raw[np.unique(raw["AllWISE"], return_index=True)[1]]
    rows = ingest("samples/stripe82_radio.fits", survey, [name.strip() for name in raw["AllWISE"]])
    same_positions(rows, raw["ra_Radio"], raw["dec_Radio"])
    same(rows.z_spec, raw["z"])
    for band in "ugriz":
        for measure in ("psf", "model"):
            columns = raw[f"{measure}Mag_{band}"], raw[f"{measure}MagErr_{band}"]
            same_band(rows, f"sdss_{band}_{measure}", *from_asinh(*columns, band))
    same_band(rows, "wise_w1", *from_ab(raw["W1mag"], raw["e_W1mag"], VEGA["w1"]))
    assert list(rows.wise_w4_limit.eq(True)) == list((raw["e_W4mag"] == -99) & (raw["W4mag"] > 0))


def test_atlas(real_data, ingest):
    raw = Table.read(real_data / "samples/atlas_radio.fits")
    bands = {
        f"irac_ch{n}": {"flux": f"flux_ap2_{um}", "error": f"uncf_ap2_{um}", "unit": "uJy"}
        for n, um in ((1, 36), (4, 80))
    }
    bands["decam_{}"] = {
        "filters": list("griz"),
        "mag": "MAG_APER_4_{}",
        "error": "MAGERR_APER_4_{}",
        "system": "ab",
    }
    columns = {"id": "ID_ATLAS", "ra": "RA_ATLAS", "dec": "Dec_ATLAS", "z_spec": "z"}
    rows = ingest(
        "samples/atlas_radio.fits",
        {"columns": columns, "bands": bands},
        [name.strip() for name in raw["ID_ATLAS"]],
    )
    same(rows.ra, raw["RA_deg_ATLAS"], 0, 1e-4)  # ours are read from the sexagesimal columns
    same(rows.dec, raw["Dec_deg_ATLAS"], 0, 1e-4)
    same_band(rows, "irac_ch4", raw["flux_ap2_80"], raw["uncf_ap2_80"])
    same_band(rows, "decam_z", *from_ab(raw["MAG_APER_4_Z"], raw["MAGERR_APER_4_Z"]))


def test_stripe82x_whose_error_of_99_is_a_non_detection(real_data, ingest):
    raw = Table.read(real_data / "samples/stripe82x.fits")
    band = {"filters": list("ugriz"), "mag": "{}", "error": "{}ERR", "system": "ab"}
    survey = {
        "dereddened": True,
        "columns": {"id": "join(CATALOG, REC_NO)", "ra": "XRAY_RA", "dec": "XRAY_DEC", "z_spec": "REDSHIFT"},
        "bands": {"sdss_{}": band | {"limit_when": "{}ERR == 99", "limit_sigma": 1}},
    }
    ids = [f"{row['CATALOG'].strip()}_{str(row['REC_NO']).strip()}" for row in raw]
    rows = ingest("samples/stripe82x.fits", survey, ids)
    same_positions(rows, raw["XRAY_RA"], raw["XRAY_DEC"])
    same(rows.z_spec, np.where(raw["REDSHIFT"] == -99, np.nan, plain(raw["REDSHIFT"])))
    for name in "UGRIZ":
        limit = plain(raw[f"{name}ERR"]) == 99
        flux, error = from_ab(raw[name], np.where(limit, 1, plain(raw[f"{name}ERR"])))
        same_band(rows, f"sdss_{name.lower()}", np.where(limit, 0 * flux, flux), np.where(limit, flux, error))


def test_dr5_quasars_whose_position_is_in_the_name(real_data, ingest):
    raw = pd.read_csv(real_data / "samples/sdss_dr5_quasars.tab.gz", sep=r"\s+")
    band = {"filters": list("ugriz"), "mag": "{}_mag", "error": "sig_{}_mag", "system": "asinh"}
    survey = {
        "columns": {"id": "SDSS", "ra": "SDSS[0:9]", "dec": "SDSS[9:18]", "z_spec": "z"},
        "bands": {"sdss_{}": band | {"ab_offset": list(SDSS_TO_AB.values())}},
    }
    rows = ingest("samples/sdss_dr5_quasars.tab.gz", survey, raw.SDSS)
    spaced = [f"{n[:2]} {n[2:4]} {n[4:9]} {n[9:12]} {n[12:14]} {n[14:]}" for n in raw.SDSS[::50]]
    positions = SkyCoord(spaced, unit=("hourangle", "deg"))
    same_positions(rows[::50], positions.ra.deg, positions.dec.deg)
    for name in "ugriz":
        same_band(rows, f"sdss_{name}", *from_asinh(raw[f"{name}_mag"], raw[f"sig_{name}_mag"], name))


def test_zcosmos_with_a_quality_cut(real_data, ingest):
    raw = pd.read_csv(real_data / "samples/zcosmos_bright.csv").query("3 <= cc < 5")
    band = {"filters": list("bvgriz"), "mag": "{}_photzi25", "error": "e{}_photzi25", "system": "ab"}
    survey = {
        "columns": {"id": "id_zcosmos", "ra": "alpha", "dec": "delta", "z_spec": "zpec"},
        "filters": {"secure": "3 <= cc < 5"},
        "bands": {"suprime_{}": band},
    }
    rows = ingest("samples/zcosmos_bright.csv", survey, raw.id_zcosmos)
    same_positions(rows, raw.alpha, raw.delta)
    for name in "bvgriz":
        same_band(rows, f"suprime_{name}", *from_ab(raw[f"{name}_photzi25"], raw[f"e{name}_photzi25"]))


def test_xmm_cosmos_is_a_standard_table(real_data, ingest):
    raw = Table.read(real_data / "samples/xmm_cosmos_positions.fits")
    rows = ingest("samples/xmm_cosmos_positions.fits", None, raw["ID"])
    same_positions(rows, raw["RA"], raw["DEC"])
    same(rows.pos_err, raw["pos_err"])


def test_agndb_has_neither_ids_nor_errors(real_data, ingest):
    raw = pd.read_csv(real_data / "samples/agndb_sdss_wise.csv")
    band = {"filters": list(VEGA), "mag": "{}_mag", "system": "ab"}
    survey = {"default_error": 0.05, "columns": {"z_spec": "best_z"}, "bands": {"wise_{}": band}}
    rows = ingest("samples/agndb_sdss_wise.csv", survey, raw.index)
    same_positions(rows, raw.RA, raw.DEC)
    same_band(rows, "wise_w3", *from_ab(raw.W3_mag, np.full(len(raw), 0.05)))


def test_rosat_has_no_positions_but_trains_and_predicts(real_data, tmp_path):
    path = real_data / "samples/rosat_spiders.csv"
    raw = pd.read_csv(path)
    bands = {
        "sdss_{}": {"filters": list("ugriz"), "mag": "SDSS_MODELMAG_{}", "system": "ab"},
        "wise_{}": {"filters": ["w1", "w2"], "mag": "ALLW_{}mag", "system": "vega"},
    }
    survey = {"default_error": 0.05, "columns": {"z_spec": "Z_BEST", "class": "response"}, "bands": bands}
    flux = from_ab(raw.ALLW_W2mag, np.zeros(len(raw)), VEGA["w2"])[0]
    assert allskyz.inspect(path, survey=survey).bands["wise_w2"].median_mag == pytest.approx(
        23.9 - 2.5 * np.log10(np.nanmedian(flux)), abs=1e-4
    )
    model = allskyz.train(path, tmp_path / "model", survey=survey, method="forest", trees=10)
    rows = read(allskyz.predict(path, model, tmp_path / "z.parquet", survey=survey)).to_pandas()
    same(rows.z_spec, raw.Z_BEST)
    assert list(rows.in_training) == list((raw.response.str.strip() != "STAR") & (raw.Z_BEST > 0))
