"""Partially pooled correlations: `sample_model` against NumPyro's NUTS on a hand-written density.

python -m benchmarks.hierarchical [--runs 10] [--seed S]

Both take two chains of 500 warm-up and 1,000 retained draws. Each run has a new table, with 12
groups of 2 to 2,000 rows. Times are CPU seconds in one process, so only the first run includes
all compilation. NumPyro compiles its sampler again in each later run.
"""

import time
from collections.abc import Callable
from typing import Any

import arviz as az
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro import infer

import mixcor_ppl as mc
from models import rho_partially_pooled

from .harness import build_parser, ignore_diagnostics, make_run_rngs
from .own_models import THREE_COMPONENTS
from .report import print_header, print_row

GROUP_SIZES = np.geomspace(2, 2000, 12).round().astype(int)
SITE_NAMES = ["mu", "tau", "rho", "pi"]


def simulate_groups(
    rho: np.ndarray, pi: Any, sizes: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return Z (n, 2) and each row's group, for each group's `rho` and size."""
    tables = [
        mc.simulate(size, correlation, Ulist=THREE_COMPONENTS, pi=pi, seed=rng).Z
        for size, correlation in zip(sizes, rho, strict=True)
    ]
    return np.concatenate(tables), np.repeat(np.arange(len(sizes)), sizes)


def define_hand_written_model(Z: np.ndarray, group: np.ndarray) -> None:
    """Define the density of `rho_partially_pooled` for two conditions, without the package."""
    pi = numpyro.sample("pi", dist.Dirichlet(jnp.array([10.0, 1.0, 1.0])))
    mu = numpyro.sample("mu", dist.Normal(0.0, 1.0))
    tau = numpyro.sample("tau", dist.HalfNormal(0.5))
    e = numpyro.sample("e", dist.Normal(0.0, 1.0).expand([group.max() + 1]))
    rho = jnp.asarray(numpyro.deterministic("rho", jnp.tanh(mu + tau * e)))
    U, (x, y) = np.array(THREE_COMPONENTS)[..., None], Z.T
    a, b, c = 1 + U[:, 0, 0], 1 + U[:, 1, 1], rho[group] + U[:, 0, 1]
    determinant = a * b - c * c
    logs = -0.5 * ((b * x * x + a * y * y - 2 * c * x * y) / determinant + jnp.log(determinant))
    numpyro.factor("Z", jax.nn.logsumexp(logs + jnp.log(pi)[:, None], axis=0).sum())


def run_numpyro(Z: np.ndarray, group: np.ndarray, seed: int) -> Any:
    with jax.enable_x64(True):
        kernel = infer.NUTS(define_hand_written_model)
        options = {"num_chains": 2, "chain_method": "sequential", "progress_bar": False}
        mcmc = infer.MCMC(kernel, num_warmup=500, num_samples=1000, **options)
        mcmc.run(jax.random.key(seed), Z, group)
        groups = mcmc.get_samples(True), mcmc.get_extra_fields(True)
        return az.from_dict(
            dict(zip(("posterior", "sample_stats"), jax.device_get(groups), strict=True))
        )


def run_sample_model(Z: np.ndarray, group: np.ndarray, seed: int) -> Any:
    return mc.sample_model(rho_partially_pooled.model, Z, THREE_COMPONENTS, group, seed=seed)


def measure_run(sampler: Callable[..., Any], *args: Any) -> tuple[list[str], np.ndarray]:
    """Return a run's time, smallest ESS and divergences, and its means, SDs and their errors."""
    start = time.process_time()
    idata = sampler(*args)
    seconds = time.process_time() - start
    table = az.summary(idata, var_names=SITE_NAMES, round_to="none")
    divergence_count = int(idata.sample_stats["diverging"].sum())
    fields = [f"{seconds:.0f}", f"{table['ess_bulk'].min():.0f}", str(divergence_count)]
    return fields, table[["mean", "sd", "mcse_mean"]].to_numpy(float).T


def main() -> None:
    options = build_parser(__doc__, run_count=10).parse_args()
    ignore_diagnostics()
    print(f"Seed {options.seed}")
    columns = [f"{x}: {y}" for x in ("Ours", "NumPyro") for y in ("CPU s", "ESS", "divergences")]
    print_header(*columns, "Largest difference in SDs", "In Monte Carlo errors", "SD ratios")
    for rng in make_run_rngs(options, "hierarchical"):
        rho = np.tanh(0.4 + 0.25 * rng.standard_normal(len(GROUP_SIZES)))
        args = *simulate_groups(rho, [8, 1, 1], GROUP_SIZES, rng), int(rng.integers(2**31))
        fields, (mean, sd, error) = measure_run(run_sample_model, *args)
        expected_fields, (expected_mean, expected_sd, expected_error) = measure_run(
            run_numpyro, *args
        )
        difference, ratios = np.abs(mean - expected_mean), sd / expected_sd
        print_row(
            *fields,
            *expected_fields,
            f"{(difference / expected_sd).max():.2f}",
            f"{(difference / np.hypot(error, expected_error)).max():.1f}",
            f"{ratios.min():.2f} to {ratios.max():.2f}",
        )


if __name__ == "__main__":
    main()
