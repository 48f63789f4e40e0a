"""s-values, selection by false sign rate, and the rows' pattern weights."""

import numpy as np
import oracle
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_equal
from oracle import add_labels, make_mashr_components, simulate_sparse
from scipy.special import softmax

import mixcor_ppl as mc

RATES = arrays(float, (6, 3), elements=st.sampled_from([0, 1e-9, 0.01, 0.04, 0.1, 0.3, 1]))
Z = add_labels(simulate_sparse(1000))


def build_effects(lfsr):
    return mc.Effects(lfsr, lfsr, lfsr, lfsr, lfsr[:, 0])


@given(RATES)
def test_svalue_is_the_mean_lfsr_of_the_entries_at_least_as_significant(lfsr):
    expected = [[lfsr[lfsr <= rate].mean() for rate in row] for row in lfsr]
    assert_allclose(build_effects(lfsr).svalue, expected)


@given(RATES, st.sampled_from([0, 0.017, 0.051, 1]), st.sampled_from([[0, 1, 2], [1]]))
def test_fsr_selects_the_largest_list_with_that_mean_lfsr(lfsr, fsr, conditions):
    rates = lfsr[:, conditions]
    expected = [i for i, row in enumerate(rates) if rates[rates <= row.min()].mean() <= fsr]
    assert build_effects(lfsr).significant(fsr=fsr, conditions=conditions).tolist() == expected


def test_labels_are_kept_and_lazy_results_agree():
    import dask.dataframe as dd

    fit = mc.map_fit(Z)
    effects, lazy = mc.shrink(fit, Z), mc.shrink(fit, dd.from_pandas(Z, 2, sort=False))
    assert effects.svalue.index.equals(Z.index) and effects.svalue.columns.equals(Z.columns)
    assert_allclose(lazy.svalue, effects.svalue, atol=1e-12)
    expected = Z.index[(effects.svalue <= 0.05).any(axis=1)]
    assert len(expected) > len(effects.significant())
    assert effects.significant(fsr=0.05).equals(expected)
    assert list(lazy.significant(fsr=0.05)) == list(expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"fsr": 5}, r"`fsr` must be a rate"), ({"fsr": 0.1, "threshold": 0.1}, "not both")],
)
def test_invalid_rates_are_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        build_effects(np.zeros((2, 2))).significant(**options)


def test_pattern_weights_are_the_responsibilities_summed_over_the_grid():
    fit = mc.map_fit(Z, make_mashr_components(Z))
    weights = mc.shrink(fit, Z, pattern_weights=True).pattern_weights
    log_densities = oracle.compute_log_densities(Z.values, np.asarray(fit.Ulist), fit.noise)
    expected = softmax(log_densities + np.log(fit.pi.values + 1e-300), axis=1)
    patterns = fit.pi.index.str.replace(r"\.\d+$", "", regex=True)
    assert list(weights) == list(fit.pi_by_pattern().index) and weights.index.equals(Z.index)
    for pattern in weights:
        assert_allclose(weights[pattern], expected[:, patterns == pattern].sum(axis=1), atol=1e-10)


def test_pattern_weights_tell_shared_from_specific_effects():
    fit = mc.map_fit(simulate_sparse())
    weights = mc.shrink(
        fit, np.array([[7, 7.0], [7, 0], [0, 0]]), pattern_weights=True
    ).pattern_weights
    assert_allclose(weights.sum(axis=1), 1)
    assert_equal(list(weights.idxmax(axis=1)), ["equal_effects", "singletons_1", "null"])
