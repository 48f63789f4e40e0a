"""Missing values, placeholders and codes for missing values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import make_components, simulate_sparse, simulate_study, stack_effects

import mixcor_ppl as mc

U = make_components(3)
STUDY = simulate_study(400, 3, errors=True, missing=0.1)


@pytest.fixture(scope="module")
def nan_fit():
    return mc.map_fit(STUDY.Z, U, Shat=STUDY.Shat)


def make_table(column):
    """Return a table whose first column is `column`, and whose second is unremarkable."""
    return np.column_stack([column, np.linspace(1, 2, len(column))])


@pytest.mark.parametrize(
    ("effect", "standard_error"), [(1, np.nan), (1, np.inf), (0, 1e6), (np.nan, 0)]
)
def test_missing_value_markers_are_equivalent(nan_fit, effect, standard_error):
    missing_mask = np.isnan(STUDY.Z)
    Shat = np.where(missing_mask, standard_error, STUDY.Shat)
    fit = mc.map_fit(np.where(missing_mask, effect, STUDY.Z), U, Shat=Shat)
    assert fit.objective == pytest.approx(nan_fit.objective, abs=1e-7)
    assert fit.n_missing + 3 * fit.n_empty == missing_mask.sum()
    assert fit.n_placeholders == (missing_mask.sum() if effect == 0 else 0)


@pytest.mark.parametrize("has_standard_errors", [False, True])
def test_placeholders_do_not_bias_the_correlation(has_standard_errors):
    Z = simulate_sparse(missing=0.3)
    scale = 0.2 if has_standard_errors else 1.0
    Shat = np.where(np.isnan(Z), 1.0, scale) if has_standard_errors else None
    filled = np.nan_to_num(Z) * scale
    fit = mc.map_fit(filled, Shat=Shat)
    assert fit.rho == pytest.approx(mc.map_fit(Z).rho, abs=1e-4)
    assert "placeholders" in repr(fit)
    expected = stack_effects(mc.shrink(fit, Z * scale, Shat=scale))
    assert_allclose(stack_effects(mc.shrink(fit, filled, Shat=Shat)), expected, atol=1e-9)


@pytest.mark.parametrize("decimals", [0, 1, 2])
def test_zeros_from_rounding_are_observed(decimals):
    Z = simulate_sparse(20_000).round(decimals)
    assert (Z == 0).sum() > 50
    assert not np.isnan(mc.Data(Z).z).any()


@pytest.mark.parametrize(("standard_error", "is_missing"), [(29.9, False), (30, True)])
def test_zero_is_missing_from_ten_times_the_largest_standard_error(standard_error, is_missing):
    z = mc.Data(make_table([0, 1, 2, 3]), [standard_error, 1, 1, 3]).z
    assert np.isnan(z[0, 0]) == is_missing


@pytest.mark.parametrize(
    ("zero_errors", "is_missing"),
    [
        pytest.param([7.01] * 4 + [6.9], False, id="few genes without counts"),
        pytest.param([7.01] * 40 + [7.0] * 25 + [5.2] * 9, False, id="many genes without counts"),
        pytest.param([10.0] * 40, True, id="a code"),
    ],
)
def test_zeros_with_large_standard_errors_are_values_unless_they_share_one(zero_errors, is_missing):
    standard_errors = np.append(zero_errors, 0.1 + np.geomspace(1e-5, 6.9, 500))
    effects = np.append(np.zeros(len(zero_errors)), np.linspace(0.1, 3, 500))
    z = mc.Data(make_table(effects), standard_errors).z
    assert np.isnan(z[:, 0]).sum() == is_missing * len(zero_errors)


@pytest.mark.parametrize(
    ("zero_count", "mode_count", "is_missing"),
    [(12, 1, False), (13, 1, True), (50, 20, False), (51, 20, True)],
)
def test_spike_of_zeros_is_missing(zero_count, mode_count, is_missing):
    z = mc.Data(make_table(np.repeat([0, 0.1], [zero_count, mode_count]))).z
    assert np.isnan(z[0, 0]) == is_missing


@pytest.mark.parametrize("column", [[-99], [-9] * 3, [99.9] * 3, [-9] * 7 + [-8] * 2])
def test_missing_value_code_is_rejected(column):
    with pytest.raises(ValueError, match=f"has {column[0]} at row 0.*code for a missing value"):
        mc.Data(make_table(column))


@pytest.mark.parametrize("column", [[-9] * 2, [-9.99], [999] * 2, [-9] * 6 + [-8] * 2])
def test_infrequent_nines_are_observed(column):
    assert mc.Data(make_table(column)).z[:, 0].tolist() == column
