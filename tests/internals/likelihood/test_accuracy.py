"""Reduced precision: where it is selected, and how far its results are from the exact ones."""

import numpy as np
import oracle
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mixcor_ppl.likelihood.accuracy import select_accuracy
from mixcor_ppl.likelihood.components import ComponentSet
from mixcor_ppl.likelihood.mixture import MixtureLikelihood
from mixcor_ppl.likelihood.weighted_dataset import WeightedDataset


def compute_gradients(study, U, pi, is_exact):
    S = np.nan_to_num(study.Shat, nan=1)
    dataset = WeightedDataset.from_arrays(study.Z / S, 1 / S)
    likelihood = MixtureLikelihood(
        dataset, ComponentSet(U), np.arange(len(U)), study.V, is_exact=is_exact
    )
    return likelihood.compute_gradients(pi[likelihood.component_indices])


@pytest.mark.parametrize("missing_fraction", [0, 0.6])
@pytest.mark.parametrize("R", [3, 8, 24])
def test_the_errors_are_far_below_the_sampling_error(R, missing_fraction):
    n, U, pi = 1000, oracle.make_components(R), np.array([15, 1, 1, 1, 1, 1]) / 20
    study = oracle.simulate_study(n, R, 0, True, missing_fraction)
    value, _, gradient = compute_gradients(study, U, pi, is_exact=False)
    exact_value, _, exact_gradient = compute_gradients(study, U, pi, is_exact=True)
    assert 0 < abs(value - exact_value) < 0.01
    # An entry of the gradient has a sampling SD of about sqrt(n / 2) or more.
    assert np.abs(gradient - exact_gradient).max() < 0.01 * np.sqrt(n / 2)


def test_omitted_terms_do_not_bias_the_variance_of_a_mostly_missing_column():
    n, pi = 2000, np.array([1 - 5e-5, 5e-5])
    study = oracle.simulate_study(n, 3, 0, True)
    study.Z[1:, 0] = np.nan
    U = np.array([np.zeros((3, 3)), 0.1 * np.eye(3)])
    actual, expected = (compute_gradients(study, U, pi, is_exact)[2] for is_exact in (False, True))
    assert actual[0, 0] == pytest.approx(expected[0, 0], abs=1e-3)  # n * pi[1] / 2 is 0.05


@given(st.integers(0, 100), st.sampled_from([3, 5, 12, 30]), st.floats(4, 14))
def test_a_huge_component_of_low_rank_stays_positive_definite(seed, R, log_variance):
    rng = oracle.make_rng(seed)
    loadings = 1 + 0.1 * rng.normal(size=(R, rng.integers(2, R)))
    U = np.array([np.zeros((R, R)), 10**log_variance * loadings @ loadings.T / R])
    study = oracle.simulate_study(200, R, seed, True)
    value, _, gradient = compute_gradients(study, U, np.array([0.9, 0.1]), is_exact=False)
    assert np.isfinite(value) and np.isfinite(gradient).all()


@pytest.mark.parametrize(
    ("z_scale", "unit", "rho", "row_count", "expected"),
    [
        (3, 1, 0.5, 10**4, np.float32),
        (30, 1, 0.5, 10**4, np.float64),
        (3, 1, 0.999, 10**4, np.float64),
        (3, 1, 0.5, 10**8, np.float64),
        (3, 1e12, 0.5, 10**4, np.float64),
        (3, 1e-12, 0.5, 10**4, np.float64),
    ],
)
def test_single_precision_needs_moderate_values(z_scale, unit, rho, row_count, expected):
    z, U = z_scale * oracle.make_rng().normal(size=(2, 100)), unit**2 * np.eye(2)[:, :, None]
    noise = oracle.make_2x2_correlation(rho)
    assert select_accuracy(z, np.full(z.shape, 1 / unit), noise, U, row_count).dtype is expected
