"""`mixcor fit` and `mixcor shrink` on three GWAS result files of any size, under a memory limit.

python -m benchmarks.scale [--rows 2000000 20000000] [--cap 3] [--subset N] [--seed N]
python -m benchmarks.scale --pandas [--rows 1000000]

With --pandas, it compares `mixcor fit` with reading and merging the same files in pandas.

Linux only. It needs about 700 bytes of disk space per row, in TMPDIR.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from .harness import build_parser, time_call
from .report import format_seconds, print_header, print_row

RHO = 0.5
TRAIT_COUNT = 3
BATCH_ROWS = 500_000
READ_WITH_MIXCOR = "import sys, mixcor_ppl; mixcor_ppl.read_table(*sys.argv[1:])"
READ_WITH_PANDAS = """
import sys, pandas as pd
tables = (pd.read_csv(p, sep=" ").query("ID != '.'").drop_duplicates("ID") for p in sys.argv[1:])
pd.concat([table.set_index("ID") for table in tables], axis=1)
"""


def write_regenie_files(directory: Path, row_count: int, seed: int) -> list[Path]:
    """Write one simulated file per trait, in regenie's format."""
    rng = np.random.default_rng(seed)
    paths = [directory / f"trait{j + 1}.regenie" for j in range(TRAIT_COUNT)]
    write_options = csv.WriteOptions(include_header=False, delimiter=" ", quoting_style="none")
    with ExitStack() as stack:
        files = [stack.enter_context(path.open("wb")) for path in paths]
        for start in range(0, row_count, BATCH_ROWS):
            for file, table in zip(files, _simulate_batch(rng, start, row_count), strict=True):
                if start == 0:
                    file.write(" ".join(table.column_names).encode() + b"\n")
                csv.write_csv(table, file, write_options)
    return paths


def _simulate_batch(rng: np.random.Generator, start: int, row_count: int) -> Iterator[pa.Table]:
    """Yield each trait's rows from `start`. It lacks 2% of the variants, and swaps 30%'s alleles.

    One variant in 200 has no rsid, and one in 200 is a second allele at the previous locus.
    """
    n = min(BATCH_ROWS, row_count - start)
    bases = pa.array(list("ACGT"))
    is_second_allele = np.arange(n) % 200 == 1
    offsets = np.arange(n) - is_second_allele
    loci = start + offsets
    reference = rng.integers(0, 4, n)[offsets]
    alternative = (reference + 1 + (rng.integers(0, 3, n)[offsets] + is_second_allele) % 3) % 4
    rs_numbers = pa.array(loci * 7919 % 1_000_000_007).cast("string")
    rsids = pc.if_else(loci % 200 == 100, ".", pc.binary_join_element_wise("rs", rs_numbers, ""))
    z = rng.multivariate_normal(np.zeros(TRAIT_COUNT), RHO + (1 - RHO) * np.eye(TRAIT_COUNT), n)
    z += (rng.random((n, 1)) < 0.02) * rng.normal(0, 3, (n, TRAIT_COUNT))
    frequencies = rng.uniform(0.01, 0.99, n)
    for j in range(TRAIT_COUNT):
        is_swapped = rng.random(n) < 0.3
        sample_sizes = 50_000 * (j + 1) * rng.uniform(0.8, 1, n)
        standard_errors = (2 * sample_sizes * frequencies * (1 - frequencies)) ** -0.5
        columns = {
            "CHROM": loci * 22 // row_count + 1,
            "GENPOS": loci * 100 + 7,
            "ID": rsids,
            "ALLELE0": bases.take(np.where(is_swapped, alternative, reference)),
            "ALLELE1": bases.take(np.where(is_swapped, reference, alternative)),
            "A1FREQ": np.where(is_swapped, 1 - frequencies, frequencies).round(5),
            "N": sample_sizes.astype(int),
            "TEST": pa.repeat("ADD", n),
            "BETA": (z[:, j] * standard_errors * np.where(is_swapped, -1, 1)).round(7),
            "SE": standard_errors.round(7),
            "CHISQ": (z[:, j] ** 2).round(4),
        }
        yield pa.table(columns).filter(rng.random(n) > 0.02)


