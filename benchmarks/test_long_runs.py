"""Posteriors that take too long for the test suite, against quadrature or the simulated truth.

    pytest benchmarks/test_long_runs.py

Run it after a change to the sampler. The suite checks the same models' densities without NUTS.
"""

import json
import re
import runpy
from collections.abc import Callable
from contextlib import chdir, redirect_stdout
from io import StringIO
from pathlib import Path
from typing import Any
from unittest import mock

import arviz as az
import numpy as np
import oracle
import pytest
from gwas_oracle import simulate_gwas
from mcmc_oracle import (
    GROUP_TABLES,
    TWO,
    assert_posterior,
    build_midpoints,
    call_quietly,
    compute_grid_loglik,
    stack_groups,
)
from numpy.testing import assert_allclose
from scipy import special, stats

import mixcor_ppl as mc
from models import rho_partially_pooled

EXAMPLES_DIRECTORY = Path(__file__).resolve().parents[1] / "examples"

type Moments = tuple[np.ndarray, np.ndarray]  # the means and the SDs


def integrate_hierarchy() -> dict[str, Moments]:
    """Return the moments by quadrature. Given mu, tau and pi, the groups are independent."""
    x, nulls = build_midpoints(280, -1.2, 2.3), build_midpoints(12, 0.87, 0.93)
    mu, tau = build_midpoints(50, -0.5, 1.5), build_midpoints(50, 0, 1.25)
    pi, rho = np.column_stack([nulls, 1 - nulls]), np.tanh(x)
    matrices, U = [*map(oracle.make_2x2_correlation, rho)], list(TWO.values())
    logs = np.array([[compute_grid_loglik(Z, U, V, pi) for V in matrices] for Z in GROUP_TABLES])
    likelihoods = np.exp(logs - logs.max(axis=(1, 2), keepdims=True))  # (group, x, pi)
    population = stats.norm.pdf(x, mu[:, None, None], tau[:, None])  # (mu, tau, x)
    marginal, first, second = (population * rho**k @ likelihoods[:, None] for k in range(3))
    marginal += np.finfo(float).tiny
    log_prior = stats.norm.logpdf(mu)[:, None] + stats.halfnorm.logpdf(tau, scale=0.5)
    mass = special.softmax(np.log(marginal).sum(axis=0) + log_prior[..., None] + 9 * np.log(nulls))

    def summarize(first: np.ndarray, second: np.ndarray) -> Moments:
        mean, square = (np.atleast_1d((y * mass).sum(axis=(-3, -2, -1))) for y in (first, second))
        return mean, np.sqrt(square - mean**2)

    return {
        "mu": summarize(mu[:, None, None], mu[:, None, None] ** 2),
        "tau": summarize(tau[:, None], tau[:, None] ** 2),
        "rho": summarize(first / marginal, second / marginal),
    }


def test_hierarchical_posterior_matches_quadrature_on_the_first_surrogate() -> None:
    Z, group = stack_groups()
    idata = call_quietly(mc.sample_model, rho_partially_pooled.model, Z, TWO, group, tune=200)
    assert_posterior(idata.posterior, integrate_hierarchy(), tolerance_factor=1.5)  # ESS over 440
    assert idata.sample_stats.attrs["refinements"] == 0
    assert idata.sample_stats.attrs["rows_in_sampler"] < len(Z) / 4


def test_default_prior_with_five_conditions() -> None:
    Z = mc.simulate(2000, R=5, pi=[24] + [1] * 6, effect_sd=3, seed=5).Z
    idata = mc.sample(Z, chains=1, draws=700, tune=160)
    rho = idata.posterior["rho"]
    assert json.loads(idata.posterior.attrs["doubts"]) == {}
    assert az.ess(idata, var_names=["rho"])["rho"].values.min() >= 400
    assert (abs(rho.mean(("chain", "draw")) - 0.5) < 3.5 * rho.std(("chain", "draw"))).all()


def test_posterior_with_ld_scores_agrees_with_the_interval() -> None:
    Z, scores = simulate_gwas()
    data = mc.Data(Z, ld_scores=scores)
    idata = call_quietly(mc.sample, data, chains=1, tune=150, draws=1000)
    quantiles = np.quantile(idata.posterior["rho"], [0.5, 0.025, 0.975])
    assert_allclose(quantiles, mc.confint(mc.map_fit(data), data).iloc[0], atol=0.02)


def run_example(name: str, directory: Path, **run_length: int) -> str:
    """Run an example with this run length for both samplers, and return what it prints."""

    def override(sampler: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *args, **options: sampler(*args, **options | run_length)

    samplers = {"sample": override(mc.sample), "sample_model": override(mc.sample_model)}
    with (
        chdir(directory),
        mock.patch.dict(vars(mc), samplers),
        redirect_stdout(StringIO()) as output,
    ):
        call_quietly(runpy.run_path, str(EXAMPLES_DIRECTORY / f"{name}.py"), run_name="__main__")
    return output.getvalue()


def test_loo_selects_the_documented_mixture(tmp_path: Path) -> None:
    output = run_example("compare_models", tmp_path, chains=1, tune=100, draws=300)
    assert "Best by LOO: documented mixture" in output
    deficits = np.array(re.findall(r"behind by (\d+) \(standard error (\d+)", output), float)
    assert len(deficits) == 2 and (deficits[:, 0] > 2 * deficits[:, 1]).all()
    ((mean, sd),) = re.findall(r"Its rho: ([\d.]+), sd ([\d.]+)", output)
    assert float(mean) == pytest.approx(0.472, abs=0.005)
    assert float(sd) == pytest.approx(0.0225, rel=0.15)


def test_only_the_documented_posterior_misses_the_truth(tmp_path: Path) -> None:
    output = run_example("compare_intervals", tmp_path, chains=1, tune=150, draws=250)
    assert dict(re.findall(r"(.+):.*, (\w+) the truth", output)) == {
        "MAP and profile interval": "covers",
        "documented posterior": "misses",
        "default posterior": "covers",
    }
