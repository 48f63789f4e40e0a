"""Invalid input raises one error that names the parameter and the offending entry."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from oracle import add_labels, make_components, simulate_study

import mixcor_ppl as mc

Z, U = simulate_study(200).Z, make_components(2)
ONES = np.ones(Z.shape)
FRAME, ONES_FRAME = add_labels(Z), add_labels(ONES)
DISJOINT_FRAME = add_labels(np.where(np.arange(len(Z))[:, None] % 2 == [0, 1], Z, np.nan))
LOCATION = "row 'gene7', column 'blood'"


def replace_entry(value, values=Z):
    """Return `values` as a frame, with `value` at LOCATION."""
    table = add_labels(values).astype(float if isinstance(value, float) else object)
    table.iloc[7, 1] = value
    return table


INVALID_TABLES = {
    "vector": (Z[:, 0], r"two columns.*\(200,\)"),
    "one column": (Z[:, :1], "two columns"),
    "three axes": (Z[None], r"shape \(1, 200, 2\)"),
    "transposed": (Z.T, "looks transposed"),
    "transposed and too wide": (np.ones((2, 5000)), "looks transposed"),
    "too wide": (np.ones((300, 201)), "201 conditions"),
    "no rows": (Z[:0], "no rows"),
    "empty list": ([], "no rows"),
    "ragged": ([[1, 2], [3]], "different lengths"),
    "path": ("z.csv", "read_table"),
    "string": (replace_entry("NA"), f"'NA' at {LOCATION}"),
    "string in Polars": (pl.DataFrame({"z": [1.0, 2], "id": ["a", "b"]}), "column 'id'"),
    "boolean in Polars": (pl.DataFrame({"z": [1.0, 2], "ok": [True, False]}), "column 'ok'"),
    "boolean": (Z > 0, "real numbers"),
    "complex": (Z * 1j, "real numbers"),
    "date": (FRAME.assign(day=pd.Timestamp(0)), "column 'day'"),
    "genomic position": (replace_entry(3e7), f"3e.07 at {LOCATION}"),
    "beyond single precision": (replace_entry(1e300), f"1e.300 at {LOCATION}"),
    "duplicate label": (FRAME.set_axis(["a", "a"], axis=1), "two columns named 'a'"),
    "duplicate as string": (FRAME.set_axis([1, "1"], axis=1), "two columns named '1'"),
    "empty column": (FRAME * [1, np.nan], "'blood' of `Z` is empty"),
    "all missing": (Z * np.nan, "is empty"),
    "column of zeros": (FRAME * [1, 0], "'blood' of `Z` is empty"),
    "no shared rows": (DISJOINT_FRAME, "'liver' and 'blood' of `Z` are never"),
}

INVALID_ARGUMENTS = {
    "Shat zero": ({"Shat": replace_entry(0.0, ONES)}, f"`Shat` must be .* got 0 at {LOCATION}"),
    "Shat negative": ({"Shat": -1}, "`Shat` must be positive; got -1"),
    "Shat subnormal": ({"Shat": replace_entry(1e-320, ONES)}, LOCATION),
    "Shat transposed": ({"Shat": ONES.T}, r"`Shat` has shape \(2, 200\)"),
    "Shat too wide": ({"Shat": np.ones((200, 3))}, r"`Shat` has shape \(200, 3\)"),
    "Shat columns": ({"Shat": ONES_FRAME.add_suffix("_se")}, "no column 'liver'"),
    "Shat absent row": ({"Shat": ONES_FRAME.drop("gene7")}, "no row 'gene7'"),
    "Shat one row": ({"Shat": ONES_FRAME[:1]}, "no row 'gene1'"),
    "Shat duplicate rows": ({"Shat": ONES_FRAME.iloc[[0, 0]]}, "'gene0' is repeated"),
    "df": ({"df": 0}, "`df` must be positive; got 0"),
    "alpha": ({"alpha": 2}, "`alpha` must .* got 2"),
    "U asymmetric": ({"Ulist": [U[0], [[1, 0.5], [0, 1]]]}, r"Ulist\[1\] must be symmetric"),
    "U indefinite": ({"Ulist": {"a": U[0], "b": [[1, 2], [2, 1]]}}, r"\['b'\] must be positive"),
    "U shape": ({"Ulist": [*U, np.eye(3)]}, r"Ulist\[6\] has shape \(3, 3\)"),
    "U NaN": ({"Ulist": [U[0], U[1] * np.nan]}, r"Ulist\[1\] must be finite"),
    "Ulist of one": ({"Ulist": U[:1]}, "only one matrix"),
    "Ulist matrix": ({"Ulist": np.eye(2)}, "only one matrix"),
    "Ulist empty": ({"Ulist": []}, "`Ulist` is empty"),
    "Ulist keys": ({"Ulist": {1: U[0], "1": U[1]}}, "two keys with the same text"),
    "Ulist set": ({"Ulist": {1, 2}}, "`Ulist` must be"),
    "Ulist unexpanded": ({"Ulist": mc.cov_canonical(2)}, "expand_cov"),
    "init_rho range": ({"init_rho": [0, -1]}, r"`init_rho` must be in \(-1, 1\)"),
    "init_rho NaN": ({"init_rho": np.nan}, r"`init_rho` must be in \(-1, 1\)"),
    "init_rho empty": ({"init_rho": []}, "init_rho`? is empty"),
    "init_rho with V": ({"init_rho": 0, "V": 0}, r"init_rho.*\bV\b|\bV\b.*init_rho"),
    "V small": ({"V": 0.19 * np.eye(2)}, "`V` must be a correlation.* got 0.19"),
    "V large": ({"V": 5.1 * np.eye(2)}, "`V` must be a correlation.* got 5.1"),
    "V singular": ({"V": np.ones((2, 2))}, "`V` is singular"),
    "V shape": ({"V": np.eye(3)}, r"`V` has shape \(3, 3\)"),
    "prior name": ({"prior": "flat"}, "got 'flat'"),
    "prior below 1": ({"prior": [1, 1, 0.5, 1, 1, 1]}, r"prior\[2\].* 0.5"),
    "prior NaN": ({"prior": [1, np.nan, 1, 1, 1, 1]}, r"prior\[1\] = nan"),
    "prior length": ({"prior": [10, 1]}, "each of the 6"),
    "prior keys": ({"prior": {"U1": 10, "U9": 1}}, "`prior` has no value for 'U2'"),
    "prior without Ulist": ({"prior": [10, 1], "Ulist": None}, "prior.*Ulist"),
    "tol": ({"tol": -1}, "`tol` must"),
    "max_iter": ({"max_iter": 0.5}, "`max_iter` must be an integer"),
    "rescale": ({"rescale": "yes"}, "rescale`? must"),
    "accelerate": ({"accelerate": "False"}, "`accelerate` must"),
}


@pytest.mark.parametrize("case", INVALID_TABLES)
def test_invalid_table_is_rejected(case):
    table, message = INVALID_TABLES[case]
    with pytest.raises(ValueError, match=message):
        mc.map_fit(table, U)


@pytest.mark.parametrize("case", INVALID_ARGUMENTS)
def test_invalid_argument_is_rejected(case):
    arguments, message = INVALID_ARGUMENTS[case]
    with pytest.raises(ValueError, match=message):
        mc.map_fit(FRAME, **{"Ulist": U} | arguments)


@pytest.mark.parametrize("rescale", [False, True])
def test_fixed_v_needs_no_shared_rows(rescale):
    fit = mc.map_fit(DISJOINT_FRAME, U, V=0.3, rescale=rescale)
    assert (fit.rho, fit.n_missing) == (pytest.approx(0.3), len(Z))


def test_low_rank_matrix_in_single_precision_is_accepted():
    loading = np.array([1, 1 / 3])
    matrices = np.array([*U, 7 * np.outer(loading, loading)])
    expected = mc.map_fit(Z, matrices).objective
    assert mc.map_fit(Z, matrices.astype(np.float32)).objective == pytest.approx(expected, abs=1e-4)
