"""`draw_posterior`: find a centre, build a surrogate, warm up, draw, check, and refine."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpyro.diagnostics import effective_sample_size
from tqdm.auto import tqdm

from ...data.validation import check_boolean, check_integer, check_probability
from ...exceptions import InputError
from ..bound_model import BoundModel, compute_site_outputs
from .initialization import evaluate_posterior, find_center, find_finite_point
from .likelihood import BatchedLikelihood
from .metric import MAX_DENSE_DIMENSION, build_laplace_target, update_whitening
from .nuts import Chains, Draws, ProgressCallback, advance_chains, evaluate_target
from .surrogate import (
    MAX_SHIFT,
    Surrogate,
    build_exact_surrogate,
    build_surrogate,
    estimate_shift_bound,
    is_reducible,
    reduce_rows,
)
from .target import Target

# The warm-up has this many windows of equal length. Each but the last ends with a new metric.
_WINDOW_COUNT = 4
# The thinning interval is the autocorrelation time divided by this, rounded down, so that R-hat and
# the ESS pass at the default length. It is at most _MAX_THINNING.
_DRAWS_PER_EFFECTIVE_DRAW = 2
_MAX_THINNING = 4
_TREE_DEPTH_LIMIT = 30  # a trajectory of 2^30 steps would take hours


@dataclass
class SamplerOptions:
    """The arguments that `sample` and `sample_model` have in common. It validates them."""

    chains: int
    tune: int
    draws: int
    seed: int | None
    progress: bool | None
    target_accept: float
    max_tree_depth: int
    exact: bool

    def __post_init__(self) -> None:
        for name, minimum in (("chains", 1), ("tune", 0), ("draws", 4), ("max_tree_depth", 1)):
            setattr(self, name, check_integer(getattr(self, name), name, minimum))
        if self.max_tree_depth > _TREE_DEPTH_LIMIT:
            raise InputError(
                f"`max_tree_depth` must be at most {_TREE_DEPTH_LIMIT}; got {self.max_tree_depth}."
            )
        self.target_accept = check_probability(self.target_accept, "target_accept")
        check_boolean(self.exact, "exact")
        seed = None if self.seed is None else check_integer(self.seed, "seed", 0)
        self.rng = np.random.default_rng(seed)


class Posterior(NamedTuple):
    """The draws of a run."""

    thetas: np.ndarray  # (chain, draw, D)
    log_weights: np.ndarray  # as in `TransformedPoint`
    statistics: dict[str, np.ndarray]  # each (chain, draw)
    summary: dict[str, Any]  # the attributes of `sample_stats`, which docs/api.md describes


def draw_posterior(
    model: BoundModel,
    full_likelihood: BatchedLikelihood | None,
    initial_points: Iterable[np.ndarray],
    options: SamplerOptions,
    starts_in_typical_set: bool = False,
) -> Posterior:
    """Run NUTS, on a surrogate likelihood if that is cheaper.

    `full_likelihood` is None unless the observed site is a MixtureNoise. The search for a centre
    starts at the first of the `initial_points` that has a finite density. With
    `starts_in_typical_set`, that point is already in the typical set.
    """
    may_reduce = not options.exact and model.layout.size <= MAX_DENSE_DIMENSION
    if full_likelihood is not None and may_reduce and is_reducible(full_likelihood):
        theta, gradient = find_finite_point(initial_points, full_likelihood.expand)
        full_likelihood = full_likelihood.with_dependencies(theta, gradient)
        initial_points = [theta]
        if is_reducible(full_likelihood):  # its small groups are now known
            theta = theta if starts_in_typical_set else find_center(model, theta, full_likelihood)
            return _draw_with_surrogate(full_likelihood, theta, options)
    all_rows = Surrogate() if full_likelihood is None else build_exact_surrogate(full_likelihood)
    theta, _ = find_finite_point(initial_points, partial(evaluate_posterior, model, all_rows))
    theta = theta if starts_in_typical_set else find_center(model, theta, all_rows)
    return _run_nuts(model, all_rows, theta, options)


def _draw_with_surrogate(
    full_likelihood: BatchedLikelihood, theta: np.ndarray, options: SamplerOptions
) -> Posterior:
    """Sample on successively finer surrogates, until one passes its check or has all rows."""
    model, expansion = full_likelihood.model, full_likelihood.expand(theta, with_hessian=True)
    for refinements in count():
        if not is_reducible(full_likelihood, refinements):
            posterior = _run_nuts(model, build_exact_surrogate(full_likelihood), theta, options)
            break
        reduced = reduce_rows(full_likelihood, theta, expansion, refinements)
        surrogate = build_surrogate(reduced, theta, expansion)
        posterior = _run_nuts(
            model, surrogate, theta, options, partial(_recenter, full_likelihood, reduced)
        )
        if (shift := _bound_surrogate_shift(full_likelihood, posterior)) < MAX_SHIFT:
            size = reduced.dataset.size
            posterior.summary.update(rows_in_sampler=size, approximation_shift=shift)
            break
    posterior.summary["refinements"] = refinements
    return posterior


def _recenter(
    full_likelihood: BatchedLikelihood, reduced: BatchedLikelihood, theta: np.ndarray
) -> Surrogate:
    return build_surrogate(reduced, theta, full_likelihood.expand(theta, with_hessian=True))


def _bound_surrogate_shift(full_likelihood: BatchedLikelihood, posterior: Posterior) -> float:
    thetas, log_weights, lp = map(
        np.concatenate, (posterior.thetas, posterior.log_weights, posterior.statistics["lp"])
    )

    def compute_errors(indices: np.ndarray) -> np.ndarray:
        sites = compute_site_outputs(full_likelihood.model, (thetas[indices], log_weights[indices]))
        return full_likelihood.compute_totals(thetas[indices]) + sites.log_density - lp[indices]

    return estimate_shift_bound(
        compute_errors, thetas[:, full_likelihood.model.layout.monitored_mask]
    )


def _run_nuts(
    model: BoundModel,
    surrogate: Surrogate,
    center: np.ndarray,
    options: SamplerOptions,
    recenter: Callable[[np.ndarray], Surrogate] | None = None,
) -> Posterior:
    find_finite_point([center], partial(evaluate_posterior, model, surrogate))  # or raise
    total = options.chains * (options.tune + options.draws)
    is_hidden = None if options.progress is None else not options.progress
    with tqdm(total=total, desc="NUTS", unit="draw", disable=is_hidden) as bar:
        target = build_laplace_target(model, surrogate, center)
        chains = _start_chains(target, options)
        target, chains = warm_up(target, chains, options.tune, recenter, bar.update)
        draws, summary = draw_retained_samples(target, chains, options.draws, bar.update)
    thetas, log_weights, log_jacobians = target.to_point(draws.position)
    # Report the density of theta, which does not depend on the transform that this run chose.
    draws = draws._replace(lp=draws.lp - log_jacobians)
    statistics = {name: x for name, x in draws._asdict().items() if x.ndim == 2}
    attributes: dict[str, float] = {"approximation_shift": 0.0, "refinements": 0, **summary}
    return Posterior(thetas, log_weights, statistics, attributes)


def _start_chains(target: Target, options: SamplerOptions) -> Chains:
    """Start within one SD of the origin, or at the origin if the density is not finite there."""
    D = len(target.origin)
    positions = options.rng.uniform(-1, 1, (options.chains, D))
    positions[np.isinf(evaluate_target(target, positions)[0])] = 0
    # On a standard normal, a constant acceptance rate needs a step proportional to D^(-1/4).
    step_size = 0.5 * D**-0.25
    return Chains(positions, step_size, options.rng, options.target_accept, options.max_tree_depth)


def warm_up(
    target: Target,
    chains: Chains,
    tune: int,
    recenter: Callable[[np.ndarray], Surrogate] | None,
    report_progress: ProgressCallback,
) -> tuple[Target, Chains]:
    """Adapt the step size and the metric to all chains. Halfway, recentre the surrogate."""
    for window in range(_WINDOW_COUNT):
        length = (tune + window) // _WINDOW_COUNT
        if not length:
            continue
        chains, draws = advance_chains(target, chains, length, report_progress, adapt=True)
        if window == _WINDOW_COUNT - 1:
            break
        positions, gradients = np.concatenate(draws.position), np.concatenate(draws.gradient)
        if recenter is not None and window + 1 == _WINDOW_COUNT // 2:
            mean_theta = target.to_point(positions).theta.mean(axis=0)
            target = target._replace(surrogate=recenter(mean_theta))
        target, final_positions = update_whitening(target, chains.positions, positions, gradients)
        chains = chains._replace(positions=final_positions)
    return target, chains


def draw_retained_samples(
    target: Target, chains: Chains, draw_count: int, report_progress: ProgressCallback
) -> tuple[Draws, dict[str, int]]:
    """Draw; repeat with half the step size after a divergence; thin if the chains mix slowly."""
    chains, draws = advance_chains(target, chains, draw_count, report_progress)
    divergence_count = int(draws.diverging.sum())
    if divergence_count:
        chains = chains._replace(step_size=chains.step_size / 2)
        chains, draws = advance_chains(target, chains, draw_count)
    thinning = _choose_thinning(target, draws)
    if thinning > 1:
        _, more_draws = advance_chains(target, chains, (thinning - 1) * draw_count)
        draws = Draws(*(np.concatenate(x, axis=1) for x in zip(draws, more_draws, strict=True)))
        diverging = draws.diverging.reshape(-1, draw_count, thinning).any(axis=2)  # none is hidden
        draws = Draws(*(x[:, thinning - 1 :: thinning] for x in draws))
        draws = draws._replace(diverging=diverging)
    return draws, {"discarded_divergences": divergence_count, "thinning": thinning}


def _choose_thinning(target: Target, draws: Draws) -> int:
    monitored = target.to_point(draws.position).theta[..., target.model.layout.monitored_mask]
    with np.errstate(all="ignore"):  # a constant chain has no effective sample size
        autocorrelation_time = draws.lp.size / np.abs(effective_sample_size(monitored)).min()
    thinning = np.nan_to_num(autocorrelation_time / _DRAWS_PER_EFFECTIVE_DRAW)
    return int(np.clip(thinning, 1, _MAX_THINNING))
