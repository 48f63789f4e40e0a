"""Stored posteriors give their stored results, and damaged ones are rejected."""

import json
from types import SimpleNamespace

import numpy as np
import oracle
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from shrinkage_support import load_posterior

import mixcor_ppl as mc

U = np.array([np.zeros((3, 3)), np.eye(3)])


@pytest.mark.parametrize("name", ["posterior_v2_ld", "posterior_v2_groups"])
def test_version_2_gives_the_stored_effects(name, reference):
    idata, stored = load_posterior(name), reference("posteriors_v2")[name]
    assert idata.posterior.attrs["format_version"] == 2
    effects = mc.shrink(idata, mc.Data(np.array(stored["Z"]), ld_scores=stored.get("ld_scores")))
    for field, expected in stored["effects"].items():
        assert_allclose(getattr(effects, field)[:6], expected, rtol=1e-8, atol=1e-12)


@pytest.fixture
def idata():
    """Two chains of 40 equal draws in three conditions, in the format of version 1."""
    conditions, components = ["a", "b", "c"], ["null", "identity"]
    posterior = xr.Dataset(
        {
            "rho": (("chain", "draw", "pair"), np.tile([0.1, 0.2, 0.3], (2, 40, 1))),
            "pi": (("chain", "draw", "component"), np.tile([0.75, 0.25], (2, 40, 1))),
            "scale": (("chain", "draw", "rescaled"), np.full((2, 40, 1), 1.5)),
        },
        {"pair": ["a:b", "a:c", "b:c"], "component": components, "rescaled": ["b"]},
        {"format_version": 1, "alpha": 0.0, "labelled": 1, "has_errors": 0, "has_df": 0},
    ).assign_attrs(doubts=json.dumps({"ess": "Raise draws."}))
    constants = xr.Dataset(
        {
            "Ulist": (("component", "condition", "other_condition"), U.copy()),
            "typical_error": ("condition", np.ones(3)),
            "placeholder_error": ("condition", np.full(3, 10.0)),
        },
        {"component": components, "condition": conditions, "other_condition": conditions},
    )
    return SimpleNamespace(posterior=posterior, constant_data=constants)


def assert_rejected(idata, message):
    """Only the first draw is requested, since all must be checked regardless."""
    with pytest.raises(ValueError, match=message):
        mc.shrink(idata, np.ones((4, 3)), draws=1)


def test_correlations_and_scales_give_the_noise(idata):
    Z = oracle.add_labels(oracle.simulate_study(5, 3).Z).set_axis(list("abc"), axis=1)
    noise = np.array([[1, 0.15, 0.2], [0.15, 2.25, 0.45], [0.2, 0.45, 1]])
    expected = oracle.compute_posterior(Z.values, U, noise, [0.75, 0.25], np.ones(Z.shape))
    effects = mc.shrink(idata, Z[list("cba")], draws=2)
    assert_allclose(oracle.stack_effects(effects)[..., ::-1], expected, atol=1e-10)


def test_undetermined_posterior_is_rejected_unless_V_was_fixed(idata):
    idata.posterior.attrs["doubts"] = json.dumps({"dense": "The signal is dense."})
    assert_rejected(idata, r"not determined.*The signal is dense")
    idata.posterior.attrs["V_fixed"] = 1
    mc.shrink(idata, np.ones((4, 3)), draws=1)


@pytest.mark.parametrize(
    ("name", "last_values", "message"),
    [
        ("rho", [0, 0, np.nan], "rho = nan"),
        ("rho", [0, 1.5, 0], "rho = 1.5"),
        ("rho", [-1, 0, 0], "rho = -1"),
        ("rho", [0.9, 0.9, -0.9], "draw 79: V must be positive definite"),
        ("pi", [np.nan, 1], "pi must have no negative or NaN weight; got nan"),
        ("pi", [-0.5, 1.5], "pi must have no negative or NaN weight; got -0.5"),
        ("pi", [0.5, 0.4999], "pi must sum to 1"),
        ("scale", [0], "scale = 0"),
        ("scale", [np.inf], "scale = inf"),
        ("scale", [1e200], "scale = 1e"),
        ("scale", [1e-200], "scale = 1e"),
        ("Ulist", [np.nan], "Ulist.* missing or infinite"),
        ("Ulist", [-1], "Ulist.* must be positive semidefinite"),
        ("Ulist", [0.5, 0, 1], "Ulist.* must be symmetric"),
        ("typical_error", [0], "typical_error = 0"),
        ("typical_error", [np.inf], "typical_error = inf"),
        ("placeholder_error", [np.nan], "placeholder_error = nan"),
    ],
)
def test_impossible_values_are_rejected(idata, name, last_values, message):
    group = idata.posterior if name in idata.posterior else idata.constant_data
    group[name].values.flat[-len(last_values) :] = last_values
    assert_rejected(idata, message)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("format_version", 4, "Upgrade"),
        ("format_version", 3, "lacks has_ld_scores"),
        ("format_version", 2, "lacks ld_from"),
        ("format_version", "one", "not a number"),
        ("format_version", np.nan, "format_version = nan"),
        ("alpha", 2, "alpha = 2"),
        ("alpha", np.nan, "alpha = nan"),
        ("alpha", np.zeros(2), "not a number"),
        ("has_errors", 7, "0 or 1"),
        ("default_components", 7, "0 or 1"),
        ("n_rows", 0, "at least 1"),
        ("own_model", 1, "MixtureNoise without a mask"),
        ("reading", '{"id": "snp"}', "JSON object of list"),
        *(("doubts", text, "JSON object of str") for text in ("{", "[]", '{"ess": 1}', 3)),
    ],
)
def test_impossible_attributes_are_rejected(idata, name, value, message):
    idata.posterior.attrs[name] = value
    assert_rejected(idata, message)


@pytest.mark.parametrize(
    ("group", "change", "message"),
    [
        ("posterior", lambda x: x.drop_attrs(), "result of sample"),
        ("posterior", lambda x: x.drop_attrs().assign_attrs(format_version=1), "lacks alpha"),
        ("posterior", lambda x: x.drop_vars("pi"), "lacks pi"),
        ("posterior", lambda x: x.drop_vars("scale"), "lacks scale"),
        ("posterior", lambda x: x.isel(draw=[]), "must have numbers .* in pi"),
        ("posterior", lambda x: x.isel(pair=0), "must have numbers .* in rho"),
        ("posterior", lambda x: x.assign(rho=x["rho"].astype(str)), "must have numbers .* in rho"),
        ("posterior", lambda x: x.isel(pair=[0, 1]), "2 labels along 'pair'"),
        ("posterior", lambda x: x.isel(pair=[2, 1, 0]), "labels along 'pair'"),
        ("posterior", lambda x: x.isel(component=[1, 0]), "labels along 'component'"),
        ("posterior", lambda x: x.assign_coords(rescaled=["d"]), "a scale for"),
        ("constant_data", lambda x: x.drop_vars("Ulist"), "lacks Ulist"),
        ("constant_data", lambda x: x.isel(other_condition=[0, 1]), "along 'other_condition'"),
        ("constant_data", lambda x: x.assign_coords(condition=list("aab")), "different conditions"),
    ],
)
def test_missing_variables_and_wrong_shapes_are_rejected(idata, group, change, message):
    setattr(idata, group, change(getattr(idata, group)))
    assert_rejected(idata, message)
