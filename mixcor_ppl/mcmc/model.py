"""`model`: the standard NumPyro model."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from ..data.arrays import is_frame
from ..data.dataset import standardize_inputs
from ..data.labels import Labels, match_labels
from ..data.matrices import (
    NULL_CONCENTRATION,
    Covariances,
    resolve_concentration,
    validate_components,
)
from ..data.standardized import StandardizedData
from ..data.validation import check_integer
from ..estimation.map_fit import apply_model_defaults
from ..exceptions import InputError
from ..likelihood.linalg import Array
from .distribution import MixtureNoise, resolve_alpha, stack_components
from .jax_runtime import is_traced
from .priors import compute_screened_prior, get_min_effect_variance, is_screened


def model(
    Z: Any = None,
    Ulist: Any = None,
    prior: Any = "screened",
    *,
    Shat: Any = None,
    df: Any = None,
    alpha: float | None = None,
    n: int | None = None,
    rescaled: tuple[int, ...] = (),
) -> None:
    """Define the mixture with a Dirichlet prior on `pi` and a uniform prior on the correlations.

    The latent sites are ``pi``, and ``rho`` for two conditions. For more they are ``pi`` and
    ``V_cholesky`` (LKJ with concentration 1), with ``rho`` deterministic. The observed site is
    ``Z``. With the same `Ulist` and a `prior` that it accepts, `map_fit` maximizes this density
    over V and pi (for more than two conditions, without the Jacobian from ``V_cholesky`` to V).
    The default prior has no mode, since it is infinite at a weight of 0, so ``AutoDelta`` gives
    NaN under it. Pass ``prior="nullbiased"`` to maximize the density.

    Parameters
    ----------
    Z, Ulist, Shat, df, alpha
        As for `map_fit`, but `Ulist` is required. `cov_fixed` gives the default of `sample`.
    prior
        As for `sample`. Under the default, a component that is too weak counts as null.
    n : int, optional
        The number of rows to draw if Z is None, as for `numpyro.infer.Predictive`; 1 by default.
    rescaled : column indices
        These columns get a noise scale, the site ``scale``, with a log-normal prior.
    """
    if Ulist is None:
        raise InputError("model needs `Ulist`. Use cov_fixed(Z), or expand_cov(patterns, grid).")
    R = conditions = None
    if Z is not None and not is_traced(Z, Shat):
        data = apply_model_defaults(standardize_inputs(Z, Shat, df, alpha), Ulist)
        Z, Shat = _extract_effects(data)
        R, conditions, alpha = data.R, data.preprocessor.conditions, data.preprocessor.alpha
    elif df is not None:
        raise InputError("`df` needs `Z` and `Shat` as concrete arrays, outside jit.")
    elif is_frame(table := Shat if Z is None else Z):
        conditions = tuple(table.columns)
    alpha = resolve_alpha(alpha, Ulist)

    names, U = _validate_components(Ulist, R, conditions)
    if is_screened(prior):
        min_variance = get_min_effect_variance(has_noise_scales=len(rescaled) > 0)
        z_per_effect = _compute_z_per_effect(Shat, alpha)
        is_effect, concentration = compute_screened_prior(U, z_per_effect, min_variance)
        U = U * is_effect[:, None, None]
    else:
        concentration = _resolve_concentration(prior, names, U)
    R = U.shape[-1]
    if len(set(rescaled) & set(range(R))) < len(rescaled):
        raise InputError(f"`rescaled` must be distinct indices below {R}; got {rescaled!r}.")
    row_count = _count_rows(Z, Shat, n)
    define_sites(Z, U, concentration, np.array(rescaled, int), None, Shat, alpha, row_count, names)


def define_sites(
    Z: Array,
    U: Array,
    concentration: Array,
    rescaled: Array,
    V: Array = None,
    Shat: Array = None,
    alpha: float = 0.0,
    row_count: int = 1,
    component_names: list[str] | None = None,
) -> None:
    """Define the sites of `model` for validated arrays. A given `V` replaces its latent site."""
    R = U.shape[-1]
    pi = numpyro.sample("pi", _Dirichlet(jnp.asarray(concentration), validate_args=False))
    noise = uniform_correlation(R) if V is None else V
    if len(rescaled):
        scale = numpyro.sample("scale", dist.LogNormal().expand([len(rescaled)]).to_event(1))
        noise_sd = jnp.ones(R).at[rescaled].set(scale)
        noise = noise * jnp.outer(noise_sd, noise_sd)
    mixture = MixtureNoise(noise, pi, U, Shat, alpha, validate_args=False)
    mixture.component_names = tuple(component_names) if component_names else None
    with numpyro.plate("rows", row_count):
        numpyro.sample("Z", mixture, obs=Z)


def uniform_correlation(R: int) -> Array:
    """Sample an R x R correlation matrix from the uniform distribution, inside a model.

    The site is ``rho`` for two conditions. For more it is ``V_cholesky``, and ``rho`` has each
    pair's correlation. Inside a plate there is a matrix for each of its entries.
    """
    if check_integer(R, "R", 2) == 2:
        rho = jnp.asarray(numpyro.sample("rho", dist.Uniform(-1.0, 1.0, validate_args=False)))
        return jnp.where(np.eye(2, dtype=bool)[(None,) * rho.ndim], 1, rho[..., None, None])
    cholesky = jnp.asarray(numpyro.sample("V_cholesky", dist.LKJCholesky(R, validate_args=False)))
    V = cholesky @ cholesky.swapaxes(-1, -2)
    numpyro.deterministic("rho", V[..., *np.triu_indices(R, 1)])
    return V


def check_no_contrasts(data: StandardizedData) -> None:
    """Raise if the data's noise is that of contrasts, which the model cannot represent."""
    if data.preprocessor.design is not None:
        raise InputError(
            "With contrasts or a singular V the noise is given, so there is no V to sample. Use "
            "map_fit and shrink. To estimate V, sample the conditions themselves."
        )


