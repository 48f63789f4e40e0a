"""Each stage of pattern learning, on a table where it changes the result."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import fit_quietly, make_rng

from benchmarks import studies
from mixcor_ppl.covariances import selection
from mixcor_ppl.covariances.clusters import cluster_by_direction, estimate_cluster_patterns
from mixcor_ppl.covariances.kurtosis import find_kurtosis_patterns
from mixcor_ppl.covariances.learning_sample import LearningSample
from mixcor_ppl.covariances.selection import select_candidates
from mixcor_ppl.covariances.support import find_support, project_onto_support
from mixcor_ppl.data.dataset import standardize_inputs

FIRST_BLOCK, SECOND_BLOCK = np.kron(np.eye(2), np.ones(3))
FIRST_PATTERN = np.outer(FIRST_BLOCK, FIRST_BLOCK)


def build_sample(*tables, rho=0.0):
    Z = np.concatenate(tables)
    noise = rho + (1 - rho) * np.eye(Z.shape[1])
    return LearningSample(standardize_inputs(Z).subsample(len(Z)), noise)


def select_strong_rows(*tables):
    return build_sample(*tables).select_strong_rows(30)


def estimate_patterns(*tables):
    strong_rows = select_strong_rows(*tables)
    return estimate_cluster_patterns(strong_rows, cluster_by_direction(strong_rows))


def simulate_rank_one(loadings, row_count, sd=5, seed=0):
    """Return rows with one effect times `loadings`, plus independent noise."""
    rng = make_rng(seed)
    effects = rng.normal(0, sd, (row_count, 1)) * loadings
    return effects + rng.normal(size=effects.shape)


def test_noise_and_single_condition_effects_give_no_strong_rows():
    assert select_strong_rows(make_rng().normal(size=(20_000, 4))) is None
    assert select_strong_rows(make_rng().normal(0, 1.1, (20_000, 10))) is None
    assert select_strong_rows(simulate_rank_one(np.eye(4)[0], 1000)) is None


def test_outlier_does_not_determine_the_effect_signs():
    Z = simulate_rank_one(np.array([1, 1, -1]), 2000, sd=1)
    Z[0] = 500, -500, 500
    signs = build_sample(Z).effect_signs
    assert (signs * signs[0]).tolist() == [1, 1, -1]


def test_outlier_does_not_determine_a_cluster_pattern():
    (P,) = estimate_patterns(simulate_rank_one(FIRST_BLOCK, 300), [[300, 200, 100, 0, 0, 0]])
    assert_allclose(P / P.max(), FIRST_PATTERN, atol=0.1)


@pytest.mark.parametrize(("row_count", "expected"), [(8, 1), (40, 2)])
def test_small_cluster_gives_no_pattern(row_count, expected):
    second = simulate_rank_one(SECOND_BLOCK, row_count, sd=20, seed=1)
    assert len(estimate_patterns(simulate_rank_one(FIRST_BLOCK, 200), second)) == expected


@pytest.mark.parametrize("seed", range(3))
def test_noise_does_not_split_a_cluster(seed):
    (P,) = estimate_patterns(simulate_rank_one(FIRST_BLOCK, 1500, sd=2.5, seed=seed))
    assert_allclose(P / P.max(), FIRST_PATTERN, atol=0.1)


def test_missing_values_do_not_split_a_cluster():
    Z = simulate_rank_one(FIRST_BLOCK, 600)
    Z[make_rng(1).random(Z.shape) < 0.15] = np.nan
    (P,) = estimate_patterns(Z)
    assert_allclose(P / P.max(), FIRST_PATTERN, atol=0.08)


def test_independent_effects_do_not_bias_a_cluster_pattern():
    independent = make_rng(1).normal(0, 4, (400, 6))
    patterns = estimate_patterns(simulate_rank_one(FIRST_BLOCK, 400), independent)
    P = max(patterns, key=lambda P: P[0, 1] / np.trace(P))
    assert_allclose(P / P.max(), FIRST_PATTERN, atol=0.1)


def test_small_loading_is_not_significant_with_many_rows():
    loadings = np.array([3, 3, 0.1])
    support = find_support(np.outer(loadings, loadings), 10_000, np.ones(3))
    assert support.tolist() == [True, True, False]


def test_projection_onto_the_support_is_generalized_least_squares():
    loadings, support = make_rng().standard_normal(5), np.array([True, False, True, True, False])
    noise = 0.9 ** np.abs(np.subtract.outer(range(5), range(5)))
    whitening, basis = np.linalg.inv(np.linalg.cholesky(noise)), np.eye(5)[:, support]
    expected = basis @ np.linalg.lstsq(whitening @ basis, whitening @ loadings)[0]
    actual = project_onto_support(np.outer(loadings, loadings), support, noise)
    assert_allclose(actual, np.outer(expected, expected), atol=1e-12)
    assert not actual[~support].any()


def test_candidate_must_improve_the_loglik_by_its_parameter_count(monkeypatch):
    strong_rows = select_strong_rows(
        simulate_rank_one(FIRST_BLOCK, 100), simulate_rank_one(SECOND_BLOCK, 100, seed=1)
    )

    def select(parameter_count):
        candidate, baseline = np.outer(SECOND_BLOCK, SECOND_BLOCK), [np.eye(6), FIRST_PATTERN]
        monkeypatch.setattr(selection, "_count_parameters", lambda _: parameter_count)
        return select_candidates(strong_rows, baseline, [candidate])

    improvement = select(0).improvement
    assert select(improvement - 1).indices == [0]
    assert select(improvement + 1).indices == []


@pytest.mark.parametrize("seed", range(20))
def test_estimate_of_a_baseline_pattern_is_not_selected(seed):
    strong_rows = select_strong_rows(simulate_rank_one(FIRST_BLOCK, 60, seed=seed))
    loadings = np.linalg.svd(strong_rows.effects)[2][0]
    candidate = np.outer(loadings, loadings)
    assert select_candidates(strong_rows, [FIRST_PATTERN], [candidate]).indices == []


def test_kurtosis_finds_each_weak_block_once():
    sample = build_sample(
        simulate_rank_one(FIRST_BLOCK, 3000, sd=1),
        simulate_rank_one(SECOND_BLOCK, 3000, sd=1, seed=1),
        make_rng(2).normal(size=(24_000, 6)),
    )
    supports = [np.flatnonzero(P.diagonal()).tolist() for P in find_kurtosis_patterns(sample, [])]
    assert sorted(supports) == [[0, 1, 2], [3, 4, 5]]


@pytest.mark.parametrize("R", [3, 20])
@pytest.mark.parametrize("log_scale_sd", [0, 0.3])
def test_kurtosis_finds_nothing_in_noise_whose_scale_varies_by_row(R, log_scale_sd):
    for seed in range(10):
        scales = make_rng(seed).lognormal(0, log_scale_sd, (2000, 1))
        Z = studies.draw_noise(make_rng(seed), 2000, R, 0.9) * scales
        assert not find_kurtosis_patterns(build_sample(Z, rho=0.9), [])


@pytest.mark.parametrize("decimals", [12, 1, 0])
@pytest.mark.parametrize("is_subsampled", [False, True])
@pytest.mark.parametrize("R", [2, 6])
def test_fit_is_invariant_to_the_order_of_the_rows(R, is_subsampled, decimals, monkeypatch):
    if is_subsampled:
        monkeypatch.setattr("mixcor_ppl.estimation.map_fit.MAX_SAMPLE_ROWS", 2100)
        monkeypatch.setattr("mixcor_ppl.data.robust_covariance._MAX_INITIAL_ROWS", 700)
        monkeypatch.setattr("mixcor_ppl.covariances.kurtosis._MAX_ROWS", 1100)
        monkeypatch.setattr("mixcor_ppl.covariances.learning_sample._MAX_STRONG_ROWS", 120)
    Z = studies.simulate_blocks(make_rng(1), R, size=R // 2).Z[:4000].round(decimals)
    expected, actual = fit_quietly(Z), fit_quietly(Z[np.argsort(Z[:, 0])])
    assert list(actual.Ulist) == list(expected.Ulist)
    assert_allclose(actual.matrices, expected.matrices, atol=1e-6)
    assert_allclose(actual.noise, expected.noise, atol=1e-4)
    assert actual.doubts == expected.doubts
