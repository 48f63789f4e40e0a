"""`shrink` with a fit, and `Effects`."""

import numpy as np
import oracle
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracle import TABLES, add_labels, make_components, simulate_study, stack_effects
from scipy import special
from shrinkage_support import PI, build_fit, replace_parameters

import mixcor_ppl as mc

STUDY = simulate_study(200)


@pytest.fixture(scope="module")
def fit():
    return build_fit(STUDY.Z)


@pytest.mark.parametrize("alpha", [0, 0.5, 1])
@pytest.mark.parametrize(("has_errors", "missing"), [(False, 0), (False, 0.3), (True, 0.3)])
@pytest.mark.parametrize("R", [2, 5, 9])
def test_posterior_equals_direct_conditioning(R, has_errors, missing, alpha):
    study = simulate_study(30, R, errors=has_errors, missing=missing)
    B, S, U = study.Z, study.Shat, make_components(R)
    effects = mc.shrink(build_fit(B, Shat=S, alpha=alpha), B, Shat=S)

    expected = oracle.compute_posterior(B / S**alpha, U, study.V, PI, S ** (1 - alpha))
    expected[:2] *= S**alpha
    assert_allclose(stack_effects(effects), expected, atol=1e-9)
    log_densities = oracle.compute_log_densities(B, U, study.V, S, alpha)
    effect_log_density = special.logsumexp(log_densities[:, 1:], b=PI[1:] / PI[1:].sum(), axis=1)
    log_bf = effect_log_density - log_densities[:, 0]
    assert_allclose(effects.log10_bf, log_bf / np.log(10), atol=1e-9)


def test_pattern_of_rank_two_leaves_other_conditions_at_zero():
    study, U = simulate_study(30, 3, missing=0.2), make_components(3)
    U[-1, 2] = U[-1, :, 2] = 0
    fit = replace_parameters(build_fit(study.Z), Ulist=dict(zip("abcdef", U, strict=True)))
    expected = oracle.compute_posterior(study.Z, U, study.V, PI, study.Shat)
    assert_allclose(stack_effects(mc.shrink(fit, study.Z)), expected, atol=1e-9)


def test_lfsr_keeps_its_relative_accuracy_in_the_tail(fit):
    Z = np.array([[10.0, 10], [-25, 20], [14, 0]])
    lfsr = mc.shrink(fit, Z).lfsr
    assert 0 < lfsr[:, 0].min() <= lfsr[:, 0].max() < 1e-10
    expected = oracle.compute_posterior(Z, make_components(2), STUDY.V, PI, np.ones((3, 2)))[2]
    assert_allclose(lfsr, expected, rtol=1e-8)


@pytest.mark.parametrize("z", [300, 1e4, 9e5])
def test_sd_is_accurate_beside_a_huge_mean(fit, z):
    fit = replace_parameters(fit, [0.5, 0, 0, 0, 0.5, 0], np.eye(2))
    assert_allclose(mc.shrink(fit, [[z, 0]]).sd, 0.8**0.5, rtol=1e-3)


def test_empty_row_gets_the_prior(fit):
    effects = mc.shrink(fit, [[np.nan, np.nan]])
    mean, sd, _, lfdr = stack_effects(effects)[:, 0]
    assert_allclose([*mean, *effects.log10_bf], 0, atol=1e-12)
    assert_allclose(sd**2, np.einsum("k,kaa->a", PI, make_components(2)))
    assert_allclose(lfdr, [0.5, 0.6])


def test_fit_with_only_null_weight(fit):
    effects = mc.shrink(replace_parameters(fit, np.eye(6)[0]), STUDY.Z)
    assert_allclose(stack_effects(effects) - np.array([0, 0, 1, 1])[:, None, None], 0, atol=1e-12)
    assert len(effects.significant()) == 0
    assert np.isnan(effects.sharing()).all()
    equal_weights = mc.shrink(replace_parameters(fit, np.full(6, 1 / 6)), STUDY.Z)
    assert_allclose(effects.log10_bf, equal_weights.log10_bf, atol=1e-12)


def test_fit_without_null_weight(fit):
    Z, pi = STUDY.Z[:30], np.array([0, 0.2, 0.2, 0.2, 0.2, 0.2])
    expected = oracle.compute_posterior(
        Z, make_components(2)[1:], STUDY.V, pi[1:], np.ones(Z.shape)
    )
    assert_allclose(stack_effects(mc.shrink(replace_parameters(fit, pi), Z)), expected, atol=1e-9)


