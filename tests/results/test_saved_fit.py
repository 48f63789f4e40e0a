"""`Fit` and its file."""

import copy
import json
import os
import pickle
from dataclasses import FrozenInstanceError
from pathlib import Path

import numpy as np
import oracle
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_equal
from oracle import add_labels, fit_quietly, make_components, simulate_sparse, stack_effects
from shrinkage_support import REFERENCE, get_stored_fields

import mixcor_ppl as mc

VERSION_1_PATH = REFERENCE / "fit_v1.json"
Z = simulate_sparse(500)
U = make_components(2)


def fit_with_every_option():
    study = oracle.simulate_study(80, 3, errors=True, missing=0.1)
    table = add_labels(study.Z).set_axis(["Leber ä", 7, "null"], axis=1)
    options = {"Shat": study.Shat, "df": [20, 30, np.inf], "alpha": 0.5, "rescale": True}
    return fit_quietly(table, make_components(3), init_rho=[0, 0.3], **options)


def fit_contrasts():
    return fit_quietly(mc.Data(add_labels(oracle.simulate_study(80, 3).Z), contrasts="liver"), U)


FITS = {
    "default components": lambda: mc.map_fit(Z),
    "no weight on the null": lambda: fit_quietly(3 * Z, prior="uniform", V=0.5, rescale=False),
    "every option": fit_with_every_option,
    "fixed V": lambda: mc.map_fit(Z, U, V=0.2),
    "reference algorithm": lambda: fit_quietly(Z, U, accelerate=False, max_iter=2),
    "dense": lambda: fit_quietly(mc.simulate(2000, -0.5, Ulist=[4 + np.eye(2)], seed=0).Z),
    "numeric labels": lambda: fit_quietly(pd.DataFrame(Z, columns=np.array([0.5, 2])), U, V=0.5),
    "tuple labels": lambda: fit_quietly(
        pd.DataFrame(Z, columns=[("a", (1, 2)), ("b", (3, 4))]), U, V=0.5
    ),
    "contrasts": fit_contrasts,
    "LD scores": lambda: fit_quietly(mc.Data(Z, ld_scores=np.linspace(5, 150, len(Z))), U, V=0.5),
}


@pytest.mark.parametrize("name", FITS)
def test_round_trip_is_exact(name, tmp_path):
    fit = FITS[name]()
    fit.save(tmp_path / "fit.json")
    loaded = mc.load(str(tmp_path / "fit.json"))
    assert_equal(get_stored_fields(loaded), get_stored_fields(fit))
    assert loaded.doubts == fit.doubts
    assert repr(loaded) == repr(fit)
    assert os.listdir(tmp_path) == ["fit.json"]


@pytest.mark.parametrize("columns", [pd.date_range("2020", periods=2), [0.5, np.inf]])
def test_labels_without_a_json_type_still_match(columns, tmp_path):
    table = pd.DataFrame(Z, columns=columns)
    fit = fit_quietly(table, U, V=0.5)
    fit.save(tmp_path / "fit.json")
    effects = mc.shrink(mc.load(tmp_path / "fit.json"), table.iloc[:, ::-1])
    assert_equal(stack_effects(effects)[..., ::-1], stack_effects(mc.shrink(fit, table)))


def test_stored_file_of_version_1(published):
    table, fit = add_labels(published[0]), mc.load(VERSION_1_PATH)
    assert (fit.conditions, fit.n_rows, fit.converged) == (("liver", "blood"), 4000, True)
    assert list(fit.Ulist)[:3] == ["null", "identity.1", "liver.1"]
    assert_allclose(np.asarray(fit.Ulist), np.asarray(published[2]))
    assert fit.rho == pytest.approx(0.5065167, abs=2e-5)
    loglik = oracle.compute_loglik(table.values, np.asarray(fit.Ulist), fit.noise, fit.pi)
    assert fit.loglik == pytest.approx(loglik)
    assert len(mc.shrink(fit, table).significant()) == 26


def test_stored_file_of_version_2_is_written_back_unchanged(reference, tmp_path):
    mc.load(REFERENCE / "fit_v2.json").save(tmp_path / "fit.json")
    content, expected = json.loads((tmp_path / "fit.json").read_text()), reference("fit_v2")
    assert {key: content[key] for key in expected} == expected | {"version": 3}


def test_stored_file_of_version_3(reference, tmp_path):
    """Its study has effects of SD 3 in a random half of the entries of a fifth of the rows."""
    fit = mc.load(REFERENCE / "fit_v3.json")
    fit.save(tmp_path / "fit.json")
    assert json.loads((tmp_path / "fit.json").read_text()) == reference("fit_v3")
    for separate in False, True:
        effects = mc.shrink(fit, np.array([[7, -7, 0.0]]), separate=separate)
        assert_allclose(effects.mean, [[6.3, -6.3, 0]], atol=0.4)
        assert_equal(effects.lfsr < 0.05, [[True, True, False]])


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (["variant_weights", 0, 0, 0], 2.0),
        (["variant_weights", 0], [[1.0]]),
        (["separate_weights", 0, 0], 0.0),
        (["separate_sds", 0], 1.0),
        (["separate_df"], -1),
    ],
)
def test_invalid_marginal_priors_are_rejected(load_content, reference, path, value):
    with pytest.raises(ValueError, match="damaged"):
        load_content(set_entry(reference("fit_v3"), ["marginal_priors", *path], value))


