"""The section of the speed benchmark that compares hard tables with easy ones of similar size."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from .harness import time_call
from .report import format_seconds, print_header, print_row
from .speed_runner import UNEQUAL_ERRORS, Dataset, Runner, load_real_datasets

EXPONENTIAL_COUNT = 10**8
EXPONENTIALS_PER_CALL = 10**4  # these fit the CPU cache


def simulate_proportional_effects(runner: Runner, min_rows: int) -> Dataset:
    """Simulate five conditions whose effects are in proportion to their standard errors."""
    Z = runner.simulate(min_rows, 5).Z
    Shat = np.exp(runner.rng.normal(0, 0.7, (len(Z), 1)) + runner.rng.normal(0, 0.1, Z.shape))
    return Dataset(f"{len(Z):,} x 5, effects in proportion to their errors", Z * Shat, Shat)


def simulate_wide_table(rng: np.random.Generator, n: int = 700, R: int = 29) -> Dataset:
    """Simulate heavy-tailed effects in every entry. Two rows in five lack 75% of their values."""
    Shat = np.exp(rng.normal(0, 0.5, (n, 1)) + rng.normal(0, 0.3, (n, R)))
    effects = 2 * rng.standard_t(3, (n, 1)) + 1.5 * rng.standard_t(3, (n, R))
    Z = effects + Shat * rng.multivariate_normal(np.zeros(R), 0.3 + 0.7 * np.eye(R), n)
    Z[rng.random((n, R)) < 0.75 * (rng.random((n, 1)) < 0.4)] = np.nan
    return Dataset(f"{n} x {R}, dense signal, many rows mostly missing", Z, Shat)


def generate_pairs(runner: Runner) -> Iterator[tuple[Dataset, Dataset]]:
    """Yield each table with its baseline."""
    for dataset in load_real_datasets(runner.options.real):
        if dataset.Shat is not None and "strong" not in dataset.name:
            yield dataset, runner.simulate(*dataset.Z.shape)
    yield simulate_proportional_effects(runner, 50_000), simulate_proportional_effects(runner, 5000)
    wide = simulate_wide_table(runner.rng)
    yield wide, runner.simulate(20_000, 29)
    yield wide, runner.simulate(20_000, 29, UNEQUAL_ERRORS)


def compute_exponentials(values: np.ndarray) -> None:
    output = np.empty_like(values)
    for _ in range(EXPONENTIAL_COUNT // len(values)):
        np.exp(values, out=output)


def benchmark_ratios(runner: Runner) -> None:
    print_header("Data", "Time", "Baseline", "Its time", "Ratio")

    def print_ratio(name: str, seconds: float, baseline_name: str, baseline: float) -> None:
        times = format_seconds(seconds), baseline_name, format_seconds(baseline)
        print_row(name, *times, f"{seconds / baseline:.1f}")

    for dataset, baseline in generate_pairs(runner):
        if runner.is_selected(dataset.name):
            times = [runner.measure("default fit", table).seconds for table in (dataset, baseline)]
            print_ratio(dataset.name, times[0], baseline.name, times[1])
    dataset = runner.simulate(10**6, 2)
    if runner.is_selected(dataset.name):
        values = -10 * runner.rng.random(EXPONENTIALS_PER_CALL)
        floor, _ = time_call(partial(compute_exponentials, values))
        seconds = runner.measure("default fit", dataset).seconds
        print_ratio(dataset.name, seconds, "10⁸ exponentials", floor)
