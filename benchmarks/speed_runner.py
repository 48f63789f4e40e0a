"""The tables of the speed benchmark, and the processes that measure a case on one."""

import argparse
import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import mixcor_ppl as mc

from .inputs import REPOSITORY
from .mashr_runner import MashrResult, run_mashr
from .report import format_seconds

# Variants of a simulated table.
UNEQUAL_ERRORS = "unequal errors"
PRODUCT_ERRORS = "errors by row and column"  # as from allele frequencies and sample sizes
MISSING = "30% missing"

MEASUREMENT_HEADER = "First call", "Warm", "Peak MiB"
DEFAULT_SIGNAL = 0.2  # the fraction of rows with effects


class Dataset(NamedTuple):
    name: str
    Z: np.ndarray
    Shat: Any = None
    V: Any = None  # the true V, if it is known


def load_real_datasets(directory: Path | None) -> Iterator[Dataset]:
    """Yield the tables NAME_z.csv.gz, and NAME_bhat.csv.gz with NAME_shat.csv.gz."""
    for path in sorted(directory.glob("*.csv.gz")) if directory else ():
        name, _, suffix = path.name.removesuffix(".csv.gz").rpartition("_")
        if suffix not in ("z", "bhat"):
            continue
        shat_path = path.with_name(f"{name}_shat.csv.gz") if suffix == "bhat" else None
        table = mc.read_table(path, shat=shat_path)
        Z, Shat = table.Bhat.to_numpy(), None
        if shat_path is not None:  # mashr rejects an effect without a standard error
            Shat = np.asarray(table.Shat)
            Z = np.where(np.isnan(Shat), np.nan, Z)
        yield Dataset(f"{name}, {len(Z):,} x {Z.shape[1]}", Z, Shat)


class Measurement(NamedTuple):
    """The output of `benchmarks.cases`."""

    first_seconds: float
    warm_seconds: float | None
    peak_mib: float
    summary: dict[str, Any]

    @property
    def seconds(self) -> float:
        """The warm time if it was measured, and otherwise that of the first call."""
        return self.warm_seconds or self.first_seconds

    def format_usage(self) -> tuple[str, str, str]:
        """Return the values under MEASUREMENT_HEADER."""
        warm = format_seconds(self.warm_seconds) if self.warm_seconds else ""
        return format_seconds(self.first_seconds), warm, f"{self.peak_mib:.0f}"

    def format_relative_time(self, baseline: Measurement) -> str:
        return f"{format_seconds(self.seconds)} ({self.seconds / baseline.seconds:.1f} x)"

    def format_speedup(self, mashr: MashrResult | None) -> tuple[str, str]:
        """Return mashr's time and its ratio to this one. After a timeout, both are lower bounds."""
        if mashr is None:
            return "", ""
        prefix = "over " if mashr.values is None else ""
        ratio = mashr.call_seconds / self.seconds
        return prefix + format_seconds(mashr.call_seconds), f"{prefix}{ratio:.0f}"


class Runner:
    """The options, the scratch directory and the random generator of one benchmark run."""

    def __init__(self, options: argparse.Namespace, directory: Path) -> None:
        self.options = options
        self.directory = directory
        self.rng = np.random.default_rng(options.seed)

    def is_selected(self, *labels: str) -> bool:
        """Return whether --cases selects the row that starts with these labels."""
        return any(re.search(self.options.cases, label) for label in labels)

    def simulate(
        self, min_rows: int, R: int, variant: str = "", signal: float = DEFAULT_SIGNAL
    ) -> Dataset:
        """Simulate a table. Its row count is random and odd, so no batch size is tuned to it."""
        n = int(min_rows * self.rng.uniform(1, 1.01)) | 1
        V = 0.2 + 0.8 * 0.4 ** np.abs(np.subtract.outer(range(R), range(R)))
        Shat = None
        if variant == UNEQUAL_ERRORS:
            Shat = self.rng.uniform(0.5, 1.5, (n, R))
        elif variant == PRODUCT_ERRORS:
            log_factors = self.rng.normal(0, 0.4, (n, 1)) + self.rng.normal(0, 0.3, R)
            Shat = np.exp(log_factors + self.rng.normal(0, 0.05, (n, R)))
        simulation = mc.simulate(
            n,
            V=V,
            Ulist=[np.zeros((R, R)), np.ones((R, R)), np.eye(R), *map(np.diag, np.eye(R))],
            pi=[1 - signal, 0.4 * signal, 0.2 * signal, *[0.4 * signal / R] * R],
            effect_sd=2,
            Shat=Shat,
            missing=0.3 if variant == MISSING else 0,
            seed=self.rng,
        )
        labels = f"{n:,} x {R}", variant, "" if signal == DEFAULT_SIGNAL else f"{signal:.0%} signal"
        return Dataset(", ".join(filter(None, labels)), simulation.Z, simulation.Shat, V)

    def measure(self, case: str, dataset: Dataset, warm: bool = True) -> Measurement:
        """Run a case of `benchmarks.cases` in a new process."""
        np.save(self.directory / "Z.npy", dataset.Z)
        (self.directory / "Shat.npy").unlink(missing_ok=True)
        if dataset.Shat is not None:
            np.save(self.directory / "Shat.npy", dataset.Shat)
        command = [sys.executable, "-m", "benchmarks.cases", case, str(self.directory)]
        if warm:
            command.append("--warm")
        return Measurement(*json.loads(subprocess.check_output(command, cwd=REPOSITORY)))

    def run_mashr(self, job: str, dataset: Dataset, **arrays: Any) -> MashrResult | None:
        """Run a job of mashr.R; return None without --rscript."""
        if not self.options.rscript:
            return None
        return run_mashr(
            self.options.rscript, job, self.options.limit, Z=dataset.Z, Shat=dataset.Shat, **arrays
        )

    def write_csv(self, dataset: Dataset) -> None:
        """Write the table as z.csv, with row and column labels."""
        import pandas as pd

        from mixcor_ppl.files import write_blocks

        frame = pd.DataFrame(dataset.Z).add_prefix("tissue").add_prefix("rs", axis=0)
        write_blocks(self.directory / "z.csv", [frame])
