"""Plots of a whole result."""

from typing import Any

import hpgeom
import numpy as np
from matplotlib.figure import Figure

from allskyz.matching.report import Reliability
from allskyz.matching.sphere import separation, unit_vectors
from allskyz.report.census import SHARE_EDGES, Census, SkyCounts
from allskyz.report.figures import BLUE, GREEN, GREY, ORANGE, new_figure, tidy

_SOURCES_A_CELL = 25
_WIDEST_PATCH_DEG = 25


def sky_map(sky: SkyCounts) -> Figure:
    """A patch in its own coordinates, or else all the sky. East is left."""
    sky = sky.within(np.clip(sky.counts.sum() / _SOURCES_A_CELL, 12, 20_000))
    nside, figure = 2**sky.order, new_figure(10.8, 4.6)
    ra, dec = hpgeom.pixel_to_angle(nside, sky.cells)
    x, y, z = unit_vectors(ra, dec).sum(axis=0)
    centre = np.degrees([[np.arctan2(y, x)], [np.arctan2(z, np.hypot(x, y))]])
    margin = float(hpgeom.max_pixel_radius(nside))

    def density(east: np.ndarray, north: np.ndarray) -> np.ndarray:
        pixels = hpgeom.angle_to_pixel(nside, *np.broadcast_arrays(east % 360, north[:, None]))
        places = np.minimum(np.searchsorted(sky.cells, pixels), len(sky.cells) - 1)
        return np.where(sky.cells[places] == pixels, sky.counts[places], np.nan) / hpgeom.nside_to_pixel_area(
            nside
        )

    style = {
        "cmap": "viridis",
        "vmin": 0,
        "vmax": np.percentile(sky.counts, 99) / hpgeom.nside_to_pixel_area(nside),
    }
    offsets = (ra - centre[0] + 180) % 360 - 180
    is_strip = np.ptp(dec) < _WIDEST_PATCH_DEG and np.ptp(offsets) < 180
    if (is_strip or separation(ra, dec, *centre).max() < 3600 * _WIDEST_PATCH_DEG) and np.abs(
        dec
    ).max() + margin < 80:
        stretch = 1 / np.cos(np.radians(centre[1, 0]))
        east = centre[0] + np.linspace(offsets.max() + margin * stretch, offsets.min() - margin * stretch, 900)
        north = np.linspace(dec.min() - margin, dec.max() + margin, 500)
        figure.set_layout_engine("compressed")
        ax: Any = figure.subplots()
        aspect = max(stretch, np.ptp(east) / np.ptp(north) / 6)  # a thin strip is drawn thicker
        image = ax.imshow(
            density(east, north),
            extent=(east[0], east[-1], north[0], north[-1]),
            origin="lower",
            aspect=aspect,
            **style,
        )
        ax.xaxis.set_major_formatter(lambda degrees, _: f"{round(degrees, 6) % 360:g}")
        tidy(ax, "RA, degrees", "Dec, degrees")
    else:
        east, north = np.linspace(179.9, -179.9, 720), np.linspace(-89.9, 89.9, 360)
        ax = figure.add_subplot(projection="mollweide")
        image = ax.pcolormesh(np.radians(-east), np.radians(north), density(east, north), **style)
        ax.set_xticks(np.radians([-120, -60, 0, 60, 120]), ["120°", "60°", "0°", "300°", "240°"])
        ax.grid(alpha=0.4, linewidth=0.5)
    figure.colorbar(image, ax=ax, label="sources a square degree", shrink=0.8)
    return figure


def matching(census: Census, reliability: Reliability | None) -> Figure:
    figure = new_figure(10.8, 3.3)
    left, right = figure.subplots(1, 2)
    left.stairs(census.curves["p_any"], SHARE_EDGES, fill=True, color=BLUE)
    tidy(left, "p_any", "sources", yscale="symlog")
    cuts = reliability.cuts if reliability else []
    for name, colour in (("purity", BLUE), ("completeness", ORANGE), ("right_host", GREEN)):
        values = [100 * getattr(cut, name) for cut in cuts]
        right.plot(
            [cut.p_any_above for cut in cuts],
            values,
            "o-",
            color=colour,
            markersize=3,
            label=name.replace("_", " "),
        )
    right.legend(frameon=False)
    tidy(right, "cut on p_any", "%")
    right.set_visible(bool(cuts))
    return figure


def redshifts(census: Census, z_edges: np.ndarray) -> Figure:
    figure, widths = new_figure(10.8, 3.6), np.diff(z_edges)
    left, right = figure.subplots(1, 2, width_ratios=(2.2, 1))
    left.stairs(
        census.curves["stack"] / widths, z_edges, fill=True, color=BLUE, alpha=0.3, label="p(z), stacked by p_any"
    )
    left.stairs(census.curves["z_phot"] / widths, z_edges, color=GREY, label="z_phot")
    left.stairs(census.curves["secure"] / widths, z_edges, color=ORANGE, label="z_phot, secure")
    left.legend(frameon=False)
    below = np.cumsum(census.curves["stack"])
    tidy(left, "redshift", "sources per unit z", xlim=(0, z_edges[np.searchsorted(below, 0.997 * below[-1]) + 1]))
    right.stairs(census.curves["z_conf"], SHARE_EDGES, fill=True, color=BLUE)
    tidy(right, "z_conf", "sources")
    return figure
