"""Combinations, covariances and draws of the effects."""

from functools import cache

import numpy as np
import oracle
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracle import add_labels, count_calls, fit_quietly, stack_effects
from shrinkage_support import replace_parameters

import mixcor_ppl as mc
from benchmarks import studies

# The first combination cancels along the direction of the components of rank one.
A = np.array([[1, 2, 0], [0, 1, -1], [0.5, 0, 0]])
PI = np.array([5, 1, 1, 1, 1, 1]) / 10


@cache
def build_case(has_errors=True, missing=0.2, labelled=False, **data_options):
    """Return a fit and its data, of 40 rows in three conditions."""
    study = oracle.simulate_study(40, R=3, errors=has_errors, missing=missing)
    tables = map(add_labels if labelled else np.array, (study.Z, study.Shat))
    data = mc.Data(*tables, **data_options)
    fit = fit_quietly(data, oracle.make_components(data.shape[1]), V=study.V)
    return replace_parameters(fit, PI), data


@pytest.mark.parametrize("combinations", [None, A])
@pytest.mark.parametrize(
    "options",
    [{}, {"alpha": 1}, {"has_errors": False, "missing": 0}, {"contrasts": "mean"}],
    ids=str,
)
def test_draws_have_the_closed_form_moments(options, combinations):
    (fit, data), size = build_case(**options), 20_000
    data = data.take(np.arange(16))
    effects = mc.shrink(fit, data, combinations=combinations, covariance=True)
    draws = mc.draw_effects(fit, data, size=size, combinations=combinations)
    centered = draws - effects.mean
    is_zero, is_negative, is_positive = draws == 0, draws < 0, draws > 0
    has_rarer_sign = np.where(is_negative.sum(0) < is_positive.sum(0), is_negative, is_positive)
    for values, expected in (
        (draws, effects.mean),
        (centered[..., None] * centered[:, :, None], effects.covariance),
        (is_zero, effects.lfdr),
        (is_zero | has_rarer_sign, effects.lfsr),
    ):
        tolerance = 5 * values.std(axis=0) / np.sqrt(size) + 5 / size
        assert (np.abs(values.mean(axis=0) - expected) <= tolerance).all()


@given(st.integers(0, 1000), st.sampled_from([0, 0.5, 1]))
def test_combinations_are_linear(seed, alpha):
    fit, data = build_case(alpha=alpha)
    M = np.random.default_rng(seed).integers(1, 4, (2, 3)) * [1, -1, 1]
    effects = mc.shrink(fit, data, covariance=True)
    combined = mc.shrink(fit, data, combinations=M, covariance=True)
    assert_allclose(combined.mean, effects.mean @ M.T, atol=1e-9)
    assert_allclose(combined.covariance, M @ effects.covariance @ M.T, atol=1e-9)
    identity = mc.shrink(fit, data, combinations=np.eye(3))
    assert_allclose(stack_effects(identity), stack_effects(effects), atol=1e-9)


def test_results_have_the_labels_and_the_order_of_the_table():
    fit, _ = build_case(labelled=True, has_errors=False)
    Z = add_labels(oracle.simulate_study(40, R=3).Z)
    permuted = Z[["skin", "liver", "blood"]]
    original, effects = (mc.shrink(fit, table, covariance=True) for table in (Z, permuted))
    assert effects.covariance.loc["gene3", "skin", "blood"] == original.covariance[3, 2, 1]

    draws = mc.draw_effects(fit, permuted, size=4000)
    assert_allclose(draws.mean("draw").to_pandas(), effects.mean, atol=0.1)
    assert list(draws.condition) == list(permuted)
    assert effects.sharing(draws=draws).shape == (3, 3)
    with pytest.raises(ValueError, match="in their order"):
        original.sharing(draws=draws)

    difference = mc.shrink(fit, permuted, combinations=[[1, -1, 0]]).mean["skin-liver"]
    assert_allclose(difference, original.mean.skin - original.mean.liver, atol=1e-12)
    assert list(original.significant(conditions="skin")) == list(Z.index[original.lfsr.skin < 0.05])
    with pytest.raises(ValueError, match=r"conditions.*'brain'"):
        original.n_significant(conditions=["skin", "brain"])


def test_seed_determines_the_draws():
    fit, data = build_case()
    first, repeated, other = (mc.draw_effects(fit, data, size=5, seed=seed) for seed in (1, 1, 2))
    assert (first == repeated).all()
    assert (first != other).any()


def test_oversized_results_are_rejected_before_any_work():
    fit, _ = build_case(has_errors=False)
    Z = np.broadcast_to([0.5, 1, 2], (100_000_000, 3))
    with pytest.raises(ValueError, match=r"100,000,000 x 3 x 3 numbers, which is 6\.7 GiB"):
        mc.shrink(fit, Z, covariance=True)
    with pytest.raises(ValueError, match=r"1,000 x 200,000 x 3 numbers, which is 4\.5 GiB"):
        mc.draw_effects(fit, Z[:200_000])


def test_equal_effects_that_were_learned_as_nearly_equal_do_not_differ():
    study = studies.TRIALS["blocks-errors"](np.random.default_rng(0))
    data, differences = mc.Data(study.Z[:4000], study.Shat[:4000]), np.eye(6)[:-1] - np.eye(6)[1:]
    true_count, false_count = count_calls(
        mc.map_fit(data), data, study.B[:4000] @ differences.T, combinations=differences
    )
    assert true_count > 200
    assert false_count < 0.05 * true_count


@pytest.mark.parametrize(("name", "should_call"), [("ED_line", False), ("line", True)])
def test_a_difference_within_the_error_of_a_learned_pattern_is_zero(name, should_call):
    """The second loading is 2% too large, and its standard error from 100 rows is about 3%."""
    Ulist = {"null": np.zeros((2, 2)), name: 25 * np.outer([1, 1.02], [1, 1.02])}
    Z = mc.simulate(500, 0, Ulist=[np.zeros((2, 2)), np.full((2, 2), 25)], pi=[4, 1], seed=0).Z
    effects = mc.shrink(fit_quietly(Z, Ulist, V=0), Z, combinations=[1, -1])
    assert (len(effects.significant()) > 0) == should_call


def test_a_combination_does_not_depend_on_the_other_combinations():
    """The support test of a learned pattern must not count the requested combinations."""
    pattern = np.outer([1, 1.15, 0.7, 0], [1, 1.15, 0.7, 0])
    Ulist = [np.zeros((4, 4)), 16 * pattern, 16 * np.eye(4)]
    Z = mc.simulate(4000, V=np.eye(4), Ulist=Ulist, pi=[80, 18, 2], seed=0).Z
    fit = fit_quietly(Z)
    # The contrasts range from cancelling along the pattern to not cancelling.
    combinations = np.array([[weight, -1, 0, 0] for weight in np.linspace(1, 1.4, 21)])
    together = mc.shrink(fit, Z[:50], combinations=combinations).lfsr
    for index, combination in enumerate(combinations):
        alone = mc.shrink(fit, Z[:50], combinations=combination[None]).lfsr
        assert_allclose(alone[:, 0], together[:, index], atol=1e-9)
