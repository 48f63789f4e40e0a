"""The likelihood of a large dataset, from a subsample of it and a single pass over all its rows.

The difference between the two log-likelihoods is nearly linear in the parameters, since a large
subsample has nearly the curvature of all rows. It is expanded at one point, and added to the
subsample's. The error of the maximum is then of second order in the subsample's own.
"""

from typing import NamedTuple

import numpy as np

from .components import ComponentSet
from .mixture import MixtureLikelihood, WeightDerivatives
from .weighted_dataset import WeightedDataset


class LinearExpansion(NamedTuple):
    """The function constant + weight_gradient . pi + noise_gradient . noise."""

    constant: float
    weight_gradient: np.ndarray  # (K,): 0 outside the components that were evaluated
    noise_gradient: np.ndarray  # (R, R)


def expand_difference(
    datasets: tuple[WeightedDataset, WeightedDataset],
    component_set: ComponentSet,
    indices: np.ndarray,
    noise: np.ndarray,
    pi: np.ndarray,
    noise_is_fixed: bool,
) -> LinearExpansion:
    """Expand the log-likelihood of all rows minus that of a subsample, at `noise` and `pi` (K,).

    The expansion holds for weights of the components at `indices`, which include those of `pi`.
    """
    value, weight_gradient, noise_gradient = 0.0, np.zeros(len(pi)), np.zeros(noise.shape)
    for sign, rows in zip((1, -1), datasets, strict=True):
        likelihood = MixtureLikelihood(rows, component_set, indices, noise, is_exact=False)
        order = likelihood.component_indices
        if noise_is_fixed:
            terms = *likelihood.evaluate(pi[order])[:2], np.zeros(noise.shape)
        else:
            terms = likelihood.compute_gradients(pi[order])
        value += sign * terms[0]
        weight_gradient[order] += sign * terms[1]
        noise_gradient += sign * terms[2]
    constant = value - weight_gradient @ pi - np.vdot(noise_gradient, noise)
    return LinearExpansion(float(constant), weight_gradient, noise_gradient)


class CorrectedLikelihood(MixtureLikelihood):
    """The log-likelihood of a subsample plus `correction`, the result of `expand_difference`."""

    def __init__(
        self,
        correction: LinearExpansion,
        subsample: WeightedDataset,
        component_set: ComponentSet,
        indices: np.ndarray,
        noise: np.ndarray,
    ) -> None:
        super().__init__(
            subsample, component_set, indices, noise, for_weight_solver=True, is_exact=False
        )
        self._constant = correction.constant + np.vdot(correction.noise_gradient, noise)
        self._weight_gradient = correction.weight_gradient[self.component_indices]
        self._noise_gradient = correction.noise_gradient

    def evaluate(self, pi: np.ndarray) -> WeightDerivatives:
        value, gradient, compute_information = super().evaluate(pi)
        linear_term = self._weight_gradient @ pi
        # Centering keeps gradient . pi at the total weight, which the weight solver assumes.
        gradient += self._weight_gradient - linear_term
        return WeightDerivatives(
            value + self._constant + linear_term, gradient, compute_information
        )

    def compute_noise_gradient(self, pi: np.ndarray) -> np.ndarray:
        return super().compute_noise_gradient(pi) + self._noise_gradient
