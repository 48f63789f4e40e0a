"""Every kernel: densities against SciPy, and gradients against finite differences."""

import numpy as np
import oracle
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from mixcor_ppl.likelihood import batching, mixture, weighted_dataset
from mixcor_ppl.likelihood.batching import build_batches
from mixcor_ppl.likelihood.blocks import PerRowBlock
from mixcor_ppl.likelihood.components import ComponentSet
from mixcor_ppl.likelihood.kernels import PerRowKernel
from mixcor_ppl.likelihood.missing_values import MissingPatternKernel, SchurComplementKernel
from mixcor_ppl.likelihood.mixture import MixtureLikelihood
from mixcor_ppl.likelihood.responsibilities import compute_squared_distances, map_responsibilities
from mixcor_ppl.likelihood.stacked_kernel import StackedKernel
from mixcor_ppl.likelihood.weighted_dataset import WeightedDataset

PI = np.array([0.4, 0.1, 0.2, 0.05, 0.15, 0.1])
ALL_COMPONENTS = np.arange(len(PI))
LAYOUTS = ["complete", "common missing", "rare missing", "per-row", "per-row and missing"]


@pytest.fixture(params=LAYOUTS)
def layout(request, monkeypatch):
    monkeypatch.setattr(weighted_dataset, "MIN_STRATUM_ROWS", 5)
    return request.param


def make_table(R, layout, row_count=14):
    """Return effects and standard errors; the latter have one row unless they are per-row."""
    rng = np.random.default_rng(R)
    S = rng.uniform(0.5, 2, (row_count if "per-row" in layout else 1, R))
    B = 2 * rng.standard_normal((row_count, R))
    if layout == "common missing":
        B[::2, 0] = np.nan
    elif "missing" in layout:
        B[rng.random((row_count, R)) < 0.3] = np.nan
        B[0] = np.nan
    return B, S


def build_likelihood(dataset, U, V):
    return MixtureLikelihood(dataset, ComponentSet(U), ALL_COMPONENTS, V, for_weight_solver=True)


@pytest.mark.parametrize("use_rank_one", [True, False])
@pytest.mark.parametrize(("R", "cache"), [(2, True), (5, True), (9, True), (9, False), (50, False)])
def test_densities_and_gradients(R, cache, use_rank_one, layout):
    B, S = make_table(R, layout)
    U, V = oracle.make_components(R), oracle.draw_correlation(R)
    dataset = WeightedDataset.from_arrays(B / S, 1 / S, cache)
    component_set = ComponentSet(U, use_rank_one)
    components, order = component_set.select(ALL_COMPONENTS)
    assert components.counts.dense == (2 if use_rank_one else len(U))

    log_jacobian = (np.log(S) * ~np.isnan(B)).sum(axis=1)
    expected = oracle.compute_log_densities(B, U, V, S) + log_jacobian[:, None]
    actual = np.full_like(expected, np.nan)
    for batch in build_batches(dataset, V, components):
        actual[batch.rows] = batch.build_kernel().compute_log_densities(batch.block).T
    assert_allclose(actual, expected[:, order], rtol=1e-9, atol=1e-9)

    def compute_gradient(kernel, block, responsibilities, _):
        gradient = kernel.compute_gradient(block, responsibilities)
        scores = kernel.compute_row_scores(block, responsibilities)
        assert_allclose(scores.sum(axis=0), gradient, rtol=1e-8, atol=1e-8)
        return gradient

    terms = map_responsibilities(dataset, component_set, V, PI, compute_gradient)
    direction = oracle.draw_correlation(R, 1)
    above, below = (oracle.compute_loglik(B, U, V + h * direction, PI, S) for h in (1e-6, -1e-6))
    slope = np.vdot(sum(gradient for _, gradient in terms), direction)
    assert slope == pytest.approx((above - below) / 2e-6, rel=1e-5)


def test_squared_distances_are_in_table_order(layout):
    B, S = make_table(4, layout)
    z, V = B / S, oracle.draw_correlation(4)
    masks = ~np.isnan(z)
    expected = [
        row[m] @ np.linalg.solve(V[m][:, m], row[m]) for row, m in zip(z, masks, strict=True)
    ]
    assert_allclose(compute_squared_distances(WeightedDataset.from_arrays(z, 1 / S), V), expected)


@pytest.mark.parametrize("R", [2, 5])
def test_streaming_equals_caching(R, layout, monkeypatch):
    B, S = make_table(R, layout, row_count=1500)
    U, V = oracle.make_components(R), oracle.draw_correlation(R)
    monkeypatch.setattr(batching, "BATCH_ENTRIES", 1024)
    monkeypatch.setattr(batching, "_PER_ROW_BATCH_ENTRIES", 1024)

    def evaluate(is_cached):
        likelihood = build_likelihood(WeightedDataset.from_arrays(B / S, 1 / S, is_cached), U, V)
        assert (likelihood._cache is not None) == is_cached
        pi = (PI * [1, 0, 1, 1, 1, 2])[likelihood.component_indices]
        value, gradient, compute_information = likelihood.evaluate(pi)
        return (
            value,
            gradient,
            compute_information([0, 2, 5]),
            likelihood.compute_noise_gradient(pi),
        )

    expected = evaluate(is_cached=True)
    monkeypatch.setattr(mixture, "_MAX_CACHE_ENTRIES", 0)
    for streamed, cached in zip(evaluate(is_cached=False), expected, strict=True):
        assert_allclose(streamed, cached, rtol=1e-10)


