"""Checks that compare the data with a fitted model."""

from typing import NamedTuple

import numpy as np
from scipy.special import bdtr

from ..covariances.learning import compute_misfit
from ..data.dependence import detect_neighbour_dependence
from ..data.design import SINGULAR_EIGENVALUE
from ..data.labels import format_columns
from ..data.robust_covariance import estimate_initial_noise
from ..data.standardized import StandardizedData
from ..exceptions import Diagnostic
from ..likelihood.draws import draw_rows
from ..likelihood.linalg import (
    NEAR_SINGULAR_EIGENVALUE,
    floor_eigenvalues,
    get_scales,
    to_correlation,
)
from ..results.starts import Rescale
from ..results.unit_noise import floor_noise_at_unit
from .identification import compute_bounds_at_unit_noise
from .significance import CRITICAL_P_VALUE

CENTRAL_PROBABILITY = 0.05  # under the fit, of the cube around the origin that is tested
MIN_CENTRAL_RATIO = 0.15  # observed over expected rows in that cube; misfit alone leaves more
SIMULATED_ROW_COUNT = 2000  # determines the cube's probability to within about a tenth
MAX_MISFIT = 1.5  # log-likelihood per strong row that learned patterns may add to `Ulist`
# Weak effects that give two columns' empirical null this SD can move their correlation by 0.05.
POLYGENIC_PAIR_SCALE = 1.025
POLYGENIC_SINGLE_SCALE = 1.065  # larger, since dependent rows overdisperse one column by chance
MIN_GWAS_ROWS = 50_000  # a table this long holds variants, even if its order shows no LD
_MIN_NAMED_LOADING = 0.3  # Display only: relative to the largest in the singular direction.


class FitState(NamedTuple):
    """What the checks need to know about a fit."""

    noise: np.ndarray  # (R, R)
    U: np.ndarray  # (K, R, R)
    pi: np.ndarray  # (K,)
    V_fixed: bool
    has_user_components: bool
    rescale: Rescale
    # These three come from the test of the noise scales. The arrays are None if it was not run.
    empirical_null: np.ndarray | None  # (R, R): the covariance of the empirical null
    supported_scales: np.ndarray | None  # (R,): the noise SDs that the test selects
    has_dense_signal: bool  # too few rows are null to determine V


def check_row_selection(sample: StandardizedData, state: FitState) -> Diagnostic | None:
    """Test for too few rows near the origin, where any zero-mean normal mixture is densest."""
    row_count = len(sample.z)
    half_width = np.quantile(np.abs(_simulate_rows(sample, state)).max(axis=1), CENTRAL_PROBABILITY)
    central_count = np.count_nonzero(~(np.abs(sample.z) >= half_width).any(axis=1))
    fraction = central_count / row_count
    threshold = MIN_CENTRAL_RATIO * CENTRAL_PROBABILITY
    p_value = bdtr(central_count, row_count, CENTRAL_PROBABILITY)
    if fraction >= threshold or p_value >= CRITICAL_P_VALUE:
        return None
    message = (
        f"The rows look selected for significance: {fraction:.1%} have every |z| below "
        f"{half_width:.2g}, where the fit expects {CENTRAL_PROBABILITY:.0%}. Top hits include no "
        "null rows to estimate V from. Fit a random subset of all the tests."
    )
    return Diagnostic("selected", message, fraction, threshold)


def _simulate_rows(sample: StandardizedData, state: FitState) -> np.ndarray:
    """Draw z-scores from the fit, with the sample's standard errors, and 0 where it is missing."""
    template = sample.take(np.linspace(0, len(sample.z) - 1, SIMULATED_ROW_COUNT).astype(int))
    noise = state.noise
    if sample.preprocessor.design is not None:
        noise = floor_eigenvalues(noise, SINGULAR_EIGENVALUE)
    rng = np.random.default_rng(0)
    effects, noise_draws, _ = draw_rows(rng, noise, state.U, state.pi, SIMULATED_ROW_COUNT)
    return np.where(np.isnan(template.z), 0, effects * template.z_per_component + noise_draws)


