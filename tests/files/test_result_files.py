"""One file per condition, in the layouts of the tools that write them."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from mixcor_ppl.files import read_blocks, read_table

ODDS_RATIO = math.exp(-0.5)
# Each has one test, with effect -0.5 and standard error 0.25 for allele G against A.
GWAS = {
    "PLINK 2": "#CHROM POS ID REF ALT A1 TEST OBS_CT BETA SE T_STAT P ERRCODE\n"
    "1 9 rs1 A G G ADD 80 -0.5 0.25 -2 0.05 .\n1 9 rs1 A G G AGE 80 3.5 0.5 7 1e-9 .",
    "PLINK 2, REF tested": "#CHROM POS ID REF ALT A1 TEST OBS_CT OR LOG(OR)_SE Z_STAT P\n"
    f"1 9 rs1 G A G ADD 80 {ODDS_RATIO} 0.25 -2 0.05",
    "PLINK 1.9": " CHR  SNP BP A1 TEST NMISS BETA STAT    P\n"
    "   1  rs1  9  G  ADD    80 -0.5   -2 0.05",
    "regenie": "CHROM GENPOS ID ALLELE0 ALLELE1 A1FREQ INFO N TEST BETA SE CHISQ LOG10P EXTRA\n"
    "1 9 rs1 A G 0.2 1 80 ADD -0.5 0.25 4 1.3 NA",
    "SAIGE": "CHR POS MarkerID Allele1 Allele2 AC_Allele2 AF_Allele2 BETA SE Tstat p.value\n"
    "1 9 rs1 A G 32 0.2 -0.5 0.25 -8 0.05",
    "METAL": "MarkerName Allele1 Allele2 Effect StdErr P-value Direction\n"
    "rs1 g a -0.5 0.25 0.05 --",
    "GCTA": "SNP A1 A2 freq b se p N\nrs1 G A 0.2 -0.5 0.25 0.05 80",
    "GWAS Catalog": "chromosome base_pair_location effect_allele other_allele hazard_ratio "
    f"standard_error p_value rsid\n1 9 G A {ODDS_RATIO} 0.25 0.05 rs1",
}
EXPRESSION = {
    "FastQTL": (
        "gene_id\tvariant_id\ttss_distance\tmaf\tpval_nominal\tslope\tslope_se\n"
        "g1\tv1\t-90\t0.2\t0.05\t-0.5\t0.25\ng1\tv2\t-80\t0\t1\t0\t-nan",
        "g1:v1",
    ),
    "eQTL Catalogue": (
        '"molecular_trait_id"\t"ref"\t"alt"\t"variant"\t"beta"\t"se"\t"gene_id"\t"rsid"\n'
        '"t1"\t"A"\t"G"\t"v1"\t-0.5\t0.25\t"g1"\t"rs1"\n"t2"\t"A"\t"G"\t"v1"\t0\tNA\t"g1"\t"rs1"',
        "t1:v1",
    ),
    "DESeq2": (
        '"","baseMean","log2FoldChange","lfcSE","stat","pvalue","padj"\n'
        '"g1",90.5,-0.5,0.25,0,1,1\n"g2",0,NA,NA,NA,NA,NA',
        "g1",
    ),
    "limma": (
        '"","logFC","AveExpr","t","P.Value","adj.P.Val","B"\n'
        '"g1",-0.5,4.5,-2,0.05,0.1,-4.5\n"g2",0,1.5,0,1,1,-7.5',
        "g1",
    ),
}
HEADER = "SNP A1 A2 BETA SE\n"


@pytest.mark.parametrize("tool", GWAS)
def test_gwas_tools_and_their_effect_alleles(write_file, tool):
    path = write_file(GWAS[tool], "tool.txt")
    assert_allclose(read_table(path).Bhat, [[-0.5]])
    table = read_table(write_file(HEADER + "rs1 A G 1.5 0.5", "first.txt"), path)
    assert_allclose(table.Bhat.loc["rs1"], [1.5, 0.5])
    assert_allclose(table.Shat.loc["rs1"], [0.5, 0.25])
    assert table.dropped == ({"covariate or other test": 1} if tool == "PLINK 2" else {})


@pytest.mark.parametrize("tool", EXPRESSION)
def test_expression_tools(write_file, tool):
    content, id = EXPRESSION[tool]
    table = read_table(write_file(content))
    assert table.Bhat.loc[id].tolist() == [-0.5]
    assert_array_equal(table.Shat, [[0.25], [np.nan]])


def test_outer_join_with_swapped_and_mismatched_alleles(write_file):
    table = read_table(
        write_file(HEADER + "r1 A G 0.1 1\nr2 A G 0.2 2\nr3 A G 0.3 3\nr4 A G 0.4 4", "x.txt"),
        write_file(HEADER + "r5 C T 0.5 5\nr3 A C 0.6 6\nr2 G A 0.7 7\nr1 A G 0.8 8", "y.txt"),
    )
    assert list(table.Bhat.index) == ["r1", "r2", "r4", "r5"]
    assert_array_equal(table.Bhat, [[0.1, 0.8], [0.2, -0.7], [0.4, np.nan], [np.nan, 0.5]])
    assert_array_equal(table.Shat, [[1, 8], [2, 7], [4, np.nan], [np.nan, 5]])
    assert table.dropped == {"alleles do not match": 1}
    assert "effect from BETA; standard error from SE" in table.notes[1]
    assert table.notes[1].endswith("swapped alleles in 1 rows")


def test_one_file_of_z_scores_converts_all_to_z_scores(write_file):
    table = read_table(
        write_file("SNP\tA1\tA2\tZ\tN\nr1\t\t\t\t\nr2\tG\tA\t1.5\t90.0\n", "x.sumstats"),
        write_file(HEADER + "r1 A G 0.5 0.25\nr2 A G 1.5 0.5", "y.txt"),
    )
    assert table.Shat is None
    assert_array_equal(table.Bhat, [[np.nan, 2], [1.5, -3]])


@settings(max_examples=5, deadline=None, derandomize=True, database=None)
@given(seed=st.integers(0, 2**32 - 1))
def test_join_is_invariant_to_row_and_allele_order(tmp_path_factory, seed):
    rng = np.random.default_rng(seed)
    expected = pd.DataFrame(rng.normal(size=(40, 3)), [f"rs{i:02}" for i in range(40)])
    alleles = [rng.permutation(["A", "C", "G", "TT"])[:2] for _ in range(40)]
    paths = [tmp_path_factory.getbasetemp() / f"shuffled{j}.txt" for j in range(3)]
    for j, path in enumerate(paths):
        lines = []
        for i in rng.permutation(40):
            sign = rng.choice([1, -1]) if j else 1
            lines.append(
                f"rs{i:02} {' '.join(alleles[i][::sign])} {sign * expected.iloc[i, j]} 0.5"
            )
        path.write_text(HEADER + "\n".join(lines))
    assert_array_equal(read_table(*paths).Bhat.sort_index(), expected)


def test_options_select_unrecognized_columns(write_file):
    table = read_table(
        write_file(HEADER + "r1 A G 0.1 0.2", "x.txt"),
        write_file("key,tested,against,coef,sd\nr1,G,A,0.3,0.4\n", "y.csv"),
        id="key",
        effect="coef",
        se="sd",
        effect_allele="tested",
        other_allele="against",
        names=["liver", "lung"],
    )
    assert table.Bhat.loc["r1"].to_dict() == {"liver": 0.1, "lung": -0.3}
    assert table.Shat.loc["r1"].tolist() == [0.2, 0.4]


@pytest.mark.parametrize(
    ("files", "names"),
    [
        (["run.Y1.glm.linear", "run.Y2.glm.linear"], ["Y1", "Y2"]),
        (["qtl_liver_v8.txt", "qtl_whole_blood_v8.txt"], ["liver", "whole_blood"]),
        (["plink.Y1.txt", "saige_Y1.txt"], ["plink", "saige"]),
        (["day_1.txt", "day_2.txt"], ["day_1", "day_2"]),
        (["liver/out.txt", "lung/out.txt"], ["liver", "lung"]),
    ],
)
def test_conditions_are_named_after_their_files(write_file, files, names):
    paths = [write_file(HEADER + "r1 A G 0.1 0.2", name) for name in files]
    assert list(read_table(*paths).Bhat.columns) == names


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (
            HEADER + "r1 A G 0.1 1\nr2 A G 0.1 1\nr1 A G 0.2 1",
            {},
            "duplicate id.*'r1' in rows 1 and 3",
        ),
        (HEADER + "1:9 A G 0.1 1", {}, "shares no id"),
        (HEADER + "r1 A G 0.1 -0.5", {}, "1 of 1 rows .*standard error of 0 or less"),
        ("SNP CHR BP BETA SE\nr1 1 12,500,000 0.5 0.5", {}, "'12,500,000' is not a number"),
        ("SNP OR SE\nr1 -0.5 0.5", {}, "ratio that is not positive"),
        ("gene logFC stat\nr1 -0.5 4.5", {}, "opposite sign"),
        ("gene logFC FDR\nr1 -0.5 0.5", {}, "no standard errors"),
        ("id x y\nr1 -0.5 0.5", {}, "no known effects.*`shat`"),
        (HEADER + "r1 A G 0.1 1", {"se": "sd"}, "no column 'sd'"),
        (HEADER + "r1 A G 0.1 1", {"names": ["x"]}, "needs 2 different names"),
        (HEADER + "r1 A G 0.1 1", {"columns": ["BETA"]}, "for one wide table"),
    ],
)
def test_invalid_second_file_or_option(write_file, content, options, message):
    first = write_file(HEADER + "r1 A G 0.1 0.2", "x.txt")
    with pytest.raises(ValueError, match=message):
        read_table(first, write_file(content, "y.txt"), **options)


def test_read_blocks_rejects_a_result_file(write_file):
    with pytest.raises(ValueError, match="result file of one condition"):
        read_blocks(write_file(HEADER + "r1 A G 0.1 0.2"))


def test_repeated_file_is_rejected(write_file):
    path = write_file(HEADER + "r1 A G 0.1 0.2")
    with pytest.raises(ValueError, match="given twice"):
        read_table(path, path)
