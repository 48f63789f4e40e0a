"""Validates a custom model's MixtureNoise, and compares the sampler's density with NumPyro's.

The reference is the site's own log density, on parameters from a second trace of the model. It does
not use the sampler's row slicing, strata or reordered components.
"""

from functools import partial
from itertools import islice

import jax
import jax.numpy as jnp
import numpy as np

from ..exceptions import InputError
from ..likelihood.linalg import Array
from ..results.mixture_checks import find_invalid_parameter
from ..results.saved_posterior import select_evenly
from .bound_model import BoundModel
from .distribution import EVENT_RANKS, MixtureNoise
from .inspection import get_table_distribution
from .jax_runtime import run_in_float64
from .sampler.likelihood import BatchedLikelihood
from .sites import ModelFunction, SiteLayout
from .traced_function import call_traced, trace_function

# The points at which all rows' densities are compared, before the run and again after it.
_COMPARED_POINT_COUNT = 2
# The posterior draws whose parameters are validated: as many as fit in _MAX_VALIDATED_ENTRIES.
_MIN_VALIDATED_DRAWS = 8
_MAX_VALIDATED_DRAWS = 200
_MAX_VALIDATED_ENTRIES = 1 << 22
_BATCH_ENTRIES = 1 << 21  # Memory only. Rows x components x R x R in one reference evaluation.
# Of a row's log density. Matrices given in single precision are symmetric only to about 1e-7, and
# an ill-conditioned covariance amplifies that.
_ABSOLUTE_TOLERANCE = 1e-3
_RELATIVE_TOLERANCE = 1e-5


