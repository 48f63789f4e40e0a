"""Intervals allow for dependence within groups and between neighbouring rows."""

import numpy as np
import pytest
from oracle import (
    compute_mean_width,
    draw_equicorrelated,
    fit_quietly,
    make_2x2_correlation,
    make_components,
    make_rng,
    simulate_sparse,
    simulate_study,
)
from scipy import signal, stats

import mixcor_ppl as mc
from benchmarks.studies import draw_sparse_effects

RHO = 0.3
STRONG_COMPONENTS = np.array([np.zeros((2, 2)), 16 * np.eye(2), 16 * np.ones((2, 2))])


def compute_width(fit, Z, **options):
    return compute_mean_width(mc.confint(fit, Z, **options))


def compute_independent_width(row_count):
    """Return the asymptotic width of the 95% interval for `RHO` from independent normal rows."""
    return 3.92 * (1 - RHO**2) / np.sqrt(row_count)


def simulate_autoregressive_noise(n, R, autocorrelation):
    """Return AR(1) noise with a random sign for each row, as for arbitrary effect alleles."""
    rng = make_rng()
    innovations = draw_equicorrelated(rng, n, R, RHO)
    Z = signal.lfilter([np.sqrt(1 - autocorrelation**2)], [1, -autocorrelation], innovations, 0)
    return Z * rng.choice([-1, 1], (n, 1))


@pytest.fixture(scope="module")
def independent_fit_and_z_scores():
    Z = simulate_sparse(1500)
    return mc.map_fit(Z, make_components(2)), Z


