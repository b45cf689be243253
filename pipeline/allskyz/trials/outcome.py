"""The experiments' scores, as the paper's Table 3 and its plots."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from allskyz.results.evaluation import aligned

TABLE = "table3.json"
# The paper's rows and the usual NMAD: a figure's name, its style, and the factor that it is shown with.
_ROWS = {
    "N": ("estimated", "d", 1),
    "NMAD": ("nmad", ".3f", 1),
    "NMAD(Δz)": ("nmad_dz", ".3f", 1),
    "std(Δz)": ("sigma_dz", ".2f", 1),
    "η %": ("outliers", ".0f", 100),
    "β %": ("success", ".0f", 100),
}


class Experiments(NamedTuple):
    """Printing it gives the paper's Table 3."""

    out: Path
    scores: list[dict[str, Any]]  # for each experiment and method

    @classmethod
    def load(cls, out: Path) -> "Experiments":
        return cls(out, json.loads((out / TABLE).read_text()))

    def tables(self) -> Iterator[list[list[str]]]:
        """That of the experiments, and that of any combinations of instruments."""
        for combined in (False, True):
            if scores := [entry for entry in self.scores if entry["is_combination"] == combined]:
                yield _table(scores)

    def __str__(self) -> str:
        return "\n\n".join([*map(aligned, self.tables()), f"The plots are in {self.out / 'experiments.html'}"])


def _table(scores: Sequence[dict[str, Any]]) -> list[list[str]]:
    columns = list({entry["experiment"]: entry for entry in scores}.values())
    rows = [
        [name, *(str(entry[name]) for entry in columns)] for name in ("experiment", "code", "training", "test")
    ]
    for method in dict.fromkeys(entry["method"] for entry in scores):
        own = [entry for entry in scores if entry["method"] == method]
        for label, (name, style, factor) in _ROWS.items():
            rows.append(
                [
                    f"{method} {label}",
                    *(format(factor * entry[name], style) if name in entry else "" for entry in own),
                ]
            )
    return rows
