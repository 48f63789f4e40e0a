"""Result files whose statements of a test differ: effect and error, statistic, and p-value."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import mixcor_ppl as mc

RNG = np.random.default_rng(0)
N = 300
SE = RNG.uniform(0.1, 0.5, N)
Z = RNG.normal(size=N) * np.where(np.arange(N) % 10, 1, 4)
EFFECT, P = Z * SE, 2 * stats.norm.sf(np.abs(Z))
ODDS_RATIO = np.exp(EFFECT)
SIGNS = np.where(Z > 0, "+", "-")
EXCESS = np.sign(Z) * np.maximum(np.abs(EFFECT) - 0.3, 0) / SE  # over a threshold of 0.3
TREAT_P = sum(stats.norm.sf((np.abs(EFFECT) + shift) / SE) for shift in (-0.3, 0.3))


def get_z_scores(table):
    """Return the first column's z-scores, converted independently of the package."""
    t = (table.Bhat if table.Shat is None else table.Bhat / table.Shat).iloc[:, 0].to_numpy()
    if table.df is None:
        return t
    return np.sign(t) * stats.norm.isf(stats.t.sf(np.abs(t), table.df.iloc[0]))


def format_numbers(values, style):
    return [format(value, style) for value in values]


def replace_first(values, *replacements):
    return [*replacements, *values[len(replacements) :]]


@pytest.mark.parametrize(
    ("columns", "note"),
    [
        ({"OR": ODDS_RATIO, "SE": SE * ODDS_RATIO, "P": P}, "SE over the ratio"),
        ({"OR": ODDS_RATIO, "SE": SE * ODDS_RATIO, "Z": Z}, "SE over the ratio"),
        ({"beta": EFFECT, "SE": SE**2, "P": P}, "square root of SE"),
        ({"Effect": ODDS_RATIO, "StdErr": SE, "P": P}, "log(Effect)"),
        ({"Effect": ODDS_RATIO, "StdErr": SE}, "log(Effect)"),
        ({"logFC": EFFECT, "CI.L": EFFECT - 3 * SE, "CI.R": EFFECT + 3 * SE, "t": Z}, "logFC / t"),
        ({"beta": EFFECT, "SE": SE, "P": -np.log10(P)}, "error from SE"),
        ({"beta": EFFECT, "Z": np.abs(Z), "P": P}, "|beta| / Z"),
        ({"beta": EFFECT, "SE": SE, "stat": Z**2}, "error from SE"),
        ({"beta": EFFECT, "SE": SE, "P": format_numbers(P, ".1g")}, "error from SE"),
        ({"beta": EFFECT, "SE": SE, "P": format_numbers(P, ".2f")}, "error from SE"),
        ({"beta": EFFECT, "SE": SE, "P": np.maximum(P, 1e-6)}, "error from SE"),
        ({"beta": EFFECT, "SE": SE, "P": replace_first(P, "<2e-16")}, "error from SE"),
        ({"beta": EFFECT, "SE": SE, "P": np.where(P < 0.05, P, np.nan)}, "error from SE"),
        ({"beta": EFFECT, "SE": SE, "P": stats.norm.sf(Z)}, "is one-sided"),
        ({"logFC": EFFECT, "lfcSE": SE, "stat": Z, "pvalue": TREAT_P}, "another hypothesis"),
        (
            {"logFC": EFFECT, "lfcSE": SE, "stat": EXCESS, "P": 2 * stats.norm.sf(abs(EXCESS))},
            "another hypothesis",
        ),
        ({"logFC": EFFECT, "SE": SE, "P": stats.false_discovery_control(P)}, "another hypothesis"),
    ],
)
def test_effects_and_standard_errors_are_recovered(read_columns, columns, note):
    table = read_columns(columns)
    assert_allclose(table.Bhat.iloc[:, 0], EFFECT)
    assert_allclose(table.Shat.iloc[:, 0], SE)
    assert (table.df, table.dropped) == (None, {})
    assert note in table.notes[0]


