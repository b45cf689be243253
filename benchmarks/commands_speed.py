"""The commands and functions that work on a result, through the command line and through Python.

python benchmarks/commands_speed.py RUN_FOLDER TRUTH

The arguments are a finished run and its simulated sky's truth/radio, as `allskyz demo` or full_run.py leave them.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import allskyz
from processes import run_allskyz


def timed(name: str, function, *arguments, **options):
    start = time.perf_counter()
    value = function(*arguments, **options)
    print(f"  {name:<28} {time.perf_counter() - start:.2f} s", flush=True)
    return value


def measure(run: Path, truth: Path, scratch: Path) -> None:
    commands = {
        "--help": ["--help"],
        "status": ["status", run],
        "inspect": ["inspect", run / "work" / "photometry1"],
    }
    commands["evaluate"] = ["evaluate", run, "--truth", truth, "--z-spec", "z_true"]
    commands |= {
        f"export {kind}": ["export", run, "--out", scratch / f"a.{kind}"] for kind in ("fits", "csv", "hdf5")
    }
    print("Command line")
    for name, arguments in commands.items():
        print(f"  {name:<28} {run_allskyz(*arguments)}", flush=True)
    print("Python")
    rows = timed("read_result", allskyz.read_result, run)
    print(f"  ({len(rows):,} rows)")
    timed("read_result, a cone", allskyz.read_result, run, cone=(0, 0, 1))
    timed("p_above", allskyz.p_above, rows, 3)
    timed("pz_on_grid, 100 points", allskyz.pz_on_grid, rows, np.linspace(0, 5, 100))
    timed("draw_samples, 10", allskyz.draw_samples, rows, 10)
    timed("stack_nz, from the files", allskyz.stack_nz, run, np.linspace(0, 5, 51))
    timed("plot_source, from the files", allskyz.plot_source, run, rows.id[rows.z_phot.last_valid_index()])
    timed("evaluate", allskyz.evaluate, run, truth=truth, z_spec="z_true")
    timed("export fits", allskyz.export, run, scratch / "b.fits")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        measure(*map(Path, sys.argv[1:]), Path(folder))
