"""`Data`, which every public function accepts as Z."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from oracle import add_labels, make_components, simulate_study, stack_effects
from scipy import stats

import mixcor_ppl as mc
from mixcor_ppl.data.matrices import Covariances

STUDY = simulate_study(400, 2, errors=True, missing=0.05)
B, S = add_labels(STUDY.Z.round(6)), add_labels(STUDY.Shat.round(6))
U = make_components(2)
GROUPS = np.arange(400) // 10


@pytest.fixture(scope="module")
def fit():
    return mc.map_fit(B, U, Shat=S)


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tables")
    B.to_csv(directory / "b.csv", index_label="id")
    S.to_csv(directory / "s.csv", index_label="id")
    return mc.read_table(directory / "b.csv", shat=directory / "s.csv")


CALLS = {
    "map_fit": lambda fit, Z, **options: mc.map_fit(Z, U, **options).noise,
    "confint": lambda fit, Z, **options: mc.confint(fit, Z, **options),
    "profile": lambda fit, Z, **options: mc.profile(fit, Z, rho=[0.1, 0.5], **options),
    "shrink": lambda fit, Z, **options: stack_effects(mc.shrink(fit, Z, **options)),
    "cov_canonical": lambda fit, Z, **options: mc.cov_canonical(Z)["blood"],
    "cov_pca": lambda fit, Z, **options: mc.cov_pca(Z, **options),
    "cov_ed": lambda fit, Z, **options: mc.cov_ed(Z, max_iter=3, **options),
    "autoselect_grid": lambda fit, Z, **options: mc.autoselect_grid(Z, **options),
    "strong_rows": lambda fit, Z, **options: mc.strong_rows(Z, **options),
    "random_rows": lambda fit, Z, **options: mc.random_rows(Z, 50),
}


@pytest.mark.parametrize("name", CALLS)
def test_function_accepts_data_and_table(name, fit, table):
    call = CALLS[name]
    expected = np.asarray(call(fit, B, Shat=S))
    for Z in (mc.Data(B, S), table, mc.Data(table)):
        assert_allclose(np.asarray(call(fit, Z)), expected, atol=1e-8)
    assert_allclose(np.asarray(call(fit, mc.Data(B), Shat=S)), expected, atol=1e-8)


def test_public_names_are_importable():
    assert [getattr(mc, name).__name__.split(".")[-1] for name in mc.__all__] == mc.__all__


def test_attributes_and_repr():
    data = mc.Data(B, S, df=5, groups=GROUPS)
    assert (data.shape, len(data), data.conditions) == ((400, 2), 400, ("liver", "blood"))
    assert repr(data) == "Data of 400 rows x 2 conditions, with Shat, df, groups"
    assert data.z.index.equals(B.index)
    assert_allclose(data.z, stats.norm.ppf(stats.t.cdf(B / S, 5)), atol=1e-8)


@pytest.mark.parametrize("copy", [np.array, pd.DataFrame.copy])
def test_data_shares_no_memory_with_the_caller(copy, fit):
    effects, standard_errors, groups = copy(B), copy(S), GROUPS.copy()
    data = mc.Data(effects, standard_errors, groups=groups)

    def compute_outputs():
        return np.array(data.z), stack_effects(mc.shrink(fit, data)), mc.strong_rows(data)

    expected = compute_outputs()
    for array in (effects, standard_errors, groups, data.z):
        array[:] = 7
    assert_equal(compute_outputs(), expected)


@pytest.mark.parametrize(
    ("name", "value"), [("Shat", 2), ("df", 9), ("alpha", 1), ("groups", GROUPS)]
)
def test_argument_cannot_be_given_twice(name, value, fit):
    data = mc.Data(B, S, df=30, alpha=0, groups=GROUPS)
    with pytest.raises(ValueError, match=f"already has `{name}`"):
        mc.Data(data, **{name: value})
    with pytest.raises(ValueError, match=f"already has `{name}`"):
        mc.confint(fit, data, **{name: value})


def test_table_with_standard_errors_rejects_shat(table):
    with pytest.raises(ValueError, match="already has `Shat`"):
        mc.map_fit(table, Shat=1)


def test_equal_alpha_is_no_conflict():
    assert mc.map_fit(mc.Data(B, S, alpha=1), U, alpha=1).alpha == 1


EVEN_MASK = np.arange(400) % 2 == 0


@pytest.mark.parametrize(
    "rows",
    [np.arange(0, 400, 2), EVEN_MASK, pd.Series(EVEN_MASK, B.index)[::-1], B.index[::2]],
    ids=["indices", "mask", "reversed Series", "Index"],
)
def test_take_selects_the_rows_of_every_argument(rows):
    df = np.arange(5.0, 805).reshape(400, 2)
    subset = mc.Data(B, S, df=df, groups=GROUPS).take(rows)
    expected = mc.Data(B[::2], S[::2], df=df[::2], groups=GROUPS[::2])
    pd.testing.assert_frame_equal(subset.z, expected.z)
    assert_array_equal(mc.strong_rows(subset, fdr=None), mc.strong_rows(expected, fdr=None))


@pytest.mark.parametrize("rows", [[], [400], [-1], [0.5], B > 0])
def test_take_rejects_an_invalid_selection(rows):
    with pytest.raises(ValueError, match="`rows` must select"):
        mc.Data(B).take(rows)


def test_groups_of_data_equal_the_groups_argument(fit):
    data = mc.Data(B, S, groups=GROUPS)
    assert_allclose(mc.confint(fit, data), mc.confint(fit, B, Shat=S, groups=GROUPS))
    expected = (B / S).abs().max(axis=1).reset_index(drop=True).groupby(GROUPS).idxmax()
    assert mc.strong_rows(data, fdr=None).tolist() == expected.tolist()


@pytest.mark.parametrize(("name", "value"), [("Shat", -1), ("groups", [1]), ("alpha", 2)])
def test_constructor_validates(name, value):
    with pytest.raises(ValueError, match=f"`{name}` must"):
        mc.Data(B, **{name: value})


def test_conditions_may_be_named_like_attributes():
    names = ["noise", "posterior", "conditions"]
    Z = pd.DataFrame(
        mc.simulate(500, R=3, pi=[16, 1, 1, 1, 1], effect_sd=3, seed=0).Z, columns=names
    )
    fit = mc.map_fit(Z)
    for V in (fit.V, fit):
        fixed_fit = mc.map_fit(Z, V=V)
        assert list(fixed_fit.rho) == pytest.approx(list(fit.rho))
        assert list(mc.shrink(fixed_fit, Z).lfsr) == names
        assert mc.cov_ed(Z, V=V, max_iter=2)
    assert_allclose(mc.map_fit(Z, init_rho=fit.V).rho, fit.rho, atol=1e-3, rtol=0)
    assert mc.confint(fit, Z).index[0] == "noise:posterior"


def test_merged_covariances_keep_their_alpha_and_reject_another():
    on_z_scale = Covariances({"a": np.eye(2)}, alpha=1.0)
    assert ({"b": np.eye(2)} | on_z_scale).alpha == (Covariances() | on_z_scale).copy().alpha == 1
    with pytest.raises(ValueError, match="alpha = 1 and alpha = 0"):
        on_z_scale | Covariances({"b": np.eye(2)}, alpha=0.0)
