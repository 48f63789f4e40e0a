"""The types that describe an optimization: what is maximized, on which rows, and the result."""

from dataclasses import dataclass
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from ..data.matrices import compute_max_variances
from ..data.standardized import StandardizedData
from ..likelihood.components import ComponentSet
from ..likelihood.weighted_dataset import WeightedDataset


class Problem(NamedTuple):
    """The penalized likelihood of K components, and which of its parameters are free."""

    component_set: ComponentSet
    pseudocounts: np.ndarray  # (K,): the Dirichlet parameters minus 1
    variances: np.ndarray  # (K,): each component's largest variance, in the z units of a median row
    allowed: np.ndarray  # the indices of the components that may have weight
    min_scales: np.ndarray | None = None  # (R,): if set, the noise SDs are free above these values
    noise_is_fixed: bool = False
    weights_are_fixed: bool = False

    @classmethod
    def from_components(
        cls, data: StandardizedData, U: np.ndarray, pseudocounts: np.ndarray
    ) -> Problem:
        """Return the problem in which V and all the weights are free, and the noise SDs fixed."""
        return cls(
            data.weighted_dataset.build_component_set(U, for_fitting=True),
            pseudocounts,
            compute_max_variances(U, data.preprocessor.z_per_effect),
            np.arange(len(U)),
        )

    def get_smallest_component(self) -> int:
        """Return the index of the allowed component with the least variance: usually the null."""
        return int(self.allowed[self.variances[self.allowed].argmin()])


class Stage(NamedTuple):
    """One dataset in a sequence from coarse to exact, and how closely to maximize on it."""

    dataset: WeightedDataset
    tolerance: float  # stop when the predicted improvement of the objective is below this
    weight_tolerance: float  # the same for each solution of the weights
    max_iter: int
    is_exact: bool = False  # if False, negligible terms and screened components may be omitted
    inherits_active_set: bool = False  # from the previous stage, in place of trying all components
    checks_all_components: bool = False  # end only when no inactive component can improve the fit
    # A subsample that stands for `dataset`, with the control variate of `expand_difference`.
    surrogate: WeightedDataset | None = None
    target: float = -np.inf  # stop early if the objective clearly cannot reach this value


@dataclass(frozen=True)
class Iterate:
    """Values of the parameters. An initial estimate needs only `noise`, and optionally `pi`."""

    noise: np.ndarray  # (R, R)
    pi: np.ndarray = None  # type: ignore[assignment]  # (K,)
    objective: float = np.nan
    gradient: np.ndarray = None  # type: ignore[assignment]  # (R, R): in the noise
    dataset: WeightedDataset | None = None  # on which the objective was evaluated
    active_set: np.ndarray | None = None  # the components over which the weights are solved
    covers_all_components: bool = False  # pi is optimal over all that pass any screening
    unrealized_improvement: float = 0.0  # positive if the weight solver failed


class Termination(Enum):
    """Why an optimization ended."""

    CONVERGED = "the predicted improvement is below the tolerance"
    AT_BOUNDARY = "V is nearly singular, or a noise SD is at its lower bound"
    MAX_ITER = "the iteration limit was reached"
    LINE_SEARCH_FAILED = "no step in V improves the objective, although its gradient is not zero"
    WEIGHT_SOLVER_FAILED = "the mixture weights could not be brought to their maximum"
    EMPIRICAL_NULL_FAILED = "the fit of the empirical null, which gives the noise SDs, ended early"


@dataclass(frozen=True, kw_only=True)
class OptimizationResult(Iterate):
    """The last iterate of an optimization."""

    trace: tuple[float, ...]  # the last stage's objective, initially and after each iteration
    termination: Termination

    @classmethod
    def from_iterate(
        cls, iterate: Iterate, trace: list[float], termination: Termination
    ) -> OptimizationResult:
        values: dict[str, Any] = {"trace": tuple(trace), "termination": termination}
        return cls(**vars(iterate) | values)

    @property
    def converged(self) -> bool:
        return self.termination in (Termination.CONVERGED, Termination.AT_BOUNDARY)