@pytest.mark.parametrize(
    "columns",
    [
        {"b": format_numbers(EFFECT / 3, ".1f"), "se": format_numbers(SE / 3, ".1f"), "P": P},
        {"logFC": EFFECT * Z**2 / (4 + Z**2), "lfcSE": SE * 0.7, "pvalue": P},
        {"logFC": EFFECT * Z**2 / (4 + Z**2), "lfcSE": SE * 0.7, "stat": Z},
        {"beta": EFFECT, "SE": SE / 1.1, "P": P},  # genomic control
        {"beta": EFFECT, "SE": SE * RNG.uniform(0.2, 0.7, N), "P": P},
        {"beta": (EFFECT / 3).round(1) + 0, "SE": (SE / 3).round(1), "Z": Z, "P": P},
        {"Z": np.abs(Z), "Direction": SIGNS},
        {"beta": EFFECT, "Z": Z**2, "P": P},
        {"Effect": ODDS_RATIO, "P": P},
    ],
)
def test_z_scores_are_those_that_the_tool_tested(read_columns, columns):
    table = read_columns(columns, **({"effect": "b"} if "b" in columns else {}))
    assert table.Shat is None
    assert_allclose(get_z_scores(table), Z)


@pytest.mark.parametrize(
    ("columns", "names"),
    [
        ({"logFC": EFFECT, "t": EXCESS, "P.Value": TREAT_P}, "logFC, t, P.Value"),
        ({"logFC": EFFECT, "stat": EXCESS}, "logFC, stat"),
        ({"beta": EFFECT, "SE": SE, "P": RNG.permutation(P)}, "beta, SE, P"),
        ({"beta": EFFECT, "SE": SE, "t": Z[::-1]}, "beta, SE, t"),
    ],
)
def test_unexplained_disagreement_is_an_error(read_columns, columns, names):
    with pytest.raises(ValueError, match=f"columns {names} do not describe one test"):
        read_columns(columns)


@pytest.mark.parametrize("transform", [np.exp, np.positive])
def test_positive_effects_are_ratios_only_if_the_p_values_agree(read_columns, transform):
    effects = 6 * np.abs(EFFECT)  # those of the risk alleles, with a median near 1
    table = read_columns({"Effect": transform(effects), "SE": 6 * SE, "P": P})
    assert_allclose(table.Bhat.iloc[:, 0], effects)


def test_named_columns_are_not_replaced_by_another_test(read_columns):
    columns = {"beta_men": EFFECT, "se_men": SE, "P": 2 * stats.norm.sf(np.abs(Z + 0.5))}
    table = read_columns(columns, effect="beta_men", se="se_men")
    assert_allclose(get_z_scores(table), Z)
    assert "P is not used" in table.notes[0]


@pytest.mark.parametrize(("factor", "count"), [(1.015, 0), (1.025, 1), (1.6, 1)])
def test_single_rows_are_corrected_beyond_two_percent(read_columns, factor, count):
    index = np.abs(np.abs(Z) - 3).argmin()
    standard_errors = SE / np.where(np.arange(N) == index, factor, 1)
    table = read_columns({"beta": EFFECT, "SE": standard_errors, "P": P})
    assert_allclose(table.Bhat.iloc[:, 0], EFFECT)
    assert_allclose(table.Shat.iloc[:, 0], SE if count else standard_errors)
    assert ("z-score from P in 1 rows" in table.notes[0]) == bool(count)


@settings(max_examples=4, deadline=None, derandomize=True, database=None)
@given(df=st.floats(2, 2000), digits=st.integers(4, 12))
def test_degrees_of_freedom_are_recovered(tmp_path_factory, df, digits):
    p_values = format_numbers(2 * stats.t.sf(np.abs(Z), df), f".{digits}g")
    path = tmp_path_factory.getbasetemp() / "limma.csv"
    pd.DataFrame({"logFC": EFFECT, "t": Z, "P.Value": p_values}).to_csv(path)
    table = mc.read_table(path)
    assert table.df.iloc[0] == pytest.approx(df, rel=0.02)
    assert_allclose(table.Shat.iloc[:, 0], SE)


