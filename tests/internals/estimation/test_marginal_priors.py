"""The variants' weights under components that were chosen to be slightly wrong."""

from dataclasses import replace

import numpy as np
from oracle import make_rng

import mixcor_ppl as mc
from mixcor_ppl.data.dataset import standardize_inputs
from mixcor_ppl.estimation.marginal_priors import prepare_marginal_priors
from mixcor_ppl.results.loading import load_parameters


def test_a_spurious_loading_is_called_neither_alone_nor_in_a_difference():
    rng, loadings = make_rng(), np.array([1, 1, 1, 0.08, 0, 0])
    sizes = rng.normal(0, 5, (4000, 1)) * (rng.random((4000, 1)) < 0.2)
    Z = sizes * (loadings == 1) + rng.normal(size=(4000, 6))
    fit = mc.map_fit(Z, {"null": np.zeros((6, 6)), "block": 25 * np.outer(loadings, loadings)}, V=0)
    difference = [[0, 0, 0, 1, -1, 0]]
    assert len(mc.shrink(fit, Z, combinations=difference).significant()) > 400

    get_priors = prepare_marginal_priors(load_parameters(fit, 1), standardize_inputs(Z))
    fit = replace(fit, default_components=True, get_marginal_priors=get_priors)
    assert len(mc.shrink(fit, Z).significant(conditions=0)) > 400
    assert len(mc.shrink(fit, Z).significant(conditions=3)) == 0
    assert len(mc.shrink(fit, Z, combinations=difference).significant()) == 0
