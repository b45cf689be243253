"""The whole pipeline. Each step records what it was made from, so running again does only what is missing."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from allskyz.catalog.cone import Cone
from allskyz.catalog.inputs import Input
from allskyz.catalog.output import Companion, Origin, Output, read_manifest
from allskyz.catalog.photometry import extinction_setting
from allskyz.catalog.standard import bands_of, carried_names, is_feature
from allskyz.config import RunConfig
from allskyz.errors import AllskyzError
from allskyz.estimators.model import read_description, verify_model
from allskyz.matching.settings import OBJECT_RADIUS_ARCSEC, MatchSettings
from allskyz.stages.cluster import Cluster
from allskyz.stages.ingest import ingest_catalogue
from allskyz.stages.match.stage import (
    SOURCE_FACTS,
    Counterparts,
    check_matchable,
    match_catalogues,
    setting_origins,
)
from allskyz.stages.portions import SOURCE_TILE_ROWS, SURVEY_TILE_ROWS, check_tile_rows
from allskyz.stages.predict import plan_photometry, predict_catalogue
from allskyz.stages.train import Targets, library_origin, plan_training, train_model


def run_pipeline(config: RunConfig, folder: Path, cluster: Cluster, *, cone: Cone | None, overwrite: bool) -> Path:
    """`folder` is where the run file lies."""
    out = Path(config.out)
    sources = Input.find(config.sources.path, config.sources.survey, folder)
    photometry = [Input.find(table.path, table.survey, folder) for table in config.photometry]
    spectra = [Input.find(table.path, table.survey, folder) for table in config.spectra]
    result = _result_output(config, [sources, *photometry, *spectra], cone, overwrite)
    if result.already_done():
        return result.path
    _check_inputs(config, sources, photometry, spectra)
    source_tile_rows = SOURCE_TILE_ROWS if config.tile_rows is None else check_tile_rows(config.tile_rows)

    def tiled(table: Input, name: str, tile_rows: int) -> Input:
        if table.catalogue:
            return table
        made = ingest_catalogue(table, out / "work" / name, cluster, tile_rows=tile_rows, overwrite=True)
        return replace(Input.find(made), name=table.name)

    def matched(
        table: Input,
        name: str,
        settings: MatchSettings,
        radius_arcsec: float | None,
        within: Cone | None = None,
        carried: Sequence[str] = (),
    ) -> Input:
        chain = [surveys[0]._replace(radius_arcsec=radius_arcsec), *surveys[1:]]
        made = match_catalogues(
            table,
            chain,
            out / "work" / name,
            cluster,
            settings,
            tile_rows=source_tile_rows,
            overwrite=True,
            cone=within,
            source_columns=[*SOURCE_FACTS, *carried],
        )
        return replace(Input.find(made), name=table.name)

    sources = tiled(sources, "sources", source_tile_rows)
    surveys = [
        Counterparts(
            table
            if table.is_matched_in_place
            else tiled(table, f"photometry{number}", config.tile_rows or SURVEY_TILE_ROWS),
            given.radius_arcsec,
        )
        for number, (table, given) in enumerate(zip(photometry, config.photometry, strict=True), 1)
    ]
    features = _source_features(config, sources)
    kept = [*carried_names(sources.schema), *features]
    targets = matched(sources, "matched", config.match, surveys[0].radius_arcsec, cone, kept)
    # A spectrum is taken at an optical position, so there is nothing to weigh.
    by_distance = MatchSettings(method="nearest", primaries=config.match.primaries)
    samples = [
        matched(table, f"spectra{number}", by_distance, given.radius_arcsec or OBJECT_RADIUS_ARCSEC)
        for number, (table, given) in enumerate(zip(spectra, config.spectra, strict=True), 1)
    ]
    model = config.model or train_model(
        samples or [targets],  # which then only names the bands
        out / "model",
        cluster,
        config.train if samples else config.train.model_copy(update={"learn": False}),
        extinction=config.extinction,
        overwrite=overwrite or (read_manifest(out / "model") or {}).get("command") == "run",
        targets=Targets(targets, config.resemble_targets, features)
        if samples and (config.resemble_targets or features)
        else None,
        command="run",
    )
    companions = {kind: kind.beside(out / "work" / "matched") for kind in Companion}
    if sources.catalogue == (out / "work" / "sources").resolve():
        companions[Companion.REJECTED] = Companion.REJECTED.beside(sources.catalogue)
    return predict_catalogue(
        targets,
        model,
        result.path,
        cluster,
        extinction=config.extinction,
        check_units=config.check_units,
        pz=config.pz,
        tile_rows=source_tile_rows,
        overwrite=result.overwrite,
        recorded_as=result,
        companions=companions,
    )


def _source_features(config: RunConfig, sources: Input) -> list[str]:
    """The sources' own `feature_*` columns that the model is to use."""
    names = list(filter(is_feature, sources.schema.names))
    if config.model:
        return [name for name in names if name in read_description(Path(config.model))["extra_names"]]
    if config.source_features and not names:
        raise AllskyzError(f"{sources.name}: has no feature_* column, which 'source_features' needs")
    return names if config.source_features else []


def _result_output(config: RunConfig, tables: Sequence[Input], cone: Cone | None, overwrite: bool) -> Output:
    origins = [*(table.origin for table in tables), extinction_setting(config.extinction)[1]]
    origins += [*setting_origins(config.match), library_origin(config.train)]
    if config.model:
        origins.append(Origin(read_description(Path(config.model))["hash"], [Path(config.model)]))
    settings = config.model_dump(exclude={"out", "cluster", "check_units"}) | {"cone": cone and cone.model_dump()}
    path = Path(config.out) / "result"
    # The result for a cone is a trial, which the next run may replace unasked.
    is_trial = bool((read_manifest(path) or {}).get("settings", {}).get("cone"))
    return Output.of(path, "run", settings, origins, overwrite or is_trial)


def _check_inputs(
    config: RunConfig, sources: Input, photometry: Sequence[Input], spectra: Sequence[Input]
) -> None:
    """Whatever the files' headers can tell, before hours are spent."""
    for sample in spectra:
        sample.require(("ra", "dec", "z_spec"), "a spectroscopic sample")
    features = _source_features(config, sources)
    check_matchable(sources, photometry, config.match, [*carried_names(sources.schema), *features])
    names = ", ".join(table.name for table in photometry)
    joined = pa.schema({column.name: column for table in photometry for column in table.schema}.values())
    joined = pa.schema([*joined, *map(sources.schema.field, features)])
    bands = bands_of(joined.names)
    if not bands:
        raise AllskyzError(
            f"{names}: no bands; give <band>_flux and <band>_flux_err columns, or a survey description"
        )
    if config.model:
        verify_model(Path(config.model))
        plan = plan_photometry(names, joined, read_description(Path(config.model)), config.extinction)
    else:
        plan = plan_training(joined, config.train, config.extinction)
    observed = [band for band, dereddened in plan.dereddened.items() if not dereddened]
    if observed and config.extinction == "survey":
        raise AllskyzError(
            f"{names}: no column 'ebv' to deredden band '{observed[0]}' with; name one in a survey description, "
            'say dereddened = true there, or set extinction to a dust map or to "none"'
        )
