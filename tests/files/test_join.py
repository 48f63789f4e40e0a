"""Pairing the rows of result files, and aligning their signs."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from mixcor_ppl.files import read_table

LOCUS_HEADER = "CHR POS SNP A1 A2 BETA SE"
ID_HEADER = "SNP A1 A2 BETA SE"


@pytest.fixture
def join_files(write_file):
    """Return a function that joins the files x, y and z, given as text with | between lines."""

    def join(*contents, **options):
        paths = [
            write_file(content.replace("|", "\n"), f"{name}.txt")
            for name, content in zip("xyz", contents, strict=False)
        ]
        return read_table(*paths, **options)

    return join


def get_effects(table):
    """Return the effects by id, with 0 for missing values."""
    return {id: row.tolist() for id, row in table.Bhat.fillna(0).iterrows()}


def make_rows(count, fields, start=0):
    return "".join(f"|rs{i} {fields}" for i in range(start, start + count))


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        pytest.param(
            [
                f"{LOCUS_HEADER}|1 5 rs1 A G 0.5 1|1 5 rs1 T G 1.5 1",
                f"{ID_HEADER}|rs1 G T 2.5 1|rs1 A G 3.5 1",
            ],
            {"rs1:G:A": [0.5, 3.5], "rs1:G:T": [1.5, -2.5]},
            id="multi-allelic",
        ),
        pytest.param(
            [
                f"{LOCUS_HEADER}|1 5 . A AT 0.5 1|1 5 . AT A 1.5 1",
                f"{LOCUS_HEADER}|1 5 . AT A 2.5 1|1 5 . A AT 3.5 1",
            ],
            {"1:5:AT:A": [0.5, 3.5], "1:5:A:AT": [1.5, 2.5]},
            id="a deletion and an insertion",
        ),
        pytest.param(
            [
                f"{LOCUS_HEADER}|1 5 rs1 A G 0.5 1|1 9 rs2 A G 1.5 1",
                f"{LOCUS_HEADER}|1 9 rs1 A G 2.5 1|1 13 rs2 G A 3.5 1",
            ],
            {"rs1": [0.5, 2.5], "rs2": [1.5, -3.5]},
            id="two builds",
        ),
        pytest.param(
            [
                "chr pos A1 A2 BETA SE|chrX 5 A G 0.5 1",
                f"{LOCUS_HEADER}|23 5 rs1 G A 1.5 1",
                f"{ID_HEADER}|rs1 A G 2.5 1",
            ],
            {"rs1": [0.5, -1.5, 2.5]},
            id="a file with ids and loci links two others",
        ),
        pytest.param(
            [
                f"{LOCUS_HEADER}|1 5 new A G 0.5 1|1 7 new A G 1.5 1|1 8 new A G 4.5 1",
                f"{LOCUS_HEADER}|1 7 rs2 A G 2.5 1|1 5 rs1 A G 3.5 1",
            ],
            {"new:G:A:5": [0.5, 3.5], "new:G:A:7": [1.5, 2.5], "new:G:A:8": [4.5, 0]},
            id="a placeholder id",
        ),
        pytest.param(
            [
                "CHR BP SNP BETA SE|1 5 rs1 0.5 1|1 5 rs2 1.5 1",
                f"{LOCUS_HEADER}|1 5 rs2 A G 2.5 1|1 5 rs1 T G 3.5 1",
            ],
            {"rs1": [0.5, 3.5], "rs2": [1.5, 2.5]},
            id="two ids at one locus",
        ),
        pytest.param(
            [
                "variant_id rsid EA NEA BETA SE|1_5_G_A rs1 A G 0.5 1",
                "SNP A1 A2 BETA SE|rs1 G A 1.5 1",
            ],
            {"rs1": [0.5, -1.5]},
            id="rsids for a file that has nothing else",
        ),
        pytest.param(
            ["SNP gene A1 A2 BETA SE|rs1 TP53 A G 0.5 1", f"{ID_HEADER}|rs1 G A 1.5 1"],
            {"rs1": [0.5, -1.5]},
            id="a gene that only annotates",
        ),
        pytest.param(
            [
                "gene_id variant_id slope slope_se|"
                "ENSG01.5 chr1_5_G_A_b38 0.5 1|ENSG02.1 chr1_5_G_A_b38 1.5 1",
                "phenotype_id variant_id slope slope_se|"
                "ENSG02 1:5:G:A 2.5 1|ENSG01.6 1_5_A_G 3.5 1",
            ],
            {"ENSG01.5:chr1_5_G_A_b38": [0.5, -3.5], "ENSG02.1:chr1_5_G_A_b38": [1.5, 2.5]},
            id="QTL with alleles in the id alone",
        ),
        pytest.param(
            [
                "gene chr pos ref alt beta se|g1 1 5 G A 0.5 1|g2 1 5 G A 1.5 1",
                "gene chr pos ref alt beta se|g2 1 5 G A 2.5 1|g1 1 5 G A 3.5 1",
            ],
            {"g1:1:5": [0.5, 3.5], "g2:1:5": [1.5, 2.5]},
            id="QTL by locus",
        ),
        pytest.param(
            [
                "gene logFC SE|ENSG01.5 0.5 1|ENSG01.5_PAR_Y 1.5 1",
                "gene logFC SE|ENSG01.6_PAR_Y 2.5 1|ENSG01.6 3.5 1",
            ],
            {"ENSG01.5": [0.5, 3.5], "ENSG01.5_PAR_Y": [1.5, 2.5]},
            id="Ensembl versions",
        ),
        pytest.param(
            [
                "rn gene logFC SE|up.1 g1 0.5 1|up.2 g2 1.5 1",
                "rn gene logFC SE|up.1 g2 2.5 1|up.2 g1 3.5 1",
            ],
            {"g1": [0.5, 3.5], "g2": [1.5, 2.5]},
            id="row labels and genes",
        ),
        pytest.param(
            [
                "rn gene logFC SE|ILMN_1 g 0.5 1|ILMN_2 g 1.5 1",
                "rn logFC SE|ILMN_2 2.5 1|ILMN_1 3.5 1",
            ],
            {"ILMN_1": [0.5, 3.5], "ILMN_2": [1.5, 2.5]},
            id="row names that are ids",
        ),
        pytest.param(
            [
                "X locus logFC SE|up.1 a 0.5 1|up.2 b 1.5 1",
                "X locus logFC SE|up.1 b 2.5 1|up.2 a 3.5 1",
            ],
            {"a": [0.5, 3.5], "b": [1.5, 2.5]},
            id="row labels that R has read and written again",
        ),
        pytest.param(
            [
                f"{ID_HEADER}|rs7:A:G A G 0.5 1|chr1:5:SNP A G 1.5 1",
                f"{ID_HEADER}|rs7_G_A G A 2.5 1|1:5:SNP A G 3.5 1",
            ],
            {"rs7:A:G": [0.5, -2.5], "chr1:5:SNP": [1.5, 3.5]},
            id="names with alleles or a chromosome in them",
        ),
        pytest.param(
            [
                f"{LOCUS_HEADER}|1 5 rs1 A G 0.5 1|1 9 rs2 C T 0.5 1",
                "variant minor_allele beta se|1:5:A:G A 1.5 1|1:9:T:C C 2.5 1",
                "MarkerName Allele1 Allele2 Effect StdErr|1:5:SNP g a 3.5 1|1:9:SNP c t 4.5 1",
            ],
            {"rs1": [0.5, -1.5, -3.5], "rs2": [0.5, 2.5, 4.5]},
            id="alleles or a type in the id",
        ),
        pytest.param(
            [
                f"{ID_HEADER}|rs1 A G 0.5 1",
                f"{ID_HEADER} TEST|rs1 A G 1.5 1 ADD-CONDTL|rs1 A G 2.5 1 ADD-INT_SNP",
            ],
            {"rs1": [0.5, 1.5]},
            id="an interaction run",
        ),
        pytest.param(
            [f"{ID_HEADER}|rs1 A G 0.5 1", "rsids ref alt beta sebeta|rs1,rs9 G A 1.5 1"],
            {"rs1": [0.5, 1.5]},
            id="several rsids",
        ),
        pytest.param(
            ["probe logFC SE|15_a_at 0.5 1|0_0 1.5 1", "probe logFC SE|15_at_a 2.5 1|0_0 3.5 1"],
            {"15_a_at": [0.5, 0], "0_0": [1.5, 3.5], "15_at_a": [0, 2.5]},
            id="names that resemble alleles or loci",
        ),
        pytest.param(
            [
                f"{ID_HEADER}|rs1 A G 0.5 1",
                "MarkerID Allele1 Allele2 Effect StdErr|rs1 a g 1.5 1",
                "CHR POS SNPID Allele1 Allele2 BETA SE|1 5 rs1 G A 2.5 1",
            ],
            {"rs1": [0.5, 1.5, 2.5]},
            id="METAL and SAIGE with few columns",
        ),
    ],
)
def test_rows_are_paired(join_files, files, expected):
    table = join_files(*files)
    dropped = {"covariate or other test": 1} if "TEST" in files[1] else {}
    assert (get_effects(table), table.dropped) == (expected, dropped)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("A1 A2", "coded other_allele"),
        ("A1 A2", "A1 unknown"),
        ("A1 A2", "ALT REF"),
        ("A1 A2", "ALT unknown"),
        ("inc dec", "inc dec"),
        ("A1 A2", "A1 -"),
        ("A1 A2", "- A2"),
        ("A1 -", "A1 A2"),
        ("A1 -", "A1 -"),
        ("- other_allele", "- other_allele"),
        ("A1 -", "- A2"),
    ],
)
def test_unrecognized_or_single_allele_columns_are_aligned(join_files, first, second):
    def format_file(allele_names, lines):
        """Omit the column whose name is a hyphen."""
        header = ["SNP", *allele_names.split(), "BETA", "SE"]
        indices = [j for j, name in enumerate(header) if name != "-"]
        rows = [header, *map(str.split, lines)]
        return "|".join(" ".join(row[j] for j in indices) for row in rows)

    table = join_files(
        format_file(first, ["rs1 A G 0.5 1", "rs2 C T 1.5 1"]),
        format_file(second, ["rs1 G A 2.5 1", "rs2 C T 3.5 1"]),
    )
    assert get_effects(table) == {"rs1": [0.5, -2.5], "rs2": [1.5, 3.5]}


def test_id_option_for_one_file(join_files):
    table = join_files(
        "gene old logFC SE|g1 g2 0.5 1|g2 g1 1.5 1",
        "gene old logFC SE|h1 g1 2.5 1|h2 g2 3.5 1",
        id={"y": "old"},
    )
    assert get_effects(table) == {"g1": [0.5, 2.5], "g2": [1.5, 3.5]}


def test_both_alleles_in_one_column(join_files):
    table = join_files("SNP alleles BETA SE|rs1 A/G 0.5 1", "SNP alleles BETA SE|rs1 G/A 1.5 1")
    assert get_effects(table) == {"rs1": [0.5, -1.5]}


@pytest.mark.parametrize(
    "second",
    [
        "SNP inc dec BETA SE|rs1 G A 1.5 1",
        "SNP REF ALT inc BETA SE|rs1 G A G 1.5 1",
        "SNP A1 A2 inc BETA SE|rs1 A G G 1.5 1",
        "SNP inc A2 BETA SE|rs1 G A 1.5 1",
    ],
)
def test_ambiguous_effect_allele_requires_an_option(join_files, second):
    first = f"{ID_HEADER}|rs1 A G 0.5 1"
    with pytest.raises(ValueError, match=r"y.txt has bases in .*`effect_allele=\{'y.txt': "):
        join_files(first, second)
    table = join_files(first, second, effect_allele={"y": "inc"})
    assert get_effects(table) == {"rs1": [0.5, -1.5]}


def test_constant_column_of_ten_rows_is_not_an_allele(join_files):
    def read(row_count):
        return join_files("SNP A1 A2 type BETA SE" + make_rows(row_count, "A G C 0.5 1"))

    assert len(read(10).Bhat) == 10
    with pytest.raises(ValueError, match="has bases in A1, A2, type"):
        read(9)


@pytest.mark.parametrize(("equal_count", "dropped"), [(1, {"alleles do not match": 1}), (2, {})])
def test_second_allele_must_differ_in_99_percent_of_rows(join_files, equal_count, dropped):
    """rs0 has the alleles A/C and A/G, which conflict only if `unknown` is the other allele."""
    equal_rows = make_rows(equal_count, "A A 0.5 1", start=500)
    first = "SNP A1 unknown BETA SE|rs0 A C 0.5 1" + make_rows(197, "A G 0.5 1", 1) + equal_rows
    assert join_files(first, ID_HEADER + make_rows(199, "A G 1.5 1")).dropped == dropped


def test_minor_allele_is_ignored_if_ids_have_alleles(join_files):
    header = "variant minor_allele beta se"
    table = join_files(f"{header}|1:5:G:A A 0.5 1", f"{header}|1:5:G:A G 1.5 1")
    assert get_effects(table) == {"1:5:G:A": [0.5, 1.5]}
    assert table.notes[-1] == "No allele columns for x, y: signs are aligned by the ids alone"


@pytest.mark.parametrize(("flipped_count", "expected"), [(2, ["both", "one"]), (3, ["one"])])
def test_palindromic_variants_are_dropped_above_1_percent_strand_flips(
    join_files, flipped_count, expected
):
    flipped_rows = make_rows(flipped_count, "C T -1.5 1")
    other_rows = make_rows(200 - flipped_count, "A G 1.5 1", start=flipped_count)
    table = join_files(
        f"{ID_HEADER}{make_rows(200, 'A G 0.5 1')}|both A T 0.5 1|one C G 0.5 1",
        f"{ID_HEADER}{flipped_rows}{other_rows}|both A T 1.5 1",
    )
    assert_array_equal(table.Bhat[:200], [[0.5, 1.5]] * 200)
    assert list(table.Bhat.index[200:]) == expected


def test_single_allele_on_the_other_strand_is_rejected(join_files):
    header = "SNP A1 BETA SE"
    with pytest.raises(ValueError, match=r"9 of the 9 rows.*strands"):
        join_files(header + make_rows(9, "A 0.5 1"), header + make_rows(9, "T 0.5 1"))


def test_one_mismatch_in_a_first_file_with_single_alleles_is_dropped(join_files):
    first = "SNP A1 BETA SE|rs0 C 0.5 1" + make_rows(8, "A 0.5 1", start=1)
    table = join_files(first, ID_HEADER + make_rows(9, "G A 1.5 1"))
    assert_array_equal(table.Bhat, [[0.5, -1.5]] * 8)
    assert table.dropped == {"alleles do not match": 1}


def test_duplicates_are_merged_and_conflicts_are_dropped(join_files):
    duplicates = "|rs0 G A -0.5 1|rs1 A G 9.5 1|rs2 A G NA NA"
    table = join_files(
        ID_HEADER + make_rows(9, "A G 0.5 1") + duplicates, ID_HEADER + make_rows(9, "A G 1.5 1")
    )
    assert_array_equal(table.Bhat.sort_index()["x"], [0.5, np.nan, *[0.5] * 7])
    assert table.dropped == {"repeated row": 2, "same id, different values": 2}


def test_overlap_is_reported_and_must_exceed_10_percent(join_files):
    def join_with_overlap(count):
        second_rows = make_rows(30, "A G 1.5 1", start=20 - count)
        return join_files(ID_HEADER + make_rows(20, "A G 0.5 1"), ID_HEADER + second_rows)

    assert join_with_overlap(3).notes[1].endswith("overlap with the other files: 3 of 30 rows")
    with pytest.raises(ValueError, match="shares only 2 of its 20 ids"):
        join_with_overlap(2)


def test_overlap_of_20000_rows_is_sufficient(join_files):
    header = "SNP BETA SE"
    first, second = (header + make_rows(200_000, "0.5 1", start) for start in (0, 180_000))
    assert len(join_files(first, second).Bhat.dropna()) == 20_000


@pytest.mark.parametrize(("moved_count", "paired_count"), [(1, 11), (2, 10)])
def test_loci_pair_rows_unless_over_10_percent_of_ids_moved(join_files, moved_count, paired_count):
    def format_file(shift, last_id):
        positions = [100 * (i + 1) + (shift if i < moved_count else 0) for i in range(10)]
        lines = [f"1 {position} rs{i} A G 0.5 1" for i, position in enumerate(positions)]
        return "|".join([LOCUS_HEADER, *lines, f"2 7 {last_id} A G 0.5 1"])

    table = join_files(format_file(0, "old"), format_file(1, "new"))
    assert len(table.Bhat.dropna()) == paired_count


def test_gene_position_does_not_pair_variants(join_files):
    def format_file(last_id):
        lines = [f"g1 1 500 rs{i} A G 0.5 1" for i in range(1, 5)]
        return "|".join([f"gene_id {LOCUS_HEADER}", *lines, f"g1 1 500 {last_id} A C 0.5 1"])

    table = join_files(format_file("rs8"), format_file("rs9"))
    assert table.Bhat.count(axis=1).tolist() == [2, 2, 2, 2, 1, 1]


def test_row_numbers_do_not_pair_files_of_different_lengths(join_files):
    with pytest.raises(ValueError, match="only row numbers"):
        join_files(",logFC,SE|1,0.5,1|2,1.5,1|3,2.5,1", ",logFC,SE|1,0.5,1|2,1.5,1")