def check_dense_signal(
    sample: StandardizedData, state: FitState
) -> tuple[Diagnostic, np.ndarray] | None:
    """Report dense signal, with identification bounds (2, R, R) from all the rows' covariance."""
    if not state.has_dense_signal:
        return None
    S = estimate_initial_noise(sample)
    max_scale = get_scales(S).max()
    message = (
        "The signal is dense: almost no rows look null, and the z-scores have a robust SD of up to "
        f"{max_scale:.1f}, so V would depend on the choice of patterns. Give `V`, from the design "
        "of the study or from permuted samples. For a GWAS, pass `ld_scores`; if the noise itself "
        "is overdispersed, pass `rescale=True`."
    )
    if not sample.preprocessor.has_standard_errors:
        message += " If the values are effects, pass their standard errors as `Shat`."
    bounds = compute_bounds_at_unit_noise(S, S.diagonal()[:, None], S.diagonal())
    return Diagnostic("dense", message, max_scale), bounds


def check_underdispersion(sample: StandardizedData, state: FitState) -> Diagnostic | None:
    """Check that no noise SD is fixed above the value that the test of the scales selects."""
    if state.rescale or state.supported_scales is None:
        return None
    thresholds = np.minimum(get_scales(state.noise), 1)
    failed = state.supported_scales < thresholds
    if not failed.any():
        return None
    worst = (thresholds - state.supported_scales).argmax()
    names = format_columns(sample.preprocessor.conditions, failed)
    message = (
        f"The z-scores are under-dispersed in {names}, but the noise SD is fixed at 1, which "
        "causes spurious correlation. Pass `rescale=True`."
    )
    return Diagnostic("under_dispersed", message, state.supported_scales[worst], thresholds[worst])


def check_singularity(sample: StandardizedData, state: FitState) -> Diagnostic | None:
    """Check that the smallest eigenvalue of V is not close to zero."""
    eigenvalues, eigenvectors = np.linalg.eigh(to_correlation(state.noise))
    if eigenvalues[0] >= NEAR_SINGULAR_EIGENVALUE:
        return None
    loadings = np.abs(eigenvectors[:, 0])
    is_involved = loadings > _MIN_NAMED_LOADING * loadings.max()
    message = (
        f"V is nearly singular (smallest eigenvalue {eigenvalues[0]:.1g}): the noise in "
        f"{format_columns(sample.preprocessor.conditions, is_involved)} is almost linearly "
        "dependent. Drop a repeated or redundant condition."
    )
    return Diagnostic("singular", message, eigenvalues[0], NEAR_SINGULAR_EIGENVALUE)


def check_polygenicity(data: StandardizedData, state: FitState) -> Diagnostic | None:
    """Check for an overdispersed empirical null in a table of variants without LD scores."""
    has_ld_scores = data.preprocessor.ld_bins is not None
    if state.V_fixed or state.rescale != "auto" or has_ld_scores or state.empirical_null is None:
        return None
    scales = get_scales(state.empirical_null)
    is_overdispersed = scales > POLYGENIC_PAIR_SCALE
    threshold = POLYGENIC_PAIR_SCALE if is_overdispersed.sum() > 1 else POLYGENIC_SINGLE_SCALE
    if scales.max() <= threshold:
        return None
    if len(data.z) < MIN_GWAS_ROWS and detect_neighbour_dependence(data) is None:
        return None
    message = (
        "The table looks polygenic: the empirical null of "
        f"{format_columns(data.preprocessor.conditions, is_overdispersed)} has an SD of up to "
        f"{scales.max():.2f}, and weak effects in every row are confounded with correlated noise. "
        "If the rows are variants of a GWAS, pass `ld_scores`, which separate the two. Otherwise "
        "rely on the interval, not on the estimate."
    )
    return Diagnostic("polygenic", message, scales.max(), threshold)


def check_component_misfit(sample: StandardizedData, state: FitState) -> Diagnostic | None:
    """Check that learned patterns fit the strong rows little better than the user's components."""
    if not state.has_user_components:
        return None
    improvement = compute_misfit(sample, floor_noise_at_unit(state.noise), state.U[state.pi > 0])
    if improvement < MAX_MISFIT:
        return None
    message = (
        "`Ulist` misses the shapes of the effects: patterns learned from the strong rows add "
        f"{improvement:.1f} to the log-likelihood per row. That biases V and causes false "
        "discoveries. Omit `Ulist`, so that the fit learns its patterns."
    )
    return Diagnostic("misfit", message, improvement, MAX_MISFIT)