def test_degrees_of_freedom_apply_once_and_by_condition(write_file):
    p_values = {"t.csv": 2 * stats.t.sf(np.abs(Z), 8), "z.csv": P}
    frames = {name: pd.DataFrame({"logFC": EFFECT, "t": Z, "P": p}) for name, p in p_values.items()}
    table = mc.read_table(*(write_file(frame.to_csv(), name) for name, frame in frames.items()))
    expected = np.sign(Z) * stats.norm.isf(p_values["t.csv"] / 2)
    assert_allclose(mc.Data(table).z, np.column_stack([expected, Z]))
    assert_allclose(mc.Data(table, df=8).z, np.column_stack([expected, expected]))


def test_degrees_of_freedom_that_vary_by_row(read_columns):
    p_values = 2 * stats.t.sf(np.abs(Z), RNG.uniform(4, 8, N))
    table = read_columns({"estimate": EFFECT, "stderr": SE, "p.value": p_values})
    assert_allclose(np.abs(get_z_scores(table)), stats.norm.isf(p_values / 2), 0.02, 0.02)


@pytest.mark.parametrize(
    ("first_row", "expected"),
    [
        ({"beta": -20, "SE": 0.2, "P": 0}, -100),
        ({"beta": -20, "SE": 0.2, "P": 1e-300}, -100),
        ({"beta": -20, "SE": 0, "Z": -45, "P": 0}, -45),
        ({"beta": -1, "SE": 0, "P": 1e-30}, stats.norm.ppf(0.5e-30)),
        ({"beta": -1, "SE": np.nan, "P": 1e-30}, stats.norm.ppf(0.5e-30)),
        ({"beta": -1, "Z": -np.inf, "P": 1e-30}, stats.norm.ppf(0.5e-30)),
        ({"beta": -1, "SE": 0, "P": 0}, -38.4854),
        ({"beta": -20, "SE": 0}, -38.4854),
        ({"beta": -1, "P": 0}, -38.4854),
        ({"Z": -np.inf, "P": 0}, -38.4854),
    ],
)
def test_strongest_hits_are_retained(read_columns, first_row, expected):
    others = {"beta": EFFECT, "SE": SE, "Z": Z, "P": P}
    table = read_columns({name: replace_first(others[name], v) for name, v in first_row.items()})
    assert_allclose(get_z_scores(table), replace_first(Z, expected))


def test_p_value_of_zero_is_the_smallest_with_as_many_decimals(read_columns):
    table = read_columns({"beta": EFFECT, "P": P.round(4)})
    assert_allclose(np.abs(get_z_scores(table))[P < 5e-5], stats.norm.isf(0.5e-4))


def test_zero_effect_without_a_sign_is_dropped_unless_z_is_small(read_columns):
    p_values = 2 * stats.norm.sf([0.9, 1.1])
    table = read_columns({"beta": replace_first(EFFECT, 0, 0), "P": replace_first(P, *p_values)})
    assert_allclose(get_z_scores(table), [0, *Z[2:]])
    assert table.dropped == {"effect of 0, without a sign": 1}


@pytest.mark.parametrize(
    ("name", "ordinary", "failed"),
    [("P", P, np.nan), ("P", TREAT_P, np.nan), ("ERRCODE", ".", "UNFINISHED")],
)
def test_rows_without_a_test_are_missing_and_counted(read_columns, name, ordinary, failed):
    is_failed = np.arange(N) % 5 == 0
    table = read_columns({"beta": EFFECT, "SE": SE, name: np.where(is_failed, failed, ordinary)})
    assert_array_equal(table.Bhat.iloc[:, 0], np.where(is_failed, np.nan, EFFECT))
    assert table.dropped == {"no p-value, or a failed test": 60}
