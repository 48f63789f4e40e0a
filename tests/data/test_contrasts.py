"""Contrasts and a singular V."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_equal
from oracle import (
    add_labels,
    count_calls,
    fit_quietly,
    make_components,
    simulate_study,
    stack_effects,
)
from scipy import linalg, special, stats
from shrinkage_support import get_stored_fields

import mixcor_ppl as mc

# The contrasts of a 2 x 2 experiment: each treatment without and with the other.
FACTORIAL = np.array([[-1, 1, 0, 0], [-1, 0, 1, 0], [0, -1, 0, 1], [0, 0, -1, 1.0]])
FACTORIAL_V = FACTORIAL @ FACTORIAL.T / 2
PI = np.array([5, 1, 1, 1, 1, 1]) / 10
FRAME = add_labels(simulate_study(50, R=3).Z)


def compute_row_posterior(b, standard_errors, V, L, U, pi):
    """Return the mean and covariance of L b, given the combinations of it that are observed."""
    observed_mask = ~np.isnan(b)
    W = np.eye(len(L)) if observed_mask.all() else linalg.null_space(L[:, ~observed_mask].T)
    axes, singular_values, _ = np.linalg.svd(W.T @ L[:, observed_mask], full_matrices=False)
    W = (W @ axes[:, singular_values > 1e-9]).T
    M = W @ L[:, observed_mask]
    noise = (V * np.outer(standard_errors, standard_errors))[np.ix_(observed_mask, observed_mask)]
    y, marginal = M @ b[observed_mask], W @ U @ W.T + M @ noise @ M.T
    precision = np.linalg.inv(marginal)
    log_densities = -0.5 * (precision @ y @ y + np.linalg.slogdet(marginal).logabsdet)
    responsibilities = special.softmax(np.log(pi) + log_densities)
    regression = U @ W.T @ precision
    means = regression @ y
    second_moments = U - regression @ W @ U + means[:, :, None] * means[:, None]
    mean = responsibilities @ means
    return mean, np.tensordot(responsibilities, second_moments, 1) - np.outer(mean, mean)


def compute_posterior(B, S, V, L, U, pi):
    rows = [compute_row_posterior(b, s, V, L, U, pi) for b, s in zip(B, S, strict=True)]
    return map(np.array, zip(*rows, strict=True))


def fit_with_weights(pi, *args, **options):
    """Return a fit whose weights a strong prior holds at `pi`, so that all components count."""
    fit = fit_quietly(*args, prior=1e6 * pi, max_iter=2, **options)
    assert_allclose(fit.pi, pi, atol=0.01)
    return fit


def simulate_factorial(n, df=None):
    """Return the true FACTORIAL contrasts, their estimates and their pooled standard errors."""
    rng = np.random.default_rng(0)
    loadings = np.array([[0, 0, 0, 0], [0, 1, 0, 1], [0, 0, 1, 1], [0, 0, 0, 1]])
    sd = np.exp(rng.normal(-2, 0.4, (n, 1)))
    means = loadings[rng.choice(4, n, p=[0.6, 0.15, 0.15, 0.1])] * rng.normal(0, 10, (n, 1)) * sd
    observed = means + sd * rng.standard_normal((n, 4))
    estimated_sd = sd if df is None else sd * np.sqrt(rng.chisquare(df, (n, 1)) / df)
    return means @ FACTORIAL.T, observed @ FACTORIAL.T, estimated_sd * np.full(4, 2**0.5)


@pytest.mark.parametrize("missing", [0, 0.25])
@pytest.mark.parametrize("has_standard_errors", [False, True])
@pytest.mark.parametrize(
    ("contrasts", "L"),
    [
        (1, np.array([[1, -1, 0, 0], [0, -1, 1, 0], [0, -1, 0, 1]])),
        ("mean", np.eye(4) - 0.25),
        (FACTORIAL, FACTORIAL),
        ([[1, 1, -2, 0], [0, 0, 0, 3]], np.array([[1, 1, -2, 0], [0, 0, 0, 3]])),
    ],
)
def test_posterior_uses_per_row_noise(contrasts, L, has_standard_errors, missing):
    study = simulate_study(60, R=4, errors=has_standard_errors, missing=missing)
    B = study.Z + (50 if np.isscalar(contrasts) else 0)  # an offset that cancels in differences
    data = mc.Data(B, study.Shat, contrasts=contrasts)
    U = L @ make_components(4) @ L.T
    fit = fit_with_weights(PI, data, U, V=study.V)
    effects = mc.shrink(fit, data, covariance=True)
    mean, covariance = compute_posterior(B, study.Shat, study.V, L, U, fit.pi)
    atol = 1e-5 if missing else 1e-9
    assert_allclose(effects.mean, mean, atol=atol)
    assert_allclose(effects.covariance, covariance, atol=atol)
    assert_allclose(effects.sd**2, np.einsum("naa->na", covariance), atol=atol)
    assert_allclose(fit.V, study.V)
    assert_allclose(fit.contrasts, L)


def test_missing_baseline_with_large_effects():
    B, S = np.array([[np.nan, 3000, -2000, 1000.5]] * 4), np.ones((4, 4))
    L, U = np.eye(4)[1:] - np.eye(4)[0], np.array([0, 1, 1e7])[:, None, None] * np.eye(3)
    fit = fit_with_weights(np.full(3, 1 / 3), mc.Data(simulate_study(R=4).Z, 1, contrasts=0), U)
    difference = [1, -1, 0]
    effects = mc.shrink(fit, B, Shat=S, combinations=difference)
    mean, covariance = compute_posterior(B, S, np.eye(4), L, U, fit.pi)
    assert_allclose(effects.mean[:, 0], mean @ difference, atol=0.01)
    assert_allclose(effects.sd[:, 0] ** 2, covariance @ difference @ difference, rtol=0.01)


@pytest.mark.parametrize("contrasts", [0, "mean"])
def test_null_rows_with_unequal_standard_errors_give_no_calls(contrasts):
    rng = np.random.default_rng(1)
    S = np.exp(rng.normal(0, 0.7, (2000, 5)))
    B = rng.normal(10, 3, (2000, 1)) + S * rng.standard_normal(S.shape)
    data = mc.Data(np.where(rng.random(S.shape) < 0.05, np.nan, B), S, contrasts=contrasts)
    assert len(mc.shrink(mc.map_fit(data), data).significant()) == 0


def test_differences_from_a_baseline_are_detected():
    rng = np.random.default_rng(2)
    S = np.exp(rng.normal(0, 0.4, (4000, 5)))
    B = np.array([0, 1, 1, 0, 0]) * (rng.random((4000, 1)) < 0.2) * rng.normal(0, 6, (4000, 1))
    data = mc.Data(B + S * rng.standard_normal(S.shape), S, contrasts=0)
    true_count, false_count = count_calls(mc.map_fit(data), data, B[:, 1:])
    assert true_count > 800
    assert false_count < 0.03 * true_count


def test_differences_from_the_mean_do_not_depend_on_column_order():
    study = simulate_study(300, R=4, errors=True, missing=0.05)
    B, S = add_labels(study.Z), add_labels(study.Shat)

    def compute_effects(table):
        data = mc.Data(table, S, contrasts="mean")
        return mc.shrink(fit_quietly(data), data)

    expected = compute_effects(B).lfsr
    for order in ([1, 2, 3, 0], [2, 0, 3, 1], [3, 1, 0, 2]):
        effects = compute_effects(B.iloc[:, order])
        assert list(effects.mean) == [f"{name}-mean" for name in B.columns[order]]
        assert_allclose(effects.lfsr[expected.columns], expected, atol=2e-3)
        assert_allclose(effects.mean.sum(axis=1), 0, atol=1e-6)


class TestBaselineFit:
    STUDY = simulate_study(300, R=3, errors=True)
    B, S = add_labels(STUDY.Z), add_labels(STUDY.Shat)
    DATA = mc.Data(B, S, df=80, contrasts="blood")

    @pytest.fixture(scope="class")
    @classmethod
    def fit(cls):
        return fit_quietly(cls.DATA)

    def test_z_is_at_most_that_of_the_marginal_t(self):
        t = (self.B.skin - self.B.blood) / np.hypot(self.S.skin, self.S.blood)
        marginal_z = np.sign(t) * stats.norm.isf(stats.t.sf(abs(t), 80))
        assert (self.DATA.z["skin-blood"] / marginal_z).between(0.95, 1 + 1e-9).all()

    def test_v_describes_the_original_conditions(self, fit):
        assert self.DATA.conditions == fit.conditions == ("liver-blood", "skin-blood")
        assert fit.V.equals(pd.DataFrame(np.eye(3), self.B.columns, self.B.columns))
        assert "is the identity" in " ".join(repr(fit).split())
        assert "is as given" in " ".join(repr(fit_quietly(self.DATA, V=0.3)).split())

    def test_saved_fit_applies_its_contrasts(self, fit, tmp_path):
        fit.save(tmp_path / "fit.json")
        loaded = mc.load(tmp_path / "fit.json")
        assert_equal(get_stored_fields(loaded), get_stored_fields(fit))
        actual = mc.shrink(loaded, self.B.iloc[:, ::-1], Shat=self.S)
        assert_allclose(stack_effects(actual), stack_effects(mc.shrink(fit, self.DATA)), atol=1e-12)

    def test_other_contrasts_are_rejected(self, fit):
        with pytest.raises(ValueError, match="other contrasts"):
            mc.shrink(fit, mc.Data(self.B, self.S, contrasts="liver"))
        with pytest.raises(ValueError, match="other contrasts"):
            mc.shrink(fit_quietly(self.B, Shat=self.S), self.DATA)


@pytest.mark.parametrize("contrasts", [0, "mean"])
def test_two_conditions_give_one_difference(contrasts):
    rng = np.random.default_rng(0)
    B = rng.normal(0, 6, (2000, 2)) * [0, 1] * (rng.random((2000, 1)) < 0.2)
    data = mc.Data(B + rng.standard_normal(B.shape), contrasts=contrasts)
    fit = mc.map_fit(data)
    true_count, false_count = count_calls(fit, data, B @ fit.contrasts.T)
    assert true_count > 150 * data.shape[1]
    assert false_count < 0.03 * true_count


@pytest.mark.parametrize(
    ("contrasts", "label"),
    [
        ({"gap": {"skin": 1, "liver": -1}}, "gap"),
        (pd.DataFrame([[1, -1]], ["gap"], ["skin", "liver"]), "gap"),
        (pd.Series({"skin": 1, "liver": -1}), "skin-liver"),
        ([-1, 0, 1], "skin-liver"),
        ("gap = skin - liver", "gap"),
        (["-liver + 0.5*skin + .5 * (skin)"], "skin-liver"),
    ],
)
def test_contrast_notations_are_equivalent(contrasts, label):
    data = mc.Data(FRAME, contrasts=contrasts)
    assert data.conditions == (label,)
    assert_allclose(data.z[label], (FRAME.skin - FRAME.liver) / 2**0.5)


@pytest.mark.parametrize(
    ("contrasts", "message"),
    [
        ("brain", "a baseline .*'liver'.*got 'brain'"),
        (3, "index from 0 to 2"),
        (True, "got True"),
        (np.ones((2, 4)), "column for each of the 3 conditions"),
        ([[1, -1, 0], [0, 0, 0]], "Row 1 of `contrasts` is all zeros"),
        ([1, np.nan, 0], "missing or infinite"),
        ({"brain": 1, "skin": -1}, "'brain', which is no condition"),
        ("skin - brain", "'- brain' does not begin with a condition"),
        (["skin - liver", "-liver + skin"], "twice"),
    ],
)
def test_invalid_contrasts_are_rejected(contrasts, message):
    with pytest.raises(ValueError, match=message):
        mc.Data(FRAME, contrasts=contrasts)


def test_contrasts_exclude_rescaling_intervals_and_ld_scores():
    Z = simulate_study(200, R=3).Z
    data = mc.Data(Z, contrasts=0)
    with pytest.raises(ValueError, match="rescale"):
        mc.map_fit(data, rescale=True)
    with pytest.raises(ValueError, match="fixed"):
        mc.confint(fit_quietly(data), data)
    with pytest.raises(ValueError, match="LD scores cannot"):
        mc.Data(Z, contrasts=0, ld_scores=np.arange(200))


def test_singular_v_equals_dropping_a_redundant_column():
    _, B, S = simulate_factorial(300)
    B[::7, 2] = B[::5, 0] = np.nan
    U = FACTORIAL @ make_components(4) @ FACTORIAL.T / 10
    fit = fit_with_weights(PI, B, U, Shat=S, V=FACTORIAL_V)
    effects = mc.shrink(fit, B, Shat=S, covariance=True)
    B[~np.isnan(B).any(axis=1), 0] = np.nan  # the other three columns determine it
    mean, covariance = compute_posterior(B, S, FACTORIAL_V, np.eye(4), U, fit.pi)
    assert_allclose(effects.mean, mean, atol=1e-9)
    assert_allclose(effects.covariance, covariance, atol=1e-9)


@pytest.mark.parametrize("df", [None, 10])
def test_singular_v_detects_effects_in_every_column(df):
    truth, B, S = simulate_factorial(4000, df)
    data = mc.Data(B.round(5), S.round(5), df=df)
    fit = fit_quietly(data, V=FACTORIAL_V)
    assert "3 dimensions" in repr(fit)
    effects = mc.shrink(fit, data)
    called_mask, correct_mask = effects.lfsr < 0.05, effects.mean * truth > 0
    assert ((called_mask & correct_mask).sum(axis=0) > 0.5 * np.count_nonzero(truth, axis=0)).all()
    assert (called_mask & ~correct_mask).sum() < 0.03 * called_mask.sum()
    assert_allclose(effects.mean @ [1, -1, 1, -1], 0, atol=1e-4)
    interaction = [0, -1, 1, 0]
    true_count, false_count = count_calls(
        fit, data, (truth @ interaction)[:, None], combinations=interaction
    )
    assert true_count > 150
    assert false_count < 0.05 * true_count


def test_singular_v_rejects_a_row_that_violates_its_relation():
    _, B, S = simulate_factorial(300)
    fit = fit_quietly(B, Shat=S, V=FACTORIAL_V)
    B[17, 1] += S[17, 1]
    message = r"singular.*but row 17 does not \(1 such"
    with pytest.raises(ValueError, match=message):
        mc.map_fit(B, Shat=S, V=FACTORIAL_V)
    with pytest.raises(ValueError, match=message):
        mc.shrink(fit, B, Shat=S)
