"""The default alpha, which is chosen by likelihood."""

import numpy as np
import pytest
from oracle import compute_rmse, make_rng

import mixcor_ppl as mc
from benchmarks.studies import draw_noise, draw_sparse_effects


def simulate(alpha, fraction=0.2, n=4000, R=4):
    rng = make_rng()
    Shat = rng.lognormal(0, 0.5, (n, R))
    Bhat = draw_sparse_effects(rng, n, R, fraction, 4) * Shat**alpha
    return mc.Data(Bhat + draw_noise(rng, n, R, 0.4) * Shat, Shat)


@pytest.mark.parametrize("alpha", [0, 0.5, 1])
def test_true_alpha_is_chosen_and_printed(alpha):
    fit = mc.map_fit(simulate(alpha))
    assert fit.alpha == alpha
    assert f"alpha       {alpha:g}:" in repr(fit)
    assert compute_rmse(fit, 0.4) < 0.03


def test_table_without_effects_keeps_alpha_0():
    assert mc.map_fit(simulate(1, fraction=0)).alpha == 0


def test_given_alpha_and_own_components_are_not_overridden():
    data = simulate(1, n=1000, R=2)
    assert mc.map_fit(data, alpha=0).alpha == 0
    assert mc.map_fit(data, mc.expand_cov(mc.cov_canonical(2), [1, 2, 4, 8])).alpha == 0


def test_components_of_a_fit_keep_their_alpha():
    data = simulate(1, n=1000, R=2)
    fit = mc.map_fit(data)
    refit = mc.map_fit(data, fit.Ulist)
    assert refit.alpha == fit.alpha == 1
    assert refit.loglik == pytest.approx(fit.loglik, abs=0.01)
    assert np.isclose(refit.rho, fit.rho, atol=1e-3)
