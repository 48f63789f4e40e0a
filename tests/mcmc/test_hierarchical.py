"""The labels and plots of partially pooled correlations."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from mcmc_oracle import TWO, call_quietly, replace_nuts, stack_groups
from numpy.testing import assert_allclose

import mixcor_ppl as mc
from models import rho_partially_pooled

LABELS = list("abcdefg")


@pytest.fixture(scope="module")
def idata():
    (Z, group), options = stack_groups(), {"draws": 50, "coords": {"group": LABELS}}
    with replace_nuts():
        return call_quietly(mc.sample_model, rho_partially_pooled.model, Z, TWO, group, **options)


def test_plates_name_the_dimensions(idata):
    assert idata.posterior["rho"].dims == ("chain", "draw", "group", "pair")
    assert idata.log_prior["e"].dims == ("chain", "draw", "group", "pair")
    assert list(idata.posterior["group"].values) == LABELS
    assert list(idata.posterior["pi"]["component"].values) == list(TWO)


def test_intervals_are_plotted_for_each_group(idata):
    ax = mc.plots.intervals(idata, ax=Figure().subplots())
    labels = [label.get_text() for label in ax.get_yticklabels()]
    limits = ax.collections[0].get_segments()[labels.index("g, 1:2")][:, 0]
    assert_allclose(limits, np.quantile(idata.posterior["rho"].sel(group="g"), [0.025, 0.975]))
    with pytest.raises(ValueError, match="one `V` for all rows"):
        mc.plots.heatmap(idata, ax=ax)
