"""A table that violates an assumption gets a warning that names the cause; others get none."""

import numpy as np
import pytest
from oracle import (
    add_labels,
    count_calls,
    fit_quietly,
    make_mashr_components,
    make_rng,
    simulate_sparse,
)
from scipy import stats

import mixcor_ppl as mc
from benchmarks.studies import draw_noise, simulate_few_donors, simulate_sparse_study


def assert_undetermined(code, Z, **data_arguments):
    """Assert that the fit warns with `code` and excludes no correlation; return the message."""
    with pytest.warns(mc.MixcorWarning) as warnings:
        fit = mc.map_fit(Z, **data_arguments)
    assert {record.message.code: str(record.message) for record in warnings} == fit.doubts
    assert "not determined" in repr(fit)
    intervals = mc.confint(fit, Z, **data_arguments)
    assert (intervals.lower == -1).all() and (intervals.upper == 1).all()
    if code == "heavy_tails":  # the table has no effects
        with pytest.warns(mc.MixcorWarning, match="by itself, as t statistics with"):
            assert count_calls(fit, Z, 0 * Z, **data_arguments)[1] <= 2
    else:
        with pytest.raises(ValueError, match="V is not determined"):
            mc.shrink(fit, Z, **data_arguments)
    return fit.doubts[code]


@pytest.mark.parametrize(
    ("R", "max_p_value", "join"),
    [(2, 0.05, "inner"), (2, 0.5, "outer"), (5, 0.05, "outer"), (5, 0.5, "inner")],
)
def test_column_filtered_on_p_value_is_selected(R, max_p_value, join):
    Z = add_labels(simulate_sparse_study(make_rng(), 2000, R, 0.1).Z)
    Z["blood"] = Z["blood"].where(Z["blood"].abs() > stats.norm.isf(max_p_value / 2))
    message = assert_undetermined("selected", Z.dropna() if join == "inner" else Z)
    assert "column 'blood'" in message and "p-value" in message


@pytest.mark.parametrize(("n", "scale"), [(12, 1), (12, 3), (40, 3)])
def test_very_short_table_is_not_selected(n, scale):
    for seed in range(15):
        Z = make_rng(seed).normal(0, scale, (n, 2))
        assert "selected" not in fit_quietly(Z, [np.zeros((2, 2)), 8 * np.eye(2)]).doubts


@pytest.mark.parametrize("limit", [2, 2.5])
@pytest.mark.parametrize("R", [2, 4])
def test_table_without_large_values_is_truncated(R, limit):
    Z = simulate_sparse_study(make_rng(), 4000, R, 0.1).Z
    assert f"|z| = {limit}" in assert_undetermined("truncated", Z[(np.abs(Z) < limit).all(axis=1)])


@pytest.mark.parametrize(("n", "scale"), [(120, 1), (4000, 0.5)])
def test_short_or_underdispersed_table_is_not_truncated(n, scale):
    assert not mc.map_fit(draw_noise(make_rng(), n, 2, 0.3) * scale).doubts


def test_truncating_a_thousandth_of_the_rows_does_not_bias_rho():
    Z = draw_noise(make_rng(), 40_000, 2, 0.5)
    assert mc.map_fit(Z[(np.abs(Z) < 3.3).all(axis=1)]).rho == pytest.approx(0.5, abs=0.02)


def test_small_effects_without_standard_errors_are_not_z_scores():
    Bhat = simulate_sparse() * make_rng().uniform(0.05, 0.2, (4000, 2))
    assert "pass their standard errors as `Shat`" in assert_undetermined("not_z_scores", Bhat)
    message = assert_undetermined("not_z_scores", Bhat, Shat=1)
    assert "same units" in message and "pass" not in message.lower()


def test_large_effects_without_standard_errors_are_dense():
    Bhat = 10 * simulate_sparse(1000)
    assert "pass their standard errors as `Shat`" in fit_quietly(Bhat).doubts["dense"]
    assert "Shat" not in fit_quietly(Bhat, Shat=1).doubts["dense"]


@pytest.mark.parametrize(("code", "count"), [(-9, 40), (-999, 1), (-99.9, 5), (9999, 5), (99, 40)])
@pytest.mark.parametrize("decimals", [1, 12])
def test_missing_value_code_raises(code, count, decimals):
    Z = add_labels(simulate_sparse().round(decimals))
    Z.iloc[7 : 7 + count, 1] = code
    with pytest.raises(ValueError, match=f"blood.*code for a missing value.*{code:g} with NaN"):
        mc.map_fit(Z)


@pytest.mark.parametrize("decimals", [0, 1, 2])
def test_rounded_nines_are_not_missing_value_codes(decimals):
    Z = simulate_sparse_study(make_rng(), 20_000, 2, 0.3, sd=6).Z.round(decimals)
    Z[:2] = [[9, -9], [-9, 99]]
    assert np.array_equal(mc.Data(Z).z, Z, equal_nan=True)


def draw_t_statistics(df):
    rng = make_rng(df)
    return draw_noise(rng, 10_000, 3, 0.3) / np.sqrt(rng.chisquare(df, (10_000, 3)) / df)


@pytest.mark.parametrize("df", [2, 4, 6])
def test_t_statistics_without_df_have_heavy_tails(df):
    t = draw_t_statistics(df)
    message = assert_undetermined("heavy_tails", t)
    assert "Pass `df`" in message
    assert float(message.split("about ")[1].split()[0]) == pytest.approx(df, rel=0.35)
    t = t[:2000]
    _, false_call_count = count_calls(mc.map_fit(t, df=df), t, 0 * t, df=df)
    assert false_call_count <= 1


