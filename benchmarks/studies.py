"""Study designs with a known truth, most of which violate the model.

`haplotypes.npz` holds 30 regions of 500 kb in 800 haplotypes, simulated with msprime, as packed
bits. The real samples are not part of the project: `leukaemia.npz` is 42 arrays of Chiaretti et al.
(2004), `yeast.npz` the 112 segregants of Brem and Kruglyak (2005), and `rat_heart.npz` contrasts of
the MoTrPAC consortium's rat heart counts.
"""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import signal, stats

Rng = np.random.Generator
HAPLOTYPE_COUNT = 800


class Study(NamedTuple):
    """A simulated table and its truth."""

    Z: np.ndarray  # z-scores, or effect estimates if there is a Shat
    rho: Any  # the noise correlation of all pairs, or of each; NaN if it differs between rows
    B: np.ndarray | None = None  # the true effects, if they are known
    Shat: np.ndarray | None = None
    df: float | None = None
    groups: np.ndarray | None = None
    ld_scores: np.ndarray | None = None
    given_V: np.ndarray | None = None  # what the design implies, if the fit is to be given that


def draw_noise(rng: Rng, n: int, R: int, rho: float) -> np.ndarray:
    """Draw standard normal rows (n, R) with correlation `rho` in every pair."""
    return rng.multivariate_normal(np.zeros(R), rho + (1 - rho) * np.eye(R), n)


def _draw_effect_sizes(rng: Rng, n: int, fraction: float = 0.2, sd: float = 3) -> np.ndarray:
    """Draw one size per row (n, 1): normal in a `fraction` of the rows, and 0 in the others."""
    return rng.normal(0, sd, (n, 1)) * (rng.random((n, 1)) < fraction)


def draw_sparse_effects(rng: Rng, n: int, R: int, fraction: float, sd: float) -> np.ndarray:
    """Draw effects (n, R). A third are equal in all conditions; the others are in a single one."""
    patterns = np.where(rng.random((n, 1)) < 1 / 3, 1, np.eye(R)[rng.integers(R, size=n)])
    return patterns * _draw_effect_sizes(rng, n, fraction, sd)


def simulate_sparse_study(
    rng: Rng, n: int, R: int, fraction: float, sd: float = 3, scale: Any = 1.0
) -> Study:
    """Simulate effects in a `fraction` of the rows, on noise with SD `scale` (1 or R values)."""
    B = draw_sparse_effects(rng, n, R, fraction, sd)
    return Study(B + draw_noise(rng, n, R, 0.5) * scale, 0.5, B)


def simulate_blocks(rng: Rng, R: int, size: int = 5, present: float = 1) -> Study:
    """Simulate effects in one block of `size` conditions, each with probability `present`."""
    n = 10_000
    effect_mask = np.arange(R) // size == rng.integers(R // size, size=(n, 1))
    effect_mask &= rng.random((n, R)) < present
    B = effect_mask * _draw_effect_sizes(rng, n)
    return Study(B + draw_noise(rng, n, R, 0.3), 0.3, B)


def simulate_most_conditions(rng: Rng, R: int = 8, present: float = 0.8) -> Study:
    """Simulate shared effects that each condition has with probability `present`."""
    n = 10_000
    B = (rng.random((n, R)) < present) * _draw_effect_sizes(rng, n)
    return Study(B + draw_noise(rng, n, R, 0.4), 0.4, B)


def simulate_random_support(
    rng: Rng, R: int, present: float, sd: float, rho: float, is_shared: bool
) -> Study:
    """Simulate equal or independent effects in a random subset of the conditions."""
    n = 8000
    sizes = rng.normal(0, sd, (n, 1 if is_shared else R)) * (rng.random((n, 1)) < 0.2)
    B = sizes * (rng.random((n, R)) < present)
    return Study(B + draw_noise(rng, n, R, rho), rho, B)


