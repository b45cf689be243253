"""Real samples as standard tables, with fixed splits, so that every code compared sees the same numbers."""

import os
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from astropy.coordinates import SkyCoord
from astropy.table import Table

DATA = Path(os.environ.get("ALLSKYZ_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))

Splits = Iterator[tuple[pd.DataFrame, pd.DataFrame]]


def read_fits(name: str) -> pd.DataFrame:
    with warnings.catch_warnings(action="ignore"):
        return Table.read(DATA / "samples" / name).to_pandas()


def from_magnitudes(z_spec: pd.Series, bands: dict[str, tuple[pd.Series, pd.Series]]) -> pd.DataFrame:
    """Every magnitude is taken as a Pogson AB magnitude."""
    table = pd.DataFrame({"id": np.arange(len(z_spec)), "z_spec": z_spec.to_numpy(float)})
    for band, columns in bands.items():
        mag, err = (column.to_numpy(float) for column in columns)
        flux = 10 ** (0.4 * (23.9 - np.where((mag > 5) & (mag < 40) & (err > 0) & (err < 50), mag, np.nan)))
        table[f"{band}_flux"], table[f"{band}_flux_err"] = flux, 0.4 * np.log(10) * flux * err
    return table


def five_folds(table: pd.DataFrame) -> Splits:
    for fold in range(5):
        yield table[table.id % 5 != fold], table[table.id % 5 == fold]


def radio82() -> Splits:
    """VLA Stripe 82 sources with SDSS, DES and AllWISE (Luken et al. 2023)."""
    raw = read_fits("stripe82_radio.fits")
    bands = {
        f"sdss_{b}_{m}": (raw[f"{m}Mag_{b}"], raw[f"{m}MagErr_{b}"]) for m in ("psf", "model") for b in "ugriz"
    }
    bands |= {f"decam_{b}": (raw[f"mag_auto_{b}"], raw[f"magerr_auto_{b}"]) for b in "griz"}
    bands |= {"wise_w1": (raw.W1mag + 2.699, raw.e_W1mag), "wise_w2": (raw.W2mag + 3.339, raw.e_W2mag)}
    return five_folds(from_magnitudes(raw.z, bands))


def atlas() -> Splits:
    """ATLAS sources with DES and SWIRE (Luken et al. 2022)."""
    raw = read_fits("atlas_radio.fits")
    table = from_magnitudes(
        raw.z, {f"decam_{b.lower()}": (raw[f"MAG_APER_4_{b}"], raw[f"MAGERR_APER_4_{b}"]) for b in "GRIZ"}
    )
    for channel, microns in enumerate((36, 45, 58, 80), 1):
        table[f"irac_ch{channel}_flux"] = raw[f"flux_ap2_{microns}"].astype(float)
        table[f"irac_ch{channel}_flux_err"] = raw[f"uncf_ap2_{microns}"].astype(float)
    return five_folds(table)


def quasars() -> Splits:
    """SDSS DR5 quasars (Schneider et al. 2007). The test rows are those that ROSAT or FIRST detected."""
    raw = pd.read_csv(DATA / "samples" / "sdss_dr5_quasars.tab.gz", sep=r"\s+")
    table = from_magnitudes(raw.z, {f"sdss_{b}": (raw[f"{b}_mag"], raw[f"sig_{b}_mag"]) for b in "ugriz"})
    detected = (raw.ROSAT > -9) | (raw.FIRST > 0)
    yield table[~detected], table[detected]


def secure_zcosmos() -> pd.DataFrame:
    return pd.read_csv(DATA / "samples" / "zcosmos_bright.csv").query("3 <= cc < 5 and zpec > 0.002")


def zcosmos() -> Splits:
    """Secure zCOSMOS-bright redshifts (Lilly et al. 2009) with 12 COSMOS bands."""
    raw = secure_zcosmos()
    stems = {f"suprime_{b}": b for b in "bgvriz"} | {"galex_fuv": "fuv", "galex_nuv": "nuv"}
    stems |= {"megacam_u": "u", "megacam_i": "ic", "wfcam_j": "j", "flamingos_k": "k"}
    bands = {band: (raw[f"{stem}_photzi25"], raw[f"e{stem}_photzi25"]) for band, stem in stems.items()}
    yield next(five_folds(from_magnitudes(raw.zpec, bands)))


def stripe82x() -> pd.DataFrame:
    """Stripe 82X sources with a redshift (Ananna et al. 2017), in all its bands, with the `published` fit."""
    raw = read_fits("stripe82x.fits").query("REDSHIFT > 0.002")
    columns = {f"galex_{b.lower()}": (f"MAG_{b}", f"MAGERR_{b}") for b in ("FUV", "NUV")}
    columns |= {f"sdss_{b.lower()}": (b, f"{b}ERR") for b in "UGRIZ"}
    columns |= {f"hsc_{b}": (f"{b}_cmodel_mag", f"{b}_cmodel_magerr") for b in "grizy"}
    columns |= {f"vista_{name}": (b, f"{b}ERR") for name, b in (("j", "J"), ("h", "H"), ("ks", "K"))}
    columns |= {f"wfcam_{b.lower()}": (f"{b}UK", f"{b}UK_ERR") for b in "JHK"}
    columns |= {f"wise_w{n}": (f"W{n}", f"W{n}ERR") for n in "1234"}
    bands = {band: (raw[mag], raw[err]) for band, (mag, err) in columns.items()}
    for n in "12":  # two programmes share the field
        in_shela = raw[f"CH{n}_SHELA"] > 0
        bands[f"irac_ch{n}"] = tuple(
            raw[f"CH{n}{part}_SHELA"].where(in_shela, raw[f"CH{n}{part}_SPIES"]) for part in ("", "ERR")
        )
    shape = raw.CLASSIFICATION.str.decode("ascii").map({"Point-like": True, "Extended": False})
    facts = {"point_like": shape.astype("boolean").array, "published": raw.PHOTOZ.to_numpy()}
    return from_magnitudes(raw.REDSHIFT, bands).assign(xray_detected=True, **facts)


def rosat() -> pd.DataFrame:
    """ROSAT sources of SPIDERS (Salvato et al. 2018) with their classes. The table has no errors."""
    raw = pd.read_csv(DATA / "samples" / "rosat_spiders.csv")
    mags = [raw[f"SDSS_MODELMAG_{b}"] for b in "ugriz"] + [raw.ALLW_W1mag + 2.699, raw.ALLW_W2mag + 3.339]
    return _sdss_and_wise(raw.Z_BEST, mags).assign(**{"class": raw.response.str.strip()})


def _sdss_and_wise(
    z_spec: pd.Series, mags: list[pd.Series], errors: list[pd.Series] | None = None
) -> pd.DataFrame:
    names = [*(f"sdss_{b}" for b in "ugriz"), "wise_w1", "wise_w2"]
    errors = errors or [pd.Series(np.full(len(z_spec), 0.05))] * len(names)
    return from_magnitudes(z_spec, dict(zip(names, zip(mags, errors, strict=True), strict=True)))


def stripe82x_from_others() -> Splits:
    """Stripe 82X in SDSS and WISE, with three other samples to train on, less the objects that they share."""
    xray, columns = read_fits("stripe82x.fits").query("REDSHIFT > 0.002"), [*"UGRIZ", "W1", "W2"]
    test = _sdss_and_wise(xray.REDSHIFT, [xray[c] for c in columns], [xray[f"{c}ERR"] for c in columns])
    tested = SkyCoord(xray.CTP_RA.to_numpy(), xray.CTP_DEC.to_numpy(), unit="deg")

    def untested(raw: pd.DataFrame, ra: str, dec: str) -> pd.DataFrame:
        positions = SkyCoord(raw[ra].to_numpy(), raw[dec].to_numpy(), unit="deg")
        return raw[positions.match_to_catalog_sky(tested)[1].arcsec > 2]

    radio = untested(read_fits("stripe82_radio.fits"), "ra_SDSS", "dec_SDSS")
    agn = untested(pd.read_csv(DATA / "samples" / "agndb_sdss_wise.csv"), "RA", "DEC")
    radio_mags = [*(radio[f"modelMag_{b}"] for b in "ugriz"), radio.W1mag + 2.699, radio.W2mag + 3.339]
    radio_errors = [*(radio[f"modelMagErr_{b}"] for b in "ugriz"), radio.e_W1mag, radio.e_W2mag]
    parts = [
        _sdss_and_wise(radio.z, radio_mags, radio_errors),
        _sdss_and_wise(agn.best_z, [agn[f"{b}_mag"] for b in (*"ugriz", "W1", "W2")]),
        rosat().query("z_spec > 0.002").drop(columns="class"),
    ]
    train = pd.concat(parts, ignore_index=True)
    # The ROSAT table has no positions, so its twins are found by redshift and WISE flux.
    ours, theirs = (rows[["z_spec", "wise_w1_flux", "wise_w2_flux"]].to_numpy() for rows in (train, test))
    train = train[~(np.abs(ours[:, None] / theirs - 1) < (0.005, 0.03, 0.03)).all(axis=2).any(axis=1)]
    yield train.assign(id=len(test) + np.arange(len(train))), test


def bright(sample: Callable[[], Splits], band: str) -> Splits:
    """The "Bright" variation of Norris et al. 2019: train on the brighter half, and test on the rest."""
    table = pd.concat(next(sample())).sort_values("id")
    brighter = table[f"{band}_flux"] > table[f"{band}_flux"].median()
    yield table[brighter], table[~brighter]


SAMPLES: dict[str, Callable[[], Splits]] = {
    "radio82": radio82,
    "atlas": atlas,
    "quasars": quasars,
    "zcosmos": zcosmos,
    "stripe82x": stripe82x_from_others,
    "radio82-bright": lambda: bright(radio82, "sdss_i_model"),
    "zcosmos-bright": lambda: bright(zcosmos, "suprime_i"),
}


def bands_of(table: pd.DataFrame) -> list[str]:
    return [column.removesuffix("_flux") for column in table if column.endswith("_flux")]


def with_larger_errors(table: pd.DataFrame, factor: float, seed: int = 0) -> pd.DataFrame:
    """The same objects as a shallower survey would see them: noise is added to match the larger errors."""
    rng, table = np.random.default_rng(seed), table.copy()
    for band in bands_of(table):
        table[f"{band}_flux"] += np.sqrt(factor**2 - 1) * table[f"{band}_flux_err"] * rng.normal(size=len(table))
        table[f"{band}_flux_err"] *= factor
    return table