class ModelVerifier:
    """The checks of an observed site. They pass trivially unless it is a MixtureNoise.

    `likelihood` is None if NUTS evaluates NumPyro's density itself.
    """

    def __init__(
        self,
        function: ModelFunction,
        model: BoundModel,
        values: np.ndarray,
        likelihood: BatchedLikelihood | None,
    ) -> None:
        self.model = model
        read_mixture = partial(_read_mixture, function, model.layout)
        self.mixture_function = trace_function(read_mixture, np.zeros(model.layout.size))
        self.likelihood = likelihood
        self.site_rows = np.flatnonzero(~np.isnan(values).all(axis=1))
        self.values = values[self.site_rows]

    def check_initial_points(self, points: np.ndarray) -> None:
        """Raise if no initial point has valid parameters, or if a density is wrong at one.

        A single invalid point is no error, since a prior may extend beyond the valid region.
        """
        valid_points = (theta for theta in points if self._describe_error(theta) is None)
        thetas = np.array(list(islice(valid_points, _COMPARED_POINT_COUNT)))
        if not len(thetas):
            raise InputError(
                f"Invalid MixtureNoise at site {self.model.layout.observed_name!r}, at all "
                f"{len(points)} initial points: {self._describe_error(points[0])}"
            )
        if self.likelihood is not None:
            self._check_all_rows(self.likelihood, thetas)

    def check_posterior(self, thetas: np.ndarray) -> None:
        """Raise if a draw in (chain, draw, D) has invalid parameters or a wrong density."""
        thetas = np.concatenate(thetas)
        for theta in thetas[self._select_validated_draws(thetas)]:
            if error := self._describe_error(theta):
                raise InputError(
                    f"Invalid MixtureNoise at site {self.model.layout.observed_name!r}, in a "
                    f"posterior draw: {error} Constrain the latent sites so that every value is "
                    "valid."
                )
        if self.likelihood is not None:
            indices = select_evenly(len(thetas), _COMPARED_POINT_COUNT)
            self._check_all_rows(self.likelihood, thetas[indices])

    def _select_validated_draws(self, thetas: np.ndarray) -> np.ndarray:
        entry_count = sum(x.size for x in jax.tree.leaves(self.mixture_function.shapes))
        draw_count = _MAX_VALIDATED_ENTRIES // max(entry_count, 1)
        draw_count = min(max(draw_count, _MIN_VALIDATED_DRAWS), _MAX_VALIDATED_DRAWS)
        # A coordinate's extreme draws are the most likely to be outside the valid region.
        monitored = thetas[:, self.model.layout.monitored_mask]
        extremes = np.column_stack([monitored.argmin(axis=0), monitored.argmax(axis=0)]).ravel()
        return np.union1d(extremes[:draw_count], select_evenly(len(thetas), draw_count))

    def _describe_error(self, theta: np.ndarray) -> str | None:
        """Describe the first invalid parameter at theta, with its row if it varies by row."""
        mixture = call_traced(self.mixture_function, theta)
        if mixture is None:
            return None
        parameters = _select_rows(mixture, self.site_rows)
        for name in ("pi", "V", "Ulist"):
            if violation := find_invalid_parameter(name, parameters[name]):
                index, reason = violation
                label = f"Ulist[{index[-1]}]" if name == "Ulist" else name
                is_per_row = parameters[name].ndim > EVENT_RANKS[name]
                location = f" in row {self.site_rows[index[0]]}" if is_per_row else ""
                return f"{label} {reason}{location}."
        Shat = np.broadcast_to(parameters.get("Shat", 1.0), self.values.shape)
        for row, column in np.argwhere((Shat <= 0) & ~np.isnan(self.values))[:1]:
            return f"Shat must be positive; got {Shat[row, column]:g} in row {self.site_rows[row]}."
        return None

    def _check_all_rows(self, likelihood: BatchedLikelihood, thetas: np.ndarray) -> None:
        expected = np.array([self._compute_reference(theta) for theta in thetas])
        actual = likelihood.compute_pointwise(thetas, np.arange(len(self.values)))
        is_close = np.isclose(actual, expected, _RELATIVE_TOLERANCE, _ABSOLUTE_TOLERANCE)
        for point, row in np.argwhere(np.isfinite(expected) & ~is_close)[:1]:
            raise RuntimeError(
                f"The sampler's log density of row {self.site_rows[row]} of site "
                f"{self.model.layout.observed_name!r} is {actual[point, row]:.6g}, but "
                f"NumPyro's is {expected[point, row]:.6g}. The model must be a deterministic "
                "function of its arguments and latent sites. If it is, report this as a bug in "
                "mixcor_ppl, and sample with numpyro.infer.MCMC."
            )

    @run_in_float64
    def _compute_reference(self, theta: np.ndarray) -> np.ndarray:
        """Return the site's log density of each row, from batches of equal size."""
        mixture = call_traced(self.mixture_function, theta)
        row_count, R = self.values.shape
        batch_size = min(max(_BATCH_ENTRIES // (mixture.pi.shape[-1] * R * R), 1), row_count)
        has_finite_errors = mixture.Shat is None or np.isfinite(mixture.Shat).all()
        is_complete = bool(has_finite_errors and np.isfinite(self.values).all())
        log_densities = []
        for start in range(0, row_count, batch_size):
            rows = np.minimum(np.arange(start, start + batch_size), row_count - 1)
            parameters = _select_rows(mixture, self.site_rows[rows])
            batch = MixtureNoise(**parameters, alpha=mixture.alpha, validate_args=False)
            log_densities.append(_compute_log_prob(batch, self.values[rows], is_complete))
        return np.concatenate(log_densities)[:row_count]


_compute_log_prob = jax.jit(MixtureNoise.compute_log_prob, static_argnums=2)


def _read_mixture(function: ModelFunction, layout: SiteLayout, theta: Array) -> MixtureNoise | None:
    """Return the observed table's distribution at theta, if it is a MixtureNoise."""
    site = get_table_distribution(layout.trace_model(function, theta), layout)
    if not isinstance(site, MixtureNoise):
        return None
    mixture = MixtureNoise(site.V, site.pi, site.Ulist, site.Shat, site.alpha, validate_args=False)
    return jax.tree.map(lambda x: jnp.asarray(x, float), mixture)


def _select_rows(mixture: MixtureNoise, rows: np.ndarray) -> dict[str, np.ndarray]:
    """Return the parameters by name, with a leading axis of `rows` if they vary by row."""
    parameters = {}
    for name, rank in EVENT_RANKS.items():
        if (array := getattr(mixture, name)) is not None:
            by_row = array.reshape(-1, *array.shape[-rank:])
            parameters[name] = by_row[0] if len(by_row) == 1 else by_row[rows]
    return parameters