def simulate_sparse_factors(rng: Rng) -> Study:
    """Simulate effects that are sums of a few of five sparse, overlapping factors."""
    n, R = 10_000, 16
    loadings = rng.normal(1, 0.5, (5, R)) * (rng.random((5, R)) < 0.35)
    scores = rng.laplace(0, 2, (n, 5)) * (rng.random((n, 5)) < 0.3)
    B = scores @ loadings * (rng.random((n, 1)) < 0.25)
    return Study(B + draw_noise(rng, n, R, 0.3), 0.3, B)


def simulate_weak_unequal(rng: Rng) -> Study:
    """Simulate weak effects in half of the rows, in a direction that no canonical pattern has."""
    B = _draw_effect_sizes(rng, 20_000, 0.5, 0.9) * [1, 0.3]
    return Study(B + draw_noise(rng, len(B), 2, 0), 0.0, B)


def simulate_scaled_effects(rng: Rng) -> Study:
    """Simulate shared effects in proportion to their standard errors (alpha = 1)."""
    Shat = rng.uniform(0.5, 2, (2000, 30))
    B = _draw_effect_sizes(rng, len(Shat), 0.1) * Shat
    return Study(B + draw_noise(rng, *Shat.shape, 0.4) * Shat, 0.4, B, Shat)


def _build_shared_control_V(cohort_count: int) -> np.ndarray:
    return np.kron(np.eye(cohort_count), 0.5 + 0.5 * np.eye(4))


def simulate_shared_control(
    rng: Rng, fraction: float, replicate_count: int = 6, cohort_count: int = 1
) -> Study:
    """Simulate four treatments against a control in each cohort, with a pooled variance each."""
    n, df, cohorts = 12_000, 5 * (replicate_count - 1), []
    sd = np.sqrt(0.72 / rng.chisquare(8, (n, 1)))
    for _ in range(cohort_count):
        B = rng.standard_t(5, (n, 1)) * np.linspace(1, 0.4, 4) + 0.4 * rng.normal(size=(n, 4))
        B *= 0.4 * (rng.random((n, 1)) < fraction)
        means = rng.normal(size=(n, 5)) * sd / np.sqrt(replicate_count)
        Shat = sd * np.sqrt(rng.chisquare(df, (n, 1)) / df * 2 / replicate_count) * np.ones(4)
        cohorts.append((B + means[:, 1:] - means[:, :1], B, Shat))
    Bhat, B, Shat = map(np.hstack, zip(*cohorts, strict=True))
    V = _build_shared_control_V(cohort_count)
    return Study(Bhat, V[np.triu_indices(len(V), 1)], B, Shat, df)


def load_rats(rng: Rng, directory: Path, names: list[str], is_V_given: bool = False) -> Study:
    """Return one of the tables of DESeq2 contrasts of real counts with permuted labels."""
    name, tables = rng.choice(names), np.load(directory / "rat_heart.npz")
    Bhat, B, Shat = (tables[f"{name}_{part}"].astype(float) for part in ("Bhat", "B", "Shat"))
    return Study(Bhat, np.nan, B, Shat, given_V=_build_shared_control_V(2) if is_V_given else None)


def simulate_nested(rng: Rng) -> Study:
    """Simulate heavy-tailed effects of unequal sizes and signs in nested sets of conditions."""
    n, R = 12_000, 12
    supports = np.arange(R) < np.array([2, 4, 7, 12])[:, None]
    patterns = supports * rng.uniform(0.5, 1, (4, R)) * rng.choice([-1, 1], R)
    B = patterns[rng.integers(4, size=n)] * 2.5 * rng.standard_t(4, (n, 1))
    B *= rng.random((n, 1)) < 0.2
    return Study(B + draw_noise(rng, n, R, 0.2), 0.2, B)


def add_standard_errors(rng: Rng, design: Callable[[Rng], Study]) -> Study:
    """Simulate `design` with per-row standard errors, and with 10% of the entries missing."""
    study = design(rng)
    assert study.B is not None
    Shat = rng.lognormal(0, 0.3, (len(study.Z), 1)) * rng.uniform(0.8, 1.2, study.Z.shape)
    Bhat = np.where(rng.random(Shat.shape) < 0.1, np.nan, study.B + (study.Z - study.B) * Shat)
    return study._replace(Z=Bhat, Shat=Shat)


