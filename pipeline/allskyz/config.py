"""A run's TOML file."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, ValidationInfo, model_validator

from allskyz.catalog.photometry import EXTINCTION_WORDS
from allskyz.errors import RunPath, Settings, from_run_file
from allskyz.estimators.settings import TrainSettings
from allskyz.matching.settings import MAX_RADIUS_ARCSEC, MatchSettings
from allskyz.stages.batch.settings import ClusterSettings


def _word_or_path(extinction: str, info: ValidationInfo) -> str:
    return extinction if extinction in EXTINCTION_WORDS else from_run_file(extinction, info)


class Table(Settings):
    path: RunPath | list[RunPath]
    survey: str | dict[str, Any] | None = None  # a preset, a file, or a description written in place


class MatchedTable(Table):
    radius_arcsec: float | None = Field(None, gt=0, le=MAX_RADIUS_ARCSEC)


class RunConfig(Settings):
    out: RunPath
    extinction: Annotated[str, AfterValidator(_word_or_path)] = "survey"
    check_units: bool = True
    model: RunPath | None = None
    resemble_targets: bool = False
    source_features: bool = False
    report: bool = True
    pz: bool = False
    tile_rows: int | None = None
    sources: Table
    photometry: list[MatchedTable] = Field(min_length=1)
    spectra: list[MatchedTable] = []
    match: MatchSettings = MatchSettings()
    train: TrainSettings = TrainSettings()
    cluster: ClusterSettings | None = None

    @model_validator(mode="after")
    def _spectra_or_model(self) -> Self:
        is_untrained = self.train.method == "templates" and not self.spectra
        if bool(self.spectra) == (self.model is not None) and not is_untrained:
            raise ValueError(
                "give either [[spectra]] to train on, or the 'model' of an earlier run; "
                'method = "templates" under [train] needs neither'
            )
        if self.model is not None and "train" in self.model_fields_set:
            raise ValueError("[train] would change nothing, since a 'model' is given")
        if (self.resemble_targets or self.source_features) and not self.spectra:
            raise ValueError("'resemble_targets' and 'source_features' are about training, and need [[spectra]]")
        return self
