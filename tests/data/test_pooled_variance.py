"""t statistics with few degrees of freedom, which may share one estimated variance."""

import numpy as np
import pytest
from oracle import count_calls, fit_quietly

import mixcor_ppl as mc

LOADINGS = np.array([[0, 0, 0, 1, 1], [1, 0, 0, 0, 0], [1, 1, 1, 0, 0]])


def simulate_t_study(n, df, rho, effect_fraction=0.0, is_pooled=True):
    """Return the true effects, their estimates and the estimated standard errors."""
    rng = np.random.default_rng(0)
    sd = rng.lognormal(0, 0.3, (n, 1)) * np.ones(5)
    truth = LOADINGS[rng.integers(3, size=n)] * rng.normal(0, 8, (n, 1))
    truth *= rng.random((n, 1)) < effect_fraction
    S = sd * np.sqrt(rng.chisquare(df, (n, 1 if is_pooled else 5)) / df)
    noise = rng.multivariate_normal(np.zeros(5), rho + (1 - rho) * np.eye(5), n)
    return truth, truth + sd * noise, S


@pytest.mark.parametrize("V", [0.5, None])
@pytest.mark.parametrize("df", [4, 10])
def test_pooled_null_rows_give_few_calls_and_no_warning(df, V):
    truth, B, S = simulate_t_study(3000, df, rho=0.5)
    data = mc.Data(B, S, df=df)
    _, false_count = count_calls(mc.map_fit(data, V=V), data, truth)
    assert false_count <= 3


def test_two_cohorts_bias_neither_the_noise_nor_the_calls():
    rng, n = np.random.default_rng(0), 6000
    V = np.kron(np.eye(2), 0.5 + 0.5 * np.eye(3))
    B = rng.multivariate_normal(np.zeros(6), V, n)
    data = mc.Data(B, np.sqrt(rng.chisquare(6, (n, 2)) / 6).repeat(3, axis=1), df=6)
    fit = mc.map_fit(data)
    assert np.abs(fit.V - V).max() < 0.04
    assert (fit.scale == 1).all()
    assert count_calls(fit, data, 0 * B)[1] <= 2


def test_intervals_allow_for_the_conversion_only_in_rows_with_effects():
    def compute_width(effect_fraction, has_df):
        _, B, S = simulate_t_study(3000, 20, 0.5, effect_fraction)
        data = mc.Data(B, S, df=20)
        data = data if has_df else mc.Data(data.z)
        table = mc.confint(fit_quietly(data), data, details=True)[:10]
        return (table.wald_upper - table.wald_lower).mean()

    assert compute_width(0, has_df=True) == pytest.approx(compute_width(0, has_df=False), rel=0.15)
    assert compute_width(0.4, has_df=True) > 1.3 * compute_width(0.4, has_df=False)


def test_saved_fit_remembers_which_denominators_are_shared(tmp_path):
    _, B, S = simulate_t_study(500, 4, rho=0.3, effect_fraction=0.2, is_pooled=False)
    data = mc.Data(B, S, df=4)
    fit = mc.map_fit(data)
    fit.save(tmp_path / "fit.json")
    few_rows = mc.shrink(mc.load(tmp_path / "fit.json"), data.take(np.arange(3)))
    np.testing.assert_allclose(few_rows.lfsr, mc.shrink(fit, data).lfsr[:3])


def test_shared_denominators_can_only_favour_the_null():
    _, B, S = simulate_t_study(500, 4, rho=0.3, effect_fraction=0.2)
    data = mc.Data(B, S, df=4)
    fit = mc.map_fit(data, V=0.3)
    decreases = mc.shrink(fit, data.z, df=np.inf).log10_bf - mc.shrink(fit, data).log10_bf
    assert decreases.min() > -1e-3
    assert decreases.max() > 1


def test_compression_of_the_noise_around_effects_is_not_underdispersion():
    rng, n = np.random.default_rng(0), 8000
    B = rng.normal(0, 3, (n, 1)) * (rng.random((n, 1)) < 0.4)
    B = B + rng.multivariate_normal(np.zeros(3), 0.5 + 0.5 * np.eye(3), n)
    Shat = np.sqrt(rng.chisquare(20, (n, 3)) / 20)
    assert (mc.map_fit(B, Shat=Shat, df=20).scale == 1).all()
    assert (mc.map_fit(0.7 * B, Shat=Shat, df=20).scale < 0.8).all()


@pytest.mark.parametrize("effect_fraction", [0, 0.2])
@pytest.mark.parametrize(("df", "is_pooled"), [(2, False), (4, False), (4, True)])
@pytest.mark.parametrize("contrasts", [4, "mean"])
def test_contrasts_of_few_replicates_control_false_calls(contrasts, df, is_pooled, effect_fraction):
    n = 1500
    truth, B, S = simulate_t_study(n, df, 0, effect_fraction, is_pooled)
    data = mc.Data(B, S, df=df, contrasts=contrasts)
    fit = fit_quietly(data)
    true_count, false_count = count_calls(fit, data, (truth @ fit.contrasts.T).round(9))
    assert false_count <= 0.002 * n + 0.05 * true_count
    if df > 2:
        assert true_count >= 0.3 * n * effect_fraction
