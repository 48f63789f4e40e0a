"""The optimizer against SciPy's L-BFGS-B, its reports of failure, and its approximations."""

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose
from oracle import fit_quietly, make_2x2_correlation, make_components, simulate_study
from scipy import optimize, special

import mixcor_ppl as mc
from mixcor_ppl.data.dataset import standardize_inputs
from mixcor_ppl.estimation import objective, optimizer, stages, weights
from mixcor_ppl.estimation.empirical_null import NullModel
from mixcor_ppl.estimation.multistart import select_candidates
from mixcor_ppl.estimation.problem import Iterate, Problem
from mixcor_ppl.likelihood import mixture

PSEUDOCOUNTS = np.array([9.0, 0, 0, 0, 0, 0])


def maximize_with_scipy(Z, U, has_free_scales):
    """Return the noise and the objective at the maximum over a Cholesky factor and log weights."""
    R = Z.shape[1]
    free_entries = np.tril_indices(R, 0 if has_free_scales else -1)

    def get_noise(x):
        factor = np.eye(R)
        factor[free_entries] = x[len(U) :]
        if not has_free_scales:
            factor /= np.linalg.norm(factor, axis=1, keepdims=True)
        return factor @ factor.T

    def compute_loss(x):
        log_pi, noise = special.log_softmax(x[: len(U)]), get_noise(x)
        distances = ((Z @ np.linalg.inv(U + noise)) * Z).sum(axis=2).T
        log_densities = -0.5 * (distances + np.linalg.slogdet(2 * np.pi * (U + noise))[1])
        loglik = np.logaddexp.reduce(log_densities + log_pi, axis=1).sum()
        return -(loglik + PSEUDOCOUNTS @ log_pi) / len(Z)

    initial = np.r_[np.log(PSEUDOCOUNTS + 1), np.eye(R)[free_entries]]
    options = {"ftol": 1e-15, "gtol": 1e-9}
    result = optimize.minimize(
        compute_loss, initial, method="L-BFGS-B", jac="3-point", options=options
    )
    return get_noise(result.x), -result.fun * len(Z)


def test_the_maximum_with_fixed_scales():
    Z, U = simulate_study(800, 4).Z, make_components(4)
    expected_noise, expected_objective = maximize_with_scipy(Z, U, has_free_scales=False)
    fit = mc.map_fit(Z, U, rescale=False)
    assert fit.objective == pytest.approx(expected_objective, abs=1e-3)
    assert_allclose(fit.noise, expected_noise, atol=1e-3)


@pytest.mark.parametrize("scales", [[0.8, 1.2], [0.8, 1, 1.3]])
def test_the_maximum_with_free_scales(scales):
    R = len(scales)
    Z, U = simulate_study(800, R).Z * scales, make_components(R)
    U[2] *= 2  # so that the empirical null does not absorb it
    expected_noise, expected_objective = maximize_with_scipy(Z, U, has_free_scales=True)
    data = standardize_inputs(Z)
    problem = Problem.from_components(data, U, PSEUDOCOUNTS)
    exact = stages.plan_stages([data.weighted_dataset], problem, 1e-5, 1000, is_exact=True)
    result = NullModel(problem, data, np.eye(R)).fit_narrow_null(Iterate(np.eye(R)), exact)
    assert result.objective == pytest.approx(expected_objective, abs=1e-3)
    assert_allclose(result.noise, expected_noise, atol=2e-3)


@pytest.mark.parametrize("R", [2, 4])
def test_a_failed_line_search_is_not_reported_as_convergence(R, monkeypatch):
    compute_gradient = mixture.MixtureLikelihood.compute_noise_gradient
    monkeypatch.setattr(
        mixture.MixtureLikelihood, "compute_noise_gradient", lambda *args: -compute_gradient(*args)
    )
    with pytest.warns(mc.MixcorWarning, match="no step in V improves"):
        fit = mc.map_fit(simulate_study(500, R).Z, make_components(R), init_rho=0, rescale=False)
    assert (fit.converged, fit.status) == (False, "local")


def test_a_failed_weight_solver_is_not_reported_as_convergence(monkeypatch):
    monkeypatch.setattr(weights, "_search_line", lambda *_: None)
    with pytest.warns(mc.MixcorWarning, match="mixture weights"):
        fit = mc.map_fit(simulate_study(500).Z, make_components(2), V=0.3)
    assert not fit.converged


