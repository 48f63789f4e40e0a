"""The normal density of rows under each component, and its gradient in the noise covariance.

A `Kernel` holds the computation that does not depend on z: the factorized covariance of z under
each component. It takes its array module from its arguments, so the same code runs eagerly on
NumPy and traced on JAX. Results list the G dense components first, and then the M of rank one.
"""

from abc import ABC, abstractmethod
from math import log, pi
from typing import Any, NamedTuple

import numpy as np

from .components import ComponentArrays
from .linalg import (
    Array,
    compute_distance_and_log_det,
    compute_gram,
    concatenate_products,
    get_namespace,
    get_triangle_indices,
    invert_cholesky_factors,
    multiply_stacks,
)

# Performance only. With more conditions than this per dense component, multiplying z by each
# precision matrix is faster than computing z z'.
_CONDITIONS_PER_DENSE_COMPONENT = 4


class RankOneFactors(NamedTuple):
    """The precision under a component c u u' is P - variance v v' (Sherman-Morrison formula)."""

    precision: Array  # P, the inverse of the noise covariance: (R, R, m)
    axes: Array  # v = P D u for each direction u: (R, J, m)
    variance: Array  # the posterior variance of the effect along u: (M, m)
    log_normalizer: Array  # the log density at z = 0: (M, m)
    direction_indices: Array  # (M,)
    null_log_normalizer: Array  # the log density of the noise alone at z = 0: (1, m)

    def get_membership(self) -> Array:
        """Return the matrix (J, M) that is 1 where a component has a direction, and else 0."""
        directions = get_namespace(self.variance).arange(self.axes.shape[1])
        return (directions[:, None] == self.direction_indices[None]).astype(self.variance.dtype)


class _RankOneMoments(NamedTuple):
    """Sums over the components of rank one, weighted by their responsibilities.

    Under one component, the precision times z is x = P z - variance (v'z) v.
    """

    solved: Array  # P z: (R, n)
    total: Array  # the sum of the responsibilities: (n,)
    correction: Array  # the sum of P z - x: (R, n)
    axis_weights: Array  # the coefficient of each v v' in the sum of x x' - precision: (J, n)


