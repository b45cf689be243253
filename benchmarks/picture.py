"""The README's picture, from the simulated field of `allskyz demo`.

python benchmarks/picture.py allskyz_demo docs/picture.png
"""

import sys
from pathlib import Path

import pandas as pd
import pyarrow as pa

import allskyz
from allskyz import Flag
from allskyz.report.figures import draw_comparison, new_figure
from allskyz.report.sources import draw_pz

if __name__ == "__main__":
    demo, out = map(Path, sys.argv[1:])
    truth = pd.read_parquet(demo / "sky" / "truth" / "radio", columns=["id", "z_true"])
    rows = allskyz.read_result(demo, where="p_any > 0.5 and not in_training").merge(truth).dropna(subset="z_true")
    figure = new_figure(10, 4.2)
    left, right = figure.subfigures(1, 2, width_ratios=(1, 1.3))
    axes = left.subplot_mosaic("a;b", height_ratios=(3, 1)) | right.subplot_mosaic("c;d")
    draw_comparison(axes["a"], axes["b"], rows.z_true.to_numpy(), rows.z_phot.to_numpy())
    axes["a"].set_title("Simulated radio sources", loc="left", fontsize="medium")
    has_two_peaks = rows["flags"] & Flag.MULTIPLE_PEAKS.value != 0
    for name, chosen in (("c", ~has_two_peaks), ("d", has_two_peaks)):
        draw_pz(axes[name], pa.table(rows[chosen][:1].assign(z_spec=lambda row: row.z_true)), "Source ")
    figure.savefig(out, dpi=100)
