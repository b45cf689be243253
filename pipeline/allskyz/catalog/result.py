"""The result's columns and flags."""

from enum import IntFlag

import numpy as np
import pyarrow as pa

from allskyz.catalog.standard import FIELDS, HEALPIX, field, is_carried, table_of
from allskyz.photometry.measurements import CLASSES

SOURCE_COLUMNS = ("id", "ra", "dec", "counterpart_id", "separation", "p_any", "p_match")
# These are in the result only if they are in its input.
MATCH_COLUMNS = (
    "counterpart_survey",
    "counterpart_ra",
    "counterpart_dec",
    "runner_up_id",
    "runner_up_survey",
    "runner_up_separation",
    "runner_up_p_match",
)


class Flag(IntFlag):
    """The bits of the `flags` column."""

    NO_COUNTERPART = 1
    NO_PHOTOMETRY = 2
    MISSING_BANDS = 4
    NO_EBV = 8
    MASKED = 16
    OUTSIDE_FOOTPRINT = 32
    LOW_P_ANY = 64
    SHARED_HOST = 128
    MULTI_COMPONENT = 256
    EXTENDED = 512
    FEW_BANDS = 1024
    OUTSIDE_TRAINING = 2048
    METHODS_DISAGREE = 4096
    MULTIPLE_PEAKS = 8192
    LIKELY_STAR = 16384
    DOUBTFUL = 31744  # any of the five above: the reasons to doubt a redshift that is given


FLAG_MEANINGS = {
    Flag.NO_COUNTERPART: "nothing within the search radius, so no redshift",
    Flag.NO_PHOTOMETRY: "none of the model's bands is observed, so no redshift",
    Flag.MISSING_BANDS: "some of the model's bands or features are not observed",
    Flag.NO_EBV: "the row has no usable E(B-V), so its fluxes were used as observed",
    Flag.MASKED: "the survey of the source, or one of its counterpart, marks it as unreliable",
    Flag.OUTSIDE_FOOTPRINT: "no primary survey looked here, so no counterpart and no redshift",
    Flag.LOW_P_ANY: "it has a candidate, but more likely than not no counterpart",
    Flag.SHARED_HOST: "another source, not of its group, claims the same counterpart",
    Flag.MULTI_COMPONENT: "one of a group of components, which were given one counterpart",
    Flag.EXTENDED: "an extended X-ray source, which may have no single host",
    Flag.FEW_BANDS: "fewer than three filters detect it",
    Flag.OUTSIDE_TRAINING: "far fainter than the training sample, or far from it in colour",
    Flag.METHODS_DISAGREE: "one of the blend's members puts it elsewhere",
    Flag.MULTIPLE_PEAKS: "p(z) has a second, separate peak that matters",
    Flag.LIKELY_STAR: "more likely than not a star, whose redshift means nothing",
}


def combine_flags(reasons: dict[Flag, np.ndarray]) -> np.ndarray:
    return np.asarray(sum(flag.value * applies for flag, applies in reasons.items()), np.int32)


_FLOATS = pa.list_(pa.field("element", pa.float32(), nullable=False))
_REDSHIFT_FIELDS = (
    field("z_phot", pa.float32(), "Peak of p(z)"),
    field("z_conf", pa.float32(), "p(z) integrated over |z - z_phot| / (1 + z_phot) < 0.06"),
    field("z_mean", pa.float32(), "Mean of p(z)"),
    field("z_median", pa.float32(), "Median of p(z)"),
    field("z_err68_low", pa.float32(), "Lower bound of the equal-tailed 68% interval"),
    field("z_err68_high", pa.float32(), "Upper bound of the equal-tailed 68% interval"),
    field("z_err95_low", pa.float32(), "Lower bound of the equal-tailed 95% interval"),
    field("z_err95_high", pa.float32(), "Upper bound of the equal-tailed 95% interval"),
    field("z_second", pa.float32(), "Highest peak of p(z) outside the window of z_conf"),
    field("z_second_conf", pa.float32(), "As z_conf, about z_second"),
    field("z_phot_best", pa.float32(), "z_phot of the best candidate alone"),
    field("z_conf_best", pa.float32(), "z_conf of the best candidate alone"),
    *(
        field(f"z_phot_{name}", pa.float32(), f"z_phot of the {name} alone")
        for name in ("network", "forest", "templates")
    ),
    field("novelty", pa.float32(), "Distance from the training sample; above 1 is outside its range"),
    *(field(f"p_{name}", pa.float32(), f"Chance that the counterpart is a {name}") for name in CLASSES),
    field("z_chi2", pa.float32(), "Redshift of the template with the least chi-square"),
    field("chi2", pa.float32(), "That chi-square"),
    field("chi2_bands", pa.int32(), "The number of bands in it"),
    field("template", pa.string(), "That template"),
    field("template_class", pa.string(), "passive, spiral, starburst, obscured, hybrid or quasar"),
    field("template_ebv", pa.float32(), "The E(B-V) applied to it", "mag"),
    field("z_quantiles", _FLOATS, "Redshifts at cumulative probability (k + 0.5) / 100"),
    field("pz", _FLOATS, "p(z) per unit z, in the bins of the metadata's z_grid"),
)
_CLOSING_FIELDS = (
    field("magnitude", pa.float32(), "Of the best candidate, AB, in the metadata's reference_band", "mag"),
    field("surveys", pa.string(), "The instruments that observed the best candidate, as in decam+wise"),
    FIELDS["z_spec"],
    field("in_training", pa.bool_(), "Whether the model was trained on this object"),
    field("flags", pa.int32(), "Bits: " + ", ".join(f"{flag.value} {flag.name}" for flag in Flag)),
)
RESULT_NAMES = frozenset(column.name for column in _REDSHIFT_FIELDS + _CLOSING_FIELDS)


def result_table(
    sources: pa.Table, estimated: np.ndarray, redshifts: dict[str, np.ndarray], **closing: pa.Array
) -> pa.Table:
    """One row for each source. `redshifts` has values only for the rows where `estimated` is true."""
    present = sources.schema.names
    columns = [(sources.field(HEALPIX), sources[HEALPIX])] if HEALPIX in present else []
    for name in SOURCE_COLUMNS:
        absent = FIELDS[name], pa.nulls(len(sources), FIELDS[name].type)
        columns.append((sources.field(name), sources[name]) if name in present else absent)
    columns += [(sources.field(name), sources[name]) for name in MATCH_COLUMNS if name in present]
    columns += [
        (f, _spread(redshifts[f.name], estimated, f.type)) for f in _REDSHIFT_FIELDS if f.name in redshifts
    ]
    columns += [(f, closing[f.name]) for f in _CLOSING_FIELDS]
    columns += [(sources.field("class"), sources["class"])] if "class" in present else []
    columns += [(column, sources[column.name]) for column in sources.schema if is_carried(column)]
    return table_of(columns)


def _spread(values: np.ndarray, estimated: np.ndarray, kind: pa.DataType) -> pa.Array:
    if values.ndim == 1:
        return pa.array(values, kind, from_pandas=True).take(pa.array(np.cumsum(estimated) - 1, mask=~estimated))
    offsets = np.append(0, np.cumsum(estimated) * values.shape[1]).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, values.ravel(), _FLOATS, mask=pa.array(~estimated))