def test_infinite_df_disables_the_heavy_tails_warning():
    assert "heavy_tails" not in fit_quietly(draw_t_statistics(4), df=np.inf).doubts


@pytest.mark.parametrize(("fraction", "sd", "scale"), [(0.3, 2, 1), (0.2, 2, 0.9), (0.1, 3, 0.95)])
def test_real_effects_cause_no_warning(fraction, sd, scale):
    for seed in range(3):
        Z = simulate_sparse_study(make_rng(seed), 4000, 2, fraction, sd, scale).Z
        assert not mc.map_fit(Z).doubts


def test_few_large_effects_of_one_sign_cause_no_warning():
    Z = simulate_sparse()
    Z[:60] = np.abs(Z[:60]) + 20
    assert not mc.map_fit(Z).doubts


@pytest.mark.parametrize("rescale", ["auto", True])
def test_underdispersion_causes_no_warning_if_scales_are_estimated(rescale):
    assert not mc.map_fit(simulate_sparse() * [0.6, 1], rescale=rescale).doubts


def test_acceleration_is_suggested_only_if_disabled():
    Z = simulate_sparse_study(make_rng(), 600, 4, 0.1).Z
    options = {"init_rho": 0, "max_iter": 1}
    assert "accelerate" not in fit_quietly(Z, **options).doubts["not_converged"]
    assert "accelerate=True" in fit_quietly(Z, accelerate=False, **options).doubts["not_converged"]


@pytest.mark.parametrize(("n", "scale"), [(1000, 10), (40, 1)], ids=["dense", "few_rows"])
def test_giving_V_is_suggested_only_if_it_is_estimated(n, scale):
    Z = scale * simulate_sparse(n)
    assert "give `v`" in str(fit_quietly(Z).doubts).lower()
    assert "give `v`" not in str(fit_quietly(Z, V=0.5).doubts).lower()


@pytest.fixture(scope="module")
def few_donors():
    """Return null estimates from three donors per group, and their `Shat` and `df` arguments."""
    study = simulate_few_donors(make_rng())
    return study.Z[:3000], {"Shat": study.Shat[:3000], "df": study.df}


def test_few_donors_default_to_alpha_1_and_give_no_false_calls(few_donors):
    Bhat, data_arguments = few_donors
    fit = mc.map_fit(Bhat, **data_arguments)
    assert fit.alpha == 1
    _, false_call_count = count_calls(fit, Bhat, 0 * Bhat, **data_arguments)
    assert false_call_count <= 5


def test_tied_standard_errors_prevent_shrinkage_at_alpha_0(few_donors):
    Bhat, data_arguments = few_donors
    Ulist = mc.expand_cov(mc.cov_canonical(Bhat), [0.1, 0.3, 1])
    for options in ({"Ulist": Ulist}, {"alpha": 0}, {"Ulist": Ulist, "V": 0.3}):
        fit = fit_quietly(Bhat, **data_arguments, **options)
        assert fit.alpha == 0 and "`alpha=1`" in fit.doubts["tied_errors"]
        with pytest.raises(ValueError, match=r"tied to the statistics.*alpha=1"):
            mc.shrink(fit, Bhat, **data_arguments)
    z_scale_Ulist = make_mashr_components(Bhat / data_arguments["Shat"])
    assert not mc.map_fit(Bhat, z_scale_Ulist, alpha=1, **data_arguments).doubts


def test_many_donors_leave_alpha_to_the_likelihood(few_donors):
    Shat, study = few_donors[1]["Shat"][:, :2], simulate_sparse_study(make_rng(), 3000, 2, 0.2)
    Bhat = 0.2 * study.B + (study.Z - study.B) * Shat
    assert mc.map_fit(Bhat, Shat=Shat, df=200).alpha == 0


@pytest.mark.parametrize("scale", [0.85, 1])
def test_standard_errors_independent_of_z_cause_no_warning(few_donors, scale):
    Shat = few_donors[1]["Shat"][:, :2]
    Bhat = draw_noise(make_rng(), 3000, 2, 0.3) * scale * Shat
    assert not mc.map_fit(Bhat, Shat=Shat, df=50, alpha=0).doubts


@pytest.mark.parametrize("standard_errors", [[1, 1.5], [1.5, 1.5], [2, 0.5]])
def test_correlation_that_varies_with_standard_errors_is_reported_as_a_range(standard_errors):
    """The correlation is 0 in the 30% of the rows that have `standard_errors`, else 0.8."""
    rng, n = make_rng(), 6000
    is_independent = rng.random((n, 1)) < 0.3
    Shat = np.where(is_independent, standard_errors, 1.0)
    Bhat = np.where(is_independent, draw_noise(rng, n, 2, 0), draw_noise(rng, n, 2, 0.8)) * Shat
    with pytest.warns(mc.MixcorWarning, match="Split the rows by their sample sizes"):
        fit = mc.map_fit(Bhat, Shat=Shat)
    lowest, highest = (V[0, 1] for V in fit.V_range)
    assert -0.25 < lowest < 0.08 and 0.75 < highest < 0.9
    _, lower, upper = mc.confint(fit, Bhat, Shat=Shat).iloc[0]
    assert lower < 0.08 and upper > 0.75
    with pytest.warns(mc.MixcorWarning, match="by itself.*V differs between rows"):
        assert count_calls(fit, Bhat, 0 * Bhat, Shat=Shat) == (0, 0)
