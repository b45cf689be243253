import shutil
import subprocess
import sys
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from accuracy import blanking, calibration, marked, results_of, shallower
from allskyz.pz.metrics import score
from reference_samples import SAMPLES
from support import ROOT


@pytest.fixture
def example(tmp_path):
    return shutil.copytree(
        ROOT / "examples" / "stripe82", tmp_path / "example", ignore=shutil.ignore_patterns("data", "photoz")
    )


def python(*arguments):
    return subprocess.check_output([sys.executable, *map(str, arguments)], text=True)


def test_the_example_downloads_its_file(real_data, example):
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=real_data / "samples")
    ) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        output = python(
            example / "prepare.py", "--url", f"http://127.0.0.1:{server.server_port}/stripe82_radio.fits"
        )
    assert "radio.fits: 3,005 rows" in output


# The recipe's figures, from benchmarks/accuracy.py, and the sampling noise of a count of outliers.
@pytest.mark.parametrize(
    ("name", "nmad", "outliers", "noise"),
    [("radio82", 0.0224, 0.0353, 0.002), ("atlas", 0.0289, 0.0488, 0.003), ("quasars", 0.0403, 0.175, 0.002)],
)
def test_the_forest_is_as_accurate_as_the_recipe_and_shallow_data_add_no_bias(
    real_data, name, nmad, outliers, noise
):
    results, _ = results_of(SAMPLES[name](), [shallower], method="forest")
    plain, shallow = (score(result.z_phot, result.z_spec) for result in results)
    assert plain.nmad <= nmad
    assert plain.outlier_share <= outliers + noise
    assert abs(shallow.bias - plain.bias) < 0.01


def test_the_default_model_is_accurate_and_calibrated_and_does_without_a_survey(real_data):
    """One fold of ATLAS, with limits that allow for its 263 rows. benchmarks/accuracy.py has the full figures."""
    splits = [next(SAMPLES["atlas"]())]
    (blend, blanked), _ = results_of(splits, [blanking("irac")])
    (forest,), _ = results_of(splits, method="forest", without=["irac"])
    nmad = {
        name: score(rows.z_phot, rows.z_spec).nmad
        for name, rows in (("all", blend), ("blanked", blanked), ("own", forest))
    }
    assert nmad["all"] < 0.85 * score(blend.z_phot_forest, blend.z_spec).nmad and nmad["blanked"] < nmad["own"]
    assert 0.61 < calibration(blend)["68%"] < 0.76 and calibration(blend)["KS"] < 0.09
    outliers, good = marked(blend, 0.7)
    assert outliers > 4 * good
