"""Blocks of neighbouring rows, and the sampling covariance of the noise estimate."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import make_2x2_correlation, make_components, make_rng

import mixcor_ppl as mc
from benchmarks import studies
from mixcor_ppl.data.dataset import standardize_inputs
from mixcor_ppl.data.dependence import detect_dependence
from mixcor_ppl.intervals import information
from mixcor_ppl.intervals.information import (
    compute_correlation_gradient,
    estimate_sampling_covariance,
)
from mixcor_ppl.intervals.scores import ScoreModel
from mixcor_ppl.likelihood.components import ComponentSet


def detect_in_repeated_rows(distinct_count, repeat_count):
    Z = make_rng().normal(size=(distinct_count, 2)).repeat(repeat_count, axis=0)
    return detect_dependence(standardize_inputs(Z))


def estimate_under_null(Z, V, groups=None):
    data = standardize_inputs(Z, groups=groups)
    null = ComponentSet(0 * V[None])
    return estimate_sampling_covariance(
        data, ScoreModel(V, null, np.ones(1)), detect_dependence(data)
    )


def test_blocks_are_far_longer_than_the_runs_of_equal_rows():
    assert np.bincount(detect_in_repeated_rows(1000, 40).group_indices).min() > 15 * 40


def test_long_runs_still_leave_several_blocks():
    assert detect_in_repeated_rows(30, 200).group_indices.max() + 1 >= 8


def test_the_degrees_of_freedom_of_successive_differences_match_a_simulation():
    dependence = detect_in_repeated_rows(1000, 40)
    block_sums = make_rng().normal(size=(20_000, dependence.group_indices.max() + 1))
    variances = (np.diff(block_sums) ** 2).mean(axis=1) / 2
    assert dependence.df == pytest.approx(2 / variances.var(), rel=0.1)


def test_the_design_effect_is_at_least_one_if_groups_agree_by_chance():
    Z = studies.draw_noise(make_rng(), 500, 2, 0.3)
    covariance = estimate_under_null(np.tile(Z, (3, 1)), np.cov(Z.T), np.arange(1500) // 500)
    assert covariance.design_effect == 1


def test_groups_that_differ_in_one_variance_increase_its_standard_error():
    rng = make_rng()
    group_sds = rng.uniform(0.7, 1.25, 40)
    Z = rng.normal(size=(8000, 2)) * np.column_stack([group_sds.repeat(200), np.ones(8000)])
    covariance = estimate_under_null(Z, np.cov(Z.T), np.arange(8000) // 200)
    expected = (Z[:, 0] ** 2).reshape(40, -1).mean(axis=1).std() / np.sqrt(40)
    assert covariance.compute_standard_errors(np.array([[0, 1.0, 0]])) > 0.6 * expected


def test_few_rows_per_parameter_still_give_the_standard_error_of_a_sample_correlation():
    R, n = 15, 130
    covariance = estimate_under_null(make_rng().normal(size=(n, R)), np.eye(R))
    standard_errors = covariance.compute_standard_errors(compute_correlation_gradient(np.eye(R)))
    assert_allclose(standard_errors.mean(), n**-0.5, rtol=0.35)


def test_duplicate_components_do_not_change_the_covariance():
    data = standardize_inputs(studies.simulate_sparse_study(make_rng(), 1000, 2, 0.2).Z)
    U, V = make_components(2)[[0, 5]], make_2x2_correlation(0.5)
    expected = estimate_sampling_covariance(
        data, ScoreModel(V, ComponentSet(U), np.array([0.8, 0.2])), None
    )
    duplicates, pi = ComponentSet(U[[0, 1, 1, 0]]), np.array([0.4, 0.1, 0.1, 0.4])
    actual = estimate_sampling_covariance(data, ScoreModel(V, duplicates, pi), None)
    assert_allclose(actual.independent, expected.independent, rtol=0.01)


def test_a_subsample_gives_the_covariance_of_all_rows(monkeypatch):
    """With 465 parameters and 1,860 rows, uncorrected sampling error would add a fifth."""
    n, R = 18_600, 30
    data = standardize_inputs(make_rng().standard_normal((n, R)))
    null = ComponentSet(np.zeros((1, R, R)))

    def estimate_variance():
        covariance = estimate_sampling_covariance(
            data, ScoreModel(np.eye(R), null, np.ones(1)), None
        )
        return covariance.independent[:, 0, 0].mean()

    from_subsample = estimate_variance()
    monkeypatch.setattr(information, "MIN_ROWS_PER_PARAMETER", n)
    from_all_rows = estimate_variance()
    assert from_all_rows == pytest.approx(1 / n, rel=0.05)
    assert from_subsample != from_all_rows
    assert from_subsample == pytest.approx(from_all_rows, rel=0.05)


@pytest.mark.parametrize(("max_copies", "is_thinned"), [(40, True), (2, False)])
def test_rows_in_ld_are_thinned_unless_the_table_was_pruned(max_copies, is_thinned, monkeypatch):
    """Each of n distinct rows is repeated, so the variance of rho is known."""
    rng, n = make_rng(), 6000
    scores = rng.integers(10, 41, n)
    copies = np.minimum(scores, max_copies)
    Z = rng.normal(size=(n, 2)).repeat(copies, axis=0)
    data = standardize_inputs(mc.Data(Z, ld_scores=scores.repeat(copies)))
    model = ScoreModel(np.eye(2), ComponentSet(np.zeros((1, 2, 2))), np.ones(1))

    def estimate_error():
        covariance = estimate_sampling_covariance(data, model, detect_dependence(data))
        return covariance.compute_standard_errors(np.array([[1.0, 0, 0]]))[0]

    from_all_rows = estimate_error()
    monkeypatch.setattr("mixcor_ppl.intervals.scores.MIN_ROWS_FOR_THINNING", 0)
    actual = estimate_error()
    assert (actual != from_all_rows) == is_thinned
    assert actual == pytest.approx(from_all_rows, rel=0.1)
    assert actual == pytest.approx(np.linalg.norm(copies) / copies.sum(), rel=0.2)
