"""`SimplexTransform`: from the unconstrained vector x to theta.

The data determine a few linear functions of the weights precisely, and leave the rest to the
prior. In log weights the posterior is then a thin curved ridge, which forces small steps. Here the
weights are normalized gamma variables that are linear in x, except near zero, where a softplus
keeps them positive. The ridge is then straight, and a dense metric can whiten it.
"""

from typing import NamedTuple

import numpy as np

from ...likelihood.linalg import Array, get_namespace
from ..sites import SiteLayout

# Any values of these give the same posterior.
# A small concentration spreads a weight over hundreds of orders of magnitude. Subtracting this
# multiple of x^2 from a negative x turns that exponential tail into a Gaussian one.
_TAIL_COMPRESSION = 0.3
# The sum of K unnormalized weights is an auxiliary variable with a Gamma(K + this) density. A
# vaguer one would create a funnel, since the ridge's width is proportional to that sum.
_AUXILIARY_SHAPE = 10.0
_LOG_SOFTPLUS_LINEAR_BELOW = -30.0  # below this, log(softplus(x)) = x in double precision


class TransformedPoint(NamedTuple):
    """The image of x, with its leading dimensions."""

    theta: Array
    log_weights: Array  # the logarithms of the simplex entries of theta; the others are unused
    log_jacobian: Array  # including the density of the auxiliary variable


class SimplexTransform(NamedTuple):
    """Maps a simplex site to weights proportional to `scale * softplus(x)`, and copies others."""

    layout: SiteLayout
    log_scale: Array  # (D,)

    @classmethod
    def from_point(cls, layout: SiteLayout, theta: np.ndarray, x: np.ndarray) -> SimplexTransform:
        """Return the transform that maps the simplex entries of x to those of theta."""
        sizes = [site.shape[-1] if site.is_simplex else 0 for site in layout.sites]
        expected_sums = layout.repeat_by_site(sizes) + _AUXILIARY_SHAPE
        gammas = np.maximum(theta, np.finfo(float).tiny) * expected_sums
        return cls(layout, np.log(gammas) - _compute_log_softplus(x)[0])

    def apply(self, x: Array) -> TransformedPoint:
        xp, batch_shape = get_namespace(x, self.log_scale), x.shape[:-1]
        log_scales = self.layout.split(xp.broadcast_to(self.log_scale, x.shape))
        thetas, log_weights, log_jacobian = [], [], xp.zeros(batch_shape)
        for site, segment in self.layout.split(x).items():
            values = log_values = segment
            if site.is_simplex:
                log_softplus, log_derivatives = _compute_log_softplus(segment)
                log_gammas = log_scales[site] + log_softplus
                gammas = xp.exp(log_gammas)
                total = gammas.sum(axis=-1, keepdims=True)
                values, log_values = gammas / total, log_gammas - xp.log(total)
                terms = log_derivatives.sum(axis=-1, keepdims=True)
                terms += _AUXILIARY_SHAPE * xp.log(total) - total
                log_jacobian += terms.reshape(*batch_shape, -1).sum(axis=-1)
            thetas.append(values.reshape(*batch_shape, -1))
            log_weights.append(log_values.reshape(*batch_shape, -1))
        theta = xp.concatenate(thetas, axis=-1)
        return TransformedPoint(theta, xp.concatenate(log_weights, axis=-1), log_jacobian)


def compute_log_gamma_jacobians(x: np.ndarray) -> np.ndarray:
    """Return the log derivative of each log unnormalized weight in its entry of x."""
    log_softplus, log_derivatives = _compute_log_softplus(x)
    return log_derivatives - log_softplus


def _compute_log_softplus(x: Array) -> tuple[Array, Array]:
    """Return the logarithms of the softplus with a compressed tail, and of its derivative."""
    xp = get_namespace(x)
    negative_part = xp.logaddexp(-x, 0.0)
    compressed = x - _TAIL_COMPRESSION * negative_part * negative_part
    clipped = xp.maximum(compressed, _LOG_SOFTPLUS_LINEAR_BELOW)
    softplus = xp.logaddexp(clipped, 0.0)
    compression_derivative = 2 * _TAIL_COMPRESSION * negative_part * xp.exp(-x - negative_part)
    log_derivative = compressed - softplus + xp.log1p(compression_derivative)
    return xp.log(softplus) + compressed - clipped, log_derivative
