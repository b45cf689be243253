"""The `[cluster]` table of a run."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from allskyz.errors import Settings


def _an_amount(memory: str) -> str:
    from dask.utils import parse_bytes

    if parse_bytes(memory) < 1e8:
        raise ValueError('is too little; it needs a unit, as in "64GB"')
    return memory


# These go into a job script's header, where nothing can be quoted.
_Word = Annotated[str, Field(pattern=r"^[\w.,:@/+-]+$")]
_Memory = Annotated[str, AfterValidator(_an_amount)]
_Walltime = Annotated[str, Field(pattern=r"^(\d+-)?\d+(:\d+){0,2}$")]


class ClusterSettings(Settings):
    kind: Literal["slurm", "pbs", "sge", "lsf", "moab", "oar", "htcondor"] = "slurm"
    jobs: int = Field(1, ge=1, le=10_000)
    cores: int = Field(ge=1)  # this and the next two are of each job
    memory: _Memory
    walltime: _Walltime = "02:00:00"
    threads: int = Field(1, ge=1)  # of each worker process
    queue: _Word | None = None
    account: _Word | None = None
    interface: _Word | None = None
    driver_memory: _Memory = "4GB"
    driver_walltime: _Walltime | None = None
    directives: list[Annotated[str, Field(pattern=r"^[^\n\r]+$")]] = []
    setup: list[str] = []  # shell lines
    options: dict[str, Any] = {}  # further arguments of dask-jobqueue's job class

    @model_validator(mode="after")
    def _no_idle_cores(self) -> Self:
        if self.cores % self.threads:
            raise ValueError(f"{self.cores} cores do not divide into workers of {self.threads} threads")
        return self
