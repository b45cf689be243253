"""The plots of one experiment."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from allskyz.report.figures import draw_comparison

_COLUMNS = 4


def experiment_figure(z_spec: np.ndarray, is_agn: np.ndarray, z_phot: Mapping[str, np.ndarray]) -> Figure:
    """A panel for each method. It is laid out by hand, which is several times faster."""
    rows = -(-len(z_phot) // _COLUMNS)
    figure = Figure((13, 4 * rows), dpi=90)
    cells = figure.add_gridspec(
        rows, _COLUMNS, left=0.06, right=0.99, bottom=0.13 / rows, top=1 - 0.07 / rows, wspace=0.38, hspace=0.27
    )
    for place, (method, estimates) in enumerate(z_phot.items()):
        parts = cells[place].subgridspec(2, 1, height_ratios=(3, 1), hspace=0.08)
        top, bottom = figure.add_subplot(parts[0]), figure.add_subplot(parts[1])
        draw_comparison(top, bottom, z_spec, estimates, is_agn)
        top.set_title(method, loc="left")
        if is_agn.any() and not place:
            top.legend(loc="upper left", markerscale=2.5, handletextpad=0)
    return figure
