"""What the plots have in common, and those of estimates against known redshifts."""

import base64
import io
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from allskyz.pz.metrics import OUTLIER_LIMIT
from allskyz.pz.statistics import Outcomes
from allskyz.pz.summaries import CONFIDENCE_WINDOW

BLUE, ORANGE, GREEN, PURPLE, GREY = "#1f5fa8", "#d9671c", "#2a8c5a", "#8a4fa8", "#6b7280"


def new_figure(width: float, height: float) -> Figure:
    """Apart from pyplot, whose state belongs to the user."""
    return Figure((width, height), dpi=150, layout="constrained")


def tidy(ax: Any, x: str = "", y: str = "", **settings: Any) -> None:
    ax.set(xlabel=x, ylabel=y, **settings)
    ax.spines[["top", "right"]].set_visible(False)


def embedded(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", metadata={"Software": None})
    return f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"


def draw_comparison(
    top: Any, bottom: Any, z_spec: np.ndarray, z_phot: np.ndarray, is_agn: np.ndarray | None = None
) -> None:
    """As in Norris et al. 2019: z_phot against z_spec, over the residuals, with the outlier limits dashed."""
    reach = np.array([0, 1.08 * np.percentile(z_spec, 99.8)])
    residual, is_agn = (z_spec - z_phot) / (1 + z_spec), np.zeros(len(z_spec), bool) if is_agn is None else is_agn
    dots = {"markersize": np.clip(110 / np.sqrt(len(z_spec)), 1.5, 5), "alpha": 0.6, "markeredgewidth": 0}
    for ax, values, middle, margin in ((top, z_phot, reach, 1 + reach), (bottom, residual, 0 * reach, 1)):
        for rows, colour, name in ((~is_agn, BLUE, "others"), (is_agn, ORANGE, "AGN")):
            ax.plot(z_spec[rows], values[rows], "o", color=colour, label=name, **dots)
        ax.plot(reach, middle, color="black", linewidth=0.6)
        for side in (-OUTLIER_LIMIT, OUTLIER_LIMIT):
            ax.plot(reach, middle + side * margin, "--", color=GREY, linewidth=0.8)
    tidy(top, "", "photometric redshift", xlim=reach, ylim=reach, xticklabels=[])
    tidy(bottom, "spectroscopic redshift", "Δz / (1 + z)", xlim=reach, ylim=(-0.45, 0.45))


def comparison(outcomes: Outcomes) -> Figure:
    figure = new_figure(5.4, 6.4)
    top, bottom = figure.subplots(2, height_ratios=(3, 1))
    draw_comparison(top, bottom, outcomes.z_spec, outcomes.z_phot)
    return figure


def calibration(outcomes: Outcomes, z_conf: np.ndarray) -> Figure:
    figure = new_figure(5.4, 6.4)
    axes = figure.subplot_mosaic("ab;cc")
    axes["a"].hist(outcomes.pit, 10, range=(0, 1), density=True, color=BLUE, rwidth=0.94)
    axes["a"].axhline(1, color="black", linewidth=0.6)
    tidy(axes["a"], "PIT", "density")

    miss = np.abs(outcomes.z_phot - outcomes.z_spec)
    order, is_close = np.argsort(z_conf), miss < CONFIDENCE_WINDOW * (1 + outcomes.z_phot)
    parts = np.array_split(order, int(np.clip(len(order) // 60, 1, 16)))
    axes["b"].plot((0, 1), (0, 1), color="black", linewidth=0.6)
    axes["b"].plot(
        *([values[part].mean() for part in parts] for values in (z_conf, is_close)), "o", color=BLUE, markersize=4
    )
    tidy(axes["b"], "z_conf", f"share within {CONFIDENCE_WINDOW}")

    cuts, is_outlier = np.linspace(0, 0.95, 39), miss > OUTLIER_LIMIT * (1 + outcomes.z_spec)
    kept = z_conf >= cuts[:, None]
    axes["c"].plot(cuts, 100 * (kept @ is_outlier.astype(float)) / np.maximum(kept.sum(axis=1), 1), color=ORANGE)
    tidy(axes["c"], "cut on z_conf", "outliers among those kept, %", ylim=(0, None))
    axes["c"].yaxis.label.set_color(ORANGE)
    right: Any = axes["c"].twinx()
    right.plot(cuts, 100 * kept.mean(axis=1), color=BLUE)
    right.set_ylabel("sources kept, %", color=BLUE)
    right.set_ylim(0, 102)
    right.spines["top"].set_visible(False)
    return figure
