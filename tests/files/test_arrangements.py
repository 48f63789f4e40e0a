"""Long tables, conditions in several files, and the description of each variant."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import mixcor_ppl as mc
from mixcor_ppl.files import read_table

LONG = pd.DataFrame(
    {
        "SNP": ["rs1", "rs2", "rs3"] * 2,
        "CHR": [1, 1, 2] * 2,
        "tissue": ["liver"] * 3 + ["lung"] * 3,
        "beta": [0.5, 1.5, -2.5, 3.5, -4.5, 5.5],
        "se": [0.1, 0.2, 0.3, 0.4, 0.5, 0.6],
    }
)


def check_table(table):
    assert (list(table.Bhat.index), list(table.Bhat)) == (["rs1", "rs2", "rs3"], ["liver", "lung"])
    assert_array_equal(table.Bhat.T.to_numpy().ravel(), LONG["beta"])
    assert_array_equal(table.Shat.T.to_numpy().ravel(), LONG["se"])


def test_long_table(write_file):
    check_table(read_table(write_file(LONG.rename(index="x{}y".format).to_csv())))
    path = write_file(LONG.rename(columns={"tissue": "arm"}).to_csv(index=False))
    check_table(read_table(path, condition="arm"))
    assert list(read_table(path, condition="arm", columns="lung").Bhat) == ["lung"]
    with pytest.raises(ValueError, match=r"duplicate id.*long table.*`condition`"):
        read_table(path)


@pytest.mark.parametrize(
    ("line", "options", "message"),
    [
        ("rs4,2,lung,x,0.5", {}, r"row 7 \(id 'rs4'\), column 'beta'"),
        ("rs4,2,,0.5,0.5", {}, "row 7: the column 'tissue' is empty"),
        ("rs4,2,Lung,0.5,0.5", {}, "both 'lung' and 'Lung'"),
        ("", {"columns": ["liver", "skin"]}, "no row with skin"),
    ],
)
def test_invalid_long_table(write_file, line, options, message):
    with pytest.raises(ValueError, match=message):
        read_table(write_file(LONG.to_csv(index=False) + line), **options)


@pytest.mark.parametrize("columns", [None, ["liver", "c\xf4lon"]])
def test_composed_and_decomposed_accents_are_one_condition(write_file, columns):
    frame = LONG.assign(tissue=["liver"] * 3 + ["c\xf4lon", "co\u0302lon", "c\xf4lon"])
    table = read_table(write_file(frame.to_csv(index=False)), columns=columns)
    assert table.Bhat["c\xf4lon"].tolist() == [3.5, -4.5, 5.5]


def test_annotation_does_not_make_a_wide_table_long(write_file):
    table = read_table(write_file("gene,group,T,NK\ng1,x,0.5,-1.5\ng2,y,-2.5,3.5\n"))
    assert_array_equal(table.Bhat, [[0.5, -1.5], [-2.5, 3.5]])


@pytest.mark.parametrize(
    ("template", "arguments", "names"),
    [
        (
            "{}_chr{}.csv",
            ["liver_chr1.csv", "liver_chr2.csv", "lung_chr1.csv", "lung_chr2.csv"],
            None,
        ),
        ("{}_chr{}.csv", ["liver_chr*.csv", "lung_chr*.csv"], None),
        ("{}/{}.csv", ["liver", "lung"], None),
        ("{}{}.csv", ["liver1.csv", "lung1.csv", "liver2.csv", "lung2.csv"], ["liver", "lung"] * 2),
    ],
)
def test_condition_in_several_files(write_file, tmp_path, template, arguments, names):
    for key, rows in LONG.groupby(["tissue", "CHR"]):
        write_file(rows.drop(columns="tissue").to_csv(index=False), template.format(*key))
    check_table(read_table(*(tmp_path / argument for argument in arguments), names=names))


def test_partitioned_parquet_directory(tmp_path):
    LONG.to_parquet(tmp_path, partition_cols=["tissue", "CHR"])
    (tmp_path / "_SUCCESS").touch()
    check_table(read_table(tmp_path))


def test_parts_with_different_columns_are_rejected(write_file, tmp_path):
    write_file("SNP beta se\nrs1 0.5 1", "a.txt")
    write_file("SNP OR se\nrs2 0.5 1", "b.txt")
    with pytest.raises(ValueError, match="columns differ in OR, beta"):
        read_table(tmp_path)


@pytest.mark.parametrize("header", ["SNP,CHR", "#SNP,CHR", "\ufeffSNP,CHR"])
def test_repeated_headers_are_skipped(write_file, header):
    text = "".join(rows.to_csv(index=False) for _, rows in LONG.groupby("CHR"))
    check_table(read_table(write_file(text.replace("SNP,CHR", header))))


def test_first_rows_with_only_an_id(write_file):
    lines = ["SNP\tA1\tA2\tZ\tN", *(f"rs{i}\t\t\t\t" for i in range(1200)), "rs9999\tA\tG\t1.5\t90"]
    table = read_table(write_file("\n".join(lines)))
    assert (len(table.Bhat), table.Bhat.dropna().iloc[:, 0].to_dict()) == (1201, {"rs9999": 1.5})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("CHR\tSNP\tL2\tx y\n1\trs1\t2.5\t0.1\t0.2\n1\trs2\t7.5\t0.1\t0.2\n", [2.5, 7.5]),
        ("SNP\tL2\tx y\nrs1\t2.5\t0.1\t0.2\nrs2\t7.5\t0.1\t0.2\n", [2.5, 7.5]),
        ("SNP\tL2\tx y\n1\trs1\t2.5\t0.2\n2\trs2\t7.5\t0.2\n", [2.5, 7.5]),  # R's row names
    ],
)
def test_header_with_a_space(write_file, text, expected):
    assert mc.read_ld_scores(write_file(text)).loc[["rs1", "rs2"]].tolist() == expected


def test_transposed_table_is_rejected(write_file):
    frame = pd.DataFrame(0.5, ["a", "b"], [f"g{j}" for j in range(1000)])
    with pytest.raises(ValueError, match="2 rows and 1,001 columns, so it looks transposed"):
        read_table(write_file(frame.to_csv()))


def test_variants_have_the_alleles_of_the_aligned_signs(write_file):
    table = read_table(
        write_file("SNP A1 BETA SE\nrs1 A 0.5 1\nrs2 C NA NA\nrs3 G 0.5 1", "x.txt"),
        write_file(
            "SNP CHR BP A1 A2 BETA SE\nrs1 chrX 5 G A 1.5 1\nrs2 23 9 T C 2.5 1\nrs4 2 7 A C 3.5 1",
            "y.txt",
        ),
    )
    assert_array_equal(table.Bhat["y"], [-1.5, 2.5, np.nan, 3.5])
    assert table.variants.to_csv(lineterminator=" ").split() == [
        "id,effect_allele,other_allele,chromosome,position",
        *("rs1,A,G,X,5", "rs2,T,C,23,9", "rs3,G,,,", "rs4,A,C,2,7"),
    ]


def test_wide_table_keeps_its_effect_alleles(write_file):
    table = read_table(
        write_file("id,Effect Allele,a,b\nrs1,A,0.5,-1.5\nrs2,T,2.5,3.5\n"),
        shat=write_file("id,a,b\nrs2,0.3,0.4\nrs1,0.1,0.2\n", "shat.csv"),
    )
    assert table.variants.to_dict() == {"effect_allele": {"rs1": "A", "rs2": "T"}}
    assert_array_equal(table.Shat, [[0.1, 0.2], [0.3, 0.4]])


def test_alleles_are_not_reported_if_the_effect_allele_is_unknown(write_file):
    assert read_table(write_file("SNP inc dec BETA SE\nrs1 A G 0.5 1")).variants is None


@pytest.mark.parametrize("ids", [["rs1", "rs2"], ["1_5_G_A", "1_9_T_C"]])
def test_ld_scores_are_matched_by_either_id(write_file, ids):
    text = "variant_id rsid beta se\n1_5_G_A rs1 0.5 1\n1_9_T_C rs2 1.5 1\n1_11_T_C NA 2.5 1"
    table = read_table(write_file(text, "x.txt"), write_file(text, "y.txt"))
    scores = table.add_alias_scores(pd.Series([2.0, 7.0], ids))
    assert_array_equal(scores.reindex(table.Bhat.index), [2, 7, np.nan])
