import pyarrow as pa
import pytest
from hypothesis import settings

import allskyz
from allskyz.simulation.sky import photometric_sample
from allskyz.stages.tasks import limited_threads
from reference_samples import DATA
from support import lacking, run_file, write

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def one_blas_thread():
    """As in a stage. Estimators that a test fits by itself would otherwise crowd out the other test process."""
    with limited_threads(pa.cpu_count()):
        yield


@pytest.fixture(scope="session")
def real_data():
    if not (DATA / "samples").is_dir():
        lacking(f"the public samples are not in {DATA}; set ALLSKYZ_DATA to their folder")
    return DATA


@pytest.fixture(scope="session")
def training_table():
    return photometric_sample(2000, seed=1)


@pytest.fixture(scope="session")
def targets():
    return photometric_sample(700, seed=2)


@pytest.fixture(scope="session")
def model(tmp_path_factory, training_table):
    folder = tmp_path_factory.mktemp("model")
    return allskyz.train(
        write(folder / "train.parquet", training_table), folder / "model", method="forest", trees=40
    )


@pytest.fixture(scope="session")
def sky(tmp_path_factory):
    """A small simulated field across RA 0."""
    return allskyz.simulate(tmp_path_factory.mktemp("sky") / "sky", area_deg2=0.6, spectra_density=2500)


@pytest.fixture(scope="session")
def finished(sky, tmp_path_factory):
    """The result of an undisturbed, local run."""
    return allskyz.run(run_file(tmp_path_factory.mktemp("run"), sky))
