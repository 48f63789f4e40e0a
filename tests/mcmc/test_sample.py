"""`sample` as a function: seeds, labels, warnings, threads and invalid arguments."""

import json
from concurrent.futures import ThreadPoolExecutor

import arviz as az
import jax
import numpy as np
import pandas as pd
import pytest
from mcmc_oracle import SHORT_RUN, THREE, make_small_table, record_compilations, sample_briefly
from numpy.testing import assert_allclose, assert_array_equal
from numpyro.infer.util import log_density

import mixcor_ppl as mc
from benchmarks import studies
from mixcor_ppl.mcmc.sampler import run

Z = make_small_table()


def get_rho(idata):
    return idata.posterior["rho"].values


def test_seed_determines_the_draws():
    first = get_rho(sample_briefly(Z, seed=1))
    assert_array_equal(first, get_rho(sample_briefly(Z, seed=1)))
    assert not np.isin(first, get_rho(sample_briefly(Z, seed=2))).any()
    assert not np.isin(first[0], first[1]).any()
    assert not np.isin(
        get_rho(sample_briefly(Z, seed=None)), get_rho(sample_briefly(Z, seed=None))
    ).any()


def test_result_has_labels_and_attributes():
    with_empty_row = pd.concat([Z[:5], Z[:1].rename(index={"gene0": "empty"}) * np.nan, Z[5:]])
    idata = sample_briefly(with_empty_row, prior={"shared": 3, "null": 5, "apart": 2})
    assert idata.posterior["pi"].dims == ("chain", "draw", "component")
    assert_allclose(idata.posterior["pi"].sum("component"), 1)
    pd.testing.assert_frame_equal(
        idata.observed_data["Z"].to_pandas(), Z, check_names=False, check_index_type=False
    )
    assert idata.constant_data["concentration"].values.tolist() == [5, 2, 3]
    assert_array_equal(idata.constant_data["Ulist"], list(THREE.values()))
    assert idata.posterior.attrs["prior"] == "given"
    assert {"diverging", "energy", "lp", "tree_depth"} <= set(idata.sample_stats.data_vars)
    weights = {f"{kind}[{name}]" for kind in ("pi", "pi_by_pattern") for name in THREE}
    assert {"rho", *weights} == set(az.summary(idata).index)
    record = {"rows_in_sampler": 40, "approximation_shift": 0, "refinements": 0}
    assert record.items() <= idata.sample_stats.attrs.items()
    assert {"thinning", "discarded_divergences"} <= idata.sample_stats.attrs.keys()


def test_recorded_default_prior_reproduces_the_posterior():
    idata = sample_briefly(Z, prior="screened", draws=2000, tune=200)
    constants = idata.constant_data
    Ulist = dict(zip(constants["component"].values, constants["Ulist"].values, strict=True))
    assert "null" in Ulist and all((THREE[name] == U).all() for name, U in Ulist.items())
    explicit = sample_briefly(
        Z, Ulist, prior=constants["concentration"].values, draws=2000, tune=200, seed=1
    )
    assert get_rho(explicit).mean() == pytest.approx(
        get_rho(idata).mean(), abs=get_rho(idata).std() / 5
    )


def test_short_chains_warn_and_the_result_stores_the_messages():
    with pytest.warns(mc.MixcorWarning) as records:
        idata = mc.sample(Z, THREE, prior="uniform", **SHORT_RUN)
    doubts = json.loads(idata.posterior.attrs["doubts"])
    assert "Increase `draws`" in doubts["ess"]
    assert [str(record.message) for record in records] == list(doubts.values())
    assert {record.filename for record in records} == {__file__}


@pytest.mark.parametrize("chains", [1, 3])
def test_minimal_run_length(chains):
    idata = sample_briefly(Z, chains=chains, draws=4, tune=0)
    assert get_rho(idata).shape == (chains, 4)
    assert "ess" in json.loads(idata.posterior.attrs["doubts"])


def test_draws_have_the_log_density_of_model():
    idata = sample_briefly(Z, prior=[3, 2, 1])
    rho, pi = get_rho(idata)[0], idata.posterior["pi"].values[0]
    with jax.enable_x64(True):
        compute_joint = jax.jit(
            jax.vmap(lambda x: log_density(mc.model, (Z, THREE, [3, 2, 1]), {}, x)[0])
        )
        expected = np.asarray(compute_joint({"rho": rho, "pi": pi}))
    log_jacobian = np.log((1 - rho**2) / 2)  # of rho in NumPyro's unconstrained coordinate
    assert_allclose(idata.sample_stats["lp"][0], expected + log_jacobian, rtol=1e-9)


def test_a_second_call_with_equal_shapes_compiles_nothing():
    sample_briefly(Z)
    with record_compilations() as compilations:
        sample_briefly(Z[:1:-1] * 1.01, prior=[3, 2, 1], draws=70, chains=1, target_accept=0.7)
        assert compilations == []
        jax.jit(lambda x: x + 1)(1.0)
    assert len(compilations) == 1


def test_target_accept_sets_the_acceptance_rate():
    low, high = (sample_briefly(Z, tune=400, draws=200, target_accept=x) for x in (0.6, 0.99))
    assert high.sample_stats["acceptance_rate"].mean() == pytest.approx(0.99, abs=0.01)
    assert low.sample_stats["step_size"].mean() > high.sample_stats["step_size"].mean()


