"""Hypothesis settings and the fixtures that several test modules share."""

import json
import os
import re
import sys
import warnings
from pathlib import Path

import jax
import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import mixcor_ppl as mc
from mixcor_ppl.exceptions import ConvergenceWarning

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=12,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

# Compilation dominates the tests that sample. These flags shorten it, and cost little run time.
os.environ.setdefault(
    "XLA_FLAGS", "--xla_backend_optimization_level=1 --xla_cpu_parallel_codegen_split_count=1"
)

REFERENCE_DIRECTORY = Path(__file__).parent / "reference"
# The tests that run NUTS reuse each other's compiled code, so they must share a process.
SAMPLING_TESTS = re.compile(r"mcmc|posterior|sample\b|custom_models|test_docs|test_examples")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if SAMPLING_TESTS.search(item.nodeid.partition("::")[0]):
            item.add_marker(pytest.mark.xdist_group("sampling"))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Skip XLA's optimizations, which more than double the compile time, except in long runs."""
    is_long_run = item.get_closest_marker("long_run") is not None
    jax.config.update("jax_disable_most_optimizations", not is_long_run)


@pytest.fixture(scope="session")
def reference():
    """Return a function that loads a JSON file of tests/reference by its stem."""
    return lambda stem: json.loads((REFERENCE_DIRECTORY / f"{stem}.json").read_text())


@pytest.fixture(scope="session")
def published():
    """Return the published z-scores, their true effects, and mashr's 106 components."""
    table = np.loadtxt(REFERENCE_DIRECTORY / "published.csv", delimiter=",", skiprows=1)
    table.flags.writeable = False
    Z, B = table[:, :2], table[:, 2:]
    return Z, B, mc.expand_cov(mc.cov_canonical(Z), mc.autoselect_grid(Z))


@pytest.fixture
def script_environment(tmp_path, monkeypatch):
    """Isolate a script that runs in the test process: its directory, `sys.path` and figures."""
    from matplotlib import pyplot

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    pyplot.switch_backend("agg")
    with pyplot.rc_context():
        yield
    pyplot.close("all")


@pytest.fixture
def limit_draws(monkeypatch):
    """Return a function that overrides the run length of both samplers in a script.

    Short runs fail the convergence checks, so `ConvergenceWarning` is then ignored.
    """

    def override_options(sampler, options):
        return lambda *args, **kwargs: sampler(*args, **kwargs | options)

    def set_run_length(**options):
        warnings.simplefilter("ignore", ConvergenceWarning)  # pytest restores the filters
        for name in ("sample", "sample_model"):
            monkeypatch.setattr(mc, name, override_options(getattr(mc, name), options))

    return set_run_length


@pytest.fixture
def skip_nuts():
    """Make both samplers return draws near their initial point, for tests of their other steps."""
    from mcmc_oracle import replace_nuts

    with replace_nuts():
        yield
