"""The patterns that `map_fit` learns, and the warning for a `Ulist` that lacks them."""

import numpy as np
import pytest
from oracle import compute_loglik, compute_rmse, count_calls, make_mashr_components, make_rng

import mixcor_ppl as mc
from benchmarks import studies

BLOCK_SUPPORTS = [[0, 1, 2], [3, 4, 5], [6, 7, 8]]


def get_learned_patterns(fit):
    """Return each learned pattern with a largest variance of 1."""
    by_pattern = {name.rpartition(".")[0]: U for name, U in fit.Ulist.items()}
    return [U / U.diagonal().max() for name, U in by_pattern.items() if name.startswith("learned")]


def get_supports(fit):
    """Return each learned pattern's support. Under rank one, any non-zero loading makes calls."""
    supports = []
    for pattern in get_learned_patterns(fit):
        min_variance = 0 if np.linalg.matrix_rank(pattern, 1e-6) == 1 else 0.05
        supports.append(np.flatnonzero(pattern.diagonal() > min_variance).tolist())
    return sorted(supports)


@pytest.fixture(scope="module")
def blocks():
    return studies.simulate_blocks(make_rng(), R=9, size=3)


def test_blocks_are_learned_with_exact_zeros(blocks):
    fit = mc.map_fit(blocks.Z)
    assert get_supports(fit) == BLOCK_SUPPORTS
    assert max(np.linalg.matrix_rank(P, 1e-6) for P in get_learned_patterns(fit)) < 3
    right, wrong = count_calls(fit, blocks.Z, blocks.B)
    assert right > 0.4 * np.count_nonzero(blocks.B)  # half of the effects exceed 2
    assert wrong < 0.03 * right
    assert compute_rmse(fit, blocks.rho) < 0.015


def test_outliers_do_not_change_the_supports(blocks):
    Z = blocks.Z.copy()
    Z[:6] = 300 * make_rng().normal(size=(6, 9))
    assert get_supports(mc.map_fit(Z)) == BLOCK_SUPPORTS


def test_blocks_are_learned_with_missing_values_and_per_row_standard_errors():
    study = studies.add_standard_errors(make_rng(), lambda rng: studies.simulate_blocks(rng, 6, 3))
    Bhat, B, Shat = study.Z[:4000], study.B[:4000], study.Shat[:4000]
    fit = mc.map_fit(Bhat, Shat=Shat)
    assert get_supports(fit) == BLOCK_SUPPORTS[:2]
    right, wrong = count_calls(fit, Bhat, B, Shat=Shat)
    assert wrong < 0.05 * right


def test_blocks_with_few_rows_are_not_merged():
    calls = []
    for seed in range(3):
        study = studies.simulate_blocks(make_rng(seed), R=24, size=2)
        calls.append(count_calls(mc.map_fit(study.Z[:5000]), study.Z, study.B))
    right, wrong = np.sum(calls, axis=0)
    assert right > 4000
    assert wrong < 0.05 * right


@pytest.mark.parametrize("run", [0, 6])
def test_a_block_that_k_means_splits_has_no_spurious_loadings(run):
    study = studies.simulate_blocks(np.random.default_rng([3, run, *b"blocks-30"]), R=30)
    is_called = mc.shrink(mc.map_fit(study.Z), study.Z).lfsr < 0.05
    assert (is_called & (study.B == 0)).sum() < 0.01 * is_called.sum()


@pytest.mark.parametrize(
    "simulate",
    [
        lambda rng: studies.simulate_most_conditions(rng, R=6),
        lambda rng: studies.simulate_blocks(rng, R=12, size=6, present=0.8),
    ],
    ids=["all conditions", "one block"],
)
def test_effects_in_most_conditions_are_not_called_in_the_others(simulate):
    study = simulate(make_rng())
    fit = mc.map_fit(study.Z)
    right, wrong = count_calls(fit, study.Z, study.B)
    assert right > 0.35 * np.count_nonzero(study.B)
    assert wrong < 0.02 * (right + wrong)
    assert compute_rmse(fit, study.rho) < 0.02


def test_unequal_effects_in_two_conditions_are_learned_from_a_small_table():
    """The canonical patterns alone would bias rho by 0.06."""
    Ulist = [np.zeros((2, 2)), np.diag([1, 0]), np.diag([0, 1]), [[1, 0.5], [0.5, 0.25]]]
    estimates = []
    for seed in range(30):
        study = mc.simulate(3000, -0.3, Ulist=Ulist, pi=[14, 1, 1, 4], effect_sd=2.5, seed=seed)
        estimates.append(mc.map_fit(study.Z).rho)
    assert np.mean(estimates) == pytest.approx(-0.3, abs=0.012)


def test_misfit_is_reported_for_a_Ulist_without_the_blocks(blocks):
    with pytest.warns(mc.MixcorWarning, match="misses the shapes"):
        fit = mc.map_fit(blocks.Z, mc.expand_cov(mc.cov_canonical(9), [1, 2, 4]))
    assert "misfit" in fit.doubts


def test_misfit_is_not_reported_for_the_true_patterns(blocks):
    patterns = [np.outer(block, block) for block in np.kron(np.eye(3), np.ones(3))]
    assert not mc.map_fit(blocks.Z, mc.expand_cov(patterns, [2, 4])).doubts


@pytest.mark.parametrize(("rho", "missing_fraction"), [(0.5, 0), (0.95, 0.3)])
def test_misfit_is_not_reported_for_canonical_effects(rho, missing_fraction):
    rng = make_rng()
    Z = studies.draw_sparse_effects(rng, 4000, 4, 0.2, 3) + studies.draw_noise(rng, 4000, 4, rho)
    Z[rng.random(len(Z)) < missing_fraction, :2] = np.nan
    assert not mc.map_fit(Z, make_mashr_components(Z)).doubts


def test_effects_of_full_rank_predict_new_rows_nearly_as_well_as_the_truth():
    """The effects have heavy tails, and 20 principal variances from 16 down to 0.04."""
    rng, R, scales = make_rng(), 20, np.array([0, 0.3, 1, 5])
    loadings = np.linalg.qr(rng.normal(size=(R, R)))[0] * 4 / np.arange(1, R + 1)
    B = rng.normal(size=(8000, R)) @ loadings.T * np.sqrt(rng.choice(scales, (8000, 1)))
    fitted, held_out = np.split(B + rng.normal(size=B.shape), 2)
    fit = mc.map_fit(fitted, V=0, rescale=False)
    used = fit.pi > 0
    actual = compute_loglik(held_out, np.asarray(fit.Ulist)[used], np.eye(R), fit.pi[used])
    true_U = scales[:, None, None] * (loadings @ loadings.T)
    expected = compute_loglik(held_out, true_U, np.eye(R), np.full(4, 0.25))
    assert actual > expected - 0.08 * len(held_out)
