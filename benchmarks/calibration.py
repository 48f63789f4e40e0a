"""Simulation-based calibration of `sample` and of the partially pooled model.

python -m benchmarks.calibration [MODEL ...] [--runs 100] [--seed S]

Each run draws parameters from the prior, a table from those, and then a posterior. The rank of a
true value among the draws is uniform if the sampler is right. The tables are large enough for a
surrogate likelihood.
"""

from typing import Any

import numpy as np
from scipy import stats

import mixcor_ppl as mc
from models import rho_partially_pooled

from .harness import build_parser, ignore_diagnostics, make_run_rngs
from .hierarchical import simulate_groups
from .own_models import THREE_COMPONENTS
from .report import print_header, print_row

CONCENTRATION = [10.0, 1.0, 1.0]
GROUP_SIZES = np.array([2, 8, 30, 120, 500, 2000])
RUN_LENGTH: dict[str, Any] = {"chains": 1, "tune": 300, "draws": 400}


def run_standard(rng: np.random.Generator) -> tuple[Any, dict[str, Any]]:
    """Return a posterior, and the true values of its sites."""
    rho, pi = rng.uniform(-1, 1), rng.dirichlet(CONCENTRATION)
    Z = mc.simulate(3000, rho, Ulist=THREE_COMPONENTS, pi=pi, seed=rng).Z
    options: dict[str, Any] = {
        "prior": CONCENTRATION,
        "rescale": False,
        "seed": int(rng.integers(2**31)),
    }
    return mc.sample(Z, THREE_COMPONENTS, **RUN_LENGTH | options), {"rho": rho, "pi": pi}


def run_hierarchical(rng: np.random.Generator) -> tuple[Any, dict[str, Any]]:
    mu, tau, pi = rng.normal(), abs(rng.normal(0, 0.5)), rng.dirichlet(CONCENTRATION)
    rho = np.tanh(mu + tau * rng.standard_normal(len(GROUP_SIZES)))
    Z, group = simulate_groups(rho, pi, GROUP_SIZES, rng)
    options: dict[str, Any] = RUN_LENGTH | {"seed": int(rng.integers(2**31))}
    idata = mc.sample_model(rho_partially_pooled.model, Z, THREE_COMPONENTS, group, **options)
    return idata, {"mu": mu, "tau": tau, "rho": rho, "pi": pi}


def compute_ranks(idata: Any, truth: dict[str, Any]) -> dict[str, float]:
    """Return the fraction of draws below the truth, for the first and last entry of each site."""
    ranks = {}
    for name, values in truth.items():
        draws = idata.posterior[name].values.reshape(RUN_LENGTH["draws"], -1)
        fractions = (draws < np.ravel(values)).mean(axis=0)
        for index in sorted({0, len(fractions) - 1}):
            ranks[f"{name}[{index}]" if len(fractions) > 1 else name] = fractions[index]
    return ranks


def main() -> None:
    models = {"standard": run_standard, "hierarchical": run_hierarchical}
    parser = build_parser(__doc__, run_count=100)
    parser.add_argument("models", nargs="*", choices=list(models))
    options = parser.parse_args()
    ignore_diagnostics()
    print(f"Seed {options.seed}, {options.runs} runs")
    print_header("Model", "Site", "Mean rank", "In the central 90%", "Kolmogorov-Smirnov p")
    for model in options.models or models:
        runs = [compute_ranks(*models[model](rng)) for rng in make_run_rngs(options, model)]
        for site in runs[0]:
            ranks = np.array([run[site] for run in runs])
            coverage, test = np.mean(np.abs(ranks - 0.5) < 0.45), stats.kstest(ranks, "uniform")
            print_row(model, site, f"{ranks.mean():.2f}", f"{coverage:.0%}", f"{test.pvalue:.2f}")


if __name__ == "__main__":
    main()
