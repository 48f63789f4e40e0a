"""The profile likelihood of rho, for two conditions."""

from functools import cache

import numpy as np
from scipy.optimize import brentq

from ..estimation.lbfgs import MIN_EIGENVALUE
from ..estimation.multistart import find_modes
from ..estimation.optimizer import maximize
from ..estimation.options import DEFAULT_MAX_ITER
from ..estimation.problem import Iterate, Problem
from ..estimation.stages import plan_stages
from ..likelihood.linalg import replace_rho, to_correlation
from ..likelihood.weighted_dataset import WeightedDataset

_MAX_FISHER_Z = np.arctanh(1 - MIN_EIGENVALUE)
# Numerical tolerances, far below the resolution of an interval.
_OBJECTIVE_TOLERANCE = 1e-2
_ROOT_TOLERANCE = 2e-3  # in standard errors of a sample correlation


class ProfileLikelihood:
    """The objective as a function of rho, maximized over the weights, at the SDs of `noise`.

    The log-likelihood, but not the penalty, is divided by `tempering_factor`. `converged` says
    whether every maximization so far did.
    """

    def __init__(
        self,
        problem: Problem,
        datasets: list[WeightedDataset],
        noise: np.ndarray,
        tempering_factor: float,
    ) -> None:
        problem = problem._replace(pseudocounts=problem.pseudocounts * tempering_factor)
        tolerance = _OBJECTIVE_TOLERANCE * tempering_factor
        stages = plan_stages(datasets, problem, tolerance, DEFAULT_MAX_ITER, is_exact=True)
        self._modes = find_modes(problem, Iterate(noise), stages)
        self.converged = all(mode.converged for mode in self._modes)
        self._problem = problem._replace(noise_is_fixed=True)
        self._stage = stages[-1]
        self._noise = noise
        self._tempering_factor = tempering_factor

    def compute_deviances(self, rho: np.ndarray) -> list[float]:
        """Return twice the decrease of the profile from its maximum, at each value of rho."""
        iterate: Iterate = self._modes[0]
        deviances = []
        for value in rho:
            iterate = self._evaluate(value, iterate)
            deviances.append(self._get_deviance(iterate))
        return deviances

    def find_limits(self, quantile: float) -> tuple[float, float]:
        """Return the smallest and the largest rho whose deviance is at most quantile^2."""
        modes = [mode for mode in self._modes if self._get_deviance(mode) < quantile**2]
        lowest, highest = min(modes, key=_get_rho), max(modes, key=_get_rho)
        return self._find_limit(lowest, -1, quantile), self._find_limit(highest, 1, quantile)

    def _evaluate(self, rho: float, previous: Iterate) -> Iterate:
        initial = Iterate(replace_rho(self._noise, rho), previous.pi)
        result = maximize(self._problem, initial, [self._stage])
        self.converged &= result.converged
        return result

    def _get_deviance(self, iterate: Iterate) -> float:
        return 2 * max(self._modes[0].objective - iterate.objective, 0) / self._tempering_factor

    def _find_limit(self, mode: Iterate, side: int, quantile: float) -> float:
        """Solve sqrt(deviance) = quantile in x = side * atanh(rho), where it is nearly linear."""
        mode_x, latest = side * np.arctanh(_get_rho(mode)), mode

        @cache
        def compute_excess(x: float) -> float:
            nonlocal latest
            if x == mode_x:
                return np.sqrt(self._get_deviance(mode)) - quantile
            latest = self._evaluate(side * np.tanh(x), latest)
            return np.sqrt(self._get_deviance(latest)) - quantile

        standard_error = np.sqrt(self._tempering_factor / self._stage.dataset.total_weight)
        inside, outside = mode_x, min(mode_x + 1.5 * quantile * standard_error, _MAX_FISHER_Z)
        while compute_excess(outside) < 0:
            if outside == _MAX_FISHER_Z:
                return side * np.tanh(outside)
            inside, outside = outside, min(2 * outside - mode_x, _MAX_FISHER_Z)
        root = brentq(compute_excess, inside, outside, xtol=_ROOT_TOLERANCE * standard_error)
        return side * np.tanh(root)


def _get_rho(iterate: Iterate) -> float:
    return float(to_correlation(iterate.noise)[0, 1])
