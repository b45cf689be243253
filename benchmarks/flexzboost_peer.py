"""RAIL's FlexZBoost near its defaults, with the redshift range widened to the sample's."""

import contextlib
import io
import tempfile
import time

import numpy as np
import pandas as pd

from reference_samples import bands_of


class FlexZBoost:
    def __init__(self, train: pd.DataFrame) -> None:
        from rail.estimation.algos.flexzboost import FlexZBoostInformer

        self.bands, self.folder = bands_of(train), tempfile.TemporaryDirectory()
        data, top = self._magnitudes(train), float(np.ceil(train.z_spec.max()))
        self.grid = np.linspace(0, top, int(100 * top) + 1)
        self.options = {
            "bands": self.bands,
            "err_bands": [f"{band}_err" for band in self.bands],
            "ref_band": self.bands[len(self.bands) // 2],
            "mag_limits": {band: float(data[band][data[band] < 99].max()) for band in self.bands},
            "nondetect_val": 99.0,
            "hdf5_groupname": "",
            "zmin": 0,
            "zmax": top,
            "nzbins": len(self.grid),
        }
        with self._quietly() as name:
            self.model = FlexZBoostInformer.make_stage(
                name=name, model=f"{name}.pkl", max_basis=70, **self.options
            ).inform(data)

    def predict(self, test: pd.DataFrame) -> np.ndarray:
        from rail.estimation.algos.flexzboost import FlexZBoostEstimator

        with self._quietly() as name:
            stage = FlexZBoostEstimator.make_stage(name=name, model=self.model, **self.options)
            result = stage.estimate(self._magnitudes(test))
            return self.grid[(result.read() if result.data is None else result.data).pdf(self.grid).argmax(axis=1)]

    @contextlib.contextmanager
    def _quietly(self):
        """RAIL writes into the working folder, and wants a new name for each stage."""
        with contextlib.chdir(self.folder.name), contextlib.redirect_stdout(io.StringIO()):
            yield f"stage{time.monotonic_ns()}"

    def _magnitudes(self, table: pd.DataFrame) -> dict[str, np.ndarray]:
        columns = {"redshift": table.z_spec.to_numpy(copy=True)}
        for band in self.bands:
            flux, error = table[f"{band}_flux"].to_numpy(), table[f"{band}_flux_err"].to_numpy()
            columns[band] = np.nan_to_num(23.9 - 2.5 * np.log10(flux), nan=99)
            columns[f"{band}_err"] = np.nan_to_num(1.0857 * error / flux, nan=99)
        return columns