class Kernel(ABC):
    """The covariance of z under each component.

    Parameters
    ----------
    covariance : (R, R, m)
        The noise covariance of a complete row.
    z_per_effect, observed_mask : (R, m)
    components : ComponentArrays
    """

    def __init__(
        self,
        covariance: Array,
        z_per_effect: Array,
        observed_mask: Array,
        components: ComponentArrays,
    ) -> None:
        self.z_per_effect = z_per_effect
        self.observed_mask = observed_mask
        self.components = components
        self.R, _, self.G = components.dense.shape
        # A missing value gets independent noise of variance 1.
        identity = np.eye(self.R, dtype=covariance.dtype)[:, :, None]
        both_observed = observed_mask[:, None] * observed_mask[None]
        self.covariance = covariance * both_observed + identity * (1 - observed_mask[None])
        self._log_constant = -0.5 * log(2 * pi) * observed_mask.sum(axis=0, keepdims=True)
        self._unit_products: Array = z_per_effect[:, None] * z_per_effect[None] if self.G else None
        self.rank_one = None if components.directions is None else self._factorize_rank_one()

    @abstractmethod
    def compute_log_densities(self, block: Any) -> Array:
        """Return the log density of each row of the block under each component: (K, n)."""

    @abstractmethod
    def compute_precisions(self) -> Array:
        """Return the inverse covariance of z under each dense component: (R, R, G, m)."""

    @abstractmethod
    def apply(self, matrices: Array, z: Array) -> Array:
        """Multiply each row of z (R, n) by its matrices (A, R, K, m), giving (A, K, n)."""

    def compute_dense_gradients(
        self, block: Any, responsibilities: Array, in_effects: bool = False
    ) -> Array:
        """Return twice the gradient (R, R, G) in each dense component's covariance of z.

        With `in_effects`, the gradient is in the component's matrix U instead.
        """
        raise NotImplementedError("Kernels that JAX differentiates have no gradient of their own.")

    def project(self, z: Array) -> tuple[Array, Array]:
        """Return P z (R, n), and v'z for each direction of rank one (J, n)."""
        assert self.rank_one is not None
        precision, axes = self.rank_one.precision, self.rank_one.axes
        return _combine_vectors(precision, z), _combine_vectors(axes.swapaxes(0, 1), z)

    def compute_gradient(self, block: Any, responsibilities: Array) -> Array:
        """Return the gradient (R, R) of the log-likelihood in the noise covariance.

        `responsibilities` (K, n) include the row weights. A row and a component contribute
        (x x' - P) / 2 times their responsibility, where P is the precision and x = P z.
        """
        total = np.diag(self._weigh_missing_values(responsibilities).sum(axis=1))
        if self.G:
            total += self.compute_dense_gradients(block, responsibilities[: self.G]).sum(axis=2)
        if self.rank_one is not None:
            total += self._sum_rank_one_gradients(self.rank_one, block.z, responsibilities)
        return 0.5 * total

    def compute_row_scores(self, block: Any, responsibilities: np.ndarray) -> np.ndarray:
        """Return each row's term of `compute_gradient`: (n, R, R).

        A row's term is a sum of outer products of its own vectors, and a weighted sum of matrices
        that rows may share. Both kinds are collected, and each is summed by one matrix product.
        """
        R, n = block.z.shape
        vector_pairs, weighted_matrices = [], []
        if self.G:
            precisions = self.compute_precisions()
            solved = self.apply(precisions, block.z)
            vector_pairs.append((solved, solved * responsibilities[: self.G]))
            weighted_matrices.append((-precisions, responsibilities[: self.G]))
        if self.rank_one is not None:
            axes = self.rank_one.axes
            solved, total, correction, axis_weights = self._compute_rank_one_moments(
                self.rank_one, block.z, responsibilities
            )
            vector_pairs.append((solved[:, None], (total * solved - correction)[:, None]))
            vector_pairs.append((-correction[:, None], solved[:, None]))
            if axes.shape[2] == 1:
                weighted_matrices.append((axes[:, None] * axes, axis_weights))
            else:
                vector_pairs.append((axes, axes * axis_weights))
            weighted_matrices.append((-self.rank_one.precision[:, :, None], total[None]))

        left, right = (np.concatenate(side, axis=1) for side in zip(*vector_pairs, strict=True))
        scores = multiply_stacks(left, right.swapaxes(0, 1))
        m = max(stack.shape[3] for stack, _ in weighted_matrices)
        matrices = np.concatenate(
            [np.broadcast_to(stack, (*stack.shape[:3], m)) for stack, _ in weighted_matrices], 2
        )
        weights = np.concatenate([weight for _, weight in weighted_matrices])
        scores += _combine_vectors(matrices.reshape(R * R, -1, m), weights).reshape(R, R, n)
        scores[np.arange(R), np.arange(R)] += self._weigh_missing_values(responsibilities)
        return 0.5 * scores.transpose(2, 0, 1)

    def _weigh_missing_values(self, responsibilities: Array) -> Array:
        """Return the diagonal (R, n) that cancels -P at missing values, whose noise is constant."""
        return (1 - self.observed_mask) * responsibilities.sum(axis=0, keepdims=True)

    def _compute_covariances(
        self, rows: slice = slice(None), columns: slice | int = slice(None)
    ) -> Array:
        """Return the covariance of z under each dense component (R, R, G, m), or a part of it."""
        effects = self.components.dense[rows, columns, :, None]
        covariances = effects * self._unit_products[rows, columns, None]
        covariances += self.covariance[rows, columns, None]
        return covariances

    def _invert_covariances(self, covariances: Array) -> tuple[Array, Array]:
        """Return the precisions (R, R, K, m), and the log densities at z = 0 (K, m)."""
        inverse_factors = invert_cholesky_factors(covariances)
        xp = get_namespace(inverse_factors)
        half_log_det = xp.log(xp.diagonal(inverse_factors, axis1=0, axis2=1)).sum(-1)
        return compute_gram(inverse_factors), half_log_det + self._log_constant

    def _factorize_rank_one(self) -> RankOneFactors:
        _, u, direction_indices, scales = self.components
        precision, null_log_normalizer = self._invert_covariances(self.covariance[:, :, None])
        precision, scales = precision[:, :, 0], scales[:, None]
        if precision.shape[2] < self.z_per_effect.shape[1]:  # a shared precision: one product
            axes = (precision[:, None, :, 0] * u[None]).reshape(-1, self.R) @ self.z_per_effect
            axes = axes.reshape(self.R, len(u), -1)
        else:
            axes = u[None] @ (precision * self.z_per_effect[None])
        xp = get_namespace(axes, scales)
        information = xp.einsum("ajm,ja,am->jm", axes, u, self.z_per_effect)
        variance_ratios = 1 + scales * information[direction_indices]
        return RankOneFactors(
            precision=precision,
            axes=axes,
            variance=scales / variance_ratios,
            log_normalizer=null_log_normalizer - 0.5 * xp.log(variance_ratios),
            direction_indices=direction_indices,
            null_log_normalizer=null_log_normalizer,
        )

    def _compute_rank_one_moments(
        self, factors: RankOneFactors, z: Array, responsibilities: Array
    ) -> _RankOneMoments:
        responsibilities = responsibilities[self.G :]
        solved, projections = self.project(z)
        membership, weighted = factors.get_membership(), responsibilities * factors.variance
        variances = membership @ weighted
        squared_variances = membership @ (weighted * factors.variance)
        return _RankOneMoments(
            solved=solved,
            total=responsibilities.sum(axis=0),
            correction=_combine_vectors(factors.axes, variances * projections),
            axis_weights=variances + squared_variances * projections * projections,
        )

    def _sum_rank_one_gradients(
        self, factors: RankOneFactors, z: Array, responsibilities: Array
    ) -> Array:
        solved, total, correction, axis_weights = self._compute_rank_one_moments(
            factors, z, responsibilities
        )
        cross = solved @ (0.5 * total[None] * solved - correction).T
        weighted_axes = factors.axes * _sum_if_shared(axis_weights, factors.axes)[None]
        outer = weighted_axes.reshape(self.R, -1) @ factors.axes.reshape(self.R, -1).T
        precision_sum = factors.precision @ _sum_if_shared(total, factors.precision)
        return cross + cross.T + outer - precision_sum


