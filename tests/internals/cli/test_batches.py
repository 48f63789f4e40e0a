"""Large tables, simulated by small batch sizes and limits."""

import json
import os
import signal
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from cli_support import (
    FIXED_V,
    get_error,
    read_statistic,
    run_command,
    run_fit_json,
    write_spherical_fit,
    write_z_scores,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.stats import norm

import mixcor_ppl as mc
from mixcor_ppl.cli import batch_shrinker, shrink, study, svalues
from mixcor_ppl.files import excel
from mixcor_ppl.files.readers import text

SHRINK = "shrink", "fit.json", "z.csv", "--out", "out.csv"


@pytest.fixture
def Z(monkeypatch):
    """1,000 rows with a saved fit. The last of their four batches has one row."""
    monkeypatch.setattr(shrink, "BATCH_ROWS", 333)
    Z = write_spherical_fit()
    for name in Z:
        Z[name].rename("Z").to_csv(f"{name}.csv")
    return Z


def compute_exact_posterior(Z):
    """Return the closed-form mean and lfsr under the fit of `write_spherical_fit`."""
    null_weight, effect_weight = mc.load("fit.json").pi
    null_density = null_weight * norm.pdf(Z).prod(axis=1)
    effect_density = effect_weight * norm.pdf(Z, 0, 10**0.5).prod(axis=1)
    responsibility = (effect_density / (null_density + effect_density))[:, None]
    return responsibility * 0.9 * Z, 1 - responsibility * norm.cdf(Z.abs() * 0.9**0.5)


@pytest.mark.parametrize("files", [["z.csv"], ["swapped.csv"], ["a.csv", "b.csv"]])
def test_batches_give_the_exact_posterior(Z, files):
    Z[["b", "a"]].to_csv("swapped.csv")
    output = run_command("shrink", "fit.json", *files, "--out", "out.csv")
    mean, lfsr = compute_exact_posterior(Z)
    assert read_statistic("out.csv", "mean").index.equals(Z.index)
    assert_allclose(read_statistic("out.csv", "mean")[["a", "b"]], mean, atol=1e-9)
    assert_allclose(read_statistic("out.csv", "lfsr")[["a", "b"]], lfsr, atol=1e-9)
    assert f"{(lfsr.min(axis=1) < 0.05).sum()} of 1,000 rows" in output.stdout
    assert len(output.stderr.splitlines()) == len(files)


@pytest.mark.parametrize("threshold", [0.01, 1e-300])
def test_only_significant_rows_are_written(Z, threshold):
    Z = Z.clip(-6, 6)
    Z.to_csv("z.csv")
    options = "--significant", "--threshold", threshold
    run_command("shrink", "fit.json", "z.csv", "--out", "out.parquet", *options)
    expected = Z.index[compute_exact_posterior(Z)[1].min(axis=1) < threshold]
    assert pd.read_parquet("out.parquet")["id"].tolist() == expected.tolist()


def test_svalues_are_those_of_the_whole_table(Z, monkeypatch):
    monkeypatch.setattr(svalues, "RUN_ENTRIES", 300)
    Z.iloc[500:510] = Z.iloc[0].to_numpy()  # ties, in another batch
    Z.to_csv("z.csv")
    lfsr = compute_exact_posterior(Z)[1]
    expected = pd.DataFrame(lfsr).map(lambda value: lfsr[lfsr <= value].mean())
    is_significant = expected < 0.1
    output = run_command(*SHRINK, "--fsr", 0.1, "--significant", "--counts", "counts.csv")
    assert_allclose(
        read_statistic("out.csv", "svalue"), expected[is_significant.any(axis=1)], 0, 1e-9
    )
    assert pd.read_csv("counts.csv")["significant"].tolist() == is_significant.sum().tolist()
    assert "have an s-value of at most 0.1" in output.stdout
    assert "not both" in get_error(*SHRINK, "--fsr", 0.1, "--threshold", 0.1)


@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(st.lists(st.sampled_from([0.0, 0.1, 1.0]) | st.floats(0, 1), min_size=1, max_size=30))
def test_svalues_are_independent_of_the_runs(values):
    lfsr = np.array(values)
    with patch.object(svalues, "RUN_ENTRIES", 4):
        frames = svalues.insert_svalues([pd.DataFrame({"a_lfsr": lfsr, "a_lfdr": lfsr})])
        actual = pd.concat(frames)["a_svalue"]
    assert_allclose(actual, [lfsr[lfsr <= value].mean() for value in lfsr], atol=1e-15)


def test_figure_has_the_top_rows_of_all_batches(Z, monkeypatch):
    figures = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: figures.append(figure))
    run_command(*SHRINK, "--plot", "out.png")
    expected = mc.plots.discoveries(mc.load("fit.json"), Z, figure=Figure())
    for ax, expected_ax in zip(figures[0].axes, expected.axes, strict=True):
        assert ax.get_title() == expected_ax.get_title()
        assert_allclose(ax.dataLim.bounds, expected_ax.dataLim.bounds)


