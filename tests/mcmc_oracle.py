"""Reference posteriors by quadrature, and shared inputs for the tests of the sampler."""

import warnings
from contextlib import ExitStack, contextmanager
from itertools import product
from unittest import mock

import jax
import numpy as np
from numpy.testing import assert_allclose
from oracle import add_labels

import mixcor_ppl as mc
from mixcor_ppl.mcmc import custom_models, sampling
from mixcor_ppl.mcmc.sampler.run import Posterior

THREE = {"null": np.zeros((2, 2)), "apart": 9 * np.eye(2), "shared": np.full((2, 2), 9.0)}
TWO = {name: THREE[name] for name in ("null", "apart")}
SHORT_RUN = {"draws": 50, "tune": 50, "chains": 2}

# Components, and their concentrations under the manual's rule for the default prior.
_SCREENED = [
    (np.zeros((2, 2)), 0.25),
    (np.full((2, 2), 0.2), 0.25),
    (np.ones((2, 2)), 0.4),
    (np.full((2, 2), 2.25), 0.6),
    (50 * np.array([[1, -0.5], [-0.5, 0.25]]), 0.6),
    (np.diag([0.75**2, 0]), 0.1),
    (np.diag([9, 0]), 0.2),
    (9 * np.array([[1, 0.9], [0.9, 1]]), 0.2),
]
SCREENED_U, SCREENED_CONCENTRATION = map(np.array, zip(*_SCREENED, strict=True))


# Groups of very different sizes, each with its own correlation.
GROUP_SIZES = [2, 6, 20, 60, 200, 600, 2000]
GROUP_RHO = [0.3, 0.7, 0.1, 0.6, 0.2, 0.6, 0.4]
GROUP_TABLES = [
    mc.simulate(size, rho, Ulist=TWO, pi=[9, 1], seed=size).Z
    for size, rho in zip(GROUP_SIZES, GROUP_RHO, strict=True)
]


def stack_groups():
    """Return the rows of `GROUP_TABLES`, and each row's group."""
    return np.concatenate(GROUP_TABLES), np.repeat(np.arange(len(GROUP_SIZES)), GROUP_SIZES)


def make_small_table(n=40):
    """Return a labelled table with so few rows that the prior matters."""
    return add_labels(mc.simulate(n, 0.5, Ulist=THREE, pi=[6, 2, 2], seed=1).Z)


def build_midpoints(count, low=0.0, high=1.0):
    return low + (high - low) * (np.arange(count) + 0.5) / count


def build_correlations(rho, R):
    V, (a, b) = np.ones((len(rho), R, R)), np.triu_indices(R, 1)
    V[:, a, b] = V[:, b, a] = rho
    return V


def build_correlation_grid(R, count):
    """Return the correlations of a uniform grid of matrices, which is the LKJ(1) prior."""
    rho = np.array(list(product(build_midpoints(count, -1), repeat=R * (R - 1) // 2)))
    return rho[np.linalg.eigvalsh(build_correlations(rho, R))[:, 0] > 1e-9]


def build_weight_grid(prior, count):
    """Return points on the simplex by stick-breaking, and the log prior mass of each."""
    breaks = np.array(list(product(build_midpoints(count), repeat=len(prior) - 1)))
    remainders = np.column_stack([np.ones(len(breaks)), np.cumprod(1 - breaks, axis=1)])
    pi = remainders * np.column_stack([breaks, np.ones(len(breaks))])
    return pi, np.log(pi) @ (np.array(prior) - 1) + np.log(remainders[:, :-1]).sum(axis=1)


def compute_grid_loglik(B, U, V, pi, S=1.0):
    """Return the log-likelihood for one V and each pi. A missing value is an independent 0."""
    observed_mask, S = ~np.isnan(B), np.atleast_2d(S)
    covariances = np.array(U)[:, None] + V * S[:, :, None] * S[:, None]
    if not observed_mask.all():
        covariances = np.where(
            observed_mask[:, :, None] & observed_mask[:, None], covariances, np.eye(len(V))
        )
    x = np.nan_to_num(B)
    squares = np.einsum("na,knab,nb->kn", x, np.linalg.inv(covariances), x)
    return np.log(pi @ (np.exp(-squares / 2) / np.sqrt(np.linalg.det(covariances))) + 1e-300).sum(
        axis=1
    )


def integrate_posterior(B, Ulist, prior, rho, count, S=1.0):
    """Return the posterior mean and SD of rho and of pi."""
    B, U = np.asarray(B), list(Ulist.values())
    pi, mass = build_weight_grid(prior, count)
    logs = (
        np.array([compute_grid_loglik(B, U, V, pi, S) for V in build_correlations(rho, B.shape[1])])
        + mass
    )
    mass = np.exp(logs - logs.max())
    moments = {}
    for name, values, probabilities in (
        ("rho", rho, mass.sum(axis=1)),
        ("pi", pi, mass.sum(axis=0)),
    ):
        mean = np.average(values, axis=0, weights=probabilities)
        moments[name] = (
            mean,
            np.sqrt(np.average((values - mean) ** 2, axis=0, weights=probabilities)),
        )
    return moments


def assert_posterior(draws, moments, tolerance_factor=1.0):
    """Require means within 0.12 SD and SDs within 10%: four standard errors at an ESS of 1,000."""
    for name, (mean, sd) in moments.items():
        values = np.asarray(draws[name]).reshape(-1, len(mean))
        assert_allclose(
            (values.mean(axis=0) - mean) / sd, 0, atol=0.12 * tolerance_factor, err_msg=name
        )
        assert_allclose(values.std(axis=0), sd, rtol=0.1 * tolerance_factor, err_msg=name)


def call_quietly(function, *args, **options):
    """Call without warnings, for chains that are too short to pass the diagnostics."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", mc.MixcorWarning)
        return function(*args, **options)


@contextmanager
def record_compilations():
    """Yield a list of the names of the functions that XLA compiles within the block."""
    names = []

    def record_event(event, duration, **metadata):
        if "backend_compile" in event:
            names.append(metadata["fun_name"])

    jax.monitoring.register_event_duration_secs_listener(record_event)
    try:
        yield names
    finally:
        jax.monitoring.unregister_event_duration_listener(record_event)


def _draw_near_initial_point(model, likelihood, points, options, starts_in_typical_set=False):
    layout, shape = model.layout, (options.chains, options.draws)
    jitter = options.rng.normal(0, 0.01, (*shape, layout.size))
    thetas = np.where(layout.simplex_mask, points[0] * np.exp(jitter), points[0] + jitter)
    segments = [
        (x / x.sum(axis=-1, keepdims=True) if site.is_simplex else x).reshape(*shape, -1)
        for site, x in layout.split(thetas).items()
    ]
    thetas = np.concatenate(segments, axis=-1)
    log_weights = np.log(np.where(layout.simplex_mask, thetas, 1))
    return Posterior(thetas, log_weights, {"diverging": np.zeros(shape, bool)}, {})


@contextmanager
def replace_nuts(modules=(sampling, custom_models)):
    """Replace NUTS, which takes seconds to compile for each model, by jitter of its initial point.

    The steps before and after it run as usual, including the checks of a custom model's density.
    """
    with ExitStack() as stack:
        for module in modules:
            stack.enter_context(
                mock.patch.object(module, "draw_posterior", _draw_near_initial_point)
            )
        yield


def sample_briefly(Z, Ulist=THREE, **options):
    return call_quietly(mc.sample, Z, Ulist, **({"prior": "uniform"} | SHORT_RUN | options))
