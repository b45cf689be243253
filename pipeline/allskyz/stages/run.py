"""The whole pipeline. Each step records what it was made from, so running again does only what is missing."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from allskyz.catalog.cone import Cone
from allskyz.catalog.inputs import Input
from allskyz.catalog.locations import PathLike, is_local
from allskyz.catalog.output import Companion, Origin, Output, read_manifest
from allskyz.catalog.photometry import extinction_setting
from allskyz.catalog.standard import bands_of, carried_names, is_feature
from allskyz.config import RunConfig
from allskyz.errors import AllskyzError
from allskyz.estimators.model import read_description, verify_model
from allskyz.matching.settings import OBJECT_RADIUS_ARCSEC, MatchSettings
from allskyz.stages.cluster import Cluster
from allskyz.stages.forecast import Forecast, forecast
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

log = logging.getLogger(__name__)


class Run:
    """Making one finds the inputs and checks all that their headers can tell."""

    def __init__(self, config: RunConfig, folder: Path, *, cone: Cone | None, overwrite: bool) -> None:
        """`folder` is where the run file lies."""
        self.config, self.out, self._cone, self._overwrite = config, Path(config.out), cone, overwrite
        self._sources = Input.find(config.sources.path, config.sources.survey, folder)
        self._photometry = [Input.find(table.path, table.survey, folder) for table in config.photometry]
        self._spectra = [Input.find(table.path, table.survey, folder) for table in config.spectra]
        self.result = _result_output(config, [self._sources, *self._photometry, *self._spectra], cone, overwrite)
        self._has_result, self.report = self.result.already_done(), self.out / "report.html"
        self.is_done = self._has_result and (self.report.exists() or not config.report)
        given = None if config.tile_rows is None else check_tile_rows(config.tile_rows)
        self._source_tile_rows, self._survey_tile_rows = given or SOURCE_TILE_ROWS, given or SURVEY_TILE_ROWS
        if not self._has_result:
            _check_inputs(config, self._sources, self._photometry, self._spectra)

    def forecast(self) -> Forecast:
        config, tile_rows = self.config, (self._source_tile_rows, self._survey_tile_rows)
        method = read_description(Path(config.model))["method"] if config.model else config.train.method
        return forecast(self._sources, self._photometry, self._spectra, method, tile_rows)

    def carry_out(self, cluster: Cluster) -> Path:
        if self.is_done:
            return self.result.path
        stages = ["ingest", "match sources", *["match spectra"] * bool(self._spectra)]
        stages += [*["train"] * (self.config.model is None), "predict"]
        with cluster.running(
            self.out / "work", self.out, stages * (not self._has_result) + ["report"] * self.config.report
        ):
            if not self._has_result:
                self._make_result(cluster)
            if self.config.report:
                self._write_report(cluster)
        return self.result.path

    def _make_result(self, cluster: Cluster) -> None:
        with cluster.ledger.stage("ingest"):
            sources, surveys = self._ingest(cluster)
        features = _source_features(self.config, sources)
        with cluster.ledger.stage("match sources"):
            kept = [*carried_names(sources.schema), *features]
            targets = self._match(sources, surveys, "matched", cluster, self.config.match, self._cone, kept)
        model = self.config.model or self._train(targets, features, surveys, cluster)
        with cluster.ledger.stage("predict"):
            self.report.unlink(missing_ok=True)  # it must never stand beside another result than its own
            self._predict(sources, targets, model, cluster)

    def _write_report(self, cluster: Cluster) -> None:
        from allskyz.stages.report import write_report  # matplotlib takes a while to import

        first = self._sources.files[0]
        simulated = is_local(first) and bool((read_manifest(first) or {}).get("simulated"))
        with cluster.ledger.stage("report"):
            model, matched = Path(self.config.model or self.out / "model"), self.out / "work" / "matched"
            write_report(self.report, self.result.path, model, matched, cluster, simulated=simulated)
        log.info(f"{self.report}: the report")

    def _ingest(self, cluster: Cluster) -> tuple[Input, list[Counterparts]]:
        def tiled(table: Input, name: str, tile_rows: int) -> Input:
            if table.catalogue:
                return table
            made = ingest_catalogue(table, self.out / "work" / name, cluster, tile_rows=tile_rows, overwrite=True)
            return replace(Input.find(made), name=table.name)

        sources, surveys = tiled(self._sources, "sources", self._source_tile_rows), []
        for number, (table, given) in enumerate(zip(self._photometry, self.config.photometry, strict=True), 1):
            if not table.is_matched_in_place:
                table = tiled(table, f"photometry{number}", self._survey_tile_rows)
            surveys.append(Counterparts(table, given.radius_arcsec))
        return sources, surveys

    def _match(
        self,
        table: Input,
        surveys: Sequence[Counterparts],
        name: str,
        cluster: Cluster,
        settings: MatchSettings,
        cone: Cone | None = None,
        carried: Sequence[str] = (),
    ) -> Input:
        made = match_catalogues(
            table,
            surveys,
            self.out / "work" / name,
            cluster,
            settings,
            tile_rows=self._source_tile_rows,
            overwrite=True,
            cone=cone,
            source_columns=[*SOURCE_FACTS, *carried],
        )
        return replace(Input.find(made), name=table.name)

    def _train(
        self, targets: Input, features: Sequence[str], surveys: Sequence[Counterparts], cluster: Cluster
    ) -> Path:
        config, samples = self.config, []
        # A spectrum is taken at an optical position, so there is nothing to weigh.
        by_distance = MatchSettings(method="nearest", primaries=config.match.primaries)
        with cluster.ledger.stage("match spectra") if self._spectra else nullcontext():
            for number, (table, given) in enumerate(zip(self._spectra, config.spectra, strict=True), 1):
                chain = [
                    surveys[0]._replace(radius_arcsec=given.radius_arcsec or OBJECT_RADIUS_ARCSEC),
                    *surveys[1:],
                ]
                samples.append(self._match(table, chain, f"spectra{number}", cluster, by_distance))
        with cluster.ledger.stage("train"):
            return train_model(
                samples or [targets],  # which then only names the bands
                self.out / "model",
                cluster,
                config.train if samples else config.train.model_copy(update={"learn": False}),
                extinction=config.extinction,
                overwrite=self._overwrite or (read_manifest(self.out / "model") or {}).get("command") == "run",
                targets=Targets(targets, config.resemble_targets, features)
                if config.resemble_targets or features
                else None,
                command="run",
            )

    def _predict(self, sources: Input, targets: Input, model: PathLike, cluster: Cluster) -> Path:
        companions = {kind: kind.beside(self.out / "work" / "matched") for kind in Companion}
        if sources.catalogue == (self.out / "work" / "sources").resolve():
            companions[Companion.REJECTED] = Companion.REJECTED.beside(sources.catalogue)
        return predict_catalogue(
            targets,
            model,
            self.result.path,
            cluster,
            extinction=self.config.extinction,
            check_units=self.config.check_units,
            pz=self.config.pz,
            tile_rows=self._source_tile_rows,
            overwrite=self.result.overwrite,
            recorded_as=self.result,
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
    settings = config.model_dump(exclude={"out", "cluster", "check_units", "report"}) | {
        "cone": cone and cone.model_dump()
    }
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
