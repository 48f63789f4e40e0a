"""`mixcor sample`. Only the first test runs the sampler."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from cli_support import get_error, read_statistic, run_command, write_z_scores
from numpy.testing import assert_allclose

import mixcor_ppl as mc

STORED_POSTERIOR = Path(__file__).parents[1] / "reference" / "posterior_v2_ld.nc"


@pytest.mark.long_run  # later long runs reuse its compiled code
def test_posterior_is_summarized_and_saved_with_its_reader_options():
    Z = write_z_scores()
    pd.DataFrame({"A1": "A", "A2": "G", "Z": Z["a"]}).to_csv("1.csv")
    pd.DataFrame({"A1": "G", "A2": "A", "Z": Z["b"]}).to_csv("2.csv")
    options = "--effect-allele 2.csv=A2 --names a,b --draws 75 --tune 100 --chains 2 --level 0.8"
    output = run_command("sample", "1.csv", "2.csv", *options.split(), "--out", "draws.nc")
    idata = xr.load_datatree("draws.nc", engine="h5netcdf")
    rho = idata.posterior["rho"].to_numpy()
    assert rho.shape == (2, 75)  # too few for an ESS of 400, even if they are antithetic
    mean, _, lower, upper = map(float, output.stdout.splitlines()[1].split()[1:5])
    assert mean == pytest.approx(rho.mean(), abs=1e-4)
    assert mean == pytest.approx(0.4, abs=0.1)
    assert np.mean((lower < rho) & (rho < upper)) == pytest.approx(0.8, abs=0.03)

    arguments = "draws.nc", "2.csv", "1.csv", "--out", "out.csv", "--draws", 10
    shrink_output = run_command("shrink", *arguments)
    means = read_statistic("out.csv", "mean").loc[Z.index, ["a", "b"]]
    assert_allclose(means, mc.shrink(idata, Z, draws=10).mean, atol=1e-8)
    assert (means - mc.shrink(mc.map_fit(Z), Z).mean).abs().mean(axis=None) < 0.05
    ess_message = json.loads(idata.posterior.attrs["doubts"])["ess"].split("`")[0]
    assert output.stderr.count(ess_message) == shrink_output.stderr.count(ess_message) == 1


def test_failed_write_preserves_the_existing_file(monkeypatch):
    resource = pytest.importorskip("resource")
    write_z_scores(row_count=100)
    Path("draws.nc").write_text("previous")
    idata = xr.load_datatree(STORED_POSTERIOR, engine="h5netcdf")
    monkeypatch.setitem(vars(mc), "sample", lambda *_, **__: idata)
    previous_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, previous_limits[1]))
    try:
        error = get_error("sample", "z.csv", "--out", "draws.nc")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, previous_limits)
    assert "File too large" in error
    assert Path("draws.nc").read_text() == "previous"
    assert sorted(os.listdir()) == ["draws.nc", "z.csv"]


def test_options_are_passed_to_sample(monkeypatch):
    received = {}

    def record_arguments(Z, **arguments):
        received.update(arguments, row_count=len(Z), data=repr(Z))
        raise ValueError("Stopped.")

    write_z_scores()
    monkeypatch.setitem(vars(mc), "sample", record_arguments)
    options = "--prior uniform --no-rescale --seed 3 --subset 500 --df 9 --group-by : --tune 7"
    options += " --target-accept 0.95"
    assert get_error("sample", "z.csv", *options.split(), "--fixed-v", 0.2) == "Error: Stopped."
    expected = {"prior": "uniform", "rescale": False, "seed": 3, "row_count": 500, "tune": 7}
    assert {name: received[name] for name in expected} == expected
    assert (received["V"], received["target_accept"]) == (0.2, 0.95)
    assert "df" in received["data"]
    assert set(received["groups"]) == {f"g{k}" for k in range(50)}


def test_output_is_validated_before_the_input_is_read():
    assert "--out takes .nc" in get_error("sample", "absent.csv", "--out", "draws.json")
    assert not os.listdir()
