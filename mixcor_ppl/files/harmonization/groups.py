"""Operations on groups of rows. `groups` (n,) assigns each row a non-negative integer."""

import numpy as np
import pandas as pd


def number_groups(*keys: np.ndarray) -> np.ndarray:
    """Number the distinct combinations of `keys`, each (n,), from 0 in order of appearance."""
    groups = np.zeros(len(keys[0]), np.int64)
    for key in keys:
        codes, distinct = pd.factorize(key, use_na_sentinel=False)
        groups = pd.factorize(groups * len(distinct) + codes)[0] if groups.any() else codes
    return groups


def find_minima(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the smallest of the integer `values` (n,) in each group."""
    minima = np.full(groups.max(initial=-1) + 1, np.iinfo(np.int64).max)
    np.minimum.at(minima, groups, values)
    return minima


def find_first_rows(groups: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return the index of each group's first row in `mask`, or n if it has none."""
    return find_minima(groups, np.where(mask, np.arange(len(groups)), len(groups)))


def take_first(groups: np.ndarray, mask: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return, for each row, `values` (..., n) at its group's first row in `mask`, or 0."""
    first_rows = find_first_rows(groups, mask)
    firsts = values.take(first_rows, axis=-1, mode="clip") * (first_rows < len(groups))
    return firsts.take(groups, axis=-1)


def is_repeat(groups: np.ndarray) -> np.ndarray:
    """Return, for each row, whether an earlier row is in its group."""
    indices = np.arange(len(groups))
    return find_minima(groups, indices)[groups] < indices


def is_any_in_group(groups: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return, for each row, whether its group has a row in `mask`."""
    has_row = np.zeros(groups.max(initial=-1) + 1, bool)
    has_row[groups[mask]] = True
    return has_row[groups]
