"""`Uncertainty`: a fit's empirical null and its sampling covariance, which all intervals use."""

from typing import NamedTuple

import numpy as np

from ..data.dependence import Dependence, detect_dependence
from ..data.standardized import StandardizedData
from ..diagnostics.significance import CRITICAL_Z
from ..estimation.empirical_null import NullModel, compute_scale_z_scores
from ..estimation.maximum import add_ld_weighted_components
from ..estimation.optimizer import maximize
from ..estimation.options import MAX_ENTRIES_FOR_EXACT_FIT
from ..estimation.problem import Iterate, OptimizationResult, Problem, Stage
from ..estimation.stages import build_datasets, is_representative, plan_approximate_stages
from ..estimation.t_weights import reweight_t_statistics
from ..likelihood.components import ComponentSet
from ..likelihood.weighted_dataset import WeightedDataset
from ..results.fit import Fit
from .information import SamplingCovariance, estimate_sampling_covariance
from .profile_likelihood import ProfileLikelihood
from .scores import ScoreModel


class Uncertainty(NamedTuple):
    """The result of `estimate_uncertainty`."""

    problem: Problem  # the fit's components and penalty, plus any LD-weighted copies
    datasets: list[WeightedDataset]  # from coarse to fine; the last is exact for a small table
    empirical_null: OptimizationResult
    covariance: SamplingCovariance  # of the empirical null
    dependence: Dependence | None

    @property
    def tempering_factor(self) -> float:
        """The factor by which the log-likelihood overstates its evidence; 1 if independent."""
        return float(self.covariance.design_effect.mean() * self.covariance.mean_weight)

    def build_profile(self, noise: np.ndarray) -> ProfileLikelihood:
        """Return the profile likelihood of rho, at the noise SDs of the fitted `noise` (2, 2)."""
        return ProfileLikelihood(self.problem, self.datasets, noise, self.tempering_factor)

    def compute_conversion_errors(self, data: StandardizedData) -> np.ndarray:
        """Return each column's allowance (R,) for the conversion from t, as a relative error.

        The conversion is exact for null rows, but compresses the noise in those with effects.
        """
        null_fraction = self.empirical_null.pi[self.problem.get_smallest_component()]
        return (1 - null_fraction) * data.mean_compression

    def describe_dependence(self) -> str:
        """Return how the intervals treat dependence between rows, in words."""
        design_effect = self.covariance.design_effect
        if self.dependence is not None:
            rows = (
                "neighbouring rows" if self.dependence.is_sequential else "the rows of each group"
            )
            return f"allows for dependence among {rows} (design effect {design_effect.mean():.1f})"
        if design_effect.max() > 1:
            return "allows for the LD that the scores imply, since the row order does not show it"
        return "assumes independent rows (no dependence was detected)"


def estimate_uncertainty(fit: Fit, data: StandardizedData) -> Uncertainty:
    """Fit the empirical null and estimate its sampling covariance, on the fit's usable rows."""
    if fit.default_components:
        data = reweight_t_statistics(data, fit.noise)
    problem = Problem.from_components(data, fit.matrices, fit.concentration - 1)
    keeps_exact_rows = data.R == 2 and data.z.size <= MAX_ENTRIES_FOR_EXACT_FIT  # for the profile
    datasets = build_datasets(data, problem, fit.noise, keeps_exact_rows)
    problem = add_ld_weighted_components(problem, data)
    stages = plan_approximate_stages(datasets, problem)
    dependence = detect_dependence(data)
    if data.preprocessor.ld_bins is None:
        null, covariance = _fit_empirical_null(fit, data, problem, stages, dependence)
        return Uncertainty(problem, datasets, null, covariance, dependence)

    # LD scores separate the noise from weak effects, so the noise is its own empirical null.
    weight_problem = problem._replace(noise_is_fixed=True)
    # The scores need only approximate weights, so the large stages are skipped.
    small_stages = [stage for stage in stages[:-1] if not is_representative(stage.dataset)]
    null = maximize(weight_problem, Iterate(fit.noise), small_stages or stages[:1])
    model = ScoreModel(fit.noise, problem.component_set, null.pi)
    covariance = estimate_sampling_covariance(data, model, dependence, not fit.rescaled.any())
    return Uncertainty(problem, datasets, null, covariance, dependence)


def _fit_empirical_null(
    fit: Fit,
    data: StandardizedData,
    problem: Problem,
    stages: list[Stage],
    dependence: Dependence | None,
) -> tuple[OptimizationResult, SamplingCovariance]:
    def estimate_covariance(null: Iterate) -> SamplingCovariance:
        parameters = ScoreModel(null.noise, ComponentSet(fit.matrices), null.pi)
        return estimate_sampling_covariance(data, parameters, dependence)

    model = NullModel(problem, data, fit.noise)
    narrow = model.fit_narrow_null(Iterate(fit.noise), stages)
    wide = model.fit_wide_null(narrow, stages[-1])
    covariance = None if dependence is None else estimate_covariance(wide)
    design_effect = 1.0 if covariance is None else covariance.design_effect.mean()
    # If the narrow null is still overdispersed, its components do not describe the weak effects.
    is_unresolved = find_overdispersed_pairs(narrow.noise, data, design_effect).any()
    null = (
        wide
        if is_unresolved and fit.rescale is not True
        else model.select_null(narrow, wide, design_effect)
    )
    return null, covariance if covariance and null is wide else estimate_covariance(null)


def find_overdispersed_pairs(
    null: np.ndarray, data: StandardizedData, design_effect: float
) -> np.ndarray:
    """Return whether each pair's SDs in an empirical null (R, R) are clearly above 1: (R, R).

    The evidence of the two columns adds up, so one of them may supply all of it.
    """
    z_scores = compute_scale_z_scores(null, data.pairwise_counts.diagonal() / design_effect).clip(0)
    return (z_scores[:, None] + z_scores > CRITICAL_Z) & ~np.eye(data.R, dtype=bool)
