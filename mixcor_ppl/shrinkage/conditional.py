"""The effect on a component's posterior of changing one quantity t (an effect or a combination).

Changing t to c t plus independent variance is an update of rank two. Its likelihood ratio and the
new posterior of t therefore follow from five scalars of the component's own posterior.
"""

from typing import NamedTuple

import numpy as np

from .moments import Quantities

_MIN_DETERMINANT = 1e-15  # Rounding only. The ratio of determinants is positive.


class Conditional(NamedTuple):
    """The posterior of t under K components, and the effect of moving z along a direction h.

    P is the precision of z under a component, and m is 1 if the rows share the value.
    """

    means: np.ndarray  # (K, n)
    variances: np.ndarray  # (K, m)
    scores: np.ndarray  # h'P z: (K, n)
    information: np.ndarray  # h'P h: (K, m)
    gains: np.ndarray  # the derivative of the mean along h: (K, m)

    def take(self, components: np.ndarray | slice) -> Conditional:
        return Conditional(*(values[components] for values in self))

    def compute_log_ratios(self, scale: np.ndarray, added_variance: np.ndarray) -> np.ndarray:
        """Return the log-likelihood ratios (K, n) of a variant to the components."""
        m, _, score, information, gain = self
        change, determinant = scale - 1, self._compute_determinant(scale, added_variance)
        factor = 0.5 / determinant
        score_coefficient = factor * (change**2 * self.variances + added_variance)
        cross_coefficient = factor * 2 * change * (1 + change * gain)
        values = score * (score_coefficient * score + cross_coefficient * m)
        values -= (factor * change**2 * information) * m * m + 0.5 * np.log(determinant)
        return values

    def compute_moments(
        self, scale: np.ndarray, added_variance: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the posterior means (K, n) and variances (K, m) of t under a variant."""
        m, variance, score, information, gain = self
        change, determinant = scale - 1, self._compute_determinant(scale, added_variance)
        mean_coefficient = scale * (1 + change * gain) + information * added_variance
        score_coefficient = scale * change * variance + added_variance * (1 - gain)
        means = mean_coefficient / determinant * m + score_coefficient / determinant * score
        added = added_variance * ((1 - gain) ** 2 + information * variance)
        return means, np.maximum(scale**2 * variance + added, 0) / determinant

    def _compute_determinant(self, scale: np.ndarray, added_variance: np.ndarray) -> np.ndarray:
        """Return the determinant of the covariance of z, relative to that of the component."""
        change = scale - 1
        determinant = (1 + change * self.gains) ** 2
        determinant += self.information * (change**2 * self.variances + added_variance)
        return np.maximum(determinant, _MIN_DETERMINANT)


class SingleQuantity:
    """The quantity `index` of a batch, t = a'b for the effects b.

    Attributes
    ----------
    conditional : Conditional
        For a change of t alone, under every component.
    precision : (m,)
        Of the unshrunken estimate of t; 0 if one of its terms is missing.
    """

    def __init__(self, quantities: Quantities, index: int) -> None:
        self.posterior = posterior = quantities.posterior
        self._support = support = np.flatnonzero(quantities.A[index].any(axis=1))
        self._prior_variances = quantities.prior_variances[index]
        a, z_per_effect = quantities.A[index, support], posterior.kernel.z_per_effect[support]
        # Moving the effects by this vector moves t by 1, and z by h.
        squared_norms: np.ndarray = (a * a).sum(axis=0)
        self._direction = a / squared_norms.clip(min=np.finfo(float).tiny)
        h = self._direction * z_per_effect
        self.conditional = self._condition_rank_one(quantities.loadings[index], h)
        if posterior.G:
            dense = Conditional(
                means=quantities.means[index],
                variances=quantities.variances[index],
                scores=np.einsum("an,akn->kn", h, posterior.dense_solved[support]),
                information=self._combine(h, posterior.precisions, h),
                gains=self._combine(a, posterior.regression_matrices, h)
                * (self._prior_variances > 0),
            )
            self.conditional = Conditional(
                *map(np.vstack, zip(dense, self.conditional, strict=True))
            )

        is_observed = ((z_per_effect > 0) | (a == 0)).all(axis=0) & a.any(axis=0)
        per_z = a / np.where(z_per_effect > 0, z_per_effect, 1)
        variance = self._combine(per_z, posterior.kernel.covariance[:, :, None], per_z)[0]
        self._estimate = (per_z * posterior.z[support]).sum(axis=0)
        self.precision = is_observed / np.where(is_observed, variance, 1)

    def _combine(self, left: np.ndarray, matrices: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Return left' M right (K, m) for `matrices` (R, R, K, m), and vectors on the support."""
        block = matrices[self._support[:, None], self._support]
        return np.einsum("abkm,abm->km", block, left[:, None] * right)

    def _condition_rank_one(self, loadings: np.ndarray, h: np.ndarray) -> Conditional:
        posterior, factors = self.posterior, self.posterior.kernel.rank_one
        assert factors is not None
        means, variances = posterior.coefficient_means, posterior.coefficient_variances
        along_axes = np.einsum("am,ajm->jm", h, factors.axes[self._support])
        along_axes = along_axes[factors.direction_indices]
        noise_scores = (h * posterior.noise_solved[self._support]).sum(axis=0)
        noise_information = self._combine(h, factors.precision[:, :, None], h)
        return Conditional(
            means=loadings * means,
            variances=loadings * loadings * variances,
            scores=noise_scores - along_axes * means,
            information=noise_information - variances * along_axes**2,
            gains=loadings * variances * along_axes,
        )

    def compute_shifted_log_ratios(self, components: np.ndarray) -> np.ndarray:
        """Return the log-likelihood ratios (T, n) of the shifted variants to their components.

        They zero t along the regression of the noise on that of t, which leaves the residuals of
        that regression as they are. The ratio is thus the density of t's estimate under the noise,
        over its density under the component given those residuals.
        """
        variance_ratios = 1 - self.conditional.variances[components] * self.precision
        variance_ratios = np.maximum(variance_ratios, _MIN_DETERMINANT)
        values = np.square(self.conditional.means[components] - self._estimate)
        values *= 0.5 * self.precision / variance_ratios
        values -= 0.5 * self.precision * self._estimate**2
        values -= 0.5 * np.log(variance_ratios)
        return values

    def compute_added_variances(self, components: np.ndarray, scales: np.ndarray) -> np.ndarray:
        """Return the variances (T, m), at most 0, that variants with `scales` c add to c t.

        The mixture of an enlarged and a zeroed variant has the component's covariance if the
        variance of t grows by the factor c, not c^2. At most the residual variance of t, given the
        other effects, can be removed. A component of rank one has none.
        """
        added = np.zeros((len(components), self._direction.shape[1]))
        is_reduced = (components < self.posterior.G) & (scales[:, 0] > 1)
        if is_reduced.any():
            dense, c = components[is_reduced], scales[is_reduced]
            inverses = self.posterior.prior_precisions.transpose(1, 2, 0)[..., None]
            precisions = self._combine(self._direction, inverses, self._direction)[dense]
            residual_variances = 1 / np.maximum(precisions, np.finfo(float).tiny)
            excess_variances = (1 - 1 / c) * self._prior_variances[dense]
            added[is_reduced] = -c * c * np.minimum(excess_variances, residual_variances)
        return added
