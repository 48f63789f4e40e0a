"""Each example runs from any directory, saves its figure and prints the expected results."""

import re
import runpy
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread

EXAMPLES_DIRECTORY = Path(__file__).resolve().parents[1] / "examples"


@pytest.fixture
def run_example(script_environment, capsys):
    """Return a function that runs an example, checks its figure and returns its output."""

    def run(name):
        runpy.run_path(str(EXAMPLES_DIRECTORY / f"{name}.py"), run_name="__main__")
        assert imread(f"{name}.png")[..., :3].std() > 0.05, "The figure is blank."
        return capsys.readouterr().out

    return run


def parse_numbers(template, output):
    """Return the numbers in `output` at each # of the regular expression `template`."""
    match = re.search(template.replace("#", r"(-?[\d.]+)"), output)
    assert match, output
    return [float(number) for number in match.groups()]


@pytest.mark.usefixtures("skip_nuts")
def test_compare_models(run_example, limit_draws, monkeypatch):
    """benchmarks/test_long_runs.py checks the posteriors of this example and the next."""
    limit_draws(chains=1, draws=30)
    monkeypatch.setattr(np, "loadtxt", partial(np.loadtxt, max_rows=300))  # LOO is slow per row
    output = run_example("compare_models")
    assert re.match(r"300 rows, \d+ components\nBest by LOO: ", output)
    assert output.count("behind by") == 2


@pytest.mark.usefixtures("skip_nuts")
@pytest.mark.filterwarnings("ignore:The posterior puts rho")  # its draws have almost no spread
def test_compare_intervals(run_example, limit_draws):
    limit_draws(chains=1, draws=30)
    outcomes = dict(re.findall(r"(.+):.*, (\w+) the truth", run_example("compare_intervals")))
    assert list(outcomes)[1:] == ["documented posterior", "default posterior"]
    assert outcomes["MAP and profile interval"] == "covers"


def test_published_experiment(run_example):
    output = run_example("published_experiment")
    rho, iteration_count = parse_numbers("rho # after # iterations", output)
    assert rho == pytest.approx(0.5062776, abs=1e-6)
    assert iteration_count == 42
    template = "V: log-likelihood #, # discoveries, # false, RRMSE #"
    estimated_V_results = parse_numbers(f"estimated {template}", output)
    *_, true_V_rrmse = parse_numbers(f"true {template}", output)
    assert estimated_V_results == pytest.approx([-12302.54, 26, 0, 0.582086], abs=2e-6)
    assert true_V_rrmse == pytest.approx(estimated_V_results[-1], abs=0.001)


def test_many_tissues(run_example):
    output = run_example("many_tissues")
    (covered_count,) = parse_numbers("# of 15 intervals", output)
    assert covered_count >= 12
    discovery_count, false_count = parse_numbers("# discoveries in 20000 rows, # of them", output)
    assert discovery_count > 800
    assert false_count < 0.05 * discovery_count
    assert output.endswith("with: cerebellum, putamen\n")


def test_gwas_overlap(run_example):
    output = run_example("gwas_overlap")
    estimate, lower, upper = parse_numbers("with LD scores: #, from # to #;", output)
    (biased_estimate,) = parse_numbers("without LD scores: #,", output)
    assert lower < 0.2 < upper < lower + 0.06
    assert biased_estimate > estimate + 0.1
