"""`Target`: the posterior in whitened coordinates, which is equivalent to a dense metric."""

from typing import NamedTuple

from ...likelihood.linalg import Array
from ..bound_model import BoundModel
from .surrogate import Surrogate
from .transform import SimplexTransform, TransformedPoint


class Target(NamedTuple):
    """The posterior of the position under a surrogate, where x = origin + axes @ position."""

    model: BoundModel
    surrogate: Surrogate
    transform: SimplexTransform
    origin: Array  # (D,)
    axes: Array  # (D, D), or (D,) for a diagonal matrix

    def to_unconstrained(self, position: Array) -> Array:
        offset = position * self.axes if self.axes.ndim == 1 else position @ self.axes.T
        return offset + self.origin

    def to_point(self, position: Array) -> TransformedPoint:
        return self.transform.apply(self.to_unconstrained(position))

    def compute_log_density(self, position: Array) -> Array:
        theta, log_weights, log_jacobian = self.to_point(position)
        log_prior = self.model.compute_output("log_density", theta, log_weights)
        return log_prior + self.surrogate.evaluate(self.model, theta) + log_jacobian