class SharedKernel(Kernel):
    """One noise covariance for all rows, so that the log densities are linear in z z'."""

    def __init__(
        self,
        covariance: Array,
        z_per_effect: Array,
        observed_mask: Array,
        components: ComponentArrays,
    ) -> None:
        super().__init__(covariance, z_per_effect, observed_mask, components)
        if self.G:
            covariances = self._compute_covariances()
            self._precisions, self.log_normalizer = self._invert_covariances(covariances)
            first, second, _ = get_triangle_indices(self.R)
            factors = np.where(first == second, -0.5, -1.0).astype(covariance.dtype)[:, None, None]
            terms = [self._precisions[first, second] * factors, self.log_normalizer[None]]
            # The coefficients of the entries of z z' and of 1: (m, G, T + 1).
            self._product_coefficients = get_namespace(*terms).concatenate(terms).T
        if self.rank_one is not None:
            variance, log_normalizer = self.rank_one.variance, self.rank_one.log_normalizer
            xp = get_namespace(variance)
            terms = [
                0.5 * variance * self.rank_one.get_membership().T,
                xp.full_like(log_normalizer, -0.5),
                log_normalizer,
            ]
            # The coefficients of each (v'z)^2, of z'Pz and of 1: (M, J + 2).
            self._projection_coefficients = xp.concatenate(terms, axis=1)

    def compute_log_densities(self, block: Any) -> Array:
        linear_forms = []  # pairs of coefficients and features
        if self._avoids_products(block):
            distances = np.einsum("akn,an->kn", self.apply(self._precisions, block.z), block.z)
            coefficients = np.hstack([-0.5 * np.eye(self.G), self.log_normalizer])
            linear_forms.append((coefficients, np.vstack([distances, np.ones_like(distances[:1])])))
        elif self.G:
            linear_forms.append((self._product_coefficients[0], block.get_products()))
        if self.rank_one is not None:
            solved, projections = self.project(block.z)
            xp = get_namespace(solved)
            distance = (solved * block.z).sum(axis=0, keepdims=True)
            features = xp.concatenate([projections * projections, distance, xp.ones_like(distance)])
            linear_forms.append((self._projection_coefficients, features))
        return concatenate_products(linear_forms)

    def _avoids_products(self, block: Any) -> bool:
        """Return whether multiplying z by each precision is faster than computing z z'."""
        if not 0 < _CONDITIONS_PER_DENSE_COMPONENT * self.G < self.R:
            return False
        is_eager = get_namespace(self.covariance, block.z, self.components.dense) is np
        return is_eager and block.products is None

    def compute_precisions(self) -> Array:
        return self._precisions

    def apply(self, matrices: Array, z: Array) -> Array:
        A, R, K, _ = matrices.shape
        return (matrices[..., 0].swapaxes(1, 2).reshape(A * K, R) @ z).reshape(A, K, z.shape[1])

    def compute_dense_gradients(
        self, block: Any, responsibilities: Array, in_effects: bool = False
    ) -> Array:
        sums, P = self._sum_products(block, responsibilities), self._precisions
        scatter, total = sums[get_triangle_indices(self.R)[2]], sums[-1]
        gradients = multiply_stacks(multiply_stacks(P, scatter), P) - P * total[None, None]
        if in_effects:
            gradients = gradients * self._unit_products[:, :, None]
        return gradients.sum(axis=3)

    def _sum_products(self, block: Any, responsibilities: Array) -> Array:
        """Return each dense component's weighted sums of z z' and of 1: (T + 1, G, m)."""
        if not self._avoids_products(block):
            return (block.get_products() @ responsibilities.T)[:, :, None]
        first, second, _ = get_triangle_indices(self.R)
        sums = [((block.z * weights) @ block.z.T)[first, second] for weights in responsibilities]
        return np.column_stack([sums, responsibilities.sum(axis=1)]).T[:, :, None]