def test_derivatives_in_the_weights():
    B, S = make_table(3, "per-row and missing")
    U, V = oracle.make_components(3), oracle.draw_correlation(3)
    likelihood = build_likelihood(WeightedDataset.from_arrays(B / S, 1 / S), U, V)
    derivatives = likelihood.evaluate(PI)
    information = derivatives.compute_information(ALL_COMPONENTS)
    U = U[likelihood.component_indices]
    for k, step in enumerate(1e-6 * np.eye(len(PI))):
        above, below = (oracle.compute_loglik(B, U, V, PI + h, S) for h in (step, -step))
        assert derivatives.gradient[k] == pytest.approx((above - below) / 2e-6, rel=1e-6)
        change = likelihood.evaluate(PI - step).gradient - likelihood.evaluate(PI + step).gradient
        assert_allclose(information[k], change / 2e-6, rtol=1e-5, atol=1e-7)


def test_weighted_rows_count_as_repeated_rows(layout):
    B, S = make_table(3, layout)
    U, V = oracle.make_components(3), oracle.draw_correlation(3)
    counts = 1 + np.arange(len(B)) % 3
    z_per_effect = 1 / S if len(S) == 1 else np.repeat(1 / S, counts, axis=0)
    repeated = WeightedDataset.from_arrays(np.repeat(B / S, counts, axis=0), z_per_effect)
    weighted = WeightedDataset.from_arrays(B / S, 1 / S, weights=1.0 * counts)
    expected, actual = build_likelihood(repeated, U, V), build_likelihood(weighted, U, V)
    assert actual.evaluate(PI).value == pytest.approx(expected.evaluate(PI).value, rel=1e-12)
    assert_allclose(
        actual.compute_noise_gradient(PI), expected.compute_noise_gradient(PI), rtol=1e-9
    )


@pytest.mark.parametrize("use_rank_one", [True, False])
def test_per_row_kernel_accepts_the_covariance_of_contrasts(use_rank_one):
    _, S = make_table(4, "per-row")
    L, V = np.c_[-np.ones(3), np.eye(3)], oracle.draw_correlation(4)
    covariances = np.array([(L * s) @ V @ (L * s).T for s in S])
    z, U = make_table(3, "complete")[0], oracle.make_components(3)
    components, order = ComponentSet(U, use_rank_one).select(ALL_COMPONENTS)
    ones = np.ones_like(z.T)
    kernel = PerRowKernel(covariances.transpose(1, 2, 0), ones, ones, components)
    expected = [
        [stats.multivariate_normal.logpdf(row, cov=N + M) for M in U[order]]
        for row, N in zip(z, covariances, strict=True)
    ]
    assert_allclose(
        kernel.compute_log_densities(PerRowBlock(z.T, ones, ones)).T, expected, rtol=1e-9
    )


def build_fitting_likelihood(B, S, U, V):
    dataset = WeightedDataset.from_arrays(B / S, 1 / np.atleast_2d(S))
    component_set = dataset.build_component_set(U, for_fitting=True)
    likelihood = MixtureLikelihood(dataset, component_set, ALL_COMPONENTS, V, True)
    return likelihood, type(likelihood._batches[-1].build_kernel())


@given(st.integers(0, 100), st.sampled_from([3, 6, 7, 20]), st.floats(0.2, 0.8), st.booleans())
def test_missing_value_kernels(seed, R, missing_fraction, is_per_row):
    study = oracle.simulate_study(12, R, seed, is_per_row, missing_fraction)
    S = np.nan_to_num(study.Shat, nan=1) if is_per_row else np.linspace(0.5, 2, R)
    B, U, V = study.Z, oracle.make_components(R), study.V
    B[0, 0] = np.nan
    likelihood, kernel_type = build_fitting_likelihood(B, S, U, V)
    fast_kernel_type = SchurComplementKernel if R > 6 else MissingPatternKernel
    is_stacked = is_per_row or (R > 6 and np.isnan(B).mean() >= 0.5)
    assert kernel_type is (StackedKernel if is_stacked else fast_kernel_type)

    pi, log_jacobian = PI[likelihood.component_indices], (np.log(S) * ~np.isnan(B)).sum()
    expected = oracle.compute_loglik(B, U, V, PI, S)
    assert likelihood.evaluate(pi).value - log_jacobian == pytest.approx(expected)
    step = 1e-6 * np.cov(oracle.make_rng(seed).standard_normal((R, R)))
    above, below = (oracle.compute_loglik(B, U, V + h, PI, S) for h in (step, -step))
    slope = np.vdot(likelihood.compute_noise_gradient(pi), step)
    assert slope == pytest.approx((above - below) / 2, rel=1e-4, abs=1e-10)


@pytest.mark.parametrize("R", [4, 8])
def test_missing_values_beside_a_huge_component_lose_no_digits(R):
    study, U = oracle.simulate_study(12, R, missing=0.3), oracle.make_components(R)
    U[4] *= 1e12
    B = study.Z * np.where(np.arange(12) < 3, 1e5, 1)[:, None]
    likelihood, kernel_type = build_fitting_likelihood(B, np.ones(R), U, study.V)
    expected = oracle.compute_loglik(B, U, study.V, PI, np.ones(B.shape))
    actual = likelihood.evaluate(PI[likelihood.component_indices]).value
    assert actual == pytest.approx(expected, abs=1e-7)
    assert kernel_type is StackedKernel