@pytest.fixture
def load_content(tmp_path):
    def write_and_load(content):
        (tmp_path / "fit.json").write_text(json.dumps(content))
        return mc.load(tmp_path / "fit.json")

    return write_and_load


def set_entry(content, path, value):
    parent = content
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = value
    return content


def test_newer_version_is_rejected(load_content, reference):
    with pytest.raises(ValueError, match=r"version 4.*Upgrade"):
        load_content(reference("fit_v1") | {"version": 4})


@pytest.mark.parametrize(
    "content",
    [b"", VERSION_1_PATH.read_bytes()[:900], b"[]", b"{}", b"\x80\x04\xff", b"z1,z2\n1,2\n"],
    ids=["empty", "truncated", "list", "object", "pickle", "csv"],
)
def test_other_files_are_rejected(tmp_path, content):
    (tmp_path / "fit.json").write_bytes(content)
    with pytest.raises(ValueError, match=r"fit\.json .*no saved fit"):
        mc.load(tmp_path / "fit.json")


@pytest.mark.parametrize("key", json.loads(VERSION_1_PATH.read_text()))
def test_each_entry_is_required_and_checked(load_content, reference, key):
    content = reference("fit_v1")
    for invalid in ["1", [[]], [None], -(10**400), float("nan")]:
        with pytest.raises(ValueError, match=r"damaged|no saved fit"):
            load_content(content | {key: invalid})
    del content[key]
    with pytest.raises(ValueError, match=key):
        load_content(content)


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (("noise",), [[1, 2], [2, 1]]),
        (("noise", 0, 1), 0.1),
        (("pi", 0), 0.9),
        (("prior", 0), 0.5),
        (("conditions", 0), "blood"),
        (("components", 1, "matrix"), [[1, 2], [2, 1]]),
        (("components", 2, "on"), [-1]),
        (("components", 1, "on"), [0, 0]),
        (("components", 1, "on"), [0, 2]),
        (("components", 1, "name"), "null"),
        (("starts", 0, "objective"), float("nan")),
        (("V_range",), [[[1, 3], [3, 1]]] * 2),
        (("version",), True),
    ],
)
def test_impossible_values_are_rejected(load_content, reference, path, value):
    with pytest.raises(ValueError, match="damaged"):
        load_content(set_entry(reference("fit_v1"), path, value))


@pytest.fixture(scope="module")
def contrasts_text(tmp_path_factory):
    path = tmp_path_factory.mktemp("contrasts") / "fit.json"
    fit_contrasts().save(path)
    return path.read_text()


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (("rescale",), 1),
        (("status",), "best"),
        (("df",), [5, 5]),
        (("df",), [5, 5, 0]),
        (("ld_mean",), 1.0),
        (("noise", 0, 1), 0.1),
        (("design", "contrasts"), None),
        (("design", "contrasts"), [[1, -1, 0]]),
        (("design", "span", 0, 0), 3),
        (("design", "V", 0, 0), -1),
        (("design", "typical_error"), [1, 1]),
    ],
)
def test_impossible_values_of_version_2_are_rejected(load_content, contrasts_text, path, value):
    with pytest.raises(ValueError, match="damaged"):
        load_content(set_entry(json.loads(contrasts_text), path, value))


def test_failed_save_keeps_the_previous_file(tmp_path, monkeypatch):
    def write_partially(path, text, **options):
        path.write_bytes(text[:10].encode())
        raise OSError("No space left")

    (tmp_path / "fit.json").write_text("previous")
    monkeypatch.setattr(Path, "write_text", write_partially)
    with pytest.raises(OSError, match="No space"):
        mc.load(VERSION_1_PATH).save(tmp_path / "fit.json")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["previous"]


@pytest.mark.parametrize(
    "clone", [lambda fit: fit, copy.deepcopy, lambda fit: pickle.loads(pickle.dumps(fit))]
)
def test_fit_is_immutable(clone):
    fit = clone(fit_quietly(Z, U))
    with pytest.raises(FrozenInstanceError):
        fit.loglik = 0
    for array in (fit.pi, fit.trace, fit.Ulist["U1"]):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1
    fit.V[0, 0] = 5
    assert fit.V[0, 0] == 1


def test_weights_by_pattern():
    table = add_labels(Z).set_axis(["day.1", "day.2"], axis=1)
    patterns = mc.cov_canonical(table)
    fit = fit_quietly(table, mc.expand_cov(patterns, [1, 3]))
    sums, pi = fit.pi_by_pattern(), fit.pi.to_numpy()
    assert list(sums.index) == ["null", *patterns]
    assert_allclose(sums, [pi[0], *pi[1:].reshape(2, -1).sum(axis=0)])


def test_summary_is_short():
    text = repr(mc.load(VERSION_1_PATH))
    assert "4,000 rows x 2 conditions, 8 of 106 components" in text
    assert "0.5065" in text
    assert len(text.splitlines()) <= 6