class PerRowKernel(Kernel):
    """A separate covariance for each row.

    The dense components are factorized on use, since their densities need only a quarter of the
    operations that their precisions do.
    """

    def compute_log_densities(self, block: Any) -> Array:
        parts = []
        if self.G:
            distance, log_det = self._compute_dense_distances(block.z)
            parts.append(self._log_constant - 0.5 * (distance + log_det))
        if self.rank_one is not None:
            solved, projections = self.project(block.z)
            distance = (solved * block.z).sum(axis=0, keepdims=True)
            squares = (projections * projections)[self.rank_one.direction_indices]
            explained = squares * self.rank_one.variance
            parts.append(self.rank_one.log_normalizer + 0.5 * (explained - distance))
        return parts[0] if len(parts) == 1 else get_namespace(*parts).concatenate(parts)

    def compute_precisions(self) -> Array:
        return compute_gram(invert_cholesky_factors(self._compute_covariances()))

    def apply(self, matrices: Array, z: Array) -> Array:
        return get_namespace(matrices, z).einsum("abkn,bn->akn", matrices, z)

    def _compute_dense_distances(self, z: Array) -> tuple[Array, Array]:
        """Return z' inv(C) z and log det C for each dense component's covariance C: (G, n)."""
        return compute_distance_and_log_det(
            lambda j: self._compute_covariances(slice(j, None), j), z[:, None]
        )


def _combine_vectors(vectors: Array, coefficients: Array) -> Array:
    """Return each row's sum of its vectors (A, J, m) times its coefficients (J, n): (A, n)."""
    if vectors.shape[2] == 1:
        return vectors[:, :, 0] @ coefficients
    return get_namespace(vectors, coefficients).einsum("ajn,jn->an", vectors, coefficients)


def _sum_if_shared(values: Array, factor: Array) -> Array:
    """Sum `values` (..., n) over the rows if all rows share `factor` (..., m)."""
    return values.sum(axis=-1, keepdims=True) if factor.shape[-1] == 1 else values