def test_an_unfinished_empirical_null_is_reported(monkeypatch):
    Z = 1.3 * simulate_study(2000).Z
    fit = fit_quietly(Z, make_components(2), rescale=True)
    monkeypatch.setattr(stages, "_APPROXIMATE_MAX_ITER", 0)
    assert (
        "empirical null" in fit_quietly(Z, make_components(2), rescale=True).doubts["not_converged"]
    )
    with pytest.warns(mc.MixcorWarning, match="empirical null"):
        mc.confint(fit_quietly(Z, make_components(2), rescale=False), Z)
    assert fit.converged


def test_a_failed_factorization_is_retried_with_a_larger_ridge(monkeypatch):
    Z, U, factorize = simulate_study(500).Z, make_components(2), weights.dpotrf
    expected = mc.map_fit(Z, U, V=0.3)

    def fail_on_small_ridge(matrix):
        return factorize(matrix) if matrix[0, 0] > 1 + 1e-9 else (np.triu(matrix), 2)

    monkeypatch.setattr(weights, "dpotrf", fail_on_small_ridge)
    assert mc.map_fit(Z, U, V=0.3).objective == pytest.approx(expected.objective, abs=1e-6)


def test_a_factorization_that_always_fails_raises(monkeypatch):
    monkeypatch.setattr(weights, "dpotrf", lambda matrix: (np.triu(matrix), 2))
    with pytest.raises(np.linalg.LinAlgError, match="LAPACK status 2"):
        mc.map_fit(simulate_study(500).Z, make_components(2), V=0.3)


def test_a_candidate_mode_is_distinct_and_within_sampling_error_of_the_best():
    """On 100 rows, that error is 3 units of log-likelihood."""
    dataset = standardize_inputs(oracle.make_rng().normal(size=(100, 2))).weighted_dataset
    modes = [
        Iterate(make_2x2_correlation(rho), objective=value, dataset=dataset)
        for rho, value in [(-0.4, -3.1), (0.1, -2.9), (0.57, -0.1), (0.41, -0.2), (0.5, 0)]
    ]
    assert [mode.objective for mode in select_candidates(modes)] == [0, -0.2, -2.9]


def test_an_inherited_active_set_has_the_components_of_rare_long_rows(monkeypatch):
    n = 15_000
    study = simulate_study(n, 3, 0, True)
    B = study.Z.copy()
    B[[7, 5001, 13_333]] = np.array([[0, 60, 0], [0, 0, -90], [400, -400, 0]])
    data = mc.Data(B, study.Shat)
    exact = fit_quietly(data, tol=1e-5)
    monkeypatch.setattr(stages, "MIN_REPRESENTATIVE_ROWS", 3000)
    inherited = fit_quietly(data)
    assert inherited.objective > exact.objective - 3
    assert_allclose(inherited.V, exact.V, atol=0.2 / np.sqrt(n))


def test_a_corrected_subsample_ends_at_the_maximum_of_all_rows(monkeypatch):
    n = 24_000
    Z, U = simulate_study(n, 3).Z, make_components(3)
    exact = fit_quietly(Z, U, rescale=False, tol=1e-5)
    monkeypatch.setattr(stages, "MIN_REPRESENTATIVE_ROWS", 3000)
    monkeypatch.setattr(optimizer, "MAX_CORRECTION_ERROR", np.inf)
    corrected = fit_quietly(Z, U, rescale=False)
    # The subsample of 4,000 rows alone would be off by about 2 / sqrt(n).
    assert 0.003 / np.sqrt(n) < oracle.compute_rmse(corrected, exact.V) < 0.2 / np.sqrt(n)
    assert 0 < exact.objective - corrected.objective < 0.1


def test_a_pilot_subsample_keeps_the_dense_components_that_matter(monkeypatch):
    monkeypatch.setattr(objective, "_PILOT_ROWS", 500)
    study = simulate_study(1550, 12, 0, True)
    data = mc.Data(study.Z, study.Shat)
    screened = fit_quietly(data)
    monkeypatch.setattr(objective, "_PILOT_ROWS", 10**6)
    expected = fit_quietly(data)
    assert screened.objective == pytest.approx(expected.objective, abs=0.5)
    assert oracle.compute_rmse(screened, expected.V) < 0.1 / np.sqrt(1550)
