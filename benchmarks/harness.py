"""What the benchmark scripts share: options, seeds, and measurement of time and memory."""

import argparse
import logging
import re
import secrets
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np

import mixcor_ppl as mc


def build_parser(description: str | None, run_count: int | None = None) -> argparse.ArgumentParser:
    """Return a parser with --seed, and with --runs if it has a default `run_count`."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    # A random default ensures that nothing was tuned on the seed.
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    if run_count is not None:
        parser.add_argument("--runs", type=int, default=run_count)
    return parser


def ignore_diagnostics() -> None:
    """Silence the package's warnings, which many of the designs raise on purpose."""
    logging.getLogger("mixcor_ppl").setLevel(logging.ERROR)
    warnings.simplefilter("ignore", mc.MixcorWarning)


def make_run_rngs(options: argparse.Namespace, design_name: str) -> list[np.random.Generator]:
    """Return a generator for each run of a design, independent of which other designs run."""
    seeds = ([options.seed, run, *design_name.encode()] for run in range(options.runs))
    return [np.random.default_rng(seed) for seed in seeds]


def time_call[Result](function: Callable[[], Result]) -> tuple[float, Result]:
    """Return the wall-clock seconds of a call, and its result."""
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def get_peak_mib() -> float:
    """Return this process's peak resident memory on Linux. getrusage would include its parent's."""
    status = Path("/proc/self/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024
