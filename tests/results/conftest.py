import pytest

import allskyz
from support import write


@pytest.fixture(scope="session")
def predicted(model, targets, tmp_path_factory):
    """A catalogue with the full p(z) too. Its sources have spectra, and none was trained on."""
    folder = tmp_path_factory.mktemp("predicted")
    return allskyz.predict(write(folder / "in.parquet", targets), model, folder / "z", pz=True)