class _Dirichlet(dist.Dirichlet):
    """A Dirichlet with a finite density and gradient at a weight of 0 with concentration 1."""

    def log_prob(self, value: Array) -> Array:
        return super().log_prob(jnp.where((self.concentration == 1) & (value == 0), 1, value))


def _extract_effects(data: StandardizedData) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the effects (n, R), and their standard errors (n, R) or (R,) if there are any."""
    if data.ld_scores is not None:
        raise InputError(
            "model accepts no LD scores. Use sample, or scale `Ulist` by row in a MixtureNoise."
        )
    check_no_contrasts(data)
    Shat = data.standard_errors if data.has_per_row_standard_errors else data.standard_errors[0]
    return data.z * Shat, Shat if data.preprocessor.has_standard_errors else None


def _compute_z_per_effect(Shat: Any, alpha: float) -> Array:
    if Shat is None:
        return np.ones((1, 1))
    xp = jnp if is_traced(Shat) else np
    Shat = xp.atleast_2d(xp.asarray(Shat))
    return xp.where(xp.isfinite(Shat) & (Shat > 0), Shat, np.nan) ** (alpha - 1)


def _validate_components(Ulist: Any, R: int | None, conditions: Labels) -> tuple[list[str], Array]:
    """Return the names and the matrices (K, R, R). Traced matrices cannot be checked."""
    if not is_traced(Ulist):
        return validate_components(Ulist, R, conditions)
    U = stack_components(Ulist)
    if isinstance(Ulist, Covariances) and Ulist.conditions and conditions:
        order = np.asarray(match_labels(Ulist.conditions, conditions, "Ulist", "Z"))
        U = U[:, order][:, :, order]
    names = Ulist if isinstance(Ulist, Mapping) else [f"U{k + 1}" for k in range(len(U))]
    return [str(name) for name in names], U


def _resolve_concentration(prior: Any, names: list[str], U: Array) -> Array:
    """Extend `resolve_concentration` to a traced `prior` or U."""
    if is_traced(prior):
        return prior
    if is_traced(U) and isinstance(prior, str) and prior == "nullbiased":
        is_null = ~U.any(axis=(1, 2))
        return jnp.where(is_null & (jnp.cumsum(is_null) == 1), NULL_CONCENTRATION, 1.0)
    return resolve_concentration(prior, names, U)


def _count_rows(Z: Any, Shat: Any, n: int | None) -> int:
    if Z is not None:
        if np.ndim(Z) != 2:
            raise InputError(f"`Z` must have rows and conditions; got shape {np.shape(Z)}.")
        return len(Z)
    row_count = len(Shat) if np.ndim(Shat) == 2 else 1
    if n is not None and row_count not in (1, n):
        raise InputError(f"`n` is {n!r}, but `Shat` has {row_count} rows. Omit `n`.")
    return row_count if n is None else check_integer(n, "n")
