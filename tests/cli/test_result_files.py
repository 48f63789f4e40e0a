"""What `fit` and `shrink` carry from result files to their outputs."""

import io
from contextlib import redirect_stdout

import numpy as np
import pandas as pd
import pytest
from cli_support import FIXED_V, read_statistic, run_command, run_fit_json, write_z_scores
from numpy.testing import assert_allclose
from scipy import stats

import mixcor_ppl as mc
from mixcor_ppl.cli import main

FAST = *FIXED_V, "--ulist", "canonical"


def write_results(df=np.inf):
    """Write a.csv and b.csv, whose effect alleles are opposite. Return the aligned statistics."""
    Z = write_z_scores(row_count=200)
    positions = 10 * np.arange(1, len(Z) + 1)
    for name, sign in (("a", 1), ("b", -1)):
        columns = {
            "variant_id": [f"7_{position}_G_A" for position in positions],
            "rsid": [f"rs{position}" for position in positions],
            **dict(zip(["EA", "NEA"], "AG"[::sign], strict=True)),
            "beta": sign * Z[name],
            "se": 1.0,
            "p": 2 * stats.t.sf(Z[name].abs(), df),
        }
        pd.DataFrame(columns).to_csv(f"{name}.csv", index=False)
    return Z


def test_effects_have_the_alleles_loci_and_degrees_of_freedom_of_the_files():
    Z = write_results(df=8)
    strong = "--group-by", "_G", "--strong", "top", "--strong-out", "top.csv"
    run_command("fit", "a.csv", "b.csv", *FIXED_V, *strong, "--out", "fit.json")
    assert_allclose(mc.load("fit.json").preprocessor.df, 8)
    expected = mc.shrink(mc.load("fit.json"), Z, Shat=1, df=8).mean
    for files in (["a.csv", "b.csv"], ["top.csv"]):
        run_command("shrink", "fit.json", *files, "--out", "out.csv")
        assert_allclose(read_statistic("out.csv", "mean"), expected, atol=1e-9)
        first_row = pd.read_csv("out.csv").iloc[0]
        assert first_row.iloc[:5].to_dict() == {
            "id": "7_10_G_A",
            "effect_allele": "A",
            "other_allele": "G",
            "chromosome": 7,
            "position": 10,
        }


def test_ld_scores_are_matched_by_the_second_id():
    write_results()
    scores = pd.Series(np.linspace(1, 50, 150), [f"rs{10 * i}" for i in range(1, 151)], name="L2")
    scores.to_csv("ld.csv", index_label="SNP")
    inputs = "a.csv", "b.csv", "--ld-scores", "ld.csv"
    assert run_fit_json(*inputs, *FAST, "--out", "fit.json")["rows"] == 150
    assert (
        "50 rows were given" in run_command("shrink", "fit.json", *inputs, "--out", "o.csv").stdout
    )


def test_long_table_with_a_comma_in_a_condition():
    Z = write_z_scores(row_count=200).set_axis(["Cholesterol, total", '"b"'], axis=1)
    Z.to_csv("z.csv")
    Z.reset_index().melt("id", var_name="arm", value_name="score").to_csv("long.csv", index=False)
    run_command("fit", "long.csv", "--condition", "arm", "--z", "score", *FAST, "--out", "fit.json")
    for path in ("long.csv", "z.csv"):
        run_command("shrink", "fit.json", path, "--out", "out.csv")
        expected = mc.shrink(mc.load("fit.json"), Z).mean
        pd.testing.assert_frame_equal(read_statistic("out.csv", "mean"), expected)


@pytest.mark.parametrize(("option", "path"), [("--v-out", "V.csv"), ("--mtag", "sigma.txt")])
def test_written_matrix_is_read_by_fixed_v(option, path):
    write_z_scores(R=3, row_count=200)
    V = [[1, 0.5, 0.3], [0.5, 1, 0.1], [0.3, 0.1, 1]]
    pd.DataFrame(V, columns=list("abc")).to_csv("given.csv", index=False)
    run_command("fit", "z.csv", "--fixed-v", "given.csv", "--ulist", "canonical", option, path)
    assert_allclose(run_fit_json("z.csv", "--fixed-v", path, "--ulist", "canonical")["V"], V)


def test_report_is_escaped_for_a_console_that_cannot_encode_it():
    write_z_scores(row_count=200).set_axis(["TGF\u03b2", "b"], axis=1).to_csv("z.csv")
    console = io.TextIOWrapper(io.BytesIO(), "cp1252")
    with redirect_stdout(console), pytest.raises(SystemExit, match="0"):
        main(["fit", "z.csv", *FAST])
    assert rb"TGF\u03b2" in console.buffer.getvalue()