def test_fit_with_only_null_components_is_rejected(fit):
    fit = replace_parameters(fit, Ulist=dict.fromkeys("abcdef", np.zeros((2, 2))))
    with pytest.raises(ValueError, match="all zeros"):
        mc.shrink(fit, STUDY.Z)


@pytest.mark.parametrize("scale", [[1.3, 1], [0.8, 0.8]])
def test_noise_scales_are_floored_at_one(fit, scale):
    Z, sd = STUDY.Z[:20], np.maximum(scale, 1)
    fit = replace_parameters(fit, noise=STUDY.V * np.outer(scale, scale))
    noise = STUDY.V * np.outer(sd, sd)
    expected = oracle.compute_posterior(Z, make_components(2), noise, PI, np.ones(Z.shape))
    assert_allclose(stack_effects(mc.shrink(fit, Z)), expected, atol=1e-9)


@pytest.mark.parametrize("alpha", [0, 1])
def test_columns_are_matched_by_name_and_keep_their_order(alpha):
    study = simulate_study(200, 3, errors=True, missing=0.1)
    B = add_labels(study.Z) * [1, 2, 3]
    S = add_labels(study.Shat).where(B.notna()) * [1, 2, 3]
    fit, permuted = build_fit(B, Shat=S, alpha=alpha), B.iloc[::-3, [1, 2, 0]]
    expected, effects = mc.shrink(fit, B, Shat=S), mc.shrink(fit, permuted, Shat=S)
    for name in TABLES:
        expected_table = getattr(expected, name).reindex_like(permuted)
        pd.testing.assert_frame_equal(getattr(effects, name), expected_table)
    pd.testing.assert_series_equal(effects.log10_bf, expected.log10_bf[permuted.index])
    assert list(effects.sharing().index) == list(permuted)


def test_significant_and_sharing_on_a_worked_example():
    mean = add_labels(np.array([[1.0, 1.5, -1], [1, 3, 1], [2, 2, 2], [-1, -1, 0]]))
    lfsr = add_labels(np.array([[0.01, 1, 1], [1, 0.01, 1], [0.05, 1, 1], [0.01, 0.01, 1]]))
    effects = mc.Effects(mean, None, lfsr, None, None)
    assert list(effects.significant()) == ["gene0", "gene1", "gene3"]
    assert len(effects.significant(0.06)) == 4
    assert_allclose(effects.sharing(), [[1, 2 / 3, 0], [2 / 3, 1, 0], [0, 0, np.nan]])
    assert_allclose(effects.sharing(0).loc["blood"], [1, 1, 0.5])
    assert repr(effects) == "Effects of 4 rows x 3 conditions, 3 rows with an lfsr below 0.05"
    with pytest.raises(ValueError, match="`factor` must"):
        effects.sharing(2)
    with pytest.raises(ValueError, match="`threshold` must"):
        effects.significant(5)


@pytest.fixture(scope="module")
def labelled_case():
    study = simulate_study(100, errors=True)
    B, S = add_labels(study.Z), add_labels(study.Shat)
    return build_fit(B, Shat=S), B, S


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit, B, S: mc.shrink(fit, B), "Pass `Shat`"),
        (lambda fit, B, S: mc.shrink(fit, B, Shat=S, alpha=1), "the fit has 0"),
        (lambda fit, B, S: mc.shrink(fit, B.add_prefix("x"), Shat=1), "no column 'liver'"),
        (lambda fit, B, S: mc.shrink(fit, B.assign(extra=1), Shat=1), "column 'extra'"),
        (lambda fit, B, S: mc.shrink(fit, np.ones((5, 3)), Shat=1), "3 columns"),
        (lambda fit, B, S: mc.shrink(fit, B[:0], Shat=1), "no rows"),
        (lambda fit, B, S: mc.shrink(build_fit(B, df=5 + np.arange(len(B))), B), "Pass `df`"),
        (lambda fit, B, S: mc.shrink(fit, B, Shat=S, draws=0), "`draws` must"),
        (lambda fit, B, S: mc.shrink(B, fit), "`fit` must be"),
        (lambda fit, B, S: mc.shrink("fit.json", B), "`fit` must be"),
    ],
)
def test_invalid_arguments_are_rejected(labelled_case, call, message):
    with pytest.raises(ValueError, match=message):
        call(*labelled_case)


def test_error_in_a_later_chunk_names_the_row_of_the_table(fit):
    Z = np.ones((140_000, 2))
    Z[135_000, 1] = 1e7
    with pytest.raises(ValueError, match="row 135000, column 1"):
        mc.shrink(fit, Z)
