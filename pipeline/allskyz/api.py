"""The public functions, one for each command.

They share these arguments. `workers` is the number of local workers, by default one for each core;
`scheduler` is the address of a running Dask cluster to use instead; `progress` shows progress bars.
Repeating a finished call does nothing, and other output is replaced only with `overwrite`. Bad input raises
`AllskyzError`.

An input is a table file, a pattern, a folder of files or a HATS catalogue, or a list of such. `survey` is a
preset's name, the path of a survey description or a mapping with its content, and is left out for a standard
table. `extinction` is "survey", "none" or the path of a dust map. An `out` that ends in `.parquet` is one
file, and any other is a folder.
"""

from collections.abc import Sequence
from os import PathLike as OsPathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from allskyz.catalog.cone import Cone
from allskyz.catalog.inputs import Input, Paths
from allskyz.catalog.locations import PathLike
from allskyz.catalog.surveys import Survey
from allskyz.errors import AllskyzError
from allskyz.stages.cluster import Cluster
from allskyz.stages.portions import SOURCE_TILE_ROWS, SURVEY_TILE_ROWS

if TYPE_CHECKING:
    from allskyz.catalog.inspection import Inspection
    from allskyz.results.evaluation import Evaluation
    from allskyz.stages.batch.submission import Submission
    from allskyz.stages.demo import DemoReport
    from allskyz.stages.run import Run
    from allskyz.stages.status import Status
    from allskyz.trials.outcome import Experiments

# Each function imports its own stage, so that no command waits for another's libraries to load.


