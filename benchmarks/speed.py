"""The time, peak memory and accuracy of every feature, optionally compared with mashr.

python -m benchmarks.speed [--rscript PATH] [--real DIRECTORY] [--only SECTION ...]
                           [--cases REGEX] [--seed N]

--cases selects the rows whose first column, or whose "Data" column, matches REGEX, as in
--only fit intervals --cases 'published| x (5|10)$'. For the same --seed and --only, a row has the
same table with or without --cases.
"""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import mixcor_ppl as mc

from .cases import EFFECTS_JOBS
from .harness import build_parser, ignore_diagnostics, time_call
from .inputs import (
    PUBLISHED_PATH,
    build_difference_matrix,
    build_mashr_components,
    compute_p_values,
    load_published,
)
from .mashr_runner import MashrResult, add_mashr_options
from .report import format_seconds, print_header, print_row
from .scale import READ_WITH_PANDAS, time_python, write_regenie_files
from .scoring import compute_rmse
from .speed_ratios import benchmark_ratios
from .speed_runner import (
    MEASUREMENT_HEADER,
    MISSING,
    PRODUCT_ERRORS,
    UNEQUAL_ERRORS,
    Dataset,
    Runner,
    load_real_datasets,
)

PUBLISHED = Dataset("published 4,000 x 2", load_published(), V=np.array([[1, 0.5], [0.5, 1]]))
MAX_REPEATED_ENTRIES = 10**6  # larger tables get no warm time


def generate_fit_datasets(runner: Runner) -> Iterator[tuple[Dataset, bool]]:
    """Yield each table, and whether mashr is to run on it."""
    yield PUBLISHED, True
    for n, R in [(1000, 2), (60_000, 2), (4000, 5), (20_000, 10)]:
        yield runner.simulate(n, R), True
    for n, R in [(5000, 6), (15_000, 12)]:
        yield runner.simulate(n, R, signal=0.4), True
    for variant in (UNEQUAL_ERRORS, MISSING):
        yield runner.simulate(4000, 5, variant), True
        yield runner.simulate(10_000, 10, variant), True
    for n, R in [(10**6, 2), (10**7, 2), (10**6, 5), (20_000, 100)]:
        yield runner.simulate(n, R), False
    for dataset in load_real_datasets(runner.options.real):
        yield dataset, "strong" not in dataset.name  # top hits do not determine V


def format_rmse(V: Any, dataset: Dataset) -> str:
    """Return the RMSE of the correlations, or "" if the true V is unknown."""
    if dataset.V is None:
        return ""
    pairs = np.triu_indices(len(V), 1)
    return f"{compute_rmse(np.asarray(V)[pairs], dataset.V[pairs]):.4f}"


def format_difference(values: Any, mashr: MashrResult | None, prefix: str, unit: float = 1) -> str:
    """Return the largest difference from mashr's values over `unit`, or "" if it has none."""
    if mashr is None or mashr.values is None:
        return ""
    return f"{prefix}{np.abs(mashr.values - np.ravel(values)).max() / unit:.0e}"


def benchmark_fit(runner: Runner) -> None:
    print_header(
        "Data", *MEASUREMENT_HEADER, "mashr EM", "Ratio", "Objective above mashr's", "RMSE of V",
        "mashr's RMSE", "Default components", "Their RMSE",
    )  # fmt: skip
    for dataset, use_mashr in generate_fit_datasets(runner):
        if not runner.is_selected(dataset.name):
            continue
        _, Z, Shat, _ = dataset
        canonical = runner.measure("fit", dataset, warm=Z.size < MAX_REPEATED_ENTRIES)
        default = runner.measure("default fit", dataset, warm=Z.size < MAX_REPEATED_ENTRIES)
        mashr = runner.run_mashr("em", dataset) if use_mashr else None
        objective_difference = mashr_rmse = ""
        if mashr is not None and mashr.values is not None:
            mashr_V = mashr.values.reshape(Z.shape[1], -1)
            mashr_fit = mc.map_fit(Z, build_mashr_components(Z, Shat), Shat=Shat, V=mashr_V)
            objective_difference = f"{canonical.summary['objective'] - mashr_fit.objective:.1f}"
            mashr_rmse = format_rmse(mashr_V, dataset)
        print_row(
            dataset.name,
            *canonical.format_usage(),
            *canonical.format_speedup(mashr),
            objective_difference,
            format_rmse(canonical.summary["V"], dataset),
            mashr_rmse,
            default.format_relative_time(canonical),
            format_rmse(default.summary["V"], dataset),
        )


