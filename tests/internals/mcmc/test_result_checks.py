"""LOO in batches, and the diagnostics of a posterior."""

import gc
import weakref

import arviz as az
import numpy as np
import pytest
import xarray as xr
from mcmc_oracle import make_small_table, sample_briefly
from numpy.testing import assert_allclose

import mixcor_ppl as mc
from mixcor_ppl.mcmc import comparison, lazy_arrays
from mixcor_ppl.mcmc.convergence import check_convergence, compare_with_confint

Z = make_small_table()


@pytest.fixture(scope="module")
def results():
    return {
        name: sample_briefly(Z, prior=prior, draws=400, tune=100, log_likelihood=True)
        for name, prior in (("flat", [1, 1, 1]), ("apart", [1, 30, 1]))
    }


def test_loo_releases_each_batch(results, monkeypatch):
    batches, live_counts, loo = [], [], az.loo

    def record_batch(tree, **options):
        batches.append(weakref.ref(tree.log_likelihood["rows"].data))
        live_counts.append(sum(batch() is not None for batch in batches))
        return loo(tree, **options)

    monkeypatch.setattr(comparison, "_BATCH_ENTRIES", 800 * 14)
    monkeypatch.setattr(az, "loo", record_batch)
    gc.disable()
    try:
        mc.loo(results["flat"])
    finally:
        gc.enable()
    assert live_counts == [1, 1, 1]


def test_batched_loo_equals_that_of_arviz(results, monkeypatch):
    monkeypatch.setattr(comparison, "_BATCH_ENTRIES", 800 * 13)
    with monkeypatch.context() as limited:
        limited.setattr(lazy_arrays, "MAX_ENTRIES", 800 * 13)
        batched = {name: mc.loo(idata) for name, idata in results.items()}
        with pytest.raises(ValueError, match=r"use mixcor_ppl\.loo"):
            az.loo(results["flat"])
    expected = az.loo(results["flat"], pointwise=True)
    for name in ("elpd", "p", "elpd_i", "se", "pareto_k", "n_data_points", "n_samples", "good_k"):
        assert_allclose(batched["flat"][name], expected[name], rtol=1e-9, err_msg=name)
    assert list(batched["flat"]["pareto_k"]["row"].values) == list(Z.index)
    first, second = (az.compare(x).select_dtypes("number") for x in (batched, results))
    assert_allclose(first.astype(float), second.astype(float), atol=1e-6)
    assert "40" in str(batched["flat"])


@pytest.mark.parametrize(
    ("transform", "divergence_count", "expected"),
    [
        (lambda x: x, 0, set()),
        (lambda x: x[:1], 0, set()),
        (lambda x: x, 3, {"divergences"}),
        (lambda x: x[:, :200].repeat(10, axis=1)[:1], 0, {"ess"}),
        (lambda x: x * [[1], [1], [1], [3]], 0, {"rhat"}),
        (lambda x: x + np.arange(4)[:, None], 0, {"rhat", "ess"}),
        (lambda x: 0 * x + np.arange(4)[:, None], 0, {"rhat", "ess"}),
        (lambda x: 0 * x, 0, {"rhat", "ess"}),
    ],
)
def test_convergence_checks(transform, divergence_count, expected):
    x = transform(np.random.default_rng(0).standard_normal((4, 1000)))
    diagnostics = check_convergence([x, np.ones_like(x)], np.arange(x.size) < divergence_count)
    assert {diagnostic.code for diagnostic in diagnostics} == expected


@pytest.mark.parametrize(
    ("limits", "is_wider", "is_disjoint"),
    [((0, 0.13), False, False), ((0, 0.15), True, False), ((0.11, 0.2), False, True)],
)
def test_a_wider_or_disjoint_confidence_interval_is_reported(limits, is_wider, is_disjoint):
    rho = xr.DataArray(np.linspace(0, 0.1, 200).reshape(2, 100), dims=("chain", "draw"))
    explanation, diagnostics = compare_with_confint(rho, np.array(limits)[:, None], ["its sources"])
    assert ("its sources" in explanation) == is_wider
    assert [diagnostic.code for diagnostic in diagnostics] == ["disagrees"] * is_disjoint
