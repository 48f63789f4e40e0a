"""The default fit recovers the true V, and warns when the data violate its assumptions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import (
    add_labels,
    compute_rmse,
    draw_correlation,
    fit_quietly,
    make_rng,
    simulate_sparse,
    simulate_study,
)

import mixcor_ppl as mc

V_TEN_CONDITIONS = (draw_correlation(10) + 1) / 2


@pytest.mark.parametrize("sign_cycle", [[1, 1], [1, -1]])
def test_recovers_correlations_of_ten_conditions(sign_cycle):
    signs = np.resize(sign_cycle, 10)
    Z = mc.simulate(20_000, V=V_TEN_CONDITIONS, pi=[80, *[1] * 10, 10], effect_sd=2, seed=0).Z
    fit = mc.map_fit(Z * signs)
    assert compute_rmse(fit, V_TEN_CONDITIONS * np.outer(signs, signs)) <= 0.008


def test_recovers_correlations_with_effects_shared_in_blocks():
    block_masks = np.arange(10) // 4 == np.arange(3)[:, None]
    Ulist = [np.zeros((10, 10)), *(4.0 * np.outer(mask, mask) for mask in block_masks)]
    Z = mc.simulate(20_000, V=V_TEN_CONDITIONS, Ulist=Ulist, pi=[12, 1, 1, 1], seed=0).Z
    assert compute_rmse(mc.map_fit(Z), V_TEN_CONDITIONS) <= 0.012


def test_missing_values_cause_no_bias():
    assert mc.map_fit(simulate_sparse(40_000, missing=0.3)).rho == pytest.approx(0.5, abs=0.02)


def test_recovers_correlation_with_effects_of_opposite_sign():
    Z = mc.simulate(10_000, 0.3, pi=[86, 0, 0, 14], effect_sd=2, seed=0).Z
    assert mc.map_fit(Z * [1, -1]).rho == pytest.approx(-0.3, abs=0.05)


def test_underdispersed_columns_are_rescaled_without_spurious_correlation():
    fit = mc.map_fit(0.6 * make_rng().standard_normal((4000, 2)))
    assert abs(fit.rho) < 0.06
    assert_allclose(fit.scale, 0.6, atol=0.03)
    assert np.diag(fit.V).tolist() == [1, 1]
    assert f"{fit.scale[0]:.2f}" in repr(fit)


SPURIOUS_SCALE = pytest.mark.xfail(
    strict=True, reason="patterns that miss the weak effects bias the first SD by -2.5%"
)


@pytest.mark.parametrize("seed", [pytest.param(0, marks=SPURIOUS_SCALE), 3])
def test_only_the_underdispersed_column_is_rescaled(seed):
    study = simulate_study(5000, 3, seed=seed)
    fit = mc.map_fit(study.Z * [1, 0.5, 1])
    # Weak effects are confounded with one column's noise, and raise its scale by a few per cent.
    assert fit.scale.tolist() == [1, pytest.approx(0.5, abs=0.04), 1]
    assert_allclose(fit.V, study.V, atol=0.06)


def test_rescale_overrides_the_automatic_choice():
    Z = simulate_sparse(10_000) * [0.98, 1.2]
    assert mc.map_fit(Z).scale.tolist() == [1, pytest.approx(1.2, abs=0.06)]
    assert mc.map_fit(Z, rescale=False).scale.tolist() == [1, 1]
    estimated_scales = mc.map_fit(Z, rescale=True).scale
    assert_allclose(estimated_scales, [0.98, 1.2], atol=0.06)
    assert estimated_scales[0] != 1


@pytest.mark.parametrize("standard_error", [1e-4, 0.03, 10, 100])
def test_omitting_shat_gives_the_true_correlation_or_a_diagnostic(standard_error):
    fit = fit_quietly(simulate_sparse() * standard_error)
    assert fit.doubts or fit.rho == pytest.approx(0.5, abs=0.05)


def simulate_top_hits():
    Z = simulate_sparse(20_000)
    return Z[np.abs(Z).max(axis=1) > 3]


def simulate_dense_signal():
    Ulist = [[[4, 3.6], [3.6, 4]], [[1, -0.5], [-0.5, 3]], [[9, 5], [5, 3]]]
    return mc.simulate(4000, -0.5, Ulist=Ulist, seed=0).Z


# By diagnostic code: a simulator, the options of `map_fit`, and the values that the message names.
DIAGNOSTIC_CASES = {
    "selected": (simulate_top_hits, {}, []),
    "few_rows": (lambda: simulate_sparse(40), {}, ["40", "'liver'", "'blood'"]),
    "off_centre": (lambda: simulate_sparse() + np.array([0, 0.6]), {}, ["'blood'"]),
    "singular": (lambda: simulate_sparse(rho=0.9999), {}, []),
    "under_dispersed": (lambda: simulate_sparse() * [0.6, 1], {"rescale": False}, ["'liver'"]),
    "dense": (simulate_dense_signal, {}, []),
}


@pytest.mark.parametrize("code", DIAGNOSTIC_CASES)
def test_diagnostic_is_emitted_stored_and_printed(code):
    simulate, options, expected_values = DIAGNOSTIC_CASES[code]
    with pytest.warns(mc.MixcorWarning) as records:
        fit = mc.map_fit(add_labels(simulate()), **options)
    message = fit.doubts[code]
    assert [value for value in expected_values if value not in message] == []
    emitted = [(record.message.code, str(record.message)) for record in records]
    assert emitted == list(fit.doubts.items())
    assert {record.filename for record in records} == {__file__}
    assert "".join(message.split()) in "".join(repr(fit).split())  # ignoring line wrapping


def test_interval_contains_the_identification_bounds_of_dense_signal():
    Z = simulate_dense_signal()
    fit = fit_quietly(Z)
    min_rho, max_rho = (V[0, 1] for V in fit.V_range)
    _, lower, upper = mc.confint(fit, Z).iloc[0]
    assert lower <= min_rho <= fit.rho <= max_rho <= upper
    assert "not determined" in repr(fit)


WELL_SPECIFIED_DESIGNS = {
    "null": lambda seed: mc.simulate(2000, 0.8, pi=[1, 0, 0, 0], seed=seed).Z,
    "published": lambda seed: mc.simulate(seed=seed).Z,
    "sparse": lambda seed: simulate_sparse(1000, -0.5, seed),
    "missing_values": lambda seed: simulate_sparse(seed=seed, missing=0.3),
    "five_conditions": lambda seed: simulate_study(2000, 5, seed).Z,
}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("design", WELL_SPECIFIED_DESIGNS)
def test_well_specified_data_give_no_diagnostic_and_unit_scales(design, seed):
    fit = mc.map_fit(WELL_SPECIFIED_DESIGNS[design](seed))
    assert not fit.doubts
    assert fit.V_range is None
    assert set(fit.scale) == {1}
