"""The profile objective: a function of the noise alone, with the weights at their maximum."""

from dataclasses import dataclass, replace

import numpy as np

from ..likelihood.control_variate import CorrectedLikelihood, LinearExpansion
from ..likelihood.mixture import MixtureLikelihood, count_cacheable_components
from ..likelihood.subsampling import subsample_by_length
from ..likelihood.weighted_dataset import WeightedDataset
from .problem import Iterate, Problem, Stage
from .weights import WeightSolution, evaluate_objective, solve_weights

# A factorization for each row and dense component would dominate the time. An inexact stage tries
# only those that a pilot subsample uses, and a few spare ones.
_PILOT_ROWS = 1500
_PILOT_SPARE_COUNT = 4

# Performance only: the smallest number of components with zero weight in an active set.
_MIN_SPARE_COMPONENTS = 12


@dataclass(frozen=True)
class ProfileObjective:
    """A problem's objective on one stage's rows.

    Few weights are positive, so most evaluations use an active set: the components with weight,
    and those with the largest gradient. At the optimal weights, the gradient of the likelihood in
    the noise is also that of the profile.
    """

    problem: Problem
    stage: Stage
    correction: LinearExpansion | None = None  # is added, and holds only for one active set

    def initialize(self, initial: Iterate) -> Iterate:
        """Return the stage's first iterate, with an active set that suits its rows."""
        problem, dataset = self.problem, self.stage.dataset
        if initial.pi is None:
            return self._solve_all_weights(initial.noise, self._get_default_weights())
        cache_capacity = count_cacheable_components(dataset)
        inherits = self.stage.inherits_active_set or initial.dataset is dataset
        if inherits and initial.active_set is not None:
            # Spare components beyond the cache would be recomputed in each pass of the solver.
            spare = initial.active_set[initial.pi[initial.active_set] == 0]
            support = np.flatnonzero(initial.pi)
            active_set = np.append(support, spare[: max(cache_capacity - len(support), 0)])
            return self.evaluate(initial.noise, replace(initial, active_set=active_set))
        if len(problem.allowed) <= cache_capacity:
            return self._solve_all_weights(initial.noise, initial.pi)
        gradient = self._compute_weight_gradient(initial.noise, initial.pi)
        return self._compute_iterate(
            initial.noise, initial.pi, self._select_active_set(initial.pi, gradient)
        )[0]

    def evaluate(self, noise: np.ndarray, previous: Iterate) -> Iterate:
        """Return the iterate at `noise`, from the weights and the active set of `previous`."""
        assert previous.active_set is not None
        if not self.problem.weights_are_fixed:
            return self._compute_iterate(noise, previous.pi, previous.active_set)[0]
        likelihood = self._build_likelihood(noise, previous.pi.nonzero()[0])
        order = likelihood.component_indices
        pi = previous.pi[order]
        objective = evaluate_objective(likelihood, self.problem.pseudocounts[order], pi).value
        gradient = self._compute_noise_gradient(likelihood, pi)
        return Iterate(
            noise, previous.pi, objective, gradient, self.stage.dataset, previous.active_set
        )

    def expand_active_set(self, iterate: Iterate) -> Iterate:
        """Return the iterate with its weights maximized over all the allowed components."""
        stage, problem = self.stage, self.problem
        optimal_gradient = stage.dataset.total_weight + problem.pseudocounts.sum()
        while not iterate.covers_all_components:
            gradient = self._compute_weight_gradient(iterate.noise, iterate.pi)
            active_set = self._select_active_set(iterate.pi, gradient)
            # The active components attain the optimal gradient only to the solver's tolerance.
            limit = max(gradient[iterate.active_set].max(), optimal_gradient)
            if gradient.max() <= limit + stage.weight_tolerance:
                return replace(iterate, active_set=active_set, covers_all_components=True)
            previous_objective = iterate.objective
            iterate, _ = self._compute_iterate(iterate.noise, iterate.pi, active_set)
            if not iterate.objective - previous_objective > stage.tolerance:
                break
        return iterate

    def _get_default_weights(self) -> np.ndarray:
        """Return weights that are positive for the smallest and for the penalized components."""
        pseudocounts = self.problem.pseudocounts
        pi = np.where(pseudocounts > 0, pseudocounts + 1, 0.0)
        pi[self.problem.get_smallest_component()] += self.stage.dataset.total_weight
        return pi / pi.sum()

    def _build_likelihood(self, noise: np.ndarray, indices: np.ndarray) -> MixtureLikelihood:
        arguments = self.stage.dataset, self.problem.component_set, indices, noise
        return MixtureLikelihood(*arguments, is_exact=self.stage.is_exact)

    def _solve_weights(
        self, dataset: WeightedDataset, noise: np.ndarray, pi: np.ndarray, indices: np.ndarray
    ) -> tuple[WeightSolution, MixtureLikelihood]:
        """Solve for the weights of the components at `indices`. The solution covers all K."""
        arguments = dataset, self.problem.component_set, indices, noise
        likelihood = (
            MixtureLikelihood(*arguments, for_weight_solver=True, is_exact=self.stage.is_exact)
            if self.correction is None
            else CorrectedLikelihood(self.correction, *arguments)
        )
        order = likelihood.component_indices
        solution = solve_weights(
            likelihood, self.problem.pseudocounts[order], pi[order], self.stage.weight_tolerance
        )
        pi, gradient = np.zeros((2, len(pi)))
        pi[order], gradient[order] = solution.pi, solution.gradient
        return solution._replace(pi=pi, gradient=gradient), likelihood

    def _compute_iterate(
        self, noise: np.ndarray, pi: np.ndarray, active_set: np.ndarray
    ) -> tuple[Iterate, np.ndarray]:
        """Return the iterate that is optimal over `active_set`, and its gradient (K,) in pi."""
        solution, likelihood = self._solve_weights(self.stage.dataset, noise, pi, active_set)
        iterate = Iterate(
            noise,
            solution.pi,
            solution.objective,
            self._compute_noise_gradient(likelihood, solution.pi[likelihood.component_indices]),
            self.stage.dataset,
            active_set,
            covers_all_components=len(active_set) == len(self.problem.allowed),
            unrealized_improvement=solution.unrealized_improvement,
        )
        return iterate, solution.gradient

    def _solve_all_weights(self, noise: np.ndarray, pi: np.ndarray) -> Iterate:
        iterate, gradient = self._compute_iterate(noise, pi, self._screen_components(noise, pi))
        active_set = self._select_active_set(iterate.pi, gradient)
        return replace(iterate, active_set=active_set, covers_all_components=True)

    def _compute_noise_gradient(self, likelihood: MixtureLikelihood, pi: np.ndarray) -> np.ndarray:
        if self.problem.noise_is_fixed:
            return np.zeros((self.stage.dataset.R,) * 2)
        return likelihood.compute_noise_gradient(pi)

    def _compute_weight_gradient(self, noise: np.ndarray, pi: np.ndarray) -> np.ndarray:
        """Return the gradient (K,) in the weights of all allowed components, in one pass."""
        likelihood = self._build_likelihood(noise, self.problem.allowed)
        order, gradient = likelihood.component_indices, np.zeros(len(pi))
        pseudocounts = self.problem.pseudocounts[order]
        gradient[order] = evaluate_objective(likelihood, pseudocounts, pi[order]).gradient
        return gradient

    def _screen_components(self, noise: np.ndarray, pi: np.ndarray) -> np.ndarray:
        """Return the allowed components, without expensive ones that a pilot subsample rejects."""
        dataset, allowed = self.stage.dataset, self.problem.allowed
        is_expensive = dataset.per_row_count >= 3 * _PILOT_ROWS
        if self.stage.is_exact or dataset.has_few_factorizations or not is_expensive:
            return allowed
        (pilot,) = subsample_by_length(dataset, [_PILOT_ROWS])
        solution, _ = self._solve_weights(pilot, noise, pi, allowed)
        is_unused = (solution.pi + pi)[allowed] == 0
        unused = allowed[is_unused & self.problem.component_set.is_dense(allowed)]
        rejected = unused[np.argsort(-solution.gradient[unused])[_PILOT_SPARE_COUNT:]]
        return np.setdiff1d(allowed, rejected)

    def _select_active_set(self, pi: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """Return the components with weight, and then spare ones by decreasing gradient."""
        dataset, allowed = self.stage.dataset, self.problem.allowed
        is_active = pi > 0
        support_size = int(np.count_nonzero(is_active))
        spare_count = _MIN_SPARE_COMPONENTS
        if dataset.has_few_factorizations:
            spare_count += max(dataset.R, support_size // 2)
        cache_capacity = count_cacheable_components(dataset) - support_size
        if cache_capacity >= _MIN_SPARE_COMPONENTS // 2:
            spare_count = min(spare_count, cache_capacity)
        inactive = allowed[~is_active[allowed]]
        spare = inactive[np.argsort(-gradient[inactive], kind="stable")[:spare_count]]
        return np.append(np.flatnonzero(is_active), spare)
