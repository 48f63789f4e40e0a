"""The matrices of --contrast, --combination, --ulist and --fixed-v."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import mixcor_ppl as mc

from ..exceptions import InputError
from ..files.column_names import format_list
from ..files.readers.source import TableSource
from .messages import print_message


def read_combinations(values: list[str] | None) -> Any:
    """Return formulas unchanged, or read a file with a linear combination in each row."""
    if not values or len(values) > 1 or not values[0].lower().endswith((".csv", ".tsv", ".txt")):
        return values or None
    source = TableSource(values[0], require_numbers=False)
    names = source.list_named_columns()
    label_column = next((name for name in names if not name or source.is_text(name)), None)
    frames = []
    for batch in source.read_batches(names):
        batch = batch.filter(np.any([batch.has_value(name) for name in names], axis=0))
        coefficients = {name: batch.parse_numbers(name) for name in names if name != label_column}
        labels = None if label_column is None else batch.get_ids([label_column]).to_pylist()
        frames.append(pd.DataFrame(coefficients, labels))
    return pd.concat(frames, ignore_index=label_column is None).fillna(0)


def read_components(items: list[str], data: mc.Data, alpha: float | None) -> Any:
    """Return the `Ulist` argument for the items of --ulist.

    A list that contains the zero matrix is complete. Other matrices are scaled over mashr's grid.
    """
    if not items:
        return None
    patterns: dict[str, Any] = mc.cov_canonical(data) if "canonical" in items else {}
    for path in (Path(item) for item in items if item != "canonical"):
        if path.suffix.lower() != ".rds":
            raise InputError(f"--ulist takes 'canonical' and .rds files; got {str(path)!r}.")
        content = mc.read_rds(path)
        matrices = content if isinstance(content, dict) else {path.stem: content}
        if any((pd.DataFrame(U) == 0).all(axis=None) for U in matrices.values()):
            if len(items) > 1:
                raise InputError(
                    f"{path} has an all-zero matrix, so it is a complete list of components. "
                    "Give it alone to --ulist, or remove that matrix."
                )
            print_message(f"{path}: {len(matrices):,} components, used as given")
            return matrices
        print_message(f"{path}: {len(matrices):,} patterns, each scaled over the grid")
        for name, U in matrices.items():
            while name in patterns:
                name = f"{path.stem}_{name}"
            patterns[name] = U
    return mc.expand_cov(patterns, mc.autoselect_grid(data, alpha=alpha))


def read_fixed_noise(value: str, conditions: list[str]) -> Any:
    """Return the `V` argument for --fixed-v: a number, a saved fit or a matrix."""
    try:
        return float(value)
    except ValueError:
        path = Path(value)
    if path.suffix.lower() == ".json":
        return mc.load(path)
    if path.suffix.lower() == ".rds":
        V = mc.read_rds(path)
        if isinstance(V, dict):
            raise InputError(f"{path} contains a list, but --fixed-v takes one matrix.")
    else:
        header = TableSource(path).names
        if header == [f"condition_{j + 1}" for j in range(len(conditions))] != conditions:
            print_message(f"{path}: no header, so assumed to be {format_list(conditions)}")
            return mc.read_table(path, columns=header).Bhat.to_numpy()
        absent_conditions = [name for name in conditions if name not in header]
        if absent_conditions:
            raise InputError(
                f"{path} (--fixed-v) has no column for {format_list(absent_conditions)}. It has: "
                f"{format_list(header)}. Name the conditions in its header."
            )
        # The columns keep the file's order, because only that order identifies unnamed rows.
        V = mc.read_table(path, columns=[name for name in header if name in conditions]).Bhat
    if isinstance(V, pd.DataFrame) and set(conditions) <= set(V.index) & set(V.columns):
        return V.loc[conditions, conditions]
    return V