def test_figure_has_the_named_rows_in_their_order(Z, monkeypatch):
    figures, ids = [], [Z.index[-1], Z.index[0]]
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: figures.append(figure))
    run_command(*SHRINK, "--plot", "out.png", "--plot-rows", ",".join(ids))
    for ax, row_id in zip(figures[0].subfigs[1].axes, ids, strict=True):
        assert ax.get_title() == row_id
        assert_allclose(np.mean(ax.collections[0].get_segments(), axis=1)[:, 0], Z.loc[row_id])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (("absent", "--plot", "out.png"), "'absent', which is not the id"),
        (("a,b,c,d,e", "--plot", "out.png"), "at most 4"),
        (("a",), "needs --plot"),
    ],
)
def test_invalid_plot_rows_are_rejected_without_output(Z, options, expected):
    assert expected in get_error(*SHRINK, "--plot-rows", *options)
    assert not Path("out.csv").exists()


def test_invalid_field_in_the_last_batch_preserves_the_existing_output(Z):
    Path("out.csv").write_text("previous")
    Path("z.csv").write_text(Path("z.csv").read_text() + "last,1.5,invalid\n")
    assert "row 1001" in get_error(*SHRINK)
    assert Path("out.csv").read_text() == "previous"
    assert not list(Path().glob(".part-*"))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_signal_leaves_no_partial_file(Z, monkeypatch, number):
    def raise_signal(*_, **__):
        assert list(Path().glob(".part-*"))
        signal.raise_signal(number)

    Path("out.csv").write_text("previous")
    paths_before = sorted(os.listdir())
    monkeypatch.setattr(batch_shrinker, "shrink_table", raise_signal)
    # A shell's background job starts with SIGINT ignored.
    previous_handler = signal.signal(number, signal.default_int_handler)
    try:
        run_command(*SHRINK, status=128 + number)
    finally:
        signal.signal(number, previous_handler)
    assert Path("out.csv").read_text() == "previous"
    assert sorted(os.listdir()) == paths_before


def test_scale_is_checked_on_the_whole_table(Z):
    Z.iloc[:333] *= 0.05
    Z.to_csv("z.csv")
    run_command(*SHRINK)
    assert_allclose(read_statistic("out.csv", "mean"), compute_exact_posterior(Z)[0], atol=1e-8)


def test_workbook_capacity_is_checked_before_shrinkage(Z, monkeypatch):
    monkeypatch.setattr(excel, "MAX_ROWS", 1000)
    run_command("shrink", "fit.json", "z.csv", "--significant", "--out", "significant.xlsx")
    monkeypatch.setattr(batch_shrinker, "shrink_table", None)
    for files in (["z.csv"], ["a.csv", "b.csv"]):
        assert "all.xlsx: a worksheet" in get_error(
            "shrink", "fit.json", *files, "--out", "all.xlsx"
        )
    assert not Path("all.xlsx").exists()


def test_large_table_is_subsampled_unless_subset_is_given(monkeypatch):
    monkeypatch.setattr(study, "MAX_ENTRIES", 1200)
    Z = write_z_scores()
    output = run_command("fit", "z.csv", *FIXED_V, "--json")
    record = json.loads(output.stdout)
    expected = mc.map_fit(Z.iloc[mc.random_rows(Z, 600)], V=0.4)
    assert record["dropped"] == {"not in the random subset": 400}
    assert record["loglik"] == pytest.approx(expected.loglik)
    assert "Using 600 of the 1,000 rows" in output.stderr
    assert run_fit_json("z.csv", "--subset", 5000, *FIXED_V)["rows"] == 1000


def test_help_states_the_default_limit():
    help_text = " ".join(run_command("fit", "--help").stdout.split())
    assert f"up to {study.MAX_ENTRIES / 1e6:g} million entries" in help_text


def test_subset_is_drawn_from_the_rows_with_an_ld_score(monkeypatch):
    monkeypatch.setattr(study, "BATCH_ENTRIES", 300)
    Z = write_z_scores()
    pd.Series(np.linspace(1, 50, 500), Z.index[::2], name="L2").to_csv("ld.csv")
    record = run_fit_json("z.csv", "--ld-scores", "ld.csv", "--subset", 400, *FIXED_V)
    assert record["rows"] == 400
    assert record["dropped"] == {"no LD score": 500, "not in the random subset": 100}


@pytest.mark.parametrize("group_option", ["--group-by :", "--groups genes.tsv.gz"])
def test_strong_top_merges_the_batches(monkeypatch, group_option):
    monkeypatch.setattr(study, "BATCH_ENTRIES", 330)
    monkeypatch.setattr(text, "CHUNK_CHARACTERS", 2000)
    Z = write_z_scores().sample(frac=1, random_state=0)
    Z.iloc[:200, 1] = Z.iloc[332:498] = np.nan
    Z.to_csv("z.csv")
    genes = Z.index.to_series().str.partition(":")[0].rename("gene")
    genes[::-1].to_csv("genes.tsv.gz", sep="\t")
    options = f"{group_option} --subset 500 --strong top --strong-out top.csv"
    run_command("fit", "z.csv", *options.split(), *FIXED_V)
    expected = Z.abs().max(axis=1).groupby(genes).idxmax()
    assert sorted(pd.read_csv("top.csv")["id"]) == sorted(expected)
