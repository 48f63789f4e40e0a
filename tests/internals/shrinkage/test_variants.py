"""The closed forms of the variants, against the conditioning of their explicit covariances."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracle import draw_correlation, make_rng
from scipy.stats import multivariate_normal, norm

from mixcor_ppl.likelihood.components import ComponentSet
from mixcor_ppl.likelihood.weighted_dataset import WeightedDataset
from mixcor_ppl.results.marginal_priors import ENLARGEMENTS, SHIFTED, VARIANT_COUNT, ZEROED
from mixcor_ppl.shrinkage.conditional import SingleQuantity
from mixcor_ppl.shrinkage.moments import Quantities
from mixcor_ppl.shrinkage.outliers import OUTLIER_SD
from mixcor_ppl.shrinkage.posterior import map_batch_posteriors
from mixcor_ppl.shrinkage.variants import (
    NO_COMPONENT,
    arrange_ratios,
    compute_variant_moments,
    expand_with_outlier,
)

R = 4


def build_variant(U, a, variant, effect_noise):
    """Return the covariance of the effects after t = a'b is rescaled along a direction w."""
    w, scale, added_variance = a / (a @ a), [1, *ENLARGEMENTS, 0, 0][variant], 0
    if variant == SHIFTED:
        w = effect_noise @ a / (a @ effect_noise @ a)
    elif variant not in (0, ZEROED):
        rest = np.eye(R) - np.outer(w, a)
        cross = rest @ U @ a
        residual = a @ U @ a - cross @ np.linalg.pinv(rest @ U @ rest.T, rtol=1e-10) @ cross
        added_variance = max((scale - scale**2) * (a @ U @ a), -(scale**2) * residual)
    transform = np.eye(R) + (scale - 1) * np.outer(w, a)
    return transform @ U @ transform.T + added_variance * np.outer(w, w)


@pytest.mark.parametrize("a", [[0, 1.0, 0, 0], [1, -2.0, 0, 0]], ids=["entry", "combination"])
@pytest.mark.parametrize("has_row_errors", [False, True])
@given(seed=st.integers(0, 1000))
def test_terms_match_their_explicit_covariances(a, has_row_errors, seed):
    rng, a, V = make_rng(seed), np.array(a), draw_correlation(R, seed)
    loadings = rng.normal(0, 2, (R, R + 1))
    U = np.array([loadings @ loadings.T, np.outer(loadings[0, :R], loadings[0, :R]), 0 * V])
    z, d = rng.normal(0, 3, (2, R)), rng.uniform(0.5, 2, (1 + has_row_errors, R))
    z[:, 3] = np.nan
    pi, ratios = np.array([0.3, 0.2, 0.5]), rng.uniform(0.1, 1, (4, VARIANT_COUNT))

    def expand(posterior):
        quantities = Quantities(posterior, a[None, :, None])
        (arranged,) = arrange_ratios(quantities, ratios[None])
        moments = compute_variant_moments(quantities, ratios[None], 1e-3)[:, 0]
        return (
            posterior,
            expand_with_outlier(SingleQuantity(quantities, 0), arranged, 1e-3),
            moments,
        )

    dataset, components = WeightedDataset.from_arrays(z, d), ComponentSet(U[[0, 1, 2, 2]])
    ((posterior, terms, moments),) = map_batch_posteriors(dataset, components, V, pi, None, expand)
    assert len(terms.variants) == 2 * VARIANT_COUNT + 2
    D, observed = np.diag(d[0]), np.ix_(range(3), range(3))
    effect_noise = V / np.outer(d[0], d[0])
    density = pi @ [multivariate_normal.pdf(z[0, :3], cov=(D @ x @ D + V)[observed]) for x in U]
    expected_moments = np.zeros(5)
    for term, (position, variant) in enumerate(zip(terms.components, terms.variants, strict=True)):
        k = posterior.component_indices[position]
        if position == NO_COMPONENT:
            k = min(posterior.component_indices[posterior.log_responsibilities[:, 0].argmax()], 2)
            outlier_variance = OUTLIER_SD**2 * (a @ effect_noise @ a) / (a @ a) ** 2
            prior, weight = U[k] + outlier_variance * np.outer(a, a), 1e-3 * pi[k]
        elif k == 3:
            prior, weight = U[2], pi[2] * ratios[3].sum()
        else:
            prior, weight = (
                build_variant(U[k], a, variant, effect_noise),
                pi[k] * ratios[k, variant],
            )
        marginal, cross = (D @ prior @ D + V)[observed], (D @ prior @ a)[:3]
        log_weight = np.log(weight / density) + multivariate_normal.logpdf(z[0, :3], cov=marginal)
        regression = np.linalg.solve(marginal, cross)
        expected = regression @ z[0, :3], a @ prior @ a - regression @ cross
        mixture = terms.mixture
        actual = (
            (mixture.means[term, 0], mixture.variances[term, 0]) if term < len(mixture.means) else 0
        )
        assert mixture.log_weights[term, 0] == pytest.approx(log_weight, abs=1e-5)
        assert_allclose(expected, actual, atol=1e-5)
        mean, variance = expected
        signs = [0, 0, 1]
        if variant < ZEROED and (k < 2 or position == NO_COMPONENT):
            signs = [*norm.cdf(np.array([-mean, mean]) / variance**0.5), 0]
        expected_moments += np.exp(log_weight) * np.array([mean, mean**2 + variance, *signs])
    assert_allclose(moments[:, 0], expected_moments / expected_moments[2:].sum(), atol=1e-4)