def benchmark_standard_errors(runner: Runner) -> None:
    """Measure the cost of standard errors and of missing values, with the default components."""
    variants = PRODUCT_ERRORS, UNEQUAL_ERRORS, MISSING
    print_header("Data", "z-scores", *map(str.capitalize, variants), "Peak MiB")
    for R in (10, 20, 44):
        name = f"20,000 x {R}"
        z_scores, *datasets = (runner.simulate(20_000, R, variant) for variant in ("", *variants))
        if not runner.is_selected(name):
            continue
        baseline = runner.measure("default fit", z_scores)
        measurements = [runner.measure("default fit", dataset, warm=False) for dataset in datasets]
        print_row(
            name,
            format_seconds(baseline.seconds),
            *(measurement.format_relative_time(baseline) for measurement in measurements),
            f"{max(measurement.peak_mib for measurement in measurements):.0f}",
        )


def benchmark_intervals(runner: Runner) -> None:
    print_header(
        "Data", *MEASUREMENT_HEADER, "Over the fit's time", "Intervals that hold the truth"
    )
    for n, R, variant in [
        (4000, 2, ""), (10**6, 2, ""), (4000, 5, ""), (20_000, 10, UNEQUAL_ERRORS),
        (20_000, 44, ""), (50_000, 100, ""),
    ]:  # fmt: skip
        dataset = runner.simulate(n, R, variant)
        if not runner.is_selected(dataset.name):
            continue
        measurement = runner.measure("confint", dataset, warm=n * R < MAX_REPEATED_ENTRIES)
        _, lower, upper = np.transpose(measurement.summary["intervals"])
        truth = dataset.V[np.triu_indices(R, 1)]
        print_row(
            dataset.name,
            *measurement.format_usage(),
            f"{measurement.seconds / measurement.summary['fit_seconds']:.1f}",
            f"{((lower <= truth) & (truth <= upper)).sum():,} of {len(truth):,}",
        )


def compare_effects(
    runner: Runner, job: str, dataset: Dataset, prefix: str = "", **arrays: Any
) -> list[str]:
    """Run an effects job here and in mashr; return the times and the largest difference."""
    measurement = runner.measure(job, dataset)
    mashr = None
    if len(dataset.Z) < 10**6:
        with np.load(runner.directory / "fit.npz") as fit:
            mashr = runner.run_mashr(job, dataset, **fit, **arrays)
    difference = format_difference(np.load(runner.directory / "result.npy"), mashr, prefix)
    return [*measurement.format_usage(), *measurement.format_speedup(mashr), difference]


def benchmark_effects(runner: Runner) -> None:
    print_header("Work", "Data", *MEASUREMENT_HEADER, "mashr", "Ratio", "Largest difference")
    dataset = runner.simulate(5000, 6, UNEQUAL_ERRORS)
    A, p_values = build_difference_matrix(6), compute_p_values(dataset.Z / dataset.Shat)
    for job in EFFECTS_JOBS:
        if runner.is_selected(job, dataset.name):
            print_row(job, dataset.name, *compare_effects(runner, job, dataset, A=A, pval=p_values))


def benchmark_others(runner: Runner) -> None:
    print_header("Work", "Data", *MEASUREMENT_HEADER, "mashr", "Ratio", "Accuracy")
    for n, R, variant in [(100_000, 10, ""), (20_000, 5, UNEQUAL_ERRORS), (4 * 10**6, 2, "")]:
        dataset = runner.simulate(n, R, variant)
        if runner.is_selected("shrink", dataset.name):
            values = compare_effects(runner, "shrink", dataset, prefix="lfsr within ")
            print_row("`shrink`", dataset.name, *values)

    for R in (10, 44):
        Z = runner.simulate(20_000, R).Z
        Z = Z[mc.strong_rows(Z)]
        dataset = Dataset(f"{len(Z):,} strong rows x {R}", Z)
        cases = [
            case for case in ("cov_ed", "cov_learned") if runner.is_selected(case, dataset.name)
        ]
        mashr = runner.run_mashr("ed", dataset) if cases else None
        for case in cases:
            measurement = runner.measure(case, dataset)
            U = measurement.summary.get("U")
            difference = "" if U is None else format_difference(U, mashr, "within ", np.max(U))
            times = *measurement.format_usage(), *measurement.format_speedup(mashr)
            print_row(f"`{case}`", dataset.name, *times, difference)

    dataset = runner.simulate(10**6, 10)
    if runner.is_selected("read_table", dataset.name):
        runner.write_csv(dataset)
        measurement = runner.measure("read", dataset)
        accuracy = f"off by {measurement.summary['max_error']:g}"
        print_row("`read_table`", dataset.name, *measurement.format_usage(), "", "", accuracy)


def benchmark_density(runner: Runner) -> None:
    print_header("Data", "One pass", "Floor", "Ratio")
    for n, R in [(10**6, 2), (200_000, 5), (100_000, 10), (20_000, 44)]:
        dataset = runner.simulate(n, R)
        if runner.is_selected(dataset.name):
            measurement = runner.measure("density", dataset)
            seconds, floor = measurement.seconds, measurement.summary["floor_seconds"]
            ratio = f"{seconds / floor:.1f}"
            print_row(dataset.name, format_seconds(seconds), format_seconds(floor), ratio)


