"""The default alpha: whether the components describe effects, z-scores, or a scale in between."""

from dataclasses import replace

import numpy as np

from ..covariances.defaults import build_coarse_components
from ..covariances.learning_sample import LearningSample
from ..data.matrices import NULL_CONCENTRATION
from ..data.robust_covariance import estimate_initial_noise
from ..data.standardized import StandardizedData
from ..diagnostics.standard_error_checks import SMALL_DF_THRESHOLD, check_tied_standard_errors
from ..likelihood.mixture import MixtureLikelihood
from ..likelihood.subsampling import subsample_by_length
from .weights import solve_weights

CANDIDATE_ALPHAS = (0.0, 0.5, 1.0)  # in order of preference; finer steps change few calls
# A later candidate must improve the log-likelihood by this much: a test at the level of 5%.
MIN_LOG_RATIO = 1.92
_MAX_ROWS = 1500  # of a weighted subsample; alpha matters little if these cannot determine it
_TOLERANCE = 0.1  # of the log-likelihood; small beside MIN_LOG_RATIO


def choose_alpha(data: StandardizedData, max_sample_rows: int) -> float:
    """Return the alpha of the default components, for data with per-row standard errors.

    LD scores apply to z-scores. With few degrees of freedom, a standard error that is small by
    chance makes t large, which the likelihood would take for an effect of constant size.
    """
    if data.ld_scores is not None or data.min_df < SMALL_DF_THRESHOLD:
        return 1.0
    sample = data.drop_unusable_rows().subsample(max_sample_rows)
    has_unknown_df = bool(np.isnan(data.min_df))  # the standard errors came from p-values
    if has_unknown_df and check_tied_standard_errors(sample):
        return 1.0
    design = data.preprocessor.design
    noise = estimate_initial_noise(sample) if design is None else design.noise
    best_alpha, best_loglik = 0.0, -np.inf
    for alpha in CANDIDATE_ALPHAS:
        loglik = _compute_max_loglik(with_alpha(sample, alpha), noise)
        if loglik > best_loglik + MIN_LOG_RATIO:
            best_alpha, best_loglik = alpha, loglik
    return best_alpha


def with_alpha(data: StandardizedData, alpha: float) -> StandardizedData:
    """Return the same z-scores, for components that describe effect / standard_error**alpha."""
    return replace(data, preprocessor=data.preprocessor._replace(alpha=alpha))


def _compute_max_loglik(sample: StandardizedData, noise: np.ndarray) -> float:
    """Return the maximum over the weights of canonical components, scaled to the rows used."""
    U = build_coarse_components(LearningSample(sample, noise))
    dataset = sample.weighted_dataset
    if dataset.size > _MAX_ROWS:
        (dataset,) = subsample_by_length(dataset, [_MAX_ROWS])
    component_set = dataset.build_component_set(U, for_fitting=True)
    likelihood = MixtureLikelihood(
        dataset, component_set, np.arange(len(U)), noise, for_weight_solver=True, is_exact=False
    )
    pseudocounts = (NULL_CONCENTRATION - 1.0) * (likelihood.component_indices == 0)
    rows_per_weight = dataset.size / dataset.total_weight
    initial = np.full(len(U), 1 / len(U))
    solution = solve_weights(likelihood, pseudocounts, initial, _TOLERANCE / rows_per_weight)
    return solution.objective * rows_per_weight
