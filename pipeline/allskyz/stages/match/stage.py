"""Sources to their counterparts."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from allskyz.catalog.cone import Cone
from allskyz.catalog.foreign import open_foreign
from allskyz.catalog.inputs import Input
from allskyz.catalog.locations import PathLike
from allskyz.catalog.output import Companion, Origin, Output
from allskyz.catalog.sky_table import SkyTable, forget_rows, open_sky_table
from allskyz.catalog.storage import ROW_GROUP_ROWS, map_arrow, parquet_writer
from allskyz.catalog.tiles import Tile
from allskyz.errors import AllskyzError
from allskyz.matching.report import MatchReport
from allskyz.matching.settings import MAX_RADIUS_ARCSEC, OBJECT_RADIUS_ARCSEC, MatchSettings
from allskyz.stages.cluster import Cluster
from allskyz.stages.match.join import FACTS, measurement_columns
from allskyz.stages.match.priors import find_priors, load_priors
from allskyz.stages.match.shared_hosts import save_shared_hosts
from allskyz.stages.match.sources import ERROR_COLUMNS, SourceTable, find_associations, save_associations
from allskyz.stages.match.surroundings import Survey
from allskyz.stages.match.tiles import TileMatch
from allskyz.stages.portions import SURVEY_TILE_ROWS, SkyPortion, check_tile_rows, sky_portions
from allskyz.stages.reading import Reading
from allskyz.stages.writing import write_portions

log = logging.getLogger(__name__)

_LIGHT_TILES = 16
SOURCE_FACTS = ("id", "ra", "dec", *ERROR_COLUMNS, *FACTS)


class Counterparts(NamedTuple):
    table: Input
    radius_arcsec: float | None = None  # of the first, around the sources; of the others, around its objects


def match_catalogues(
    sources: Input,
    surveys: Sequence[Counterparts],
    out: PathLike,
    cluster: Cluster,
    settings: MatchSettings,
    *,
    tile_rows: int,
    overwrite: bool,
    cone: Cone | None = None,
    source_columns: Sequence[str] | None = None,
) -> Path:
    """The primary surveys are matched to the sources, and the others to their objects.

    `source_columns` limits what is kept of the sources' own table.
    """
    radii, tables = [survey.radius_arcsec for survey in surveys], [survey.table for survey in surveys]
    for radius in radii:
        if radius is not None and not 0 < radius <= MAX_RADIUS_ARCSEC:
            raise AllskyzError(
                f"a match radius must be above 0 and at most {MAX_RADIUS_ARCSEC:g} arcsec, not {radius}"
            )
    recorded = settings.model_dump() | {
        "radius_arcsec": radii,
        "tile_rows": check_tile_rows(tile_rows),
        "cone": cone and cone.model_dump(),
        "source_columns": source_columns,
    }
    origins = [*(table.origin for table in (sources, *tables)), *setting_origins(settings)]
    output = Output.of(out, "match", recorded, origins, overwrite)
    if output.already_done():
        return output.path
    if source_columns is None and "counterpart_id" in sources.schema.names:
        raise AllskyzError(f"{sources.name}: already has a 'counterpart_id'; give all the surveys to one match")
    check_matchable(sources, tables, settings, source_columns)

    with cluster.draft(output) as draft:
        reading, report = Reading(output, draft, cluster), None
        table = SourceTable(reading.on_sky(sources))
        if settings.associations:
            listed = save_associations(
                find_associations(settings.associations), reading, draft.scratch / "groups.npy"
            )
            table = replace(table, associations=listed)
        placed, survey_tiles = _place(surveys, reading, cluster)
        # A few sources may span a whole survey, so their tiles are cut as finely as the surveys' are.
        everywhere = sky_portions(table.folder, tile_rows, cluster, no_coarser_than=survey_tiles)
        portions = _in_cone(everywhere, cone)
        try:
            if settings.method != "nearest":
                saved = load_priors(settings, tables[: settings.primaries])
                primaries = placed[: settings.primaries]
                report = cluster.once(
                    "priors", lambda: find_priors(table, primaries, everywhere, settings, saved, cluster)
                )
                Companion.MATCH_REPORT.beside(draft.path).write_text(report.model_dump_json(indent=1))
            task = TileMatch(
                table,
                source_columns,
                placed,
                settings,
                report.priors if report else None,
                radii[0],
                cone,
                draft.scratch,
            )
            matched = sum(cluster.map(task.match, portions, "Match", step="match"))
        finally:
            forget_rows()
        claims = [task.work_file(portion.tile, "claims.npy") for portion in portions]
        shared = save_shared_hosts(draft.scratch / "shared.npy", claims, matched, cluster)
        per_task = min(tile_rows * len(portions) // max(matched, 1), _LIGHT_TILES) or 1
        counts = write_portions(
            partial(task.finish, shared), portions, output, draft, cluster, "Write tiles", per_task
        )
        if settings.candidates:
            files = [task.work_file(portion.tile, "candidates") for portion in portions]
            _join_files(files, Companion.CANDIDATES.beside(draft.path), output.metadata())
    if report:
        log.info(report)
    log.info(f"{output.path}: {counts['counterpart_id']:,} of {counts['id']:,} sources have a candidate")
    return output.path


def setting_origins(settings: MatchSettings) -> list[Origin]:
    """Of the files that the settings name."""
    origins = [find_associations(settings.associations).origin] if settings.associations else []
    if settings.priors:
        origins.append(Origin(MatchReport.load(Path(settings.priors).expanduser()).priors.model_dump(), []))
    return origins


def check_matchable(
    sources: Input, surveys: Sequence[Input], settings: MatchSettings, source_columns: Sequence[str] | None
) -> None:
    """Whatever the files' headers can tell."""
    if not surveys:
        raise AllskyzError("no survey was given to match the sources to")
    if settings.primaries > len(surveys):
        raise AllskyzError(f"'primaries' is {settings.primaries}, but the number of surveys is {len(surveys)}")
    sources.require(("ra", "dec"), "matching")
    kept = [
        name for name in measurement_columns(sources.schema) if source_columns is None or name in source_columns
    ]
    owners = dict.fromkeys(kept, sources)
    for table in surveys:
        table.require(("ra", "dec"), "matching")
        for name in measurement_columns(table.schema):
            if name in owners:
                raise AllskyzError(
                    f"{table.name}: column '{name}' is also in {owners[name].name}; "
                    "name the two apart in a survey description"
                )
            owners[name] = table
    load_priors(settings, surveys[: settings.primaries])
    if settings.associations:
        find_associations(settings.associations).require(("id", "island"), "an association table")


