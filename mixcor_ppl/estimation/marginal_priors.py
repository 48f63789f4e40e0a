"""Estimates `MarginalPriors`, by one concave problem for each of its vectors of weights."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import batched, chain

import numpy as np

from ..covariances.defaults import build_grid
from ..data.matrices import NULL_CONCENTRATION, is_null
from ..data.standardized import StandardizedData
from ..exceptions import find_undetermined
from ..likelihood.mixture import MatrixLikelihood
from ..likelihood.subsampling import subsample_by_length
from ..results.marginal_priors import ORIGINAL, SHIFTED, VARIANT_COUNT, MarginalPriors
from ..results.parameters import MixtureParameters
from ..runtime.parallel import limit_blas_threads
from ..shrinkage.combinations import find_cancelling
from ..shrinkage.conditional import SingleQuantity
from ..shrinkage.model import ShrinkageModel
from ..shrinkage.moments import Quantities
from ..shrinkage.outliers import EXTREME_OUTLIER_SD, OUTLIER_SD, compute_outlier_weight
from ..shrinkage.posterior import BatchPosterior
from ..shrinkage.separate import compute_separate_posterior
from ..shrinkage.variants import expand_variants
from .weights import solve_weights

# The weights come from a weighted subsample of this size, which favours the rows with effects.
MAX_ROWS = 5000
# The pairs of conditions among which the rows are divided, to estimate the weights of differences.
MAX_PAIRS = 50
# For each vector of weights, shared by its shifted variants in proportion to pi. Where the data
# cannot tell a weak effect from an absent one, this decides for absence.
ZERO_PSEUDOCOUNT = 2.0
_TOLERANCE = 1e-3  # of the objective; far below its sampling error
_MAX_LIKELIHOOD_ENTRIES = 1 << 24  # Performance only. Held at one time, for several conditions.


def prepare_marginal_priors(
    parameters: MixtureParameters, data: StandardizedData
) -> Callable[[], MarginalPriors]:
    """Return a function that estimates the priors on its first call, and retains few rows.

    `parameters` has one draw of default components. `data` has the usable rows that it was
    estimated from, or an unweighted subsample of them.
    """
    dataset = data.weighted_dataset
    if dataset.size > MAX_ROWS:
        (dataset,) = subsample_by_length(dataset, [MAX_ROWS])
    weights = np.ones(dataset.size) if dataset.weights is None else dataset.weights
    rows = replace(data, index=None).take(dataset.row_indices)
    row_weights = weights * (parameters.row_count / len(data.z))
    return cache(partial(_estimate_priors, parameters, rows, row_weights))


@limit_blas_threads()
def _estimate_priors(
    parameters: MixtureParameters, data: StandardizedData, row_weights: np.ndarray
) -> MarginalPriors:
    model = ShrinkageModel(replace(parameters, diagnostics=()))
    failure = find_undetermined(parameters.diagnostics, parameters.V_fixed)
    df = failure.statistic if failure is not None and failure.code == "heavy_tails" else None
    priors = _estimate_separate_priors(model, data, row_weights, df)
    design = parameters.preprocessor.design
    if failure is not None or (design is not None and design.is_singular):
        return priors
    weights = np.zeros((data.R + 2, len(parameters.component_names), VARIANT_COUNT))
    used = list(map(parameters.component_names.index, model.parameters.component_names))
    if model.parameters.pi[0, ~is_null(model.parameters.U[0])].any():
        problems = chain(_evaluate_conditions(model, data), _evaluate_differences(model, data))
        for output, log_likelihoods in zip(weights, problems, strict=True):
            output[used] = _solve_variant_weights(model, log_likelihoods, row_weights)
    else:
        weights[:, used, ORIGINAL] = model.parameters.pi[0]
    return replace(priors, variant_weights=weights)


def _estimate_separate_priors(
    model: ShrinkageModel, data: StandardizedData, row_weights: np.ndarray, df: float | None
) -> MarginalPriors:
    """Return the priors of the conditions by themselves, without variant weights."""
    grid = build_grid(data, data)
    uniform = MarginalPriors(None, np.append(0, grid), np.ones((data.R, 1 + len(grid))), df)
    pseudocounts = np.append(np.zeros(len(grid)), NULL_CONCENTRATION - 1)  # the null is last here
    outlier_sds = [OUTLIER_SD, EXTREME_OUTLIER_SD]
    outlier_weights = [compute_outlier_weight(sd, model.parameters.row_count) for sd in outlier_sds]
    weights = []
    for column, noise_variance in enumerate(model.noise_variances):
        log_likelihoods = compute_separate_posterior(
            data, column, noise_variance, uniform
        ).log_weights
        *effects, null = _solve(log_likelihoods, row_weights, pseudocounts, pseudocounts + 1)
        weights.append([null, *effects, *outlier_weights])
    return MarginalPriors(None, np.array([0, *grid, *outlier_sds]), np.array(weights), df)


def _evaluate_conditions(model: ShrinkageModel, data: StandardizedData) -> Iterator[np.ndarray]:
    """Yield the log-likelihoods (K, VARIANT_COUNT, n) of each condition's variants."""
    condition_entries = model.parameters.pi.size * VARIANT_COUNT * len(data.z)
    group_size = max(1, _MAX_LIKELIHOOD_ENTRIES // condition_entries)
    for conditions in batched(range(data.R), group_size, strict=False):
        yield from _evaluate_variants(model, data, None, conditions)


def _evaluate_differences(model: ShrinkageModel, data: StandardizedData) -> Iterator[np.ndarray]:
    """Yield the same for differences that do not cancel, and then for those that nearly do.

    Each row contributes the difference of one pair of conditions.
    """
    n, K, identity = len(data.z), model.parameters.pi.size, np.eye(data.R)
    # Rows and conditions are taken in order of their norms, so the table's order does not matter.
    squares = np.nan_to_num(data.z) ** 2
    row_order, indicators = np.argsort(squares.sum(axis=1)), identity[np.argsort(squares.sum(0))]
    first, second = np.triu_indices(data.R, min(1, data.R - 1))
    pair_count = min(len(first), MAX_PAIRS, n)
    pairs = (indicators[first] - indicators[second])[
        np.arange(pair_count) * len(first) // pair_count
    ]
    log_likelihoods, is_cancelling = np.empty((K, VARIANT_COUNT, n)), np.empty((K, 1, n), bool)
    for index, pair in enumerate(pairs):
        rows = row_order[index::pair_count]
        pair_data = data.take(rows)
        A = (pair * np.nan_to_num(pair_data.effect_scale)).T[None]
        log_likelihoods[..., rows] = _evaluate_variants(model, pair_data, A, [0])[0]
        is_cancelling[..., rows] = find_cancelling(model, pair[None])[0, :K, None, None]
    for applies in ~is_cancelling, is_cancelling:
        yield np.where(applies, log_likelihoods, log_likelihoods[:, [ORIGINAL]])


def _evaluate_variants(
    model: ShrinkageModel, data: StandardizedData, A: np.ndarray | None, indices: Sequence[int]
) -> np.ndarray:
    """Return the log-likelihoods (len(indices), K, VARIANT_COUNT, n) of effects or combinations."""
    pi, null_mask = model.parameters.pi[0], is_null(model.parameters.U[0])
    # The posterior's last component stands for the null.
    log_pi = np.log(np.append(pi, pi[null_mask].sum()))
    targets = np.append(np.arange(len(pi)), null_mask.argmax())
    output = np.empty((len(indices), len(pi), VARIANT_COUNT, len(data.z)))

    def fill_batch(posterior: BatchPosterior) -> None:
        quantities = Quantities(posterior, A)
        has_effect, components = quantities.find_effects(), targets[posterior.component_indices]
        log_weights = log_pi[posterior.component_indices, None]
        values = np.full((len(pi), VARIANT_COUNT, posterior.z.shape[1]), -np.inf)
        for log_likelihoods, index in zip(output, indices, strict=True):
            is_changed = np.outer(has_effect[index], np.arange(VARIANT_COUNT) != ORIGINAL)
            terms = expand_variants(SingleQuantity(quantities, index), 1.0 * is_changed)
            values[components] = (posterior.log_responsibilities - log_weights)[:, None]
            changed = terms.mixture.log_weights - log_weights[terms.components]
            values[components[terms.components], terms.variants] = changed
            log_likelihoods[..., posterior.rows] = values

    for _ in model.map_posteriors(data, slice(None), fill_batch, VARIANT_COUNT):
        pass
    return output


def _solve_variant_weights(
    model: ShrinkageModel, log_likelihoods: np.ndarray, row_weights: np.ndarray
) -> np.ndarray:
    """Return the weights (K, VARIANT_COUNT). A variant that equals its component gets none."""
    pi, null_mask = model.parameters.pi[0], is_null(model.parameters.U[0])
    is_distinct = (log_likelihoods != log_likelihoods[:, [ORIGINAL]]).any(axis=2)
    is_distinct[:, ORIGINAL] = True
    zeroed_pi = pi * is_distinct[:, SHIFTED]
    pseudocounts, weights = np.zeros((2, *is_distinct.shape))
    pseudocounts[:, SHIFTED] = ZERO_PSEUDOCOUNT * zeroed_pi / (zeroed_pi.sum() or 1)
    pseudocounts[null_mask.argmax(), ORIGINAL] = NULL_CONCENTRATION - 1
    weights[:, ORIGINAL], weights[:, SHIFTED] = pi, zeroed_pi / 2
    weights[is_distinct] = _solve(
        log_likelihoods[is_distinct], row_weights, pseudocounts[is_distinct], weights[is_distinct]
    )
    return weights


def _solve(
    log_likelihoods: np.ndarray,
    row_weights: np.ndarray,
    pseudocounts: np.ndarray,
    initial: np.ndarray,
) -> np.ndarray:
    """Return the weights (T,) that maximize the penalized `log_likelihoods` (T, n)."""
    likelihood = MatrixLikelihood(log_likelihoods, row_weights)
    return solve_weights(likelihood, pseudocounts, initial / initial.sum(), _TOLERANCE).pi
