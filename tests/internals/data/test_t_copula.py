"""The null density of t statistics whose denominators are correlated."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracle import draw_correlation, make_rng
from scipy import linalg, stats

from mixcor_ppl.data.dataset import standardize_inputs
from mixcor_ppl.data.pooled_variance import (
    compute_copula_log_ratios,
    compute_joint_z_per_t,
)
from mixcor_ppl.estimation.t_weights import reweight_t_statistics

DF = 4


def simulate_cohorts(n, V, cohorts):
    """Return null effects and standard errors; the columns of a cohort have a pooled variance."""
    rng = make_rng()
    sd = rng.lognormal(0, 0.3, (n, 1))
    Shat = sd * np.sqrt(rng.chisquare(DF, (n, max(cohorts) + 1)) / DF)[:, cohorts]
    return sd * rng.multivariate_normal(np.zeros(len(V)), V, n), Shat


def simulate_donors(n, V):
    """Return null differences between two groups of three donors, and their standard errors."""
    X = make_rng().multivariate_normal(np.zeros(len(V)), V, (n, 2, 3))
    return np.subtract(*X.mean(axis=2).swapaxes(0, 1)), np.sqrt(X.var(2, ddof=1).sum(axis=1) / 3)


@pytest.mark.parametrize("sizes", [[5], [3, 2], [1, 1, 1]])
def test_pooled_cohorts_have_multivariate_t_densities(sizes):
    V = linalg.block_diag(*(draw_correlation(5)[:size, :size] for size in sizes))
    cohorts = np.repeat(range(len(sizes)), sizes)
    B, Shat = simulate_cohorts(3000, V, cohorts)
    B[::3, 1] = np.nan
    B[1] *= 30
    data = standardize_inputs(B, Shat, DF)
    assert_allclose(
        data.preprocessor.denominator_correlation, cohorts[:, None] == cohorts, atol=0.05
    )

    expected = np.zeros(20)
    for row, (t, z) in enumerate(zip(B[:20] / Shat[:20], data.z, strict=False)):
        for cohort in np.unique(cohorts[~np.isnan(t)]):
            mask = ~np.isnan(t) & (cohorts == cohort)
            noise = V[np.ix_(mask, mask)]
            expected[row] += stats.multivariate_t.logpdf(t[mask], shape=noise, df=DF)
            expected[row] -= stats.multivariate_normal.logpdf(z[mask], cov=noise)
        expected[row] += np.nansum(stats.norm.logpdf(z) - stats.t.logpdf(t, DF))
    assert_allclose(compute_copula_log_ratios(data, V)[:20], expected, atol=0.15)


@pytest.mark.parametrize("rho", [0.5, 0.9])
def test_weighted_null_rows_of_shared_donors_are_jointly_normal(rho):
    V = rho + (1 - rho) * np.eye(6)
    data = standardize_inputs(*simulate_donors(10_000, V), DF)
    p_values = stats.chi2.sf(np.einsum("na,ab,nb->n", data.z, np.linalg.inv(V), data.z), 6)
    weights = reweight_t_statistics(data, V).weights
    assert np.mean(p_values < 0.01) > 0.025
    assert np.average(p_values < 0.01, weights=weights) == pytest.approx(0.01, abs=0.004)
    assert np.average(p_values < 0.5, weights=weights) == pytest.approx(0.5, abs=0.025)


def test_rows_with_clear_effects_keep_their_weight():
    V = 0.5 + 0.5 * np.eye(4)
    B, Shat = simulate_cohorts(2000, V, [0] * 4)
    B[:400] += Shat[:400] * [30, -30, 0, 0]
    weights = reweight_t_statistics(standardize_inputs(B, Shat, DF), V).weights
    assert_allclose(weights[:400], 1, atol=0.1)


@settings(max_examples=10)
@given(st.permutations(range(4)), st.tuples(*[st.sampled_from([-1, 1])] * 4))
def test_log_ratios_do_not_depend_on_the_order_or_signs_of_the_columns(order, signs):
    V = draw_correlation(4)
    B, Shat = simulate_cohorts(100, V, [0, 0, 1, 2])
    expected = compute_copula_log_ratios(standardize_inputs(B, Shat, DF), V)
    data = standardize_inputs((B * signs)[:, order], Shat[:, order], DF)
    V = (V * np.outer(signs, signs))[np.ix_(order, order)]
    assert_allclose(compute_copula_log_ratios(data, V), expected, atol=1e-6)


@pytest.mark.parametrize(("p_value", "matched_p_value"), [(0.3, 0.3), (0.02, 0.02), (1e-4, 0.01)])
def test_joint_factor_matches_the_f_test_down_to_a_p_value(p_value, matched_p_value):
    t = np.full((1, 3), stats.f.isf(p_value, 3, DF) ** 0.5)
    factor = compute_joint_z_per_t(standardize_inputs(t), np.array([DF]), np.eye(3))
    expected = stats.chi2.isf(matched_p_value, 3) / (3 * stats.f.isf(matched_p_value, 3, DF))
    assert_allclose(factor**2, expected)
