"""The sampling covariance of the noise estimate, from the outer product of the rows' scores.

The weights are nuisance parameters. With dependent rows, a sandwich estimator over groups of rows
gives the design effect.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor
from scipy.linalg.lapack import dpotri

from ..data.dependence import Dependence
from ..data.standardized import StandardizedData
from ..likelihood.linalg import get_triangle_indices
from .scores import ScoreModel, ScoreProducts, get_inclusion_probabilities, sum_score_products

# The information of independent rows is estimated from a subsample. Each pair gets at least this
# many rows per parameter.
MIN_ROWS_PER_PARAMETER = 4
# It gets more within this budget, of which a row costs parameters^2 + _MULTIPLICATIONS_PER_ROW.
_MULTIPLICATION_BUDGET = 10**8
_MULTIPLICATIONS_PER_ROW = 1000
# Few groups can agree on a correlation by chance, but hardly on its two variances as well. The
# design effect of all three entries counts as this many groups, and can only raise the pair's own.
PRIOR_GROUP_COUNT = 20
# All rows are used if thinning adds more than this multiple of the correlations' variance, as it
# does in a table that has been pruned for LD.
MAX_THINNING_VARIANCE = 2.0

# Numerical safeguards.
_FIXED_PARAMETER_FACTOR = 1e12  # multiplying a parameter's information by this holds it fixed
_RIDGE = 1e-9  # duplicate components or columns make the information singular


class SamplingCovariance(NamedTuple):
    """For each pair (a, b), the sampling covariance (pairs, 3, 3) of the entries ab, aa and bb."""

    independent: np.ndarray  # if the rows were independent
    clustered: np.ndarray  # the sandwich estimate over groups of rows
    design_effect: np.ndarray  # (pairs,): the factor on the variance of the pair's correlation
    df: float  # the degrees of freedom of the clustered estimate
    mean_weight: float  # the weighted mean of the row weights

    def compute_standard_errors(self, gradient: np.ndarray) -> np.ndarray:
        """Apply the delta method to each pair's entries, with a gradient (1 or pairs, 3)."""
        inflated = _compute_variances(gradient, self.independent) * self.design_effect
        return np.sqrt(np.maximum(inflated, _compute_variances(gradient, self.clustered)))


