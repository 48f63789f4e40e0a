"""From GWAS files and LDSC's scores to V, MTAG's matrix and the effects."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli_support import get_error, read_statistic, run_command, run_fit_json
from gwas_oracle import simulate_gwas, write_ldsc
from numpy.testing import assert_allclose

import mixcor_ppl as mc


@pytest.fixture(scope="module")
def gwas(tmp_path_factory):
    """The result files, the directory of LD scores, the same as `Data`, and its fit."""
    directory = tmp_path_factory.mktemp("gwas")
    Z, scores = simulate_gwas(blocks=1000, variance=1.5)
    files = [directory / f"{name}.sumstats" for name in Z]
    for name, path in zip(Z, files, strict=True):
        columns = {"SNP": Z.index, "A1": "A", "A2": "G", "Z": Z[name].array, "N": 1e5}
        pd.DataFrame(columns).to_csv(path, sep="\t", index=False)
    score_directory = tmp_path_factory.mktemp("ld")
    write_ldsc(scores[30:], f"{score_directory}/")
    data = mc.Data(Z, ld_scores=scores[30:])
    return files, score_directory, data, mc.map_fit(data)


def test_fit_and_shrink_match_the_library(gwas):
    files, score_directory, data, fit = gwas
    inputs = *files, "--ld-scores", score_directory
    record = run_fit_json(*inputs, "--out", "fit.json", "--mtag", "sigma.txt")
    assert record["dropped"] == {"no LD score": 30}
    assert fit.noise[0, 0] > 1.3
    assert_allclose(np.loadtxt("sigma.txt"), fit.noise, atol=1e-8)
    output = run_command("shrink", "fit.json", *inputs, "--out", "effects.csv")
    assert "no LD score 30 rows were given the mean" in output.stdout
    assert_allclose(read_statistic("effects.csv", "lfsr"), mc.shrink(fit, data).lfsr, atol=1e-6)


def test_fit_with_ld_scores_is_plotted(gwas):
    files, score_directory, _, _ = gwas
    options = "--ld-scores", score_directory, "--subset", 500, "--plot", "fit.png"
    run_command("fit", *files, *options)
    assert Path("fit.png").read_bytes().startswith(b"\x89PNG")


def test_shrink_needs_scores_for_its_variants(gwas):
    files, _, _, fit = gwas
    fit.save("fit.json")
    arguments = "shrink", "fit.json", *files, "--out", "effects.csv"
    assert "--ld-scores" in get_error(*arguments)
    Path("other.csv").write_text("id,L2\n1:100,2.5\n1:200,3.5\n")
    assert "'1:100'" in get_error(*arguments, "--ld-scores", "other.csv")
    assert not Path("effects.csv").exists()


def test_output_cannot_replace_the_scores_or_be_for_mashr():
    Path("scores.txt").write_text("id L2\nrs1 2.5\n")
    arguments = "fit", "a.sumstats", "b.sumstats", "--ld-scores", "scores.txt"
    assert "is the input" in get_error(*arguments, "--mtag", "scores.txt")
    assert "mashr has no LD" in get_error(*arguments, "--out", "fit.rds")
