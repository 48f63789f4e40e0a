"""Standardizes a table in chunks of rows, after checking that the model applies to it."""

from collections.abc import Iterator

import numpy as np

from ..data.inputs import Inputs
from ..data.standardized import StandardizedData
from ..exceptions import InputError
from ..results.mixture_checks import ROUNDING_TOLERANCE
from ..results.parameters import MixtureParameters, PerRowDraws
from ..runtime.progress import report_fraction_done
from .scale_check import ScaleCheck

# Performance only.
_CHUNK_ENTRIES = 1 << 18  # of the table
_MIN_CHUNK_ROWS = 4096  # to amortize the factorizations of a wide table
_MAX_PARAMETER_ENTRIES = 1 << 21  # of the per-row parameters of one chunk and one draw


def iterate_chunks(
    parameters: MixtureParameters,
    inputs: Inputs,
    scale_check: ScaleCheck | None,
    memory_factor: int = 1,
) -> Iterator[tuple[slice, StandardizedData]]:
    """Yield each chunk's rows and data, and add them to any `scale_check`.

    Chunks are `memory_factor` times shorter, for a caller that needs that much more per row.
    """
    _check_standard_errors(parameters, inputs)
    _check_sampled_rows(parameters, inputs)
    row_count, (K, R, _) = len(inputs.table.values), parameters.U.shape[-3:]
    chunk_size = max(_MIN_CHUNK_ROWS, _CHUNK_ENTRIES // R) // memory_factor
    if parameters.is_per_row:
        row_entries = R * R + K + K * R * R
        chunk_size = min(chunk_size, max(1, _MAX_PARAMETER_ENTRIES // row_entries))
    for start in range(0, row_count, chunk_size):
        rows = slice(start, min(start + chunk_size, row_count))
        data = inputs.transform(parameters.preprocessor, rows)
        if scale_check is not None:
            scale_check.add_rows(data)
        yield rows, data
        report_fraction_done(rows.stop / row_count)


def _check_standard_errors(parameters: MixtureParameters, inputs: Inputs) -> None:
    """Reject a `Shat` that would be applied on top of the standard errors that V contains."""
    if inputs.Shat is None:
        return
    if parameters.standard_errors_in_V:
        raise InputError(
            "The model's Shat depends on a latent site, so the posterior's V already contains the "
            "standard errors, and `Shat` would apply them twice. Pass the effects without `Shat` "
            "or `pval`."
        )
    preprocessor, observed, table = parameters.preprocessor, parameters.observed, inputs.table
    is_unknown = parameters.standard_errors_in_V is None and not preprocessor.has_standard_errors
    if not is_unknown or observed is None or len(table.values) < len(observed):
        return
    effects = np.asarray(table.values[:], float)[:, inputs.resolve_column_order(preprocessor)]
    if _is_same_table(effects, observed):
        raise InputError(
            "`Z` is the table that the model observed, so the posterior's V is already in its "
            "units (as when the model's Shat depends on a latent site), and `Shat` would apply "
            "the standard errors twice. Pass the effects without `Shat` or `pval`."
        )


def _check_sampled_rows(parameters: MixtureParameters, inputs: Inputs) -> None:
    """Reject any table but the one that a posterior's per-row parameters belong to."""
    if not parameters.is_per_row or parameters.observed is None:
        return
    data = inputs.transform(parameters.preprocessor)
    row_counts = {draws.shape[1] for draws in parameters.arrays if isinstance(draws, PerRowDraws)}
    effects = data.z * data.standard_errors
    if row_counts != {len(effects)} or not _is_same_table(effects, parameters.observed):
        raise InputError(
            "The model has a separate V, pi or Ulist for each row, so `Z` must be the whole table "
            "that was sampled, in its order and in memory. For other rows, use "
            "MixtureNoise(...).posterior with their parameters."
        )


def _is_same_table(effects: np.ndarray, observed: np.ndarray) -> bool:
    """Return whether the nonempty rows of `effects` are those of `observed`."""
    effects = effects[~np.isnan(effects).all(axis=1)]
    if effects.shape != observed.shape:
        return False
    return np.allclose(effects, observed, rtol=ROUNDING_TOLERANCE, atol=0, equal_nan=True)
