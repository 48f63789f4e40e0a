"""Random draws of the effects, or of combinations, from the posterior of a batch of rows."""

import numpy as np

from ..likelihood.draws import compute_square_roots
from ..likelihood.responsibilities import compute_responsibilities
from .conditional import Conditional
from .moments import NormalMixture, Quantities
from .posterior import BatchPosterior, select_rows
from .variants import NO_COMPONENT, VariantTerms


def draw_components(
    quantities: Quantities, positions: np.ndarray, size: int, rng: np.random.Generator
) -> np.ndarray:
    """Return draws (n, size, C) under the components, for increasing `positions` in the batch."""
    cumulative = quantities.posterior.responsibilities[:, positions].cumsum(axis=0)
    components = _invert_cumulative(cumulative, rng.random((len(positions), size)))
    values = np.zeros((*components.shape, len(quantities.A)))
    for k in np.setdiff1d(components, len(cumulative) - 1).tolist():  # the last is the null
        rows, draws = np.nonzero(components == k)
        values[rows, draws] = _draw_component(quantities, k, positions[rows], rng)
    return values


def draw_variants(
    quantities: Quantities,
    expansions: list[VariantTerms],
    positions: np.ndarray,
    size: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """As `draw_components`, but each quantity is drawn from its own mixture of variants.

    The quantities share the uniform number that selects their component, and their standardized
    residuals under it.
    """
    uniforms = rng.random((len(positions), size))
    shape = *uniforms.shape, len(expansions)
    components = np.empty(shape, int)
    offsets, slopes = np.empty(shape), np.zeros(shape)  # on the draw under the component
    for c, terms in enumerate(expansions):
        weights, _ = compute_responsibilities(terms.mixture.log_weights[:, positions])
        selected = _select_terms(terms.components, weights, uniforms, rng)
        means, sds = _get_moments(terms.mixture, selected, positions)
        components[..., c] = k = np.where(sds > 0, terms.components[selected], NO_COMPONENT)
        base_means, base_sds = _get_moments(terms.conditional, k, positions)
        np.divide(sds, base_sds, out=slopes[..., c], where=base_sds > 0)
        is_independent = (sds > 0) & (base_sds == 0)
        means[is_independent] += sds[is_independent] * rng.standard_normal(is_independent.sum())
        offsets[..., c] = means - slopes[..., c] * base_means
    for k in np.setdiff1d(components, NO_COMPONENT).tolist():
        is_member = components == k
        rows, draws = np.nonzero(is_member.any(axis=2))
        values = _draw_component(quantities, k, positions[rows], rng)
        offsets[rows, draws] += values * slopes[rows, draws] * is_member[rows, draws]
    return offsets


def draw_mixture(mixture: NormalMixture, size: int, rng: np.random.Generator) -> np.ndarray:
    """Return independent draws (n, size) from the posterior of one quantity."""
    cumulative = compute_responsibilities(mixture.log_weights)[0].cumsum(axis=0)
    positions = np.arange(cumulative.shape[1])
    terms = _invert_cumulative(cumulative, rng.random((len(positions), size)))
    means, sds = _get_moments(mixture, terms, positions)
    return means + sds * rng.standard_normal(terms.shape)


def _invert_cumulative(cumulative: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """Return the term (n, size) in whose interval of `cumulative` (T, n) each uniform number is."""
    T, n = cumulative.shape
    offsets = np.arange(n)[:, None]  # these join the rows into one increasing sequence
    limits = (cumulative / cumulative[-1]).T + offsets
    terms = np.searchsorted(limits.ravel(), uniforms + offsets, side="right") - T * offsets
    return np.minimum(terms, T - 1)


def _select_terms(
    components: np.ndarray, weights: np.ndarray, uniforms: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Select a component by `uniforms` (n, size), and then one of its terms (T,) independently."""
    order = np.argsort(components, kind="stable")
    ordered = components[order]
    cumulative = np.cumulative_sum(weights[order], axis=0, include_initial=True)
    selected = ordered[_invert_cumulative(cumulative[1:], uniforms)]
    lower, upper = (
        np.take_along_axis(cumulative.T, np.searchsorted(ordered, selected, side), axis=1)
        for side in ("left", "right")
    )
    return order[_invert_cumulative(cumulative[1:], rng.uniform(lower, upper))]


def _get_moments(
    normals: NormalMixture | Conditional, terms: np.ndarray, positions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the means and SDs (n, size) of the `terms`; 0 for a term that has none."""
    means, variances = normals.means, normals.variances
    is_listed = (terms >= 0) & (terms < len(means))
    indices = terms * is_listed, positions[:, None]
    variances = np.broadcast_to(variances, means.shape)[indices]
    sds = np.sqrt(variances.clip(min=0))
    return means[indices] * is_listed, sds * is_listed


def _draw_component(
    quantities: Quantities, k: int, positions: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw the quantities (N, C) under component `k`, once for each of N row `positions`."""
    posterior = quantities.posterior
    if k < posterior.G:
        effects = _draw_dense(posterior, k, positions, rng)
        if not quantities.is_combination:
            return effects
        is_nonzero = select_rows(quantities.prior_variances[:, k], positions).T > 0
        return _multiply_by_row(quantities.A, effects, positions) * is_nonzero
    index = k - posterior.G
    sd = np.sqrt(select_rows(posterior.coefficient_variances[index], positions))
    means = posterior.coefficient_means[index, positions]
    coefficients = means + sd * rng.standard_normal(len(positions))
    return coefficients[:, None] * select_rows(quantities.loadings[:, index], positions).T


def _draw_dense(
    posterior: BatchPosterior, k: int, positions: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw the effects (N, R) by Matheron's rule, which needs no factorization of the posterior.

    Effects and z-scores are drawn from the prior. The effects are then shifted by the posterior
    mean of the difference between the observed z-scores and the drawn ones.
    """
    effects, noise = rng.standard_normal((2, len(positions), posterior.R))
    effects = effects @ compute_square_roots(posterior.U[:, :, k]).T
    noise = _multiply_by_row(posterior.noise_root, noise, positions)
    z_per_effect = select_rows(posterior.kernel.z_per_effect, positions).T
    residuals = posterior.z.T[positions] - z_per_effect * effects - noise
    return effects + _multiply_by_row(posterior.regression_matrices[:, :, k], residuals, positions)


def _multiply_by_row(
    matrices: np.ndarray, vectors: np.ndarray, positions: np.ndarray
) -> np.ndarray:
    """Multiply each vector (N, R) by the matrix (R, R, m) at its position. Those are sorted."""
    if matrices.shape[2] == 1:
        return vectors @ matrices[:, :, 0].T
    distinct_positions, starts = np.unique(positions, return_index=True)
    groups = zip(distinct_positions, np.split(vectors, starts[1:]), strict=True)
    return np.concatenate([group @ matrices[:, :, position].T for position, group in groups])
