"""`mixcor fit`: its options, its report and its output files."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rdata
from cli_support import FIXED_V, get_error, run_command, run_fit_json, write_z_scores
from numpy.testing import assert_allclose

import mixcor_ppl as mc

PUBLISHED = Path(__file__).parents[1] / "reference" / "published.csv"


def test_published_estimate():
    output = run_command("fit", PUBLISHED, "--ulist", "canonical", "--columns", "z1,z2")
    assert output.stdout.splitlines()[1].startswith("rho         0.5065 (95% interval")
    assert "model-based 0.4338 to 0.5979" in output.stdout
    assert "not used: b1, b2" in output.stderr


def test_overdispersed_noise_shows_model_based_and_scale_intervals():
    (1.3 * write_z_scores(3)).to_csv("z.csv")
    stdout, record = run_command("fit", "z.csv").stdout, run_fit_json("z.csv")
    for pair in record["pairs"]:
        assert pair["lower"] < pair["model_lower"] < pair["model_upper"] < pair["upper"]
        assert f"{pair['model_lower']:.3f} to {pair['model_upper']: .3f}" in stdout
    lower, upper = record["scale_intervals"]["a"]
    assert lower < 1.3 < upper
    assert f"a {lower:.3f} to {upper:.3f}" in stdout


@pytest.mark.parametrize(
    ("id_format", "options", "expected"),
    [
        ("ENSG{:011}", (), True),
        ("{}_at", (), True),
        ("rs1000{}", (), False),
        ("chr1:1000{}", (), False),
        ("gene{}:a", ("--group-by", ":"), False),
        (None, (), False),
    ],
)
def test_co_expression_caveat_is_printed_only_if_rows_may_be_genes(id_format, options, expected):
    Z = write_z_scores(3, row_count=300)
    Z.index = Z.index if id_format is None else map(id_format.format, range(len(Z)))
    Z.to_csv("z.csv", index=id_format is not None, index_label="id")
    assert ("co-expression" in run_command("fit", "z.csv", *options).stdout) == expected


def test_list_option_can_be_repeated():
    write_z_scores(3)
    record = run_fit_json("z.csv", "--columns", "c", "--columns", "a", *FIXED_V)
    assert record["conditions"] == ["c", "a"]


def test_report_contains_the_repr_with_options_for_parameters():
    write_z_scores()
    stdout = run_command("fit", "z.csv", *FIXED_V, "--out", "fit.json").stdout
    expected = repr(mc.load("fit.json")).replace("`rescale=True`", "--rescale").splitlines()
    assert stdout.splitlines() == [*expected[:2], "between     a and b", *expected[2:]]
    assert "noise SD fixed at 1" in stdout
    assert "converged (1 start)" in stdout


def test_interval_covers_the_simulated_correlation():
    run_command("simulate", "--out", "z.csv", "--truth", "b.csv", "--rho", -0.3, "--rows", 3000)
    noise = pd.read_csv("z.csv", index_col=0) - pd.read_csv("b.csv", index_col=0)
    assert noise.corr().iloc[0, 1] == pytest.approx(-0.3, abs=0.05)
    # Most rows have weak effects, so the default interval spans the identification bounds.
    (default,) = run_fit_json("z.csv")["pairs"]
    assert default["lower"] < -0.3 < default["upper"]
    (rescaled,) = run_fit_json("z.csv", "--rescale")["pairs"]
    assert rescaled["upper"] - rescaled["lower"] < 0.5 * (default["upper"] - default["lower"])


@pytest.mark.filterwarnings("ignore::mixcor_ppl.MixcorWarning")
def test_options_are_passed_to_map_fit_and_confint():
    Z = write_z_scores(3)
    Shat = pd.DataFrame(np.random.default_rng(0).uniform(0.5, 2, Z.shape), Z.index, Z.columns)
    Bhat = Z * Shat
    Bhat.to_csv("b.csv")
    Shat.to_csv("s.csv")
    options = "--shat s.csv --df 20,30,40 --alpha 1 --prior uniform --rescale --level 0.8"
    record = run_fit_json("b.csv", *options.split(), "--group-by", ":", "--out", "fit.json")
    arguments = {"Shat": Shat, "df": [20, 30, 40]}
    fit = mc.map_fit(Bhat, **arguments, alpha=1, prior="uniform", rescale=True)
    intervals = mc.confint(fit, Bhat, **arguments, level=0.8, groups=np.arange(len(Z)) // 20)
    assert_allclose(pd.DataFrame(record["pairs"])[list(intervals)], intervals, atol=1e-4)
    assert_allclose(list(record["scale"].values()), fit.scale, atol=1e-4)
    assert mc.load("fit.json").V.to_numpy().tolist() == record["V"]


def test_json_has_the_documented_keys():
    write_z_scores()
    record = run_fit_json("z.csv", *FIXED_V)
    keys = """conditions V determined fixed pairs level allows_for scale noise weights loglik
        objective converged contrasts design rows strong_rows dropped missing_cells placeholders
        doubts notes scale_intervals"""
    assert set(record) == set(keys.split())
    absent_values = dict.fromkeys(
        ["lower", "upper", "least", "greatest", "model_lower", "model_upper"]
    )
    assert record["pairs"] == [{"first": "a", "second": "b", "estimate": 0.4, **absent_values}]


def test_groups_from_a_file_equal_groups_from_the_ids():
    ids = write_z_scores().index[::-1]
    genes = pd.DataFrame({"snp": ids, "gene": [name.split(":")[0] for name in ids]})
    expected = run_fit_json("z.csv", "--group-by", ":")["pairs"]
    assert expected != run_fit_json("z.csv")["pairs"]
    for layout in ({"index": False}, {"sep": "\t", "encoding": "utf-8-sig"}):
        genes.to_csv("genes.csv", **layout)
        assert run_fit_json("z.csv", "--groups", "genes.csv")["pairs"] == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("snp,gene\ng0:0,a\ng0:1,NA\n", "999 of the 1,000 ids, such as 'g0:1'"),
        ("snp,gene\ng0:0,a\ng0:0,b\n", "'g0:0' in two groups"),
        ("snp,chr,gene\ng0:0,1,a\n", "must have two columns"),
    ],
)
def test_invalid_group_table_is_rejected(content, message):
    write_z_scores()
    Path("genes.csv").write_text(content)
    assert message in get_error("fit", "z.csv", "--groups", "genes.csv")


def test_subset_is_seeded_and_counted():
    write_z_scores()
    records = [run_fit_json("z.csv", "--subset", 600, "--seed", n, *FIXED_V) for n in (1, 1, 2)]
    assert (records[0]["rows"], records[0]["dropped"]) == (600, {"not in the random subset": 400})
    assert records[0] == records[1] != records[2]


def test_result_files_are_aligned_and_dropped_rows_are_counted():
    Z = write_z_scores()
    first = pd.DataFrame({"SNP": Z.index, "up": "A", "down": "G", "b": Z["a"].array, "s": 1.0})
    second = first.assign(up="G", down="A", b=-Z["b"].to_numpy())
    second.loc[:2, "down"] = "T"
    first.loc[3:4, "b"] = second.loc[3:4, "b"] = np.nan
    first.to_csv("1.csv", index=False)
    second.to_csv("2.csv", index=False)
    options = "--effect b --se s --effect-allele up --other-allele down --names x,y"
    stdout = run_command("fit", "1.csv", "2.csv", *options.split()).stdout
    assert f"{mc.map_fit(Z[5:]).rho:.4f}" in stdout
    assert "3 (alleles do not match), 2 (nothing observed)" in stdout
    assert "x and y" in stdout


def test_strongest_pairs_are_printed_and_all_are_written():
    write_z_scores(7)
    stdout = run_command("fit", "z.csv", "--ulist", "canonical", "--pairs", "pairs.tsv").stdout
    pairs = pd.read_csv("pairs.tsv", sep="\t")
    assert list(pairs) == ["first", "second", "estimate", "lower", "upper"]
    assert len(pairs) == 21
    printed = [line.split()[:3] for line in stdout.split("\n\n")[1].splitlines()[1:-1]]
    strongest = pairs.nlargest(15, "estimate").itertuples()
    assert printed == [[row.first, row.second, f"{row.estimate:.3f}"] for row in strongest]


def test_warning_is_printed_once_by_fit_and_by_shrink():
    write_z_scores(row_count=60)
    output = run_command("fit", "z.csv", "--json", "--out", "fit.json")
    message = json.loads(output.stdout)["doubts"]["few_rows"]
    assert output.stderr.count(message) == 1
    assert run_command("shrink", "fit.json", "z.csv", "--out", "o.csv").stderr.count(message) == 1


@pytest.mark.parametrize("has_row_names", [True, False])
def test_fixed_V_is_matched_by_name(has_row_names):
    write_z_scores(3)
    V = pd.DataFrame([[1, 0.1, 0.2], [0.1, 1, 0.3], [0.2, 0.3, 1]], list("cab"), list("cab"))
    V.to_csv("V.csv", index=has_row_names)
    record = run_fit_json("z.csv", "--fixed-v", "V.csv", "--out", "fit.json")
    assert [pair["estimate"] for pair in record["pairs"]] == [0.3, 0.1, 0.2]
    assert [pair["lower"] for pair in record["pairs"]] == [None] * 3
    assert run_fit_json("z.csv", "--fixed-v", "fit.json")["V"] == record["V"]


@pytest.mark.parametrize("value", ["0.25", "V.csv"])
def test_fixed_V_from_a_number_or_a_submatrix(value):
    write_z_scores()
    pd.DataFrame(0.75 * np.eye(3) + 0.25, list("abc"), list("abc")).to_csv("V.csv")
    assert "0.2500 (fixed)" in run_command("fit", "z.csv", "--fixed-v", value).stdout


def write_rds_matrices(path, **matrices):
    def convert_matrix(U, converter):
        attributes = converter.convert_to_r_attributes({"dim": np.array(U.shape)})
        return rdata.conversion.to_r.build_r_object(
            rdata.parser.RObjectType.REAL, value=U.to_numpy().ravel(), attributes=attributes
        )

    frames = {name: pd.DataFrame(U) for name, U in matrices.items()}
    rdata.write_rds(path, frames, constructor_dict={pd.DataFrame: convert_matrix})


def test_ulist_takes_patterns_or_complete_components():
    Z = write_z_scores()
    write_rds_matrices("complete.rds", none=np.zeros((2, 2)), both=np.ones((2, 2)))
    write_rds_matrices("extra.rds", identity=np.ones((2, 2)))
    run_command("fit", "z.csv", "--ulist", "complete.rds", *FIXED_V, "--out", "fit.json")
    assert list(mc.load("fit.json").Ulist) == ["none", "both"]
    run_command("fit", "z.csv", "--ulist", "canonical,extra.rds", *FIXED_V, "--out", "fit.json")
    Ulist = mc.load("fit.json").Ulist
    assert len(Ulist) == 1 + 8 * len(mc.autoselect_grid(Z))
    assert Ulist["identity.1"][0, 1] == 0 < Ulist["extra_identity.1"][0, 1]
    assert "Give it alone" in get_error("fit", "z.csv", "--ulist", "canonical,complete.rds")


def test_fit_is_saved_as_rds():
    write_z_scores()
    record = run_fit_json("z.csv", "--out", "fit.rds")
    assert_allclose(rdata.read_rds("fit.rds")["V"], record["V"])