def _place(surveys: Sequence[Counterparts], reading: Reading, cluster: Cluster) -> tuple[list[Survey], list[Tile]]:
    """The surveys as tasks open them, and tiles that hold a bounded number of their rows."""
    placed: list[Survey] = []
    tiles: list[Tile] = []
    for number, (table, radius) in enumerate(surveys, 1):
        opener: Callable[[], SkyTable]
        if table.is_matched_in_place:
            opener = partial(open_foreign, *table.in_place)
        else:
            opener = partial(open_sky_table, reading.on_sky(table, f"survey{number}"))
        placed.append(Survey(opener, radius if radius and number > 1 else OBJECT_RADIUS_ARCSEC))
        if table.catalogue or table.is_matched_in_place:
            tiles += opener().tiles
        else:
            tiles += [portion.tile for portion in sky_portions(opener().folder, SURVEY_TILE_ROWS, cluster)]
    return placed, tiles


def _in_cone(portions: list[SkyPortion], cone: Cone | None) -> list[SkyPortion]:
    if cone is None:
        return portions
    wider = cone.widened(2 * MAX_RADIUS_ARCSEC / 3600)
    touched = [replace(portion, cone=wider) for portion in portions if wider.may_touch(portion.tile)]
    if not touched:
        raise AllskyzError("no source lies in the cone")
    return touched


def _join_files(files: Sequence[Path], path: Path, metadata: dict[bytes, str]) -> None:
    with parquet_writer(path, map_arrow(files[0]).schema.with_metadata(metadata)) as writer:
        for file in files:
            writer.write_table(map_arrow(file), ROW_GROUP_ROWS)
