"""The posterior summaries of one chunk of rows, averaged over the draws of the parameters."""

from typing import Any

import numpy as np
from scipy.special import logsumexp

from ..data.standardized import StandardizedData
from .effects import Effects
from .layout import OutputColumns
from .model import ShrinkageModel
from .moments import MOMENT_COUNT, Quantities, compute_joint_moments
from .variants import compute_variant_moments


def summarize_jointly(
    columns: OutputColumns,
    data: StandardizedData,
    rows: slice,
    covariance: bool,
    membership: np.ndarray | None,
) -> Effects:
    """Return arrays for the `rows` of a table. `membership` is from `list_patterns`."""
    (n, R), model = data.z.shape, columns.model

    def summarize_batch(quantities: Quantities) -> tuple[Any, ...]:
        posterior = quantities.posterior
        if columns.weight_ratios is None:
            moments = quantities.compute_moments()
        else:
            moments = compute_variant_moments(
                quantities, columns.weight_ratios, model.outlier_weight
            )
        products = compute_joint_moments(posterior) if covariance else 0
        weights: Any = 0
        if membership is not None:
            weights = membership[:, posterior.component_indices] @ posterior.responsibilities
        return posterior.rows, moments, products, weights, posterior.log_densities

    moments = np.zeros((MOMENT_COUNT, columns.size, n))
    products = np.zeros((n, R + 1, R) if covariance else (n, 0, 0))
    weights = np.zeros((0 if membership is None else len(membership), n))
    log_densities = np.full((2, n), -np.inf)
    for _, summary in columns.map_quantities(data, rows, summarize_batch):
        batch, batch_moments, batch_products, batch_weights, batch_log_densities = summary
        moments[:, :, batch] += batch_moments
        products[batch] += batch_products
        weights[:, batch] += batch_weights
        log_densities[:, batch] = np.logaddexp(log_densities[:, batch], batch_log_densities)
    for total in moments, products, weights:
        total /= model.parameters.draw_count

    mean, sd, lfsr, lfdr = _to_tables(moments, columns.compute_scales(data))
    covariances = None
    if covariance:
        correlations = _to_correlations(products, columns.compute_coefficients(data))
        covariances = correlations * (sd[:, :, None] * sd[:, None])
    log10_bf = (log_densities[1] - log_densities[0]) / np.log(10)
    return Effects(mean, sd, lfsr, lfdr, log10_bf, covariances, weights.T)


def summarize_separately(model: ShrinkageModel, data: StandardizedData) -> Effects:
    """Summarize each condition by itself. A row's Bayes factor is the mean of its conditions'."""
    assert model.priors is not None
    null_weights = model.priors.separate_weights[:, 0]
    effect_weights = model.priors.separate_weights[:, 1:].sum(axis=1)
    log_odds, columns = [], []
    for mixture in model.compute_separate_posteriors(data):
        log_odds.append(logsumexp(mixture.log_weights[:-1], axis=0) - mixture.log_weights[-1])
        columns.append(mixture.compute_moments()[0])
    log_bf = logsumexp(log_odds, axis=0, b=(null_weights / effect_weights / data.R)[:, None])
    mean, sd, lfsr, lfdr = _to_tables(np.stack(columns, axis=1), data.effect_scale.T)
    return Effects(mean, sd, lfsr, lfdr, log_bf / np.log(10))


def _to_tables(moments: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Return the mean, sd, lfsr and lfdr (4, n, C) at `scales` (C, 1 or n), in place."""
    mean, mean_square, negative, positive, zero = moments
    variances = np.maximum(mean_square - mean * mean, 0)
    np.sqrt(variances, out=moments[1])
    moments[:2] *= scales
    lfsr = np.minimum(negative, positive) + zero
    np.minimum(lfsr, 1, out=moments[2])
    np.minimum(zero, 1, out=moments[3])
    return moments[:4].mT


def _to_correlations(products: np.ndarray, A: np.ndarray | None) -> np.ndarray:
    """Return the correlations (n, C, C) under the components, given `compute_joint_moments`."""
    means = products[:, -1]
    covariances = products[:, :-1] - means[:, :, None] * means[:, None]
    if A is not None:
        covariances = A.transpose(2, 0, 1) @ covariances @ A.T
    variances = np.einsum("ncc->nc", covariances).clip(min=0)
    sds = np.sqrt(variances)
    factors = np.divide(1, sds, out=np.zeros_like(sds), where=sds > 0)
    correlations = (covariances + covariances.mT) * (0.5 * factors[:, :, None] * factors[:, None])
    np.einsum("ncc->nc", correlations)[...] = 1
    return correlations.clip(-1, 1)
