"""The settings of `train`, which are also the `[train]` table of a run."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from allskyz.errors import AllskyzError, Settings, from_run_file
from allskyz.photometry.features import FeaturePreset
from allskyz.photometry.measurements import TrainingSet

BUILT_IN_LIBRARIES = ("default", "cosmos")

_Share = Annotated[float, Field(ge=0, le=1)]
Method = Literal["blend", "network", "forest", "templates", "knn", "mlpqna"]
MEMBERS = ("network", "forest", "templates")  # of the blend, which takes the settings of them all
_OWN_SETTINGS = {
    "forest": (
        "variant",
        "features",
        "softening",
        "trees",
        "splits",
        "min_leaf",
        "missing",
        "perturb",
        "bandwidth",
    ),
    "templates": (
        "templates",
        "learn",
        "magnitude_prior",
        "error_floor",
        "aperture_scatter",
        "rescale_errors",
        "z_step",
    ),
    "network": ("width", "steps", "shift", "weight_decay"),
    "knn": ("neighbours", "distance"),
    "mlpqna": ("weight_decay",),
}
# The forests of Norris et al. 2019.
_PLAIN_FOREST = {"method": "forest", "features": "magnitudes", "splits": "best", "perturb": False}
_VARIANTS: dict[str, dict[str, Any]] = {
    "rf-jhu": _PLAIN_FOREST | {"trees": 500, "min_leaf": 3, "missing": "impute"},
    "rf-na": _PLAIN_FOREST | {"trees": 1000, "min_leaf": 1, "missing": "drop"},
}
Distance = Literal["euclidean", "manhattan", "mahalanobis"]


def is_named_by(column: str, start: str) -> bool:
    """`sdss` names all its bands, and `sdss_u` all the measures of one."""
    return f"{column}_".startswith(f"{start}_")


class TrainSettings(Settings):
    method: Method = "blend"
    without: tuple[str, ...] = ()
    tune: bool = False
    z_max: float = Field(7.0, ge=0.5, le=20)
    seed: int = Field(0, ge=0)

    variant: Literal["rf-jhu", "rf-na"] | None = None
    features: FeaturePreset = "auto"
    softening: Literal["band", "source"] = "band"
    trees: int = Field(300, ge=1, le=10_000)
    splits: Literal["random", "best"] = "random"
    min_leaf: int = Field(2, ge=1)
    missing: Literal["learn", "impute", "drop"] = "learn"
    perturb: bool = True
    bandwidth: float | None = Field(None, ge=0, le=1)

    templates: str = "default"
    learn: bool = True
    magnitude_prior: bool = True
    error_floor: _Share | dict[str, _Share] | None = None
    aperture_scatter: _Share | None = None
    rescale_errors: bool = True
    z_step: float | None = Field(None, ge=0.002, le=0.1)

    width: int = Field(128, ge=8, le=1024)
    steps: int | None = Field(None, ge=1, le=1_000_000)
    shift: bool = True
    weight_decay: float | None = Field(None, gt=0, le=10)

    neighbours: int | None = Field(None, ge=1, le=1000)
    distance: Distance | None = None

    @model_validator(mode="before")
    @classmethod
    def _with_variant(cls, values: Any) -> Any:
        return _VARIANTS.get(str(values.get("variant")), {}) | values if isinstance(values, dict) else values

    @field_validator("templates", mode="before")
    @classmethod
    def _name_or_path(cls, library: object, info: ValidationInfo) -> str:
        return str(library) if library in BUILT_IN_LIBRARIES else from_run_file(str(library), info)

    @model_validator(mode="after")
    def _nothing_idle(self) -> Self:
        used = MEMBERS if self.method == "blend" else [self.method]
        idle = self.changed().difference(*(_OWN_SETTINGS[method] for method in used))
        for method, names in _OWN_SETTINGS.items():
            for name in idle.intersection(names):
                raise ValueError(f"'{name}' belongs to method '{method}', and would change nothing here")
        return self

    def keeps(self, column: str) -> bool:
        """Whether `without` leaves a band or a feature in."""
        return not any(is_named_by(column, start) for start in self.without)

    def narrowed(self, training: TrainingSet) -> TrainingSet:
        photometry = training.photometry
        kept = (list(filter(self.keeps, names)) for names in (photometry.bands, photometry.extra_names))
        return training.measured_as(photometry.only(*kept))

    def floors_of(self, bands: Sequence[str]) -> dict[str, float]:
        """Those that are given."""
        if not isinstance(self.error_floor, dict):
            return {} if self.error_floor is None else dict.fromkeys(bands, self.error_floor)
        for band in self.error_floor.keys() - set(bands):
            raise AllskyzError(f"'error_floor' names '{band}', but the bands fitted are {', '.join(bands)}")
        return self.error_floor
