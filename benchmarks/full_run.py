"""The default pipeline from simulated survey files to the result, stage by stage.

python benchmarks/full_run.py FOLDER [--sources 1000000 10000000]

Each sky has five counterparts for each radio source, three surveys with 25 bands, and 20,000 spectra.
"""

import argparse
import shutil
from pathlib import Path

import allskyz
from allskyz.catalog.hats import read_properties
from processes import run_allskyz

SOURCE_DENSITY, OBJECT_DENSITY, SPECTRA = 1000, 6000, 20_000


def gigabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e9


def measure(sources: int, folder: Path) -> float:
    area, sky = sources / SOURCE_DENSITY, folder / f"sky{sources}"
    densities = {"radio": SOURCE_DENSITY, "object": OBJECT_DENSITY, "xray": 0, "spectra": SPECTRA / area}
    options = (word for name, density in densities.items() for word in (f"--{name}-density", density))
    run_allskyz("simulate", "--out", sky, "--area-deg2", area, *options)
    config, out = folder / f"run{sources}.toml", folder / f"out{sources}"
    text = (sky / "run.toml").read_text().replace('path = "', f'path = "{sky.name}/')
    config.write_text(text.replace('"photoz"', f'"{out.name}"'))
    shutil.rmtree(out, ignore_errors=True)
    allskyz.run(config, dry_run=True)

    usage, record = run_allskyz("run", config), allskyz.status(out).record
    rows = {name: int(read_properties(out / name)["hats_nrows"]) for name in ("result", "work/photometry1")}
    print(f"{rows['result']:,} sources against {rows['work/photometry1']:,} objects: {usage} for all workers")
    print("  " + ", ".join(f"{name} {stage.seconds:.0f} s" for name, stage in record.stages.items()))
    sizes = {name: gigabytes(out / name) for name in ("work", "work/matched", "model", "result")}
    print("  " + ", ".join(f"{name} {size:.2f} GB" for name, size in sizes.items()))
    print(f"  the result has {1e9 * sizes['result'] / rows['result']:.0f} bytes a source", flush=True)
    return usage.seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sources", type=int, nargs="+", default=[1_000_000, 10_000_000])
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    seconds = [measure(count, arguments.folder) for count in arguments.sources]
    print(f"Time grows {seconds[-1] / seconds[0]:.1f}x")