def simulate_conservative(rng: Rng) -> Study:
    """Simulate null rows whose noise SD varies from 0.4 to 1."""
    Z = draw_noise(rng, 10_000, 8, 0.2) * rng.uniform(0.4, 1, (10_000, 1))
    return Study(Z, 0.2, 0 * Z)


def simulate_few_donors(rng: Rng, R: int = 4, rho: float = 0.35) -> Study:
    """Simulate null differences of two groups of three donors, with estimated standard errors."""
    n = 10_000
    X = draw_noise(rng, 6 * n, R, rho).reshape(n, 2, 3, R) * rng.uniform(0.1, 0.4, (n, 1, 1, 1))
    Bhat = X[:, 0].mean(axis=1) - X[:, 1].mean(axis=1)
    Shat = np.sqrt(X.var(axis=2, ddof=1).sum(axis=1) / 3)
    return Study(Bhat, np.nan, 0 * Bhat, Shat, df=4)


def simulate_varying_overlap(rng: Rng, fraction: float = 0) -> Study:
    """Simulate rows, 30% of which lack a shared cohort and have a larger standard error."""
    n = 50_000
    lacks_cohort = rng.random((n, 1)) < 0.3
    Shat = np.where(lacks_cohort, [0.01, 0.015], 0.01)
    Bhat = np.where(lacks_cohort, draw_noise(rng, n, 2, 0), draw_noise(rng, n, 2, 0.8)) * Shat
    B = _draw_effect_sizes(rng, n, fraction, 0.04) * np.ones(2)
    return Study(B + Bhat, np.nan, B, Shat)


