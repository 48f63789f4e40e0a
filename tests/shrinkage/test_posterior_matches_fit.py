"""A fit and a one-draw posterior with the same parameters give the same effects."""

from dataclasses import replace

import numpy as np
import pytest
from mcmc_oracle import sample_briefly
from numpy.testing import assert_allclose
from oracle import fit_quietly, make_2x2_correlation, stack_effects
from shrinkage_support import build_posterior, load_posterior, replace_parameters

import mixcor_ppl as mc
from benchmarks.scoring import score_lists
from benchmarks.studies import simulate_random_support
from mixcor_ppl.results.marginal_priors import MarginalPriors

MARGINAL_PRIOR_NAMES = "variant_weights", "separate_sds", "separate_weights"
LOADINGS = np.array([1.0, 0.97])
# Under a learned pattern the first counts as zero, and the second does if the rows are few.
COMBINATIONS = np.array([[1.0, -1.0], [1.0, -0.92], [1.0, 1.0]])
rng = np.random.default_rng(0)
Z = rng.standard_normal((200, 2))
Z[:12] += 6 * rng.standard_normal((12, 1)) * LOADINGS
S = np.random.default_rng(1).uniform(0.8, 1.2, Z.shape) * [0.1, 0.3]
EFFECTS = mc.Data(Z * S, S, df=70)


def assert_same_effects(idata, fit, data):
    """Compare them with, and then without, the attributes that earlier releases did not write."""
    legacy = idata.copy()
    for name in ("default_components", "n_rows"):
        del legacy.posterior.attrs[name]
    for combinations in (None, COMBINATIONS):
        expected = stack_effects(mc.shrink(fit, data, combinations=combinations))
        for posterior in (idata, legacy):
            effects = mc.shrink(posterior, data, combinations=combinations)
            assert_allclose(stack_effects(effects), expected, atol=1e-10)


@pytest.mark.parametrize("df", [None, 8])
@pytest.mark.parametrize(
    ("name", "prior"), [("custom", "uniform"), ("custom", "screened"), ("ED_1", "uniform")]
)
def test_user_components(name, prior, df):
    Ulist = {"null": np.zeros((2, 2)), name: 36 * np.outer(LOADINGS, LOADINGS)}
    fit = fit_quietly(Z, Ulist, df=df, rescale=False)
    idata = build_posterior(fit, prior=prior, default_components=0, n_rows=len(Z))
    assert_same_effects(idata, fit, Z)


@pytest.fixture(scope="module")
def default_fit():
    return fit_quietly(EFFECTS, rescale=False)


def test_learned_default_components(default_fit):
    default_fit = replace(default_fit, get_marginal_priors=None)  # as in files before version 3
    attributes = {"prior": "uniform", "learned_components": 1, "default_components": 1}
    idata = build_posterior(default_fit, n_rows=len(Z), **attributes)
    assert_same_effects(idata, default_fit, EFFECTS)


@pytest.mark.usefixtures("skip_nuts")
def test_default_components_of_a_sampled_posterior(default_fit):
    idata = sample_briefly(EFFECTS, None, prior="screened", rescale=False, draws=4)
    idata = idata.isel(chain=[0], draw=[0]).copy()
    pi = idata.posterior["pi"][0, 0]
    Ulist = dict(zip(pi["component"].values.tolist(), idata.constant_data["Ulist"], strict=True))
    V = make_2x2_correlation(idata.posterior["rho"].item())
    fit = replace_parameters(default_fit, pi, V, Ulist)
    stored = (idata.constant_data[name].values for name in MARGINAL_PRIOR_NAMES)
    assert_same_effects(
        idata, replace(fit, get_marginal_priors=MarginalPriors(*stored).get), EFFECTS
    )
    idata.posterior.attrs["format_version"] = 1
    assert_same_effects(idata, replace(fit, get_marginal_priors=None), EFFECTS)


def test_stored_posterior_of_version_3_gives_calibrated_calls():
    """It was sampled from the first 3,000 rows of this study."""
    study = simulate_random_support(np.random.default_rng(0), 5, 0.3, 4, 0.2, is_shared=False)
    effects = mc.shrink(load_posterior("posterior_v3"), study.Z, draws=5)
    by_lfsr, by_svalue = score_lists(effects.mean, effects.lfsr, study.B)
    assert by_lfsr.right > 0.35 * np.count_nonzero(study.B)  # 45% of the effects exceed 3
    assert by_svalue.wrong < 0.1 * by_svalue.right


@pytest.mark.parametrize("name", MARGINAL_PRIOR_NAMES)
def test_invalid_marginal_priors_are_rejected(name):
    idata = load_posterior("posterior_v3")
    idata["constant_data"][name] = 0 * idata.constant_data[name]
    with pytest.raises(ValueError, match="not mixtures"):
        mc.shrink(idata, np.zeros((1, 5)))