@pytest.mark.parametrize("R", [2, 4])
@pytest.mark.parametrize("components", ["given", "default"])
def test_repeated_rows_add_no_information_if_grouped_or_adjacent(R, components):
    Z = simulate_study(1500, R).Z
    Ulist = make_components(R) if components == "given" else None

    def compute_model_widths(fit, Z, groups=None):
        table = mc.confint(fit, Z, groups=groups, details=True)[: R * (R - 1) // 2]
        return table.model_upper - table.model_lower

    original = compute_model_widths(mc.map_fit(Z, Ulist), Z)
    repeated_Z = np.repeat(Z, 10, axis=0)
    fit = mc.map_fit(repeated_Z, Ulist)
    grouped = compute_model_widths(fit, repeated_Z, np.arange(len(repeated_Z)) // 10)
    adjacent = compute_model_widths(fit, repeated_Z)
    shuffled = compute_model_widths(fit, make_rng().permutation(repeated_Z))

    assert np.mean(grouped / original) == pytest.approx(1, abs=0.25)
    assert np.mean(adjacent / original) == pytest.approx(1, abs=0.25)
    assert np.mean(shuffled / grouped) < 0.6


@pytest.mark.parametrize(
    ("n", "R", "autocorrelation"), [(10_000, 2, 0.8), (10_000, 3, 0.9), (40_000, 2, 0.99)]
)
def test_autocorrelation_widens_the_interval_without_groups(n, R, autocorrelation):
    Z = simulate_autoregressive_noise(n, R, autocorrelation)
    fit = fit_quietly(Z, [np.zeros((R, R)), 100 * np.eye(R)], rescale=True)
    intervals = mc.confint(fit, Z)
    # From Bartlett's variance of the correlation between two AR(1) series.
    design_effect = (1 + autocorrelation**2) / (1 - autocorrelation**2)
    expected_width = compute_independent_width(n / design_effect)
    assert 0.85 < compute_mean_width(intervals) / expected_width < 1.4
    assert "neighbouring rows" in intervals.attrs["allows_for"]
    shuffled_width = compute_width(fit, make_rng().permutation(Z))
    assert shuffled_width == pytest.approx(compute_independent_width(n), rel=0.15)


def test_groups_override_the_detected_autocorrelation():
    Z = simulate_autoregressive_noise(10_000, 2, 0.9)
    fit = fit_quietly(Z, STRONG_COMPONENTS, rescale=True)
    intervals = mc.confint(fit, Z, groups=np.arange(len(Z)))
    assert "group" in intervals.attrs["allows_for"]
    assert compute_mean_width(intervals) < 0.5 * compute_width(fit, Z)


@pytest.mark.parametrize("R", [2, 3])
def test_sorting_is_not_mistaken_for_dependence(R):
    rng = make_rng()
    B = draw_sparse_effects(rng, 4000, R, 0.3, 3)
    Z = B + draw_equicorrelated(rng, 4000, R, 0.5)
    fit = mc.map_fit(Z)
    expected = compute_width(fit, Z)
    sort_keys = {
        "smallest p-value": np.abs(Z).max(axis=1),
        "first p-value": np.abs(Z[:, 0]),
        "first z-score": Z[:, 0],
        "effect pattern": (B != 0) @ 2 ** np.arange(R),
    }
    for name, key in sort_keys.items():
        sorted_Z = Z[np.argsort(key, kind="stable")]
        assert compute_width(fit, sorted_Z) == pytest.approx(expected, rel=0.02), name
        assert compute_width(fit, sorted_Z[::-1]) == pytest.approx(expected, rel=0.02), name


def test_row_order_of_the_published_data_is_not_mistaken_for_dependence(published):
    Z, _, Ulist = published
    fit = mc.map_fit(Z, Ulist)
    shuffled_width = compute_width(fit, make_rng().permutation(Z))
    assert compute_width(fit, Z) == pytest.approx(shuffled_width, rel=0.02)


def test_trend_along_dependent_rows_does_not_inflate_the_design_effect():
    Z = simulate_autoregressive_noise(10_000, 2, 0.8)
    fit = fit_quietly(Z, STRONG_COMPONENTS, rescale=True)
    blocks = Z.reshape(-1, 25, 2)
    cross_products = blocks.prod(axis=2).sum(axis=1)
    sorted_Z = blocks[np.argsort(cross_products)].reshape(-1, 2)
    assert compute_width(fit, sorted_Z) < 1.5 * compute_width(fit, Z)


@pytest.mark.parametrize("group_count", [2, 3, 5])
def test_few_groups_give_at_least_the_student_t_interval(independent_fit_and_z_scores, group_count):
    fit, Z = independent_fit_and_z_scores
    quantile_ratio = stats.t.ppf(0.75, group_count - 1) / stats.norm.ppf(0.75)
    min_width = 0.9 * quantile_ratio * compute_width(fit, Z, level=0.5)
    for seed in range(5):
        groups = make_rng(seed).integers(group_count, size=len(Z))
        assert compute_width(fit, Z, level=0.5, groups=groups) > min_width


def test_one_dominant_group_reduces_the_degrees_of_freedom(independent_fit_and_z_scores):
    fit, Z = independent_fit_and_z_scores
    groups = np.maximum(np.arange(1500), 1200)
    assert compute_width(fit, Z, groups=groups) > 2 * compute_width(fit, Z)


def test_groups_with_equal_correlations_but_unequal_variances_are_dependent():
    rng = make_rng()
    group_count, distinct_count, repeat_count = 8, 40, 16
    cholesky = np.linalg.cholesky(make_2x2_correlation(RHO))
    # Orthonormal columns give every group a sample correlation of exactly RHO.
    bases = np.linalg.qr(rng.normal(size=(group_count, distinct_count, 2))).Q
    scales = rng.normal(1, 0.11, (group_count, 1, 2))
    distinct_rows = (np.sqrt(distinct_count) * bases @ cholesky.T * scales).reshape(-1, 2)
    Z = np.repeat(distinct_rows, repeat_count, axis=0)
    groups = np.repeat(np.arange(group_count), distinct_count * repeat_count)

    fit = fit_quietly(Z, STRONG_COMPONENTS, rescale=True)
    min_width = 0.6 * compute_independent_width(len(distinct_rows))
    assert compute_width(fit, Z, groups=groups) > min_width
