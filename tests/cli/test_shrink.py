"""`mixcor shrink`: its output, and the inputs that it rejects."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from cli_support import get_error, read_statistic, run_command, write_spherical_fit, write_z_scores
from numpy.testing import assert_allclose

import mixcor_ppl as mc

SHRINK = "shrink", "fit.json", "z.csv", "--out", "out.csv"


def test_ids_are_written_as_text():
    write_spherical_fit()
    Path("z.csv").write_text("id,a,b\n007,0.5,-1.5\n=1+1,NA,2.5\n")
    run_command(*SHRINK)
    assert pd.read_csv("out.csv", dtype=str)["id"].tolist() == ["007", "'=1+1"]


def test_unobserved_condition_gives_a_warning():
    write_spherical_fit().assign(b=np.nan).to_csv("z.csv")
    assert "no value for 'b'" in run_command(*SHRINK).stderr


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("z.csv", "not a saved fit"),
        ("invalid.json", "not valid JSON"),
        ("invalid.nc", "read as netCDF"),
        ("other.nc", "result of"),
    ],
)
def test_file_that_is_not_a_fit_is_rejected(path, message):
    write_z_scores()
    Path("invalid.json").write_text("arbitrary text")
    Path("invalid.nc").write_text("arbitrary text")
    xr.Dataset({"x": ("k", [1.0])}).to_netcdf("other.nc", engine="h5netcdf")
    assert message in get_error("shrink", path, "z.csv", "--out", "out.csv")


def test_fit_of_selected_rows_is_rejected():
    write_z_scores().query("abs(a) > 1").to_csv("z.csv")
    assert "not determined" in run_command("fit", "z.csv", "--out", "fit.json").stdout
    error = get_error(*SHRINK)
    assert "V is not determined" in error
    assert "`" not in error
    assert not Path("out.csv").exists()


def test_default_fit_with_undetermined_V_shrinks_each_condition():
    Z = write_z_scores()
    Z += np.random.default_rng(0).normal(0, 2.5, Z.shape)
    Z.to_csv("z.csv")
    run_command("fit", "z.csv", "--out", "fit.json")
    assert run_command(*SHRINK).stderr.count("shrunk by itself") == 1
    assert "--pattern-weights needs the joint" in get_error(*SHRINK, "--pattern-weights")


def test_options_match_the_library():
    Z = write_z_scores(row_count=300)
    fit = mc.map_fit(Z, V=0.4)
    fit.save("fit.json")
    run_command(*SHRINK, "--separate")
    assert_allclose(read_statistic("out.csv", "svalue"), mc.shrink(fit, Z, separate=True).svalue)
    run_command(*SHRINK, "--pattern-weights")
    expected = mc.shrink(fit, Z, pattern_weights=True).pattern_weights
    pd.testing.assert_frame_equal(read_statistic("out.csv", "weight").astype(float), expected)


def test_effects_without_standard_errors_are_rejected():
    (0.05 * write_spherical_fit()).to_csv("z.csv")
    assert "too small for the fit" in get_error(*SHRINK)
    assert not Path("out.csv").exists()
