"""The experiments of Norris et al. 2019 on real samples, and survey combinations as in Borisov et al. 2021.

python benchmarks/paper_experiments.py FOLDER [stripe82] [zcosmos] [--every 1]

`--every 4` keeps every fourth zCOSMOS galaxy, and all its X-ray sources.
"""

import argparse
import logging
from pathlib import Path

import pandas as pd
from astropy.coordinates import SkyCoord

import allskyz
from reference_samples import radio82, read_fits, secure_zcosmos, zcosmos

XMM_RADIUS_ARCSEC = 3


def whole(splits) -> pd.DataFrame:
    return pd.concat(next(splits)).sort_values("id")


def stripe82_table(_every: int) -> pd.DataFrame:
    """Spectroscopic quasars stand in for the X-ray AGN."""
    raw = read_fits("stripe82_radio.fits")
    is_quasar = raw["class"].str.decode("ascii").str.strip() == "QSO"
    return whole(radio82()).assign(feature_radio_flux=raw.Fint.to_numpy(float), xray_detected=is_quasar.to_numpy())


def zcosmos_table(every: int) -> pd.DataFrame:
    """It has no radio fluxes, and so allows eight of the experiments."""
    raw, xmm = secure_zcosmos(), read_fits("xmm_cosmos_positions.fits")
    galaxies, sources = (
        SkyCoord(ra.to_numpy(), dec.to_numpy(), unit="deg")
        for ra, dec in ((raw.alpha, raw.delta), (xmm.RA, xmm.DEC))
    )
    table = whole(zcosmos()).assign(
        xray_detected=galaxies.match_to_catalog_sky(sources)[1].arcsec < XMM_RADIUS_ARCSEC
    )
    return table[table.xray_detected | (table.id % every == 0)]


CASES = {"stripe82": (stripe82_table, ["sdss+wise", "decam+wise", "sdss+decam"]), "zcosmos": (zcosmos_table, [])}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--every", type=int, default=1)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("allskyz").setLevel(logging.INFO)
    for name in arguments.cases:
        (make, combinations), path = CASES[name], arguments.folder / f"{name}-{arguments.every}.parquet"
        if not path.exists():
            make(arguments.every).to_parquet(path, index=False)
        print(allskyz.experiments(path, path.with_suffix(""), combinations=combinations), flush=True)