class CommandResult(NamedTuple):
    stdout: str
    seconds: float
    peak_mib: float

    def format_usage(self) -> tuple[str, str]:
        return format_seconds(self.seconds), f"{self.peak_mib:,.0f} MiB"


def run_command(max_gib: float, *arguments: object) -> CommandResult:
    """Run `mixcor` with its address space limited to `max_gib`."""
    max_bytes = int(max_gib * 2**30)
    command = [sys.executable, "-m", "mixcor_ppl", *map(str, arguments)]
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        process = subprocess.Popen(
            command,
            stdout=stdout,
            stderr=stderr,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (max_bytes, max_bytes)),
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        stdout.seek(0)
        stderr.seek(0)
        if process.returncode:
            raise SystemExit(f"{' '.join(command)} failed:\n{stderr.read()}")
        return CommandResult(stdout.read(), seconds, usage.ru_maxrss / 1024)


def time_python(*arguments: object) -> float:
    """Return the wall-clock seconds of a Python process."""
    command = [sys.executable, *map(str, arguments)]
    return time_call(lambda: subprocess.run(command, check=True, capture_output=True))[0]


def compare_with_pandas(row_counts: list[int], seed: int) -> None:
    print_header("Rows", "pandas", "`read_table`", "Ratio", "`mixcor fit`", "Ratio")
    for row_count in row_counts:
        with tempfile.TemporaryDirectory() as directory:
            paths = write_regenie_files(Path(directory), row_count, seed)
            baseline = time_python("-c", READ_WITH_PANDAS, *paths)
            fields = [f"{row_count:,}", format_seconds(baseline)]
            for arguments in (("-c", READ_WITH_MIXCOR), ("-m", "mixcor_ppl", "fit")):
                seconds = time_python(*arguments, *paths)
                fields += [format_seconds(seconds), f"{seconds / baseline:.1f}"]
        print_row(*fields)


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("--rows", type=int, nargs="+")
    parser.add_argument("--cap", type=float, default=3.0, help="GiB of address space")
    parser.add_argument("--subset", type=int, help="rows to fit; by default the command's choice")
    parser.add_argument("--pandas", action="store_true", help="compare with pandas instead")
    options = parser.parse_args()
    if options.pandas:
        compare_with_pandas(options.rows or [1_000_000], options.seed)
        return
    subset = () if options.subset is None else ("--subset", options.subset)
    print(f"Seed {options.seed}, {options.cap:g} GiB, true rho {RHO}\n")
    print_header(
        "Rows", "Fitted", "rho", "fit", "Peak", "Written", "shrink", "Peak", "Both, times the first"
    )
    total_seconds = []
    for row_count in options.rows or [2_000_000, 20_000_000]:
        with tempfile.TemporaryDirectory() as directory:
            fit_path, effects_path = Path(directory, "fit.json"), Path(directory, "effects.parquet")
            paths = write_regenie_files(Path(directory), row_count, options.seed)
            fit = run_command(options.cap, "fit", *paths, *subset, "--out", fit_path, "--json")
            shrink = run_command(options.cap, "shrink", fit_path, *paths, "--out", effects_path)
            written_count = parquet.read_metadata(effects_path).num_rows
        total_seconds.append(fit.seconds + shrink.seconds)
        summary = json.loads(fit.stdout)
        rho = [pair["estimate"] for pair in summary["pairs"]]
        print_row(
            f"{row_count:,}",
            f"{summary['rows']:,}",
            f"{min(rho):.3f} to {max(rho):.3f}",
            *fit.format_usage(),
            f"{written_count:,}",
            *shrink.format_usage(),
            f"{total_seconds[-1] / total_seconds[0]:.1f}",
        )


if __name__ == "__main__":
    main()
