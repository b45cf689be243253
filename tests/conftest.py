import os

import pytest
from hypothesis import settings

import allskyz
from allskyz.simulation.sky import photometric_sample
from reference_samples import DATA
from support import write

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    if not (DATA / "samples").is_dir():
        reason = f"the public samples are not in {DATA}; set ALLSKYZ_DATA to their folder"
        pytest.fail(reason) if os.environ.get("ALLSKYZ_REQUIRE_DATA") else pytest.skip(reason)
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