def _compute_variances(gradient: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    return np.einsum("pi,pij,pj->p", gradient, covariance, gradient)


def compute_correlation_gradient(S: np.ndarray) -> np.ndarray:
    """Return the gradient (pairs, 3) of each correlation in the entries ab, aa and bb of S."""
    a, b = np.triu_indices(len(S), 1)
    gradient = np.ones((len(a), 3))
    covariances, first, second = S[a, b], S[a, a], S[b, b]
    gradient[:, 1] = -0.5 * covariances / first
    gradient[:, 2] = -0.5 * covariances / second
    variance_products = first * second
    scale_products = np.sqrt(variance_products)
    return gradient / scale_products[:, None]


def estimate_sampling_covariance(
    data: StandardizedData,
    model: ScoreModel,
    dependence: Dependence | None,
    scales_are_fixed: bool = False,
) -> SamplingCovariance:
    """Return the sampling covariance of the noise at the parameters of `model`."""
    if dependence is None:
        return _estimate_for_independent_rows(data, model, scales_are_fixed)
    products = sum_score_products(data, model, dependence, get_inclusion_probabilities(data))
    covariance = _estimate_for_dependent_rows(data, products, model, dependence, scales_are_fixed)
    if covariance is None:
        products = sum_score_products(data, model, dependence)
        covariance = _estimate_for_dependent_rows(
            data, products, model, dependence, scales_are_fixed
        )
    assert covariance is not None
    return covariance


def _estimate_for_dependent_rows(
    data: StandardizedData,
    products: ScoreProducts,
    model: ScoreModel,
    dependence: Dependence,
    scales_are_fixed: bool,
) -> SamplingCovariance | None:
    """Apply the sandwich estimator. Return None if thinning has made it too imprecise."""
    information, group_products, thinning_variance, row_count = products
    assert group_products is not None
    mean_weight = _compute_mean_weight(data)
    row_products = information * mean_weight
    influence = _compute_influence(information, model.noise, row_count, scales_are_fixed)
    entries, gradient = _get_pair_entries(data.R), compute_correlation_gradient(model.noise)
    by_pair = entries[:, :, None], entries[:, None]

    def compute_pair_variances(middle: np.ndarray) -> np.ndarray:
        return _compute_variances(gradient, (influence.T @ middle @ influence)[by_pair])

    clustered = (influence.T @ group_products @ influence)[by_pair]
    variances = _compute_variances(gradient, clustered)
    added = 0.0 if thinning_variance is None else compute_pair_variances(thinning_variance).sum()
    if added and added > MAX_THINNING_VARIANCE * variances.sum():
        return None

    pair_effect = variances / compute_pair_variances(row_products)
    pooled_effect = (group_products.diagonal() / row_products.diagonal())[entries].mean(axis=1)
    prior_weight = PRIOR_GROUP_COUNT / (dependence.df + PRIOR_GROUP_COUNT)
    design_effect = pair_effect + prior_weight * np.maximum(pooled_effect - pair_effect, 0)
    independent = influence[by_pair] * mean_weight
    return SamplingCovariance(
        independent, clustered, np.maximum(design_effect, 1), dependence.df, mean_weight
    )


def _estimate_for_independent_rows(
    data: StandardizedData, model: ScoreModel, scales_are_fixed: bool
) -> SamplingCovariance:
    """Invert the information of a subsample, and scale it to all rows."""
    row_count, entry_count = len(data.z), data.R * (data.R + 1) // 2
    affordable_rows = _MULTIPLICATION_BUDGET // (entry_count**2 + _MULTIPLICATIONS_PER_ROW)
    rows_per_pair = max(MIN_ROWS_PER_PARAMETER * entry_count, affordable_rows)
    size = int(rows_per_pair * row_count / max(data.pairwise_counts.min(), 1))
    sample = data.subsample(size) if size < row_count else data

    information = sum_score_products(sample, model, None).information
    influence = _compute_influence(information, model.noise, len(sample.z), scales_are_fixed)
    sample_bias = _get_inverse_bias(entry_count / len(sample.z))
    bias_ratio = _get_inverse_bias(entry_count / row_count) / sample_bias
    factor = _compute_mean_weight(sample) * bias_ratio * len(sample.z) / row_count
    entries = _get_pair_entries(data.R)
    covariance = influence[entries[:, :, None], entries[:, None]] * factor

    # If the row order shows no LD, each row is assumed to have as many copies as its LD score.
    design_effect = np.ones(len(entries))
    if data.ld_scores is not None:
        squared_weights = None if data.weights is None else data.weights**2
        design_effect *= np.average(data.ld_scores, weights=squared_weights)
    mean_weight = _compute_mean_weight(data)
    return SamplingCovariance(covariance, covariance, design_effect, np.inf, mean_weight)


def _compute_mean_weight(data: StandardizedData) -> float:
    return 1.0 if data.weights is None else float(np.average(data.weights, weights=data.weights))


def _get_pair_entries(R: int) -> np.ndarray:
    """Return the indices (pairs, 3) of the entries ab, aa and bb among the parameters."""
    packed_index, (a, b) = get_triangle_indices(R)[2], np.triu_indices(R, 1)
    return np.column_stack([packed_index[a, b], packed_index[a, a], packed_index[b, b]])


def _compute_influence(
    information: np.ndarray, noise: np.ndarray, row_count: int, scales_are_fixed: bool
) -> np.ndarray:
    """Return the columns of the inverse information for the noise's entries; overwrites it."""
    first, _, packed_index = get_triangle_indices(len(noise))
    _regularize_information(information, noise, row_count)
    if scales_are_fixed:
        information[packed_index.diagonal(), packed_index.diagonal()] *= _FIXED_PARAMETER_FACTOR
    return _invert_in_place(information)[:, : len(first)]


def _invert_in_place(information: np.ndarray) -> np.ndarray:
    """Invert a positive definite matrix without a copy, since it can take gigabytes."""
    factor, _ = cho_factor(information.T, overwrite_a=True)  # raises if the inverse does not exist
    inverse, _ = dpotri(factor, overwrite_c=True)
    for j in range(len(inverse)):
        inverse[j:, j] = inverse[j, j:]
    return inverse


def _regularize_information(information: np.ndarray, noise: np.ndarray, row_count: int) -> None:
    """Shrink the information, in place, towards the correlation structure of pure noise.

    With few rows per parameter the outer product is too variable to invert. The target counts as
    one row for each entry of the noise.
    """
    first, second, _ = get_triangle_indices(len(noise))
    P, entry_count = np.linalg.inv(noise), len(first)
    target_diagonal = P[first, first] * P[second, second] + P[first, second] ** 2
    shrinkage = entry_count / (entry_count + row_count)
    scale = np.sqrt(shrinkage * information.diagonal()[:entry_count] / target_diagonal)
    information[:entry_count] *= 1 - shrinkage
    information[entry_count:, :entry_count] *= 1 - shrinkage
    left, right = P[:, first] * scale, P[:, second]
    for a in range(len(P)):  # one band of the target at a time, to bound the memory
        band = np.flatnonzero(first == a)
        target = left[a] * right[a:] + right[a] * left[a:]
        information[band[0] : band[-1] + 1, :entry_count] += target * scale[band, None]
    np.fill_diagonal(information, information.diagonal() * (1 + _RIDGE) + _RIDGE)


def _get_inverse_bias(parameters_per_row: float) -> float:
    """Return the factor by which sampling error inflates the inverse of the shrunken information.

    By the Marchenko-Pastur law, it is the root m of 1 / m = b + (1 - b) / (1 + b m), where b is the
    shrinkage.
    """
    b = parameters_per_row / (1 + parameters_per_row)
    return 2 / (1 - b + np.sqrt((1 - b) ** 2 + 4 * b * b))