def benchmark_sample(runner: Runner) -> None:
    print_header("Model", "Data", *MEASUREMENT_HEADER, "rho", "ESS", "ESS a second, first call")
    large = Dataset("1,000,001 x 2, the same design", mc.simulate(10**6 + 1, seed=runner.rng).Z)
    rows = [
        ("documented prior", "published sample", PUBLISHED),
        ("default prior", "sample", PUBLISHED),
        ("default prior", "sample", large),
        ("default prior", "sample", runner.simulate(5000, 5)),
        ("default prior", "sample", runner.simulate(5000, 20)),
        ("default prior", "sample", runner.simulate(4000, 2, UNEQUAL_ERRORS)),
    ]
    if runner.options.plain:
        rows.insert(0, ("plain NumPyro, documented prior", "numpyro", PUBLISHED))
    for model_name, case, dataset in rows:
        if not runner.is_selected(model_name, dataset.name):
            continue
        measurement = runner.measure(case, dataset, warm=dataset is PUBLISHED)
        summary = measurement.summary
        print_row(
            model_name,
            dataset.name,
            *measurement.format_usage(),
            f"{summary['mean']:.4f} ± {summary['sd']:.4f}",
            f"{summary['ess']:.0f}",
            f"{summary['ess'] / measurement.first_seconds:.1f}",
        )


def benchmark_command(runner: Runner) -> None:
    print_header("Command", "Data", "Whole process", "Peer")

    def run_command(*arguments: object) -> None:
        command = [sys.executable, "-m", "mixcor_ppl", *map(str, arguments)]
        subprocess.run(command, cwd=runner.directory, check=True, capture_output=True)

    def measure_command(data_name: str, *arguments: object, peer: str = "") -> None:
        if runner.is_selected(f"mixcor {arguments[0]}", data_name):
            seconds, _ = time_call(partial(run_command, *arguments))
            print_row(f"`mixcor {arguments[0]}`", data_name, format_seconds(seconds), peer)

    measure_command("", "--help")
    peer = ""
    if runner.options.rscript and runner.is_selected("mixcor fit", PUBLISHED.name):
        mashr = runner.run_mashr("em", PUBLISHED)
        assert mashr is not None
        prefix = "over " if mashr.values is None else ""
        peer = f"Rscript with mashr's EM: {prefix}{format_seconds(mashr.process_seconds)}"
    published_input = PUBLISHED_PATH, "--columns", "z1,z2"
    measure_command(PUBLISHED.name, "fit", *published_input, peer=peer)
    measure_command(PUBLISHED.name, "sample", *published_input, "--out", "posterior.nc")
    measure_command("4,000 x 2", "simulate", "--out", "simulated.csv")

    large = runner.simulate(10**6, 10)
    if runner.is_selected("mixcor fit", "mixcor shrink", large.name):
        runner.write_csv(large)
        fit_arguments = "fit", "z.csv", "--out", "fit.json"
        measure_command(large.name, *fit_arguments)
        if not (runner.directory / "fit.json").exists():  # only `shrink` is selected
            run_command(*fit_arguments)
        measure_command(large.name, "shrink", "fit.json", "z.csv", "--out", "effects.parquet")

    gwas_name = "three GWAS files of 1,000,000 rows, with standard errors"
    if runner.is_selected("mixcor fit", gwas_name):
        paths = write_regenie_files(runner.directory, 10**6, runner.options.seed)
        seconds = time_python("-c", READ_WITH_PANDAS, *paths)
        peer = f"pandas reads and merges: {format_seconds(seconds)}"
        measure_command(gwas_name, "fit", *paths, peer=peer)


SECTIONS = {
    "fit": benchmark_fit,
    "ratios": benchmark_ratios,
    "errors": benchmark_standard_errors,
    "intervals": benchmark_intervals,
    "effects": benchmark_effects,
    "others": benchmark_others,
    "density": benchmark_density,
    "sample": benchmark_sample,
    "command": benchmark_command,
}


def main() -> None:
    parser = build_parser(__doc__)
    add_mashr_options(parser)
    parser.add_argument("--real", type=Path, help="a directory of NAME_{bhat,shat,z}.csv.gz tables")
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--cases", default="", metavar="REGEX", help="run only the matching rows")
    parser.add_argument("--plain", action="store_true", help="also time a model in NumPyro alone")
    options = parser.parse_args()
    ignore_diagnostics()
    print(f"Seed {options.seed}")
    with tempfile.TemporaryDirectory() as directory:
        runner = Runner(options, Path(directory))
        for section in options.only:
            print(f"\n## {section}\n")
            SECTIONS[section](runner)


if __name__ == "__main__":
    main()
