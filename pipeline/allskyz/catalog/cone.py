"""A patch of sky."""

from collections.abc import Sequence

import hpgeom
import numpy as np
from pydantic import Field

from allskyz.catalog.tiles import Tile
from allskyz.errors import AllskyzError, Settings
from allskyz.matching.sphere import separation


class Cone(Settings):
    ra: float = Field(ge=-360, le=360)
    dec: float = Field(ge=-90, le=90)
    radius_deg: float = Field(gt=0, le=180)

    @classmethod
    def of(cls, numbers: Sequence[float] | None) -> "Cone | None":
        if numbers is not None and len(numbers) != len(cls.model_fields):
            raise AllskyzError("a cone is three numbers: RA, Dec and radius, in degrees")
        return None if numbers is None else cls.parse(dict(zip(cls.model_fields, numbers, strict=True)))

    def contains(self, ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
        distance = separation(ra, dec, np.array([self.ra]), np.array([self.dec]))
        return (distance <= 3600 * self.radius_deg) | (self.radius_deg >= 180)

    def widened(self, margin_deg: float) -> "Cone":
        return self.model_copy(update={"radius_deg": self.radius_deg + margin_deg})

    def may_touch(self, tile: Tile) -> bool:
        ra, dec = hpgeom.pixel_to_angle(2**tile.order, [tile.pixel])
        return bool(self.widened(float(hpgeom.max_pixel_radius(2**tile.order))).contains(ra, dec)[0])
