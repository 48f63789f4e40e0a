"""The s-values of a table that is larger than memory, by an external merge of sorted runs."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from ..files.scratch import append_scratch, create_scratch_directory, read_scratch, rebatch

RUN_ENTRIES = 1 << 20  # Performance only. The entries that are sorted at a time.


def insert_svalues(frames: Iterable[pd.DataFrame]) -> Generator[pd.DataFrame]:
    """Yield the rows of `frames`, with a column of s-values after each column of lfdr values.

    An entry's s-value is the mean of all the lfsr values, in any frame, that are at most its own.
    """
    with create_scratch_directory() as directory:
        for frame in frames:
            append_scratch(directory / "rows", pa.Table.from_pandas(frame, preserve_index=True))
        stems = [name.removesuffix("lfsr") for name in frame.columns if name.endswith("_lfsr")]

        def read_runs() -> Iterator[tuple[Path, pa.Table, np.ndarray]]:
            tables = rebatch(read_scratch(directory / "rows"), RUN_ENTRIES // len(stems) + 1)
            for index, rows in enumerate(tables):
                lfsr = np.stack([rows[f"{stem}lfsr"].to_numpy() for stem in stems])
                yield directory / f"run-{index}.npy", rows, lfsr

        paths = []
        for path, _, lfsr in read_runs():
            np.save(path, np.unique(lfsr, return_counts=True))
            paths.append(path)
        _replace_counts_by_svalues(paths)
        for path, rows, lfsr in read_runs():
            svalues = np.load(path)[1, np.unique_inverse(lfsr).inverse_indices]
            for stem, column in zip(stems, svalues, strict=True):
                index = rows.schema.get_field_index(f"{stem}lfdr") + 1
                rows = rows.add_column(index, f"{stem}svalue", [column])
            yield rows.to_pandas()


def _replace_counts_by_svalues(paths: Sequence[Path]) -> None:
    """Update arrays (2, n) of ascending lfsr values and their counts, a range at a time."""
    # With regular sampling, a range between two edges has at most twice the entries of a run.
    step = RUN_ENTRIES // len(paths) + 1
    samples = np.sort(np.concatenate([np.load(path)[0, ::step].copy() for path in paths]))
    total = count = 0.0
    for edges in pairwise([*np.unique(samples[:: len(paths)]), np.inf]):
        slices, parts = [], []
        for path in paths:
            run = np.load(path, "r")
            slices.append(slice(*run[0].searchsorted(edges)))
            parts.append(np.array(run[:, slices[-1]]))
        lfsr, counts = np.concatenate(parts, axis=1)
        inverse = np.unique_inverse(lfsr).inverse_indices
        totals = total + np.bincount(inverse, lfsr * counts).cumsum()
        cumulative_counts = count + np.bincount(inverse, counts).cumsum()
        total, count = totals[-1], cumulative_counts[-1]
        offsets = np.cumsum([part.shape[1] for part in parts])
        svalues = np.split((totals / cumulative_counts)[inverse], offsets[:-1])
        for path, columns, values in zip(paths, slices, svalues, strict=True):
            np.load(path, "r+")[1, columns] = values