def _compute_regression_z(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the z-score of the regression of each column of y on the matching column of x."""
    x, y = x - x.mean(axis=0), y - y.mean(axis=0)
    r = (x * y).sum(axis=0) / np.sqrt((x * x).sum(axis=0) * (y * y).sum(axis=0) + 1e-300)
    df = len(y) - 2
    abs_t = np.abs(r) * np.sqrt(df / (1 - r * r))
    return np.sign(r) * stats.norm.isf(stats.t.sf(abs_t, df))


def resample_arrays(rng: Rng, directory: Path, fraction: float) -> Study:
    """Assign real arrays at random to a control and two treated groups, and add effects."""
    X = rng.permutation(np.load(directory / "leukaemia.npz")["expression"] / 100)
    B = draw_sparse_effects(rng, X.shape[1], 2, fraction, 3)
    control, *treated_groups = np.split(X, 3)
    is_treated = np.repeat([0.0, 1.0], len(control))[:, None]
    standard_errors = X.std(axis=0) * np.sqrt(2 / len(control))
    columns = [
        _compute_regression_z(is_treated, np.r_[control, treated + effects * standard_errors])
        for treated, effects in zip(treated_groups, B.T, strict=True)
    ]
    return Study(np.column_stack(columns), 0.5, B)


def resample_yeast(rng: Rng, directory: Path, cis: bool, shared_count: int) -> Study:
    """Test real eQTL in two cohorts of 56 segregants, `shared_count` of which are in both."""
    data = dict(np.load(directory / "yeast.npz"))
    expression = stats.norm.ppf((data["expression_ranks"] - 0.5) / 112)
    marker_loci, gene_loci = data["marker_place"], data["gene_place"]  # chromosome and position
    genes = rng.integers(len(gene_loci), size=20_000)
    markers = rng.integers(len(marker_loci), size=20_000)
    if cis:
        is_cis = gene_loci[:, :1] == marker_loci[:, 0]
        is_cis &= np.abs(gene_loci[:, 1:] - marker_loci[:, 1]) < 50_000
        genes = np.flatnonzero(is_cis.any(axis=1))
        markers = np.array([rng.choice(np.flatnonzero(row)) for row in is_cis[genes]])
    order = rng.permutation(112)
    columns = [
        _compute_regression_z(data["genotypes"][cohort][:, markers], expression[cohort][:, genes])
        for cohort in (order[:56], order[56 - shared_count : 112 - shared_count])
    ]
    signs = rng.choice([-1, 1], len(marker_loci))[markers, None]  # the effect allele is arbitrary
    Z = np.column_stack(columns) * signs
    return Study(Z, shared_count / 56, groups=marker_loci[markers, 0])


class Region(NamedTuple):
    """A genomic region in which every third variant is tested."""

    haplotypes: np.ndarray  # (tested variants, HAPLOTYPE_COUNT): centred rows of unit length
    ld: np.ndarray  # (tested variants, all variants): correlations

    @classmethod
    def from_alleles(cls, alleles: np.ndarray) -> Region:
        haplotypes = stats.zscore(alleles.astype(float), axis=1) / np.sqrt(HAPLOTYPE_COUNT)
        return cls(haplotypes[::3], haplotypes[::3] @ haplotypes.T)


@cache
def load_coalescent_regions() -> list[Region]:
    """Return the regions of haplotypes.npz."""
    archive = np.load(Path(__file__).with_name("haplotypes.npz"))
    return [Region.from_alleles(np.unpackbits(packed, axis=1)) for packed in archive.values()]


@cache
def simulate_autoregressive_regions() -> list[Region]:
    """Return regions whose alleles threshold a latent AR(1) process, so LD decays with distance."""
    rng = np.random.default_rng(0)
    variant_count, burn_in = 700, 800
    regions = []
    for correlation_length in np.geomspace(3, 200, 30):  # in variants
        decay = np.exp(-1 / correlation_length)
        innovations = rng.normal(size=(HAPLOTYPE_COUNT, burn_in + variant_count))
        latent = signal.lfilter([np.sqrt(1 - decay**2)], [1, -decay], innovations)[:, burn_in:]
        allele_counts = rng.uniform(40, 400, (variant_count, 1))
        regions.append(Region.from_alleles(stats.rankdata(latent.T, axis=1) < allele_counts))
    return regions


def simulate_gwas(
    rng: Rng,
    rho: float,
    chi2: float,
    causal: float,
    rg: float | None,
    noise_variance: float = 1,
    R: int = 2,
    copies: int = 50,
    get_regions: Callable[[], list[Region]] = load_coalescent_regions,
) -> Study:
    """Simulate R GWAS on `copies` of the regions, with about 7,000 variants each, in genome order.

    `chi2` is the mean squared z-score at unit noise variance, and `causal` the fraction of causal
    variants. `rg` is the genetic correlation; None draws a different one for each pair.
    """
    ld_scores = np.concatenate([(region.ld**2).sum(axis=1) for region in get_regions()])
    effect_sd = np.sqrt((chi2 - 1) / ld_scores.mean() / causal)
    genetic_correlation: Any
    if rg is None:
        genetic_correlation = np.corrcoef(rng.normal(size=(R, R + 3)))
    else:
        genetic_correlation = rg + (1 - rg) * np.eye(R)
    z_by_region = []
    for haplotypes, ld in get_regions():
        B = rng.multivariate_normal(np.zeros(R), genetic_correlation, (copies, ld.shape[1]))
        B *= effect_sd * (rng.random((copies, ld.shape[1], 1)) < causal)
        noise = draw_noise(rng, copies * HAPLOTYPE_COUNT, R, rho) * np.sqrt(noise_variance)
        z_by_region.append(ld @ B + haplotypes @ noise.reshape(copies, HAPLOTYPE_COUNT, R))
    Z = np.concatenate(z_by_region, axis=1).reshape(-1, R)
    return Study(Z, rho, ld_scores=np.tile(ld_scores, copies))


_sparse_2 = partial(simulate_sparse_study, n=4000, R=2, fraction=0.1)
_sparse_8 = partial(simulate_sparse_study, n=10_000, R=8, fraction=0.15)
_RAT_NULLS = ["null_1", "null_2", "null_3"]
# A trial's name is part of its seed.
TRIALS: dict[str, Callable[..., Study]] = {
    "sparse": _sparse_2,
    "sparse-8": _sparse_8,
    "weak": partial(_sparse_2, fraction=0.75, sd=1),
    "blocks-10": partial(simulate_blocks, R=10),
    "blocks-30": partial(simulate_blocks, R=30),
    "most-conditions": simulate_most_conditions,
    "narrow": partial(_sparse_2, scale=0.96),
    "narrow-8": partial(_sparse_8, scale=0.93),
    "wide-null": partial(simulate_sparse_study, n=10_000, R=2, fraction=0, scale=1.2),
    "wide-8": partial(_sparse_8, scale=1.2),
    "one-wide-8": partial(_sparse_8, scale=[1.2] + [1] * 7),
    "conservative": simulate_conservative,
    "few-donors": simulate_few_donors,
    "varying-overlap": simulate_varying_overlap,
    "pairs-24": partial(simulate_blocks, R=24, size=2),
    "patchy-blocks": partial(simulate_blocks, R=16, size=8, present=0.8),
    "most-of-14": partial(simulate_most_conditions, R=14, present=0.7),
    "nested": simulate_nested,
    "blocks-errors": partial(add_standard_errors, design=partial(simulate_blocks, R=6, size=3)),
    "mixed-scales": partial(
        simulate_sparse_study, n=8000, R=4, fraction=0.1, scale=[0.8, 1, 1.1, 1.3]
    ),
    "wide-null-5": partial(simulate_sparse_study, n=5000, R=5, fraction=0, scale=1.1),
    "independent-subset": partial(
        simulate_random_support, R=12, present=0.33, sd=4, rho=0.2, is_shared=False
    ),
    "shared-subset": partial(
        simulate_random_support, R=12, present=0.5, sd=3, rho=0.2, is_shared=True
    ),
    "high-correlation": partial(
        simulate_random_support, R=5, present=0.6, sd=2.5, rho=0.9, is_shared=True
    ),
    "sparse-factors": simulate_sparse_factors,
    "weak-unequal": simulate_weak_unequal,
    "scaled-effects": simulate_scaled_effects,
    "shared-control": partial(simulate_shared_control, fraction=0.4),
    "shared-control-dense": partial(simulate_shared_control, fraction=0.9),
    "two-cohorts-null": partial(
        simulate_shared_control, fraction=0, replicate_count=3, cohort_count=2
    ),
    "correlated-donors-null": partial(simulate_few_donors, R=6, rho=0.5),
    "varying-overlap-effects": partial(simulate_varying_overlap, fraction=0.05),
    "gwas-weak": partial(simulate_gwas, rho=0, chi2=1.15, causal=0.01, rg=0.7),
    "gwas-sparse": partial(simulate_gwas, rho=0.3, chi2=1.3, causal=0.001, rg=-0.5),
    "gwas-usual": partial(simulate_gwas, rho=0.3, chi2=1.8, causal=0.01, rg=0.6),
    "gwas-polygenic": partial(simulate_gwas, rho=0, chi2=1.8, causal=0.2, rg=0.6),
    "gwas-strong": partial(simulate_gwas, rho=0.2, chi2=3, causal=0.003, rg=0.6),
    "gwas-inflated": partial(
        simulate_gwas, rho=0.3, chi2=1.5, causal=0.01, rg=0.6, noise_variance=1.1
    ),
}
# These also take the `directory` of the real samples.
REAL_TRIALS: dict[str, Callable[..., Study]] = {
    "arrays-null": partial(resample_arrays, fraction=0),
    "arrays-effects": partial(resample_arrays, fraction=0.1),
    "rats-null": partial(load_rats, names=_RAT_NULLS),
    "rats-null-design-V": partial(load_rats, names=_RAT_NULLS, is_V_given=True),
    "rats-effects": partial(load_rats, names=["sparse"]),
    "yeast-random": partial(resample_yeast, cis=False, shared_count=28),
    "yeast-cis": partial(resample_yeast, cis=True, shared_count=0),
}
