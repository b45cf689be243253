"""The whole pipeline on a simulated field, scored against its truth."""

from pathlib import Path
from typing import NamedTuple

import pyarrow.compute as pc
import pyarrow.parquet as pq

from allskyz.catalog.sky_table import open_sky_table
from allskyz.catalog.standard import numbers
from allskyz.catalog.tiles import BASE_TILES, ranges_of
from allskyz.config import RunConfig
from allskyz.pz.metrics import Scores, score
from allskyz.simulation.sky import Sky
from allskyz.stages.cluster import Cluster
from allskyz.stages.run import Run
from allskyz.stages.simulate import simulate_sky

_SKY = Sky(area_deg2=5, spectra_density=250)


class DemoReport(NamedTuple):
    """All figures are simulated. Printing it gives the demo's summary."""

    result: Path
    sources: int
    redshifts: int
    right_host_share: float  # of the single sources that have a host
    right_host_scores: Scores
    hosted_scores: Scores  # of every source that has a host, found or not

    def __str__(self) -> str:
        return (
            f"{self.redshifts:,} of {self.sources:,} simulated radio sources have a redshift.\n"
            f"Simulated scores, against the true redshifts:\n"
            f"  right host found    {self.right_host_share:.1%} of single sources that have a host\n"
            f"  with the right host {self.right_host_scores}\n"
            f"  all with a host     {self.hosted_scores}\n"
            f"The report is {self.result.with_name('report.html')}\n"
            f"The result is a HATS catalogue: {self.result}\n"
            f"Read it with: pandas.read_parquet({str(self.result / 'dataset')!r})"
        )


def run_demo(out: Path, cluster: Cluster, *, overwrite: bool) -> DemoReport:
    sky = simulate_sky(_SKY, out / "sky", cluster, overwrite=overwrite)
    config = RunConfig.from_toml(sky / "run.toml").model_copy(update={"out": str(out)})
    result = Run(config, sky, cone=None, overwrite=overwrite).carry_out(cluster)

    rows = open_sky_table(result).read(ranges_of(BASE_TILES), ["counterpart_id", "z_phot"])
    hosted = rows.join(pq.read_table(sky / "truth" / "radio"), "id").filter(pc.field("host_id").is_valid())
    right = hosted.filter(pc.field("counterpart_id") == pc.field("host_id"))
    single = pc.field("kind") == "single"
    return DemoReport(
        result,
        len(rows),
        len(rows) - rows["z_phot"].null_count,
        len(right.filter(single)) / len(hosted.filter(single)),
        *(score(numbers(table, "z_phot"), numbers(table, "z_true")) for table in (right, hosted)),
    )
