"""What a match needs to know of the sources: errors, sizes, fluxes, and which are parts of one."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from allskyz.catalog.inputs import Input
from allskyz.catalog.sky_table import open_sky_table
from allskyz.catalog.standard import POSITION_ERRORS, is_feature, numbers
from allskyz.files import save_array
from allskyz.keyed import find_keys, id_keys
from allskyz.matching.spots import GROUP_REACH_ARCSEC, Sources, Spots, Targets, covariance, place_spots
from allskyz.stages.reading import Reading

ERROR_COLUMNS = (*POSITION_ERRORS, "pos_err_pa")

_ASSOCIATION_COLUMNS = {
    "id": ["id", "component_id", "Component_Name"],
    "island": ["group", "island", "Parent_Source"],
}


def quoted_errors(rows: pa.Table) -> np.ndarray:
    circle, major, minor, angle = (numbers(rows, name) for name in ERROR_COLUMNS)
    return covariance(np.where(np.isnan(major), circle, major), minor, angle)


def find_associations(path: str) -> Input:
    return Input.find(path, {"columns": {name: {"column": names} for name, names in _ASSOCIATION_COLUMNS.items()}})


def save_associations(table: Input, reading: Reading, path: Path) -> Path:
    """Rows of keys: each listed source, in order; its group; and how many sources that has."""
    parts = [portion.read(["id", "island"]) for portion in reading.in_order(table, "associations")]
    rows = pa.concat_tables(parts)
    keys, groups = id_keys(rows["id"]), _island_keys(rows, salt=1)
    _, which, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    save_array(path, np.stack([keys, groups, sizes[which].astype(np.uint64) * (groups != 0)])[:, np.argsort(keys)])
    return path


def _island_keys(rows: pa.Table, salt: int = 0) -> np.ndarray:
    if "island" not in rows.schema.names:
        return np.zeros(len(rows), np.uint64)
    return id_keys(rows["island"].fill_null(""), salt) * rows["island"].is_valid().to_numpy()


@dataclass(frozen=True)
class SourceTable:
    folder: Path
    associations: Path | None = None

    @property
    def columns(self) -> list[str]:
        wanted = {"id", "ra", "dec", *ERROR_COLUMNS, "island", "xray_extended", *self._features}
        return [name for name in open_sky_table(self.folder).schema.names if name in wanted]

    @property
    def _features(self) -> tuple[str, str]:
        """The names of the size and the flux, empty where there is none."""
        names = sorted(filter(is_feature, open_sky_table(self.folder).schema.names))
        sizes = [name for name in names if name.endswith("size_arcsec")]
        fluxes = [name for name in names if "flux" in name.split("_") and "err" not in name]
        return (*sizes, "")[0], (*fluxes, "")[0]

    def describe(self, rows: pa.Table) -> Sources:
        size, flux = (numbers(rows, name) for name in self._features)
        listed, group, _ = self.listing(rows)
        islands = np.where(listed, group, _island_keys(rows))
        return Sources(
            numbers(rows, "ra"), numbers(rows, "dec"), quoted_errors(rows), np.fmax(size, 0), flux, islands
        )

    def listing(self, rows: pa.Table) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Whether the association table lists each row, and the key and size of its group there."""
        listed, (group, size) = np.zeros(len(rows), bool), np.zeros((2, len(rows)), np.uint64)
        if self.associations:
            keys, groups, sizes = np.load(self.associations, mmap_mode="r")
            listed, places = find_keys(keys, id_keys(rows["id"]))
            group[listed], size[listed] = groups[places], sizes[places]
        return listed, group, size

    def spots(self, sources: Sources) -> tuple[Targets, Spots]:
        on_island = sources.island != 0
        if not on_island.any():
            return place_spots(sources)
        table = open_sky_table(self.folder)
        nearby = table.read_near(sources.ra[on_island], sources.dec[on_island], GROUP_REACH_ARCSEC, self.columns)
        return place_spots(sources, self.describe(nearby))