def ingest(
    files: Paths,
    out: PathLike,
    *,
    survey: Survey = None,
    tile_rows: int = SURVEY_TILE_ROWS,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> Path:
    """Convert survey files to a HATS catalogue of standard columns, with at most `tile_rows` rows a tile."""
    from allskyz.stages.ingest import ingest_catalogue

    with Cluster(workers, scheduler, progress) as cluster:
        return ingest_catalogue(Input.find(files, survey), out, cluster, tile_rows=tile_rows, overwrite=overwrite)


def match(
    sources: Paths,
    counterparts: PathLike | Sequence[Paths],
    out: PathLike,
    *,
    survey: Survey = None,
    counterpart_survey: Survey | Sequence[Survey] = None,
    radius_arcsec: float | Sequence[float | None] | None = None,
    tile_rows: int = SOURCE_TILE_ROWS,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
    **settings: Any,
) -> Path:
    """Give each source its likeliest counterpart, with probabilities and that counterpart's photometry.

    Of several `counterparts`, the first is matched to the sources and the others to its objects.
    `counterpart_survey` has one value for each. So has `radius_arcsec`, or one for the first alone.
    The `settings` are `method`, `primaries`, `fit_errors`, `counterpart_share`, `priors`, `associations` and
    `candidates`; see docs/matching.md.
    """
    from allskyz.matching.settings import MatchSettings
    from allskyz.stages.match.stage import Counterparts, match_catalogues

    chosen = MatchSettings.parse(settings)
    tables = [counterparts] if isinstance(counterparts, str | OsPathLike) else list(counterparts)
    descriptions = _as_list(counterpart_survey) or [None] * len(tables)
    radii = _as_list(radius_arcsec) or [None]
    radii += [None] * (len(tables) - 1) if len(radii) == 1 else []
    for name, given in (("counterpart_survey", descriptions), ("radius_arcsec", radii)):
        if tables and len(given) != len(tables):
            raise AllskyzError(
                f"{name} needs one value for each of the {len(tables)} surveys, but has {len(given)}"
            )
    surveys = [
        Counterparts(Input.find(table, descriptions[number] or None), radii[number])
        for number, table in enumerate(tables)
    ]
    with Cluster(workers, scheduler, progress) as cluster:
        return match_catalogues(
            Input.find(sources, survey), surveys, out, cluster, chosen, tile_rows=tile_rows, overwrite=overwrite
        )


def train(
    input: Paths,
    out: PathLike,
    *,
    survey: Survey = None,
    targets: Paths | None = None,
    extinction: PathLike = "survey",
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
    **settings: Any,
) -> Path:
    """Train a model on the rows that have `z_spec`. With `method="templates"` there need be none.

    With `targets`, a standard table or a match's output, the rows are weighted to resemble its objects.
    The `settings` are `method`, `without`, `tune`, `z_max`, `seed` and the method's own; see docs/settings.md.
    """
    from allskyz.estimators.settings import TrainSettings
    from allskyz.stages.train import Targets, train_model

    chosen = TrainSettings.parse(settings)
    with Cluster(workers, scheduler, progress) as cluster:
        samples, like = [Input.find(input, survey)], None if targets is None else Targets(Input.find(targets))
        return train_model(samples, out, cluster, chosen, extinction=extinction, overwrite=overwrite, targets=like)


def predict(
    input: Paths,
    model: PathLike,
    out: PathLike,
    *,
    survey: Survey = None,
    extinction: PathLike | None = None,
    check_units: bool = True,
    pz: bool = False,
    tile_rows: int = SOURCE_TILE_ROWS,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> Path:
    """Write p(z) and its summaries for every row. `pz` adds the density on the full grid.

    By default, extinction is treated as it was in training. With `check_units`, a band that is far from what
    the others predict stops the prediction.
    """
    from allskyz.stages.predict import predict_catalogue

    with Cluster(workers, scheduler, progress) as cluster:
        targets = Input.find(input, survey)
        return predict_catalogue(
            targets,
            model,
            out,
            cluster,
            extinction=extinction,
            check_units=check_units,
            pz=pz,
            tile_rows=tile_rows,
            overwrite=overwrite,
        )


def run(
    config: PathLike,
    *,
    cone: tuple[float, float, float] | None = None,
    dry_run: bool = False,
    batch: bool = False,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> Path:
    """Run, or resume, the pipeline that a TOML file describes. Gives the path of the result catalogue.

    `cone` is RA, Dec and radius in degrees. It narrows the targets, and not the training sample. `dry_run` only
    checks the run and prints an estimate of its cost. With `batch`, the workers are jobs as `[cluster]` describes
    them, and this process is their driver.
    """
    plan, jobs = _plan(config, cone, overwrite), None
    if batch:
        from allskyz.stages.batch.submission import cluster_of
        from allskyz.stages.batch.workers import WorkerJobs

        jobs = WorkerJobs(cluster_of(plan.config), plan.out / "logs")
    with Cluster(workers, scheduler, progress, jobs) as cluster:
        if not dry_run:
            return plan.carry_out(cluster)
    print(plan.forecast())
    return plan.result.path


def submit(
    config: PathLike,
    *,
    cone: tuple[float, float, float] | None = None,
    dry_run: bool = False,
    overwrite: bool = False,
) -> "Submission":
    """Check a run, and send its driver to the batch system. `dry_run` gives its cost and job scripts instead."""
    from allskyz.stages.batch.submission import Submission, scripts_for, submit_driver

    plan = _plan(config, cone, overwrite)
    arguments = ["run", str(Path(config).expanduser().absolute()), "--batch", *["--overwrite"] * overwrite]
    arguments += ["--cone", *map(str, cone)] if cone else []
    if dry_run:
        driver, worker = scripts_for(plan.config, arguments)
        text = f"{plan.forecast()}\n\nThe driver's job:\n{driver}\nEach worker job:\n{worker}"
        return Submission(plan.out, None, text)
    if plan.is_done:
        return Submission(plan.out, None, "Nothing was submitted.")
    return submit_driver(plan.config, arguments)


def status(out: PathLike) -> "Status":
    """How far a run is, given its folder or its TOML file, or a single command, given its output."""
    from allskyz.config import RunConfig
    from allskyz.stages.status import status_of

    path = Path(out).expanduser()
    return status_of(Path(RunConfig.from_toml(path).out) if path.suffix == ".toml" else path)


def _plan(config: PathLike, cone: tuple[float, float, float] | None, overwrite: bool) -> "Run":
    from allskyz.config import RunConfig
    from allskyz.stages.run import Run

    path = Path(config).expanduser().absolute()
    return Run(RunConfig.from_toml(path), path.parent.resolve(), cone=Cone.of(cone), overwrite=overwrite)


def evaluate(
    result: Paths,
    out: PathLike | None = None,
    *,
    truth: Paths | None = None,
    z_phot: str = "z_phot",
    z_spec: str = "z_spec",
    magnitude: str | None = None,
    classes: str | None = None,
    where: str | None = None,
    overwrite: bool = False,
) -> "Evaluation":
    """Score a result, or any table, against spectroscopic redshifts. `out` gets the figures as JSON.

    Sources that were trained on are left out. `truth` is a table that gives `z_spec`, and any `class`, by `id`.
    The other arguments name columns, or are expressions of them.
    """
    from allskyz.files import unasked_only_if_same
    from allskyz.results.evaluation import Columns, evaluate_table
    from allskyz.results.reader import ResultReader

    if out is not None and Path(out).suffix.lower() != ".json":
        raise AllskyzError(f"{out}: the name must end in .json")
    readers = ResultReader(result, where=where), None if truth is None else ResultReader(truth)
    evaluation = evaluate_table(*readers, Columns(z_phot, z_spec, magnitude, classes))
    if out is not None:
        with unasked_only_if_same(Path(out).expanduser(), overwrite) as place:
            place.write_text(evaluation.to_json())
    return evaluation


def export(
    result: Paths,
    out: PathLike,
    *,
    cone: tuple[float, float, float] | None = None,
    where: str | None = None,
    columns: Sequence[str] | None = None,
    overwrite: bool = False,
) -> Path:
    """Write a result, or its rows in a cone that pass a cut, as `.fits`, `.csv`, or for qp and RAIL `.hdf5`."""
    from allskyz.results.export import export_result
    from allskyz.results.reader import ResultReader

    names = columns and [name.strip() for listed in _as_list(columns) for name in listed.split(",")]
    return export_result(
        ResultReader(result, Cone.of(cone), where), Path(out).expanduser(), names or None, overwrite
    )


def experiments(
    input: Paths,
    out: PathLike,
    *,
    survey: Survey = None,
    extinction: PathLike = "survey",
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
    **settings: Any,
) -> "Experiments":
    """The sixteen experiments of Norris et al. 2019 on a table with `z_spec`, as far as its columns allow.

    The `settings` are `methods`, `depths`, `combinations` and `seed`; see docs/experiments.md.
    """
    from allskyz.stages.experiments import run_experiments
    from allskyz.trials.design import ExperimentSettings

    chosen = ExperimentSettings.parse(settings)
    with Cluster(workers, scheduler, progress) as cluster:
        table = Input.find(input, survey)
        return run_experiments(table, out, cluster, chosen, extinction=extinction, overwrite=overwrite)


def simulate(
    out: PathLike,
    *,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
    **sky: Any,
) -> Path:
    """Write a mock sky with its truth and a `run.toml`.

    The `sky` settings are `area_deg2`, `ra`, `dec`, `seed`, and for each square degree `object_density`,
    `radio_density`, `xray_density` and `spectra_density`.
    """
    from allskyz.simulation.sky import Sky
    from allskyz.stages.simulate import simulate_sky

    with Cluster(workers, scheduler, progress) as cluster:
        return simulate_sky(Sky.parse(sky), out, cluster, overwrite=overwrite)


def demo(
    out: PathLike = "allskyz_demo",
    *,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> "DemoReport":
    """Simulate a field, run everything on it offline, and give the scores."""
    from allskyz.stages.demo import run_demo

    with Cluster(workers, scheduler, progress) as cluster:
        return run_demo(Path(out).expanduser(), cluster, overwrite=overwrite)


def inspect(file: Paths, *, survey: Survey = None) -> "Inspection":
    """A file's columns, the presets that fit it, and its bands as the best of them, or `survey`, converts them."""
    from allskyz.catalog.inspection import inspect_input

    return inspect_input(file, survey)


def init(
    files: Paths = (),
    out: PathLike = "run.toml",
    *,
    sources: Paths = (),
    photometry: Paths = (),
    spectra: Paths = (),
    overwrite: bool = False,
) -> Path:
    """Write a commented run file. The columns of `files` tell their roles; the other arguments state them."""
    from allskyz.run_file import write_run_file

    by_role = {"sources": sources, "photometry": photometry, "spectra": spectra, None: files}
    return write_run_file(
        {role: _as_list(paths) for role, paths in by_role.items()}, Path(out).expanduser(), overwrite
    )


def _as_list(values: Any) -> list[Any]:
    if values is None:
        return []
    return list(values) if isinstance(values, Sequence) and not isinstance(values, str) else [values]
