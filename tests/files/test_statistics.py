"""Derivation of z-scores from the columns of a result file."""

import gzip

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm

from mixcor_ppl.files import read_table

EFFECT, SE = np.array([0.5, -0.3, 0.1]), np.array([0.25, 0.1, 0.2])
Z = EFFECT / SE
P = 2 * norm.sf(np.abs(Z))


def make_limits(lower_name, upper_name, level=0.95, scale=np.positive):
    lower, upper = norm.interval(level, EFFECT, SE)
    return {lower_name: scale(lower), upper_name: scale(upper)}


@pytest.mark.parametrize(
    "columns",
    [
        {"beta": EFFECT, **make_limits("conf.low", "conf.high")},
        {"beta": EFFECT, **make_limits("L90", "U90", 0.9)},
        {"OR": np.exp(EFFECT), **make_limits("OR_95L", "OR_95U", scale=np.exp)},
        {"HR": np.exp(EFFECT), **make_limits("lower_95_CI", "upper_95_CI", scale=np.exp)},
        {
            "beta": EFFECT,
            "odds_ratio": np.exp(EFFECT),
            **make_limits("ci_lower", "ci_upper", scale=np.exp),
        },
        {"beta": EFFECT, **make_limits("CI_2.5", "CI_97.5")},
        {"log2FoldChange": EFFECT, "lfcSE": SE, "stat": Z, "pvalue": P / 2},
        {"beta": EFFECT, "se": ["NA"] * 3, "z": Z},
        {"log2FoldChange": EFFECT, "lfcSE": SE, "pvalue": P},
        {"log2FoldChange": EFFECT, "lfcSE": SE, "pvalue": [0.9, 0.5, 0.99]},
        {"log2FoldChange": EFFECT, "lfcSE": SE, "stat": [30.5, 40.5, 9.5], "pvalue": P / 1e4},
    ],
)
def test_effects_and_standard_errors(read_columns, columns):
    table = read_columns({**columns, "FDR": P})
    assert_allclose(table.Bhat.iloc[:, 0], EFFECT)
    assert_allclose(table.Shat.iloc[:, 0], SE)


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"beta": EFFECT, "neg_log_10_p_value": -np.log10(P), "N": [90] * 3}, {}),
        ({"OR": np.exp(EFFECT), "P": P, **make_limits("ci_lower", "ci_upper", 0.8, np.exp)}, {}),
        ({"logFC": EFFECT, "stat": Z**2, "PValue": P}, {}),
        ({"log2FoldChange": EFFECT / 2, "lfcSE": SE, "stat": Z, "pvalue": P}, {}),
        ({"Direction": ["up", "down", "up"], "P": P}, {}),
        ({"beta": EFFECT, "se": 2 * SE, "P_SPA": P}, {"p": "P_SPA"}),
        ({"beta": EFFECT, "minus_log_p": -np.log10(P)}, {"p": "minus_log_p"}),
    ],
)
def test_z_scores_from_p_values(read_columns, columns, options):
    table = read_columns(columns, **options)
    assert table.Shat is None
    assert_allclose(table.Bhat.iloc[:, 0], Z)


def test_p_values_that_underflow_a_double(read_columns):
    p_values = ["1e-400", "2.5E-320", "1"]
    z_scores = read_columns({"beta": [0.5, -0.5, 0.5], "P": p_values}).Bhat.iloc[:, 0].tolist()
    for z, p in zip(z_scores, p_values, strict=True):
        assert mpmath.erfc(abs(z) / mpmath.sqrt(2)) / mpmath.mpf(p) == pytest.approx(1)
    assert np.sign(z_scores).tolist() == [1, -1, 0]


@pytest.mark.parametrize(("factor", "is_shrunken"), [(0.96, True), (0.99, False)])
def test_shrinkage_is_detected_below_the_first_rows(read_columns, factor, is_shrunken):
    z = np.linspace(9, 0.1, 2500)
    effects = z * np.where(np.arange(2500) < 1000, 1, factor)
    table = read_columns({"log2FoldChange": effects, "lfcSE": 1.0, "pvalue": 2 * norm.sf(z)})
    assert (table.Shat is None) == is_shrunken
    assert_allclose(table.Bhat.iloc[:, 0], z if is_shrunken else effects)


def test_shrunken_effects_without_p_values_are_rejected(read_columns):
    with pytest.raises(ValueError, match="posterior sd"):
        read_columns({"log2FoldChange": EFFECT, "lfcSE": SE, "svalue": P})


def test_saige_score_statistic_is_not_used_as_z(read_columns):
    alleles = {"Allele1": list("AAC"), "Allele2": list("GGT")}
    table = read_columns({**alleles, "BETA": EFFECT, "Tstat": 9 * Z, "p.value": P})
    assert_allclose(table.Bhat.iloc[:, 0], Z)


@pytest.mark.parametrize(("row_count", "limit"), [(100, 10), (20, 5), (6, 3)])
def test_invalid_rows_are_dropped_up_to_a_limit(read_columns, row_count, limit):
    def read_with_invalid_rows(count):
        effects = ["Inf"] + [0.5] * (row_count - 1)
        return read_columns({"beta": effects, "se": [0] * count + [1] * (row_count - count)})

    table = read_with_invalid_rows(limit)
    assert table.dropped == {"infinite value": 1, "standard error of 0 or less": limit - 1}
    assert len(table.Bhat) == row_count - limit
    message = rf"{limit + 1} of {row_count} rows are unusable.*row 2 \(id 'g1'\)"
    with pytest.raises(ValueError, match=message):
        read_with_invalid_rows(limit + 1)


def test_rows_without_id_are_counted_unless_blank(write_file):
    table = read_table(write_file("gene,beta,se\ng1,0.5,1\n,,\nNA,1.5,1\nnan,2.5,1\n,,\n"))
    assert (list(table.Bhat.index), table.dropped) == (["g1", "nan"], {"no id": 1})


def test_statistics_missing_from_the_first_rows(read_columns):
    missing = ["NA"] * 1500
    table = read_columns({"beta": "NA", "OR": [*missing, *np.exp(EFFECT)], "se": [*missing, *SE]})
    assert_allclose(table.Bhat.dropna().iloc[:, 0], EFFECT)


def test_gwas_vcf_with_two_traits_and_varying_formats(write_file):
    lines = [
        *(f"##contig=<ID={i},length=9>" for i in range(600)),
        "#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT height weight",
        "1 5 . T C . PASS RSID=rs7 NS:ES:SE:LP 90:0.5:0.25:1.3 90:-0.3:0.1",
        "1 9 . T A . PASS . ES:SE 0.1:0.2 .",
    ]
    text = "\n".join(lines).replace(" ", "\t")
    table = read_table(write_file(gzip.compress(text.encode()), "study.vcf.gz"))
    assert (list(table.Bhat.index), list(table.Bhat)) == (["rs7", "1:9"], ["height", "weight"])
    assert_array_equal(table.Bhat, [[0.5, -0.3], [0.1, np.nan]])
    assert_array_equal(table.Shat, [[0.25, 0.1], [0.2, np.nan]])
