"""Posterior moments and sign probabilities of the effects, or of combinations, in one batch.

An array of moments (5, C, n) holds, for C quantities in n rows, the mean, the mean square and the
probabilities of being negative, positive and zero. All five are linear in the posterior, so they
can be averaged over components and over draws.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from ..data.design import ZERO_TOLERANCE
from ..likelihood.responsibilities import compute_responsibilities
from .posterior import BatchPosterior, select_rows

MOMENT_COUNT = 5
_MIN_VARIANCE = 1e-290  # Rounding only. It replaces a variance of 0, so that mean / sd is defined.


class Quantities:
    """C linear functions of a batch's effects under each component, on the components' scale.

    Parameters
    ----------
    A : (C, R, 1 or rows of the data), optional
        The coefficients of combinations. By default the quantities are the effects themselves.
    zero_mask : (C, K + 1), optional
        The components under which a combination counts as 0. It also does if its terms cancel.

    Attributes
    ----------
    loadings : (C, M, m)
        On the coefficient of each component of rank one.
    prior_variances, means, variances : (C, G, m or n)
        Under the dense components. Like `loadings`, they are exactly 0 where a quantity is.
    """

    def __init__(
        self,
        posterior: BatchPosterior,
        A: np.ndarray | None = None,
        zero_mask: np.ndarray | None = None,
    ) -> None:
        self.posterior, self.is_combination = posterior, A is not None
        self.A = np.eye(posterior.R)[:, :, None] if A is None else select_rows(A, posterior.rows)
        self.loadings = posterior.directions[:, :, None]
        self.prior_variances = self.means = self.variances = posterior.prior_variances[:, :, None]
        if posterior.G and A is None:
            self.means, self.variances = posterior.means, posterior.compute_variances()
        elif A is not None:
            self._combine_effects(zero_mask)

    def _combine_effects(self, zero_mask: np.ndarray | None) -> None:
        posterior, A, G = self.posterior, self.A, self.posterior.G
        allowed_mask = np.ones((len(A), len(posterior.component_indices)), bool)
        if zero_mask is not None:
            allowed_mask = ~zero_mask[:, posterior.component_indices]

        def compute_tolerances(magnitudes: np.ndarray) -> np.ndarray:
            return ZERO_TOLERANCE * np.einsum("cam,ak->ckm", np.abs(A), magnitudes)

        def combine_covariances(covariances: np.ndarray) -> np.ndarray:
            return np.einsum("cbkm,cbm->ckm", np.einsum("cam,abkm->cbkm", A, covariances), A)

        loadings = np.einsum("cam,ak->ckm", A, posterior.directions)
        is_nonzero = np.abs(loadings) > compute_tolerances(np.abs(posterior.directions))
        self.loadings = loadings * (is_nonzero & allowed_mask[:, G:, None])
        self.prior_variances = combine_covariances(posterior.U[..., None])
        if G:
            tolerances = compute_tolerances(np.sqrt(posterior.prior_variances))
            is_nonzero = (self.prior_variances > tolerances**2) & allowed_mask[:, :G, None]
            self.prior_variances *= is_nonzero
            self.means = np.einsum("cam,akm->ckm", A, posterior.means) * is_nonzero
            self.variances = combine_covariances(posterior.compute_covariances()) * is_nonzero

    def find_effects(self) -> np.ndarray:
        """Return whether each quantity can differ from 0 under each component: (C, G + M)."""
        return np.hstack([self.prior_variances.any(axis=2), self.loadings.any(axis=2)])

    def compute_moments(self, factors: np.ndarray | None = None) -> np.ndarray:
        """Return the moments (5, C, n), with responsibilities times any `factors` (C, G + M)."""
        G = self.posterior.G
        if factors is None:
            factors = np.ones((len(self.A), len(self.posterior.component_indices)))
        moments = _compute_rank_one_moments(self.posterior, self.loadings, factors[:, G:, None])
        if not G:
            return moments
        responsibilities, is_zero = self.posterior.responsibilities[:G], self.prior_variances == 0
        moments[4] += _sum_components(factors[:, :G, None] * is_zero, responsibilities)
        for c, dense_factors in enumerate(factors[:, :G, None] * ~is_zero):
            used = np.flatnonzero(dense_factors.any(axis=1))
            weights = responsibilities[used] * dense_factors[used]
            moments[:4, c] += _sum_normals(weights, self.means[c, used], self.variances[c, used])
        return moments


class NormalMixture(NamedTuple):
    """The posterior of one quantity in n rows: T terms, of which all but the first N are 0."""

    log_weights: np.ndarray  # (T, n), not normalized
    means: np.ndarray  # (N, n)
    variances: np.ndarray  # (N, 1 or n)

    def compute_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the moments (5, n) and the log total weight (n,). Overwrites `log_weights`."""
        weights, log_total = compute_responsibilities(self.log_weights)
        normal_weights = weights[: len(self.means)]
        zero = weights[len(self.means) :].sum(axis=0)
        if not self.variances.all():
            zero += (normal_weights * (self.variances == 0)).sum(axis=0)
            normal_weights *= self.variances > 0
        moments = _sum_normals(normal_weights, self.means, self.variances)
        return np.array([*moments, zero]), log_total


