"""The HATS layout. Every rule about its paths is here."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from allskyz._version import __version__
from allskyz.catalog.locations import is_local, locate
from allskyz.catalog.readers.base import unreadable_as
from allskyz.catalog.readers.parquet import ParquetReader
from allskyz.catalog.standard import HEALPIX
from allskyz.catalog.tiles import Tile
from allskyz.errors import AllskyzError, blame
from allskyz.matching.cells import FINEST_ORDER

_PROPERTIES = ("hats.properties", "properties")  # the second is what older catalogues call it
_COLLECTION = "collection.properties"
_PARTITIONS = "partition_info.csv"
_TILE_ROWS = "allskyz_tile_rows.csv"  # ours alone, so that planning need not open the tiles
_DATASET = "dataset"
_SCHEMA = "_common_metadata"


def find_catalogue(folder: Path) -> Path | None:
    """The folder itself if it is a catalogue, its main catalogue if it is a collection, or else None."""
    if is_local(folder) and not folder.is_dir():
        return None
    if read_properties(folder):
        return folder
    main = read_properties(folder, [_COLLECTION]).get("hats_primary_table_url")
    if not main:
        return None
    found = find_catalogue(locate(main) if "://" in main else folder / main.removeprefix("./"))
    if found is None:
        raise AllskyzError(f"{folder}: the collection's catalogue {main} is missing")
    return found


def read_properties(folder: Path, names: Sequence[str] = _PROPERTIES) -> dict[str, str]:
    for name in names:
        try:
            text = (folder / name).read_bytes().decode("latin-1")
        except (FileNotFoundError, IsADirectoryError):
            continue
        pairs = re.findall(r"^\s*(\w+)\s*[=:]\s*(.*?)\s*$", text, re.MULTILINE)
        return {key: re.sub(r"\\(.)", r"\1", value) for key, value in pairs}
    return {}


def tile_path(folder: Path, tile: Tile, suffix: str = ".parquet") -> Path:
    directory = tile.pixel // 10_000 * 10_000
    return folder / _DATASET / f"Norder={tile.order}" / f"Dir={directory}" / f"Npix={tile.pixel}{suffix}"


def tile_files(folder: Path, tile: Tile, properties: dict[str, str]) -> list[Path]:
    """In other people's catalogues a tile may have another suffix, or be a folder of files."""
    suffix = properties.get("hats_npix_suffix", ".parquet")
    if suffix != "/":
        return [tile_path(folder, tile, suffix)]
    return sorted(path for path in tile_path(folder, tile, "").iterdir() if not path.name.startswith((".", "_")))


def read_tiles(folder: Path) -> list[Tile]:
    with blame(folder), unreadable_as("a HATS catalogue"):
        rows = csv.DictReader((folder / _PARTITIONS).read_text().splitlines())
        tiles = [Tile(int(row.get("Norder") or ""), int(row.get("Npix") or "")) for row in rows]
        if not tiles:
            raise AllskyzError("the catalogue has no tiles")
    return sorted(tiles, key=lambda tile: tile.start)


def read_tile_rows(folder: Path) -> dict[Tile, int]:
    with blame(folder), unreadable_as("a HATS catalogue"):
        rows = list(csv.reader((folder / _TILE_ROWS).read_text().splitlines()))[1:]
        return {Tile(int(order), int(pixel)): int(count) for order, pixel, count in rows}


def read_schema(folder: Path) -> pa.Schema:
    path = folder / _DATASET / _SCHEMA
    if not path.exists():
        path = tile_files(folder, read_tiles(folder)[0], read_properties(folder))[0]
    with blame(path):
        return ParquetReader(path).schema.remove_metadata()


def write_index(folder: Path, name: str, tiles: Sequence[Tile], rows: Sequence[int]) -> None:
    """Make a catalogue of a folder of tiles."""
    pq.write_metadata(pq.read_schema(tile_path(folder, tiles[0])), folder / _DATASET / _SCHEMA)
    (folder / _PARTITIONS).write_text("Norder,Npix\n" + "".join(f"{order},{pixel}\n" for order, pixel in tiles))
    counts = "".join(f"{order},{pixel},{count}\n" for (order, pixel), count in zip(tiles, rows, strict=True))
    (folder / _TILE_ROWS).write_text(f"Norder,Npix,rows\n{counts}")
    properties = {
        "obs_collection": "".join(letter if letter.isascii() and letter.isalnum() else "_" for letter in name),
        "dataproduct_type": "object",
        "hats_nrows": sum(rows),
        "hats_col_ra": "ra",
        "hats_col_dec": "dec",
        "hats_col_healpix": HEALPIX,
        "hats_col_healpix_order": FINEST_ORDER,
        "hats_order": max(tile.order for tile in tiles),
        "hats_max_rows": max(rows),
        "hats_npix_suffix": ".parquet",
        "hats_builder": f"allskyz v{__version__}",
        "hats_version": "v1.0",
    }
    (folder / _PROPERTIES[0]).write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
