"""Split the VLA Stripe 82 sample of Luken et al. 2023 into the catalogues that it was matched from.

Each keeps its own ids, positions, column names and units. Four rows in five give their redshift to the
spectroscopic sample, and the fifth is held out for `allskyz evaluate`.

Credit: Hodge et al. 2011 and Prescott et al. 2018 (radio), SDSS, DES, AllWISE.
"""

import argparse
import sys
import warnings
from pathlib import Path

import numpy as np
import pooch
from astropy.table import Table, unique

URL = (
    "https://raw.githubusercontent.com/kluken/EMU_PS_Redshift/"
    "484a981cac74aa201335c45ad6b28827ac16dfec/Data/Stripe_Corrected.fits"
)
SHA256 = "87c38b83daaebae07bde17361af4d45e5bda6812beb809d7c2329dc43275fe61"
NAME = "stripe82_radio.fits"
DATA = Path(__file__).parent / "data"


def find_sample(folder: Path | None, url: str) -> Path:
    if folder is None:
        return Path(pooch.retrieve(url, f"sha256:{SHA256}", NAME, DATA))
    if pooch.file_hash(folder / NAME) != SHA256:
        raise ValueError(f"{folder / NAME} is not the published file")
    return folder / NAME


def split(path: Path) -> None:
    with warnings.catch_warnings(action="ignore"):
        sample = Table.read(path)
    sample.meta.clear()
    sample["row"] = np.arange(len(sample))
    sdss = [f"{measure}Mag{err}_{band}" for measure in ("psf", "model") for band in "ugriz" for err in ("", "Err")]
    des = [f"mag{err}_auto_{band}" for band in "griz" for err in ("", "err")]
    wise = ["W1mag", "e_W1mag", "W2mag", "e_W2mag"]
    held_out = sample["row"] % 5 == 0
    catalogues = {
        "radio.fits": sample["row", "ra_Radio", "dec_Radio", "Fint"],
        "sdss.fits": unique(sample["objID", "ra_SDSS", "dec_SDSS", *sdss], "objID"),
        "des.fits": unique(sample["coadd_object_id", "ra", "dec", *des], "coadd_object_id"),
        "allwise.fits": unique(sample["AllWISE", "ra_AllWISE", "dec_AllWISE", *wise], "AllWISE"),
        "spectra.csv": sample["row", "ra_SDSS", "dec_SDSS", "z", "class"][~held_out],
        "held_out.csv": sample["row", "z"][held_out],
    }
    catalogues["held_out.csv"].rename_column("row", "id")
    DATA.mkdir(exist_ok=True)
    for name, table in catalogues.items():
        table.write(DATA / name, overwrite=True)
        print(f"{DATA / name}: {len(table):,} rows")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--from", dest="folder", type=Path, help=f"a folder that holds {NAME}, to download nothing"
    )
    parser.add_argument("--url", default=URL, help="another address of the same file")
    arguments = parser.parse_args()
    try:
        split(find_sample(arguments.folder, arguments.url))
    except (OSError, ValueError) as error:
        sys.exit(f"Could not get {NAME}: {error}")
