"""The default fit of a large table ends close to the exact maximum, and on the best mode."""

import numpy as np
import oracle
import pytest
from oracle import compute_rmse, fit_quietly, make_rng
from scipy.special import logsumexp

import mixcor_ppl as mc
from benchmarks import studies


def fit_default_and_exact(study):
    data = mc.Data(study.Z, study.Shat)
    return fit_quietly(data), fit_quietly(data, tol=1e-5)


def simulate_factored(row_count, V, missing_fraction=0.0):
    """Simulate standard errors within about 10% of a row factor times a column factor."""
    rng, R = make_rng(), len(V)
    log_factors = rng.normal(0, 0.4, (row_count, 1)) + rng.normal(0, 0.3, R)
    return mc.simulate(
        row_count,
        V=V,
        Ulist=[np.zeros((R, R)), np.ones((R, R)), np.eye(R)],
        pi=[16, 3, 1],
        effect_sd=3,
        Shat=np.exp(log_factors + rng.normal(0, 0.1, (row_count, R))),
        missing=missing_fraction,
        seed=rng,
    )


def compute_loglik(study, U, noise, pi):
    """Evaluate the mixture directly, with a unit normal at 0 in place of a missing value."""
    observed = ~np.isnan(study.Z)
    B, S = np.nan_to_num(study.Z), np.nan_to_num(study.Shat, nan=1)
    both_observed = observed[:, :, None] & observed[:, None]
    log_densities = []
    for M in U:
        C = np.where(both_observed, M + S[:, :, None] * noise * S[:, None], np.eye(len(M)))
        distances = np.einsum("na,na->n", B, np.linalg.solve(C, B[:, :, None])[:, :, 0])
        constants = np.linalg.slogdet(C)[1] + observed.sum(axis=1) * np.log(2 * np.pi)
        log_densities.append(-0.5 * (distances + constants))
    return logsumexp(log_densities, axis=0, b=pi[:, None]).sum()


@pytest.mark.parametrize("has_standard_errors", [False, True])
@pytest.mark.parametrize("has_missing_values", [False, True])
def test_the_default_ends_well_within_a_standard_error(has_standard_errors, has_missing_values):
    missing_fraction = has_missing_values * (0.1 if has_standard_errors else 0.3)
    study = oracle.simulate_study(4000, 7, 0, has_standard_errors, missing_fraction)
    default, exact = fit_default_and_exact(study)
    assert 0 < exact.objective - default.objective < 0.2
    assert compute_rmse(default, exact.V) < 0.07 / np.sqrt(4000)


@pytest.mark.parametrize("missing_fraction", [0, 0.1, 0.35])
def test_binned_standard_errors_move_the_fit_by_a_tenth_of_its_error(missing_fraction):
    study = simulate_factored(12_000, oracle.draw_correlation(6), missing_fraction)
    default, exact = fit_default_and_exact(study)
    assert 0.003 / np.sqrt(12_000) < compute_rmse(default, exact.V) < 0.1 / np.sqrt(12_000)
    assert 0 < exact.objective - default.objective < 0.3
    assert default.trace[-1] == pytest.approx(default.objective, abs=1e-6)

    U, pi = default.matrices[default.weights > 0], default.weights[default.weights > 0]
    assert default.loglik == pytest.approx(compute_loglik(study, U, default.noise, pi), abs=1e-6)


def test_standard_error_bins_are_finer_under_highly_correlated_noise():
    n, rho = 20_000, 0.97
    default, exact = fit_default_and_exact(simulate_factored(n, rho + (1 - rho) * np.eye(5)))
    assert compute_rmse(default, exact.V) < 0.1 * (1 - rho**2) / np.sqrt(n)
    assert exact.objective - default.objective < 0.3


@pytest.mark.parametrize("row_count", [2000, 8000])
@pytest.mark.parametrize("seed", range(6))
def test_ties_in_a_rounded_table_give_no_mode_at_the_boundary(row_count, seed):
    Z = studies.draw_noise(make_rng(seed), row_count, 2, 0.5).round()
    assert mc.map_fit(Z).rho == pytest.approx(0.5 / (1 + 1 / 12), abs=0.06)


def test_dense_signal_in_three_conditions_ends_on_the_best_mode():
    Z = studies.draw_noise(make_rng(), 600, 3, 0.8) + studies.draw_noise(make_rng(1), 600, 3, 0)
    U = mc.expand_cov(mc.cov_canonical(3), [0.5, 1, 2, 4])
    from_distant_start = fit_quietly(Z, U, init_rho=-0.4, rescale=False)
    from_many_starts = fit_quietly(Z, U, init_rho=[0, 0.3, 0.6, 0.9], rescale=False)
    assert from_distant_start.objective > from_many_starts.objective - 1e-3


@pytest.mark.parametrize(
    ("options", "expected_status"),
    [
        ({}, "unchecked"),
        ({"init_rho": 0.2}, "unchecked"),
        ({"init_rho": [-0.5, 0.8]}, "global"),
        ({"accelerate": False}, "global"),
        ({"accelerate": False, "max_iter": 1}, "local"),
        ({"accelerate": False, "max_iter": 1, "init_rho": [0, 0]}, "local"),
    ],
)
def test_the_status_claims_only_what_was_checked(options, expected_status):
    fit = fit_quietly(oracle.simulate_sparse(500), oracle.make_components(2), **options)
    assert fit.status == expected_status


@pytest.mark.parametrize("row_count", [6000, 60_000])
def test_the_bins_of_two_conditions_move_the_fit_by_a_tenth_of_its_error(row_count):
    Z = oracle.simulate_sparse(row_count)
    default, exact = mc.map_fit(Z), mc.map_fit(Z, tol=1e-5)
    assert abs(default.rho - exact.rho) < 0.1 * (1 - exact.rho**2) / np.sqrt(row_count)
    assert 0 < exact.objective - default.objective < 0.02
