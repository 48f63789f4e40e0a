"""The types of table that are accepted, and their alignment by label."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import add_labels, fit_quietly, make_components, simulate_study, stack_effects

import mixcor_ppl as mc

U = make_components(3)
STUDY = simulate_study(400, 3, errors=True, missing=0.1)
B, S = (np.round(table * 64) / 64 for table in (STUDY.Z, STUDY.Shat))  # exact in float32


@pytest.fixture(scope="module")
def array_fit():
    return mc.map_fit(B, U, Shat=S)


def to_masked(values, dtype=float):
    return np.ma.array(np.nan_to_num(values, nan=-99), mask=np.isnan(values), dtype=dtype)


CONVERTERS = {
    "lists": lambda x: x.tolist(),
    "None": lambda x: np.where(np.isnan(x), None, x).tolist(),
    "Fortran": np.asfortranarray,
    "float32": lambda x: x.astype(np.float32),
    "masked": to_masked,
    "masked objects": lambda x: to_masked(x, object),
    "masked rows": lambda x: list(to_masked(x)),
    "pandas": add_labels,
    "nullable": lambda x: add_labels(x).astype("Float64"),
    "Arrow": lambda x: add_labels(x).astype("float64[pyarrow]"),
    "objects": lambda x: add_labels(x).astype("Float64").astype(object),
    "NA in an array": lambda x: add_labels(x).astype("Float64").astype(object).to_numpy(),
    "Polars": lambda x: pl.from_pandas(add_labels(x)),
    "lazy Polars": lambda x: pl.from_pandas(add_labels(x)).lazy(),
}


@pytest.mark.parametrize("table_type", CONVERTERS)
def test_table_type_does_not_change_the_result(array_fit, table_type):
    Z, Shat = CONVERTERS[table_type](B), CONVERTERS[table_type](S)
    fit = mc.map_fit(Z, U, Shat=Shat, V=array_fit)
    assert fit.objective == pytest.approx(array_fit.objective, abs=1e-7)
    assert isinstance(fit.V, pd.DataFrame if hasattr(type(Z), "columns") else np.ndarray)
    expected = stack_effects(mc.shrink(array_fit, B, Shat=S))
    assert_allclose(stack_effects(mc.shrink(array_fit, Z, Shat=Shat)), expected, atol=1e-12)


def test_dask_frame_keeps_its_labels(array_fit):
    Z, Shat = (dd.from_pandas(x, 3) for x in (add_labels(B), add_labels(S).iloc[:, ::-1]))
    fit = mc.map_fit(Z, U, Shat=Shat)
    assert fit.conditions == ("liver", "blood", "skin")
    assert fit.objective == pytest.approx(array_fit.objective, abs=1e-4)


@pytest.mark.parametrize("dtype", ["int8", "int64", "Int16", "float16"])
def test_narrow_dtype_does_not_overflow(dtype):
    Z = add_labels(np.round(simulate_study(400, 3).Z * 10).clip(-127, 127))
    values = Z.astype(dtype) if dtype == "Int16" else Z.to_numpy().astype(dtype)
    assert mc.map_fit(values, U, Shat=10).loglik == pytest.approx(mc.map_fit(Z, U, Shat=10).loglik)


def test_frames_are_aligned_by_label(array_fit):
    fit = mc.map_fit(add_labels(B), U, Shat=add_labels(S).iloc[::-1, [1, 2, 0]])
    assert fit.objective == pytest.approx(array_fit.objective, abs=1e-7)
    assert list(fit.V.index) == list(fit.V.columns) == list(fit.scale.index) == list(add_labels(B))
    assert fit.rho["blood:skin"] == fit.V.loc["skin", "blood"]


def test_matrices_are_aligned_by_label():
    Z = add_labels(B)
    fit = fit_quietly(Z, U, rescale=False)
    frames = [pd.DataFrame(matrix, index=Z.columns, columns=Z.columns) for matrix in U]
    for Ulist, V in [(fit.Ulist, fit), (frames, fit.V), (frames, fit.V.iloc[::-1])]:
        permuted_fit = fit_quietly(Z.iloc[:, [1, 2, 0]], Ulist, V=V)
        assert permuted_fit.objective == pytest.approx(fit.objective, abs=1e-5)


def test_standard_errors_by_column_or_by_row():
    Z = add_labels(B)
    by_column = pd.Series([1.0, 2.0, 0.5], index=Z.columns)
    by_row = pd.Series(S[:, 0], index=Z.index)
    for Shat in (by_column[::-1], by_column.tolist(), by_column.to_numpy()[None]):
        assert_array_equal(mc.Data(Z, Shat).z, Z / by_column)
    for Shat in (by_row[::-1], by_row.to_numpy(), by_row.to_numpy()[:, None]):
        assert_array_equal(mc.Data(Z, Shat).z, Z.div(by_row, axis=0))


def test_multi_index_columns_are_preserved():
    columns = pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)])
    Z = pd.DataFrame(B, columns=columns)
    fit = fit_quietly(Z, U)
    pd.testing.assert_index_equal(mc.shrink(fit, Z).mean.columns, columns)
    assert fit.V.loc["a", "a"].shape == (2, 2)


def test_inputs_are_neither_modified_nor_referenced():
    inputs = [B.copy(), S.copy(), U.copy(), np.full(6, 2.0), np.eye(3)]
    Z, Shat, Ulist, prior, V = inputs
    Shat[0, 0], Z[1, 1], Shat[1, 1] = np.inf, 0, 1e3
    originals = [array.copy() for array in inputs]
    fit = mc.map_fit(Z, Ulist, Shat=Shat, df=30, prior=prior, init_rho=V)
    fixed_fit = mc.map_fit(Z, Ulist, Shat=Shat, V=V)
    mc.confint(fit, Z, Shat=Shat, df=30)
    mc.shrink(fit, Z, Shat=Shat, df=30)
    mc.cov_ed(Z, Ulist, Shat=Shat, V=V, max_iter=3)
    mc.cov_pca(Z)
    mc.expand_cov(Ulist, prior)
    attributes = [*vars(fit).values(), *vars(fixed_fit).values()]
    stored_arrays = [value for value in attributes if isinstance(value, np.ndarray)]
    assert stored_arrays
    for array, original in zip(inputs, originals, strict=True):
        assert_array_equal(array, original)
        assert array.flags.writeable
        assert not any(np.shares_memory(array, stored) for stored in stored_arrays)
