"""The command line. Each command calls the public function of its name, whose defaults it uses."""

import gc
import logging
import signal
import sys
from typing import Annotated, Any

import typer
from typer import Argument, Option

import allskyz

app = typer.Typer(
    help=allskyz.__doc__,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Inputs = Annotated[list[str], Argument(help="Table files, patterns, folders of files, or a HATS catalogue.")]
Out = Annotated[str, Option(help="A HATS catalogue folder, or one file if it ends in .parquet.")]
Survey = Annotated[str | None, Option(help="A preset or a description file. Leave out for a standard table.")]
Extinction = Annotated[str | None, Option(help="'survey' for the ebv column, a dust map, or 'none'.")]
TileRows = Annotated[int | None, Option(help="The most rows in a tile.")]
Seed = Annotated[int | None, Option(help="Seed of the random draws. Default: 0.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an existing, different output.")]
Workers = Annotated[int | None, Option(help="Number of local workers. Default: one for each core.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Use a running Dask cluster.")]
RunFile = Annotated[str, Argument(metavar="RUN.toml")]
Cone = Annotated[
    tuple[float, float, float] | None, Option(metavar="RA DEC RADIUS_DEG", help="Only the sources in this patch.")
]
Where = Annotated[str | None, Option(help="Only the rows that pass, as in 'z_conf > 0.7 and p_any > 0.8'.")]
DryRun = Annotated[bool, Option("--dry-run", help="Only check the run, and show what it would take.")]


def _call(name: str, arguments: dict[str, Any]) -> Any:
    return getattr(allskyz, name)(**{key: value for key, value in arguments.items() if value is not None})


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"allskyz {allskyz.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Options that come before the command."""


@app.command()
def demo(
    out: Annotated[str | None, Option(help="Folder to work in. Default: allskyz_demo.")] = None,
    overwrite: Overwrite = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Simulate a field, run everything on it and print scores."""
    print(_call("demo", locals()))


@app.command()
def run(
    config: RunFile,
    cone: Cone = None,
    dry_run: DryRun = False,
    batch: Annotated[bool, Option("--batch", help="Start the workers as jobs, as [cluster] describes.")] = False,
    overwrite: Overwrite = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Run the whole pipeline. Running it again resumes."""
    _call("run", locals())


@app.command()
def submit(config: RunFile, cone: Cone = None, dry_run: DryRun = False, overwrite: Overwrite = False) -> None:
    """Send a run to the batch system, so that you can log out."""
    print(_call("submit", locals()))


@app.command()
def status(out: Annotated[str, Argument(help="A run's folder or file, or a command's output.")]) -> None:
    """Show how far a run is, and what has failed."""
    print(_call("status", locals()))


@app.command()
def ingest(
    files: Inputs,
    out: Out,
    survey: Survey = None,
    tile_rows: TileRows = None,
    overwrite: Overwrite = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Convert survey files to a HEALPix-partitioned catalogue."""
    _call("ingest", locals())


@app.command()
def match(
    sources: Annotated[str, Argument(help="A table file, a quoted pattern, or a folder.")],
    counterparts: Annotated[list[str], Argument(help="The primary survey, then any further ones.")],
    out: Out,
    survey: Survey = None,
    counterpart_survey: Annotated[
        list[str] | None, Option(help="A description for each survey in turn; '' for a standard table.")
    ] = None,
    radius_arcsec: Annotated[
        list[float] | None, Option(help="Search radius in the primary survey, or in each survey in turn.")
    ] = None,
    method: Annotated[str | None, Option(help="learned (the default), positions, or nearest.")] = None,
    primaries: Annotated[int | None, Option(help="How many surveys may give a counterpart. Default: 1.")] = None,
    fit_errors: Annotated[bool, Option(help="Fit the position errors' scale, floor and offset.")] = True,
    counterpart_share: Annotated[
        float | None, Option(help="With method positions: the share that have a counterpart. Default: fitted.")
    ] = None,
    priors: Annotated[str | None, Option(help="Use the priors in an earlier OUT.match.json.")] = None,
    associations: Annotated[str | None, Option(help="A table of components' 'id' and 'group'.")] = None,
    candidates: Annotated[bool, Option("--candidates", help="Also write OUT.candidates.parquet.")] = False,
    tile_rows: TileRows = None,
    overwrite: Overwrite = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Give each source its likeliest counterpart, with probabilities and photometry."""
    _call("match", locals())


@app.command()
def train(
    input: Inputs,
    out: Annotated[str, Option(metavar="MODEL", help="The model's folder.")],
    survey: Survey = None,
    method: Annotated[
        str | None, Option(help="blend (the default), network, forest, templates, knn or mlpqna.")
    ] = None,
    targets: Annotated[str | None, Option(help="Weigh the rows to resemble this table's objects.")] = None,
    without: Annotated[list[str] | None, Option(help="An instrument, band or feature to leave out.")] = None,
    tune: Annotated[bool, Option("--tune", help="Search settings and columns by cross-validation first.")] = False,
    variant: Annotated[str | None, Option(help="The forest as rf-jhu or rf-na of Norris et al. 2019.")] = None,
    features: Annotated[
        str | None, Option(help="auto (the default), magnitudes, paper, or such as sdss+wise.")
    ] = None,
    softening: Annotated[str | None, Option(help="band (the default), or source as in the paper.")] = None,
    trees: Annotated[int | None, Option(help="Default: 300.")] = None,
    splits: Annotated[str | None, Option(help="random (the default), or best as in the paper.")] = None,
    min_leaf: Annotated[int | None, Option(help="The fewest objects in a leaf. Default: 2.")] = None,
    missing: Annotated[str | None, Option(help="The forest's gaps: learn (the default), impute or drop.")] = None,
    perturb: Annotated[
        bool | None, Option("--perturb/--no-perturb", help="Draw fluxes anew for each tree. Default: on.")
    ] = None,
    bandwidth: Annotated[float | None, Option(help="Default: chosen out of bag.")] = None,
    templates: Annotated[str | None, Option(help="default, cosmos, or a file that lists spectra.")] = None,
    learn: Annotated[bool, Option(help="Adapt the templates to the rows that have z_spec.")] = True,
    magnitude_prior: Annotated[bool, Option(help="Weigh templates by redshift and magnitude.")] = True,
    error_floor: Annotated[float | None, Option(help="Relative, for every band. Default: by band.")] = None,
    aperture_scatter: Annotated[float | None, Option(help="Of an instrument's fluxes together.")] = None,
    rescale_errors: Annotated[bool, Option(help="Widen the errors of a source that no template fits.")] = True,
    z_step: Annotated[float | None, Option(help="Fit at even steps. Default: 0.004 (1 + z).")] = None,
    width: Annotated[int | None, Option(help="Units in each layer of a network. Default: 128.")] = None,
    steps: Annotated[int | None, Option(help="Of each network's training. Default: by the sample's size.")] = None,
    shift: Annotated[bool, Option(help="Also train networks on copies moved in redshift.")] = True,
    weight_decay: Annotated[
        float | None, Option(help="Of network or mlpqna. Default: chosen out of fold.")
    ] = None,
    neighbours: Annotated[int | None, Option(help="The k of knn. Default: chosen on the sample.")] = None,
    distance: Annotated[str | None, Option(help="euclidean, manhattan or mahalanobis. Default: chosen.")] = None,
    z_max: Annotated[float | None, Option(help="Default: 7.")] = None,
    seed: Seed = None,
    extinction: Extinction = None,
    overwrite: Overwrite = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Train a model on sources with z_spec. Templates can do without."""
    _call("train", locals())


@app.command()
def predict(
    input: Inputs,
    model: Annotated[str, Option(help="The folder that train wrote.")],
    out: Out,
    survey: Survey = None,
    pz: Annotated[bool, Option("--pz", help="Also write the density on the full grid.")] = False,
    check_units: Annotated[bool, Option(help="Stop if a band is far from what the others predict.")] = True,
    extinction: Extinction = None,
    tile_rows: TileRows = None,
    overwrite: Overwrite = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Give every row a p(z)."""
    _call("predict", locals())


@app.command()
def evaluate(
    result: Annotated[list[str], Argument(help="A result, a run's folder, or any table of redshifts.")],
    out: Annotated[str | None, Option(help="Also write the figures to this .json file.")] = None,
    truth: Annotated[str | None, Option(help="A table that gives z_spec, and any class, by id.")] = None,
    z_phot: Annotated[str | None, Option(help="The column to score. Default: z_phot.")] = None,
    z_spec: Annotated[str | None, Option(help="The column of true redshifts. Default: z_spec.")] = None,
    magnitude: Annotated[str | None, Option(help="A column to group by. Default: magnitude.")] = None,
    classes: Annotated[str | None, Option(help="A column to group by. Default: class.")] = None,
    where: Where = None,
    overwrite: Overwrite = False,
) -> None:
    """Score redshifts against spectra, overall and in groups."""
    print(_call("evaluate", locals()))


@app.command()
def export(
    result: Annotated[list[str], Argument(help="A result, or a run's folder.")],
    out: Annotated[str, Option(help="A .fits or .csv file, or .hdf5 for qp and RAIL.")],
    cone: Cone = None,
    where: Where = None,
    columns: Annotated[list[str] | None, Option(help="Only these, parted by commas.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a result for TOPCAT, a spreadsheet or RAIL."""
    _call("export", locals())


@app.command()
def experiments(
    input: Inputs,
    out: Annotated[str, Option(help="The folder for the table and the plots.")],
    survey: Survey = None,
    methods: Annotated[
        list[str] | None, Option(help="Only this one; repeat it for several. Default: all.")
    ] = None,
    depths: Annotated[
        list[str] | None, Option(metavar="BAND=MAG", help="Of shallow data. Default: i=22 and AllWISE's.")
    ] = None,
    combinations: Annotated[
        list[str] | None, Option(help="Also score these instruments alone, as in sdss+wise.")
    ] = None,
    seed: Seed = None,
    extinction: Extinction = None,
    overwrite: Overwrite = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Run the sixteen experiments of Norris et al. 2019 on a table."""
    print(_call("experiments", locals()))


@app.command()
def simulate(
    out: Annotated[str, Option(help="The folder to write.")],
    area_deg2: Annotated[float | None, Option(help="Area of the circular field. Default: 4.")] = None,
    ra: Annotated[float | None, Option(help="The field's centre, in degrees. Default: 0.")] = None,
    dec: Annotated[float | None, Option(help="Default: 0.")] = None,
    object_density: Annotated[float | None, Option(help="Field objects a square degree. Default: 20000.")] = None,
    radio_density: Annotated[float | None, Option(help="Default: 1000.")] = None,
    xray_density: Annotated[float | None, Option(help="Default: 200.")] = None,
    spectra_density: Annotated[float | None, Option(help="Default: 1500.")] = None,
    seed: Seed = None,
    overwrite: Overwrite = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Write a mock sky with known truth."""
    _call("simulate", locals())


@app.command()
def inspect(
    file: Annotated[str, Argument(help="A table file or a HATS catalogue.")], survey: Survey = None
) -> None:
    """Show a file's columns, the preset that fits, and its bands."""
    print(_call("inspect", locals()))


@app.command()
def init(
    files: Annotated[list[str] | None, Argument(help="Tables whose columns tell what they are.")] = None,
    out: Annotated[str | None, Option(help="Default: run.toml.")] = None,
    sources: Annotated[list[str] | None, Option(help="A table of radio or X-ray sources.")] = None,
    photometry: Annotated[list[str] | None, Option(help="An optical or infrared survey.")] = None,
    spectra: Annotated[list[str] | None, Option(help="A spectroscopic sample.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a commented run file for the given tables."""
    _call("init", locals())


def main() -> None:
    # Full collections only walk the libraries' own objects, and cost a second of every command.
    gc.set_threshold(20_000, 10, 100)
    # A batch system ends a job with this signal, and a driver must then cancel its workers.
    signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    log = logging.getLogger("allskyz")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        app(prog_name="allskyz")
    except Exception as error:
        if not isinstance(error, OSError | allskyz.AllskyzError):
            raise
        sys.exit(f"allskyz: error: {' '.join(str(error).splitlines())}")
    finally:
        gc.freeze()