def compute_joint_moments(posterior: BatchPosterior) -> np.ndarray:
    """Return each row's posterior mean of b b' with that of b as a last row: (n, R + 1, R)."""
    R, G, directions = posterior.R, posterior.G, posterior.directions
    responsibilities = posterior.responsibilities[G:]
    squares = (posterior.coefficient_means**2 + posterior.coefficient_variances) * responsibilities
    outer_products = (directions[:, None] * directions).reshape(R * R, -1)
    second = (squares.T @ outer_products.T).reshape(-1, R, R)
    first = directions @ (posterior.coefficient_means * responsibilities)
    if G:
        responsibilities = posterior.responsibilities[:G]
        first += _sum_components(posterior.means, responsibilities)
        means = (posterior.means * np.sqrt(responsibilities)).transpose(2, 0, 1).copy()
        second += means @ means.swapaxes(1, 2).copy()
        covariances = posterior.compute_covariances().reshape(R * R, G, -1)
        second += _sum_components(covariances, responsibilities).T.reshape(-1, R, R)
    return np.concatenate([second, first.T[:, None]], axis=1)


def _sum_components(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the sum over the components of `values` (C, K, 1 or n) times `weights` (K, n)."""
    if values.shape[2] == 1:
        return values[:, :, 0] @ weights
    return np.einsum("ckn,kn->cn", values, weights)


def _weigh_signs(weights: np.ndarray, ratios: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `weights` times P(negative) and P(positive) of normals with these mean / sd `ratios`.

    Both have full relative accuracy in the tails.
    """
    tail = np.copysign(ratios, -1)
    ndtr(tail, out=tail)
    tail *= weights
    # With unpredictable signs, this arithmetic is several times faster than np.where.
    positive = weights - 2 * tail
    negative = positive * (ratios < 0)
    positive -= negative
    negative += tail
    positive += tail
    return negative, positive


def _sum_normals(weights: np.ndarray, means: np.ndarray, variances: np.ndarray) -> list[np.ndarray]:
    """Return the first four moments (n,) of a weighted sum of normals (K, n)."""
    sds = np.sqrt(variances.clip(min=_MIN_VARIANCE))
    signs = _weigh_signs(weights, means / sds)
    first_two = (np.einsum("kn,kn->n", weights, x) for x in (means, means * means + variances))
    return [*first_two, *(probabilities.sum(axis=0) for probabilities in signs)]


def _compute_rank_one_moments(
    posterior: BatchPosterior, loadings: np.ndarray, factors: np.ndarray
) -> np.ndarray:
    """Return the moments under the components of rank one, times `factors` (C, M, 1).

    Each quantity is its loading (C, M, m) times the component's coefficient, so one normal tail
    per component gives the sign probabilities of all of them.
    """
    responsibilities = posterior.responsibilities[posterior.G :]
    means, variances = posterior.coefficient_means, posterior.coefficient_variances
    negative, positive = _weigh_signs(responsibilities, np.sqrt(variances) * posterior.projections)
    same_sign, opposite_sign = factors * (loadings > 0), factors * (loadings < 0)
    return np.array(
        [
            _sum_components(factors * loadings, responsibilities * means),
            _sum_components(factors * loadings**2, responsibilities * (means * means + variances)),
            _sum_components(same_sign, negative) + _sum_components(opposite_sign, positive),
            _sum_components(same_sign, positive) + _sum_components(opposite_sign, negative),
            _sum_components(factors * (loadings == 0), responsibilities),
        ]
    )
