"""Counterparts and redshift distributions for radio and X-ray surveys."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from allskyz._version import __version__

if TYPE_CHECKING:
    from allskyz.api import (
        demo,
        evaluate,
        experiments,
        export,
        ingest,
        init,
        inspect,
        match,
        predict,
        run,
        simulate,
        status,
        submit,
        train,
    )
    from allskyz.catalog.result import Flag
    from allskyz.errors import AllskyzError
    from allskyz.results.science import draw_samples, p_above, plot_source, pz_on_grid, read_result, stack_nz

__all__ = [
    "AllskyzError",
    "Flag",
    "__version__",
    "demo",
    "draw_samples",
    "evaluate",
    "experiments",
    "export",
    "ingest",
    "init",
    "inspect",
    "match",
    "p_above",
    "plot_source",
    "predict",
    "pz_on_grid",
    "read_result",
    "run",
    "simulate",
    "stack_nz",
    "status",
    "submit",
    "train",
]

_HOMES = {"AllskyzError": "allskyz.errors", "Flag": "allskyz.catalog.result"}
_HOMES |= dict.fromkeys(
    ("draw_samples", "p_above", "plot_source", "pz_on_grid", "read_result", "stack_nz"), "allskyz.results.science"
)


def __getattr__(name: str) -> Any:
    # Loading on first use keeps `allskyz --help` quick.
    if name not in __all__:
        raise AttributeError(f"module 'allskyz' has no attribute '{name}'")
    return getattr(import_module(_HOMES.get(name, "allskyz.api")), name)


def __dir__() -> list[str]:
    return __all__
