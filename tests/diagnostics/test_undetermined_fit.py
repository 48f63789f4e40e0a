"""A fit whose V is not determined shrinks each condition by itself, unless the user gives V."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import count_calls, fit_quietly, make_mashr_components, make_rng

import mixcor_ppl as mc
from benchmarks.studies import draw_noise
from mixcor_ppl.exceptions import IdentificationWarning

B = 4 * draw_noise(make_rng(1), 2000, 2, 0.9)  # an effect in every row
Z = B + draw_noise(make_rng(2), 2000, 2, -0.3)


@pytest.fixture(scope="module")
def dense_fit():
    return fit_quietly(Z)


def test_fit_and_its_saved_copy_shrink_each_condition_by_itself(dense_fit, tmp_path):
    dense_fit.save(tmp_path / "fit.json")
    for fit in (dense_fit, mc.load(tmp_path / "fit.json")):
        with pytest.warns(IdentificationWarning, match=r"by itself.*signal is dense.*Give `V`"):
            effects = mc.shrink(fit, Z)
        # Each column has effects from N(0, 16) and unit noise.
        assert_allclose(effects.mean, Z * 16 / 17, atol=0.25)
        assert_allclose(np.median(effects.sd), (16 / 17) ** 0.5, rtol=0.03)


@pytest.mark.filterwarnings("ignore::mixcor_ppl.MixcorWarning")
@pytest.mark.parametrize(
    "option", [{"combinations": [[1, -1]]}, {"covariance": True}, {"pattern_weights": True}]
)
def test_joint_summaries_are_rejected(dense_fit, option):
    with pytest.raises(ValueError, match=rf"`{next(iter(option))}` needs the joint.*Give `V`"):
        mc.shrink(dense_fit, Z, **option)


def test_fit_with_own_components_is_rejected():
    fit = fit_quietly(Z, make_mashr_components(Z))
    with pytest.raises(ValueError, match=r"not determined.*signal is dense.*without `Ulist`"):
        mc.shrink(fit, Z)


@pytest.mark.parametrize("function_name", ["map_fit", "cov_ed"])
def test_V_argument_rejects_the_fit(dense_fit, function_name):
    with pytest.raises(ValueError, match=r"not determined.*given as `?V"):
        getattr(mc, function_name)(Z, V=dense_fit)


def test_given_V_allows_shrinking_dense_signal():
    correct_count, false_count = count_calls(mc.map_fit(Z, V=-0.3), Z, B)
    assert correct_count > np.count_nonzero(np.abs(B) > 2.5)
    assert false_count < 0.05 * correct_count


def test_given_V_allows_shrinking_selected_rows():
    top_hits = Z[np.abs(Z).min(axis=1) > 2]
    fit = fit_quietly(top_hits, V=-0.3)
    assert "selected" in fit.doubts and fit.V_range is None
    assert np.isfinite(mc.shrink(fit, top_hits).lfsr).all()