def test_max_tree_depth_reaches_the_chains(monkeypatch):
    def report_depth(target, chains, *_):
        raise InterruptedError(f"depth {chains.max_tree_depth}")

    monkeypatch.setattr(run, "warm_up", report_depth)
    with pytest.raises(InterruptedError, match="depth 2"):
        sample_briefly(Z, max_tree_depth=2)


@pytest.mark.filterwarnings("ignore::mixcor_ppl.MixcorWarning")
def test_concurrent_calls_match_serial_ones_and_preserve_jax_settings():
    settings = dict(jax.config.values)

    def sample_rho(seed):
        return get_rho(mc.sample(Z, THREE, prior="uniform", seed=seed, **SHORT_RUN))

    with ThreadPoolExecutor(2) as pool:
        concurrent = list(pool.map(sample_rho, [0, 1]))
    assert_array_equal(concurrent, [sample_rho(0), sample_rho(1)])
    assert jax.config.values == settings
    assert concurrent[0].dtype == np.float64 and jax.numpy.ones(1).dtype == np.float32


def test_strict_rank_promotion_does_not_change_the_draws():
    expected = get_rho(sample_briefly(Z))
    with jax.numpy_rank_promotion("raise"):
        assert_allclose(get_rho(sample_briefly(Z, predictive=True)), expected)


@pytest.mark.parametrize("progress", [True, False, None])
def test_progress_without_a_terminal_is_shown_only_on_request(progress, capsys):
    sample_briefly(Z, progress=progress)
    assert ("200/200" in capsys.readouterr().err) == bool(progress)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"draws": 3}, "draws"),
        ({"tune": -1}, "tune"),
        ({"chains": 0}, "chains"),
        ({"chains": 1.5}, "chains"),
        ({"seed": "a"}, "seed"),
        ({"target_accept": 1}, "target_accept"),
        ({"max_tree_depth": 0}, "max_tree_depth"),
        ({"max_tree_depth": 99}, "max_tree_depth"),
        ({"exact": "yes"}, "exact"),
        ({"prior": "flat"}, "screened"),
        ({"prior": [1, 1]}, "3 components"),
        ({"prior": [1, 0, 1]}, r"prior\[1\]"),
        ({"prior": [1, 1, 1], "Ulist": None}, "Ulist"),
        ({"prior": None}, "prior"),
        ({"Ulist": [np.eye(2)]}, "at least two"),
        ({"Ulist": mc.cov_canonical(2)}, "expand_cov"),
        ({"Ulist": mc.cov_canonical(2), "prior": "nullbiased"}, "expand_cov"),
        ({"Ulist": [np.zeros((2, 2)), -np.eye(2)]}, r"Ulist\[1\]"),
        ({"groups": [1, 2]}, "groups"),
        ({"rescale": "yes"}, "rescale"),
        ({"Shat": -1}, "Shat"),
        ({"Z": Z.values.T}, "transposed|Z.T"),
        ({"Z": Z[:0]}, "rows"),
        ({"Z": Z * [1, np.inf], "Shat": 1}, "must be finite"),
        ({"draws": 10**8}, "GiB"),
        ({"predictive": "yes"}, "predictive"),
        ({"V": 1.5}, "V`? must"),
        (
            {"Z": mc.Data(Z.assign(skin=Z.liver[::-1].values), contrasts="liver"), "Ulist": None},
            "no V to sample",
        ),
    ],
)
def test_invalid_arguments_raise(options, message):
    with pytest.raises(ValueError, match=message):
        mc.sample(**({"Z": Z, "Ulist": THREE} | options))


@pytest.mark.usefixtures("skip_nuts")
def test_a_posterior_of_an_undetermined_V_cannot_shrink():
    small = 0.1 * make_small_table(200)
    with pytest.raises(ValueError, match=r"V is not determined.*Shat"):
        mc.shrink(sample_briefly(small), small)


def test_a_fixed_V_permits_shrinkage_and_keeps_its_scales():
    small, V = 0.1 * make_small_table(), np.array([[1.21, 0.22], [0.22, 1]])
    idata = sample_briefly(small, V=V)
    assert_allclose(idata.posterior["scale"].sel(rescaled="liver"), 1.1)
    assert_allclose(idata.posterior["rho"], 0.2)
    assert mc.shrink(idata, small).lfsr.min(axis=None) > 0.5


def test_shrink_reuses_the_degrees_of_freedom():
    idata = sample_briefly(Z, df=8)
    assert_array_equal(get_rho(sample_briefly(mc.Data(Z, df=8))), get_rho(idata))
    pd.testing.assert_frame_equal(mc.shrink(idata, Z).mean, mc.shrink(idata, Z, df=8).mean)
    assert not np.allclose(mc.shrink(idata, Z).mean, mc.shrink(idata, Z, df=np.inf).mean)


@pytest.mark.usefixtures("skip_nuts")
def test_unevenly_conservative_tests_give_no_discoveries():
    null = studies.simulate_conservative(np.random.default_rng(0)).Z[:3000, :2]
    idata = sample_briefly(null, None, prior="screened")
    assert idata.posterior["scale"].mean() < 0.8
    assert get_rho(idata).mean() == pytest.approx(0.2, abs=0.08)
    assert (mc.shrink(idata, null, draws=10).lfsr < 0.05).sum() <= 5
