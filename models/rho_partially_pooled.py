"""One mixture of effects, and noise correlations that are partially pooled over groups of rows."""

from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from mixcor_ppl import MixtureNoise


def model(Z: Any, Ulist: Any, group: Any) -> None:
    """Define the model for a `group` label per row. For two conditions, rho = tanh(mu + tau e).

    With more, those are partial correlations, as in `rho_by_covariate`. The groups are in the order
    of the sorted labels.
    """
    R, (labels, codes) = Z.shape[1], np.unique(group, return_inverse=True)
    pi = numpyro.sample("pi", dist.Dirichlet(jnp.ones(len(Ulist)).at[0].set(10.0)))
    with numpyro.plate("pair", R * (R - 1) // 2):
        mu = jnp.asarray(numpyro.sample("mu", dist.Normal(0.0, 1.0)))
        tau = jnp.asarray(numpyro.sample("tau", dist.HalfNormal(0.5)))
        with numpyro.plate("group", len(labels)):
            e = numpyro.sample("e", dist.Normal(0.0, 1.0))
            cholesky = dist.transforms.CorrCholeskyTransform()(mu[None] + tau[None] * e)
            V = jnp.einsum("gac,gbc->gab", cholesky, cholesky)
            numpyro.deterministic("rho", V[:, *np.triu_indices(R, 1)])
    with numpyro.plate("rows", len(Z)):
        numpyro.sample("Z", MixtureNoise(V[codes], pi, Ulist), obs=Z)
