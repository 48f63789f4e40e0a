"""`shrink`: the posterior moments and sign probabilities of the effects in any rows."""

from typing import Any

import numpy as np

from ..data.arrays import is_dask
from ..data.dataset import collect_inputs
from ..data.inputs import Inputs
from ..data.labels import label_array, label_table, label_vector
from ..data.limits import check_result_size
from ..data.validation import check_boolean, check_integer
from ..exceptions import InputError, emit_warnings
from ..results.loading import load_parameters
from ..runtime.parallel import limit_blas_threads
from ..runtime.progress import show_progress
from .chunks import iterate_chunks
from .effects import TABLES, Effects
from .layout import OutputColumns
from .model import ShrinkageModel
from .scale_check import ScaleCheck
from .summaries import summarize_jointly, summarize_separately

DEFAULT_DRAWS = 100  # of a posterior; their Monte Carlo error is a tenth of a posterior SD


def shrink(
    fit: Any,
    Z: Any,
    *,
    Shat: Any = None,
    df: Any = None,
    alpha: float | None = None,
    draws: int = DEFAULT_DRAWS,
    combinations: Any = None,
    covariance: bool = False,
    pattern_weights: bool = False,
    separate: bool = False,
) -> Effects:
    """Compute the posterior of the effect in every entry of Z, missing ones included.

    Under the default components, each entry has a probability of being 0 that was estimated with
    the fit. A noise SD below 1 is raised to 1, and components within the added variance count as
    null. Under default or learned patterns, a combination that nearly cancels counts as 0. None of
    this applies to a custom model, whose parameters are used as they are.

    Parameters
    ----------
    fit : Fit, or the result of `sample` or `sample_model`
        With a posterior, the results are averaged over its draws of V and pi. If those of a
        custom model differ between the rows, Z must be the table that was sampled.
    Z, Shat, df : as for `map_fit`, or Dask frames or arrays
        Any rows with the fit's conditions, which are matched by name. Dask gives lazy results.
        The fit stores its contrasts, and its `df` if that was the same in all rows.
    alpha : float, optional
        The fit's value is used; another value is an error.
    draws : int
        The largest number of a posterior's draws to use, evenly spaced. A result of
        `sample_model` stores about 100.
    combinations : matrix, data frame, dict or formulas, optional
        Return the posterior of these linear combinations instead of the effects: a row for each,
        and a column for each condition or contrast. ``"gap = liver - lung"`` is a formula.
    covariance : bool
        Also return each row's posterior covariance matrix, up to 4 GiB in total.
    pattern_weights : bool
        Also return each row's posterior probability of each pattern, summed over the grid.
    separate : bool
        Shrink each condition by itself, which does not depend on V. This is also done, with a
        warning, if the data did not determine V. It needs the default components.

    Raises
    ------
    ValueError
        If the fitted rows were selected, truncated or no z-scores, or if V was not determined
        under your own `Ulist`. The message has the fit's warning, with its remedy.
        If the z-scores or the standard errors of a column cannot be on the fit's scale.
        If `Shat` is given, but the V of a custom model already contains the standard errors.
    """
    parameters = load_parameters(fit, check_integer(draws, "draws"))
    model = ShrinkageModel(parameters, check_boolean(separate, "separate"))
    emit_warnings(filter(None, [model.fallback_notice]))
    covariance = check_boolean(covariance, "covariance")
    pattern_weights = check_boolean(pattern_weights, "pattern_weights")
    if is_dask(Z):
        if covariance or pattern_weights:
            option = "covariance" if covariance else "pattern_weights"
            raise InputError(
                f"`{option}=True` needs rows in memory. Select and compute them first."
            )
        from .lazy import shrink_lazily  # Dask is optional

        return shrink_lazily(shrink_table, model, (Z, Shat, df), alpha, combinations)
    scale_check = ScaleCheck(model)
    inputs = collect_inputs(Z, Shat, df, alpha)
    effects = shrink_table(model, inputs, combinations, covariance, scale_check, pattern_weights)
    scale_check.validate()
    return effects


@show_progress("Shrinking", per_pass=False)
@limit_blas_threads()
def shrink_table(
    model: ShrinkageModel,
    inputs: Inputs,
    combinations: Any = None,
    covariance: bool = False,
    scale_check: ScaleCheck | None = None,
    pattern_weights: bool = False,
) -> Effects:
    """Compute the result of `shrink` for a table in memory, one chunk of rows at a time.

    The rows are added to any `scale_check`, which the caller validates after its last table.
    """
    if covariance or pattern_weights:
        model.check_joint("`covariance`" if covariance else "`pattern_weights`")
    columns = OutputColumns(model, inputs, combinations)
    n, C, order = len(inputs.table.values), columns.size, columns.order
    if covariance:
        remedy = "Pass fewer rows, such as the significant ones."
        check_result_size((n, C, C), "The covariances", remedy)
    tables, log10_bf = np.empty((len(TABLES), C, n)), np.empty(n)
    covariances = np.empty((n if covariance else 0, C, C))
    patterns, membership = model.list_patterns() if pattern_weights else ((), None)
    check_result_size((n, len(patterns)), "The pattern weights", "Pass fewer rows.")
    weights = np.empty((n, len(patterns)))

    memory_factor = 1 + C // 8 if covariance else 1
    for rows, data in iterate_chunks(model.parameters, inputs, scale_check, memory_factor):
        if model.is_separate:
            chunk = summarize_separately(model, data)
        else:
            chunk = summarize_jointly(columns, data, rows, covariance, membership)
        for table, name in zip(tables, TABLES, strict=True):
            table[order, rows] = getattr(chunk, name).T
        log10_bf[rows] = chunk.log10_bf
        if pattern_weights:
            weights[rows] = chunk.pattern_weights
        if covariance:
            covariances[rows, order[:, None], order] = chunk.covariance

    index, labels = inputs.table.index, columns.labels
    mean, sd, lfsr, lfdr = (label_table(table.T, labels, index) for table in tables)
    dims = {"row": index, "condition": labels, "other": labels}
    matrices = label_array(covariances, dims, labels is not None) if covariance else None
    weight_table = label_table(weights, patterns, index) if pattern_weights else None
    log10_bf = label_vector(log10_bf, index, bool(labels))
    return Effects(mean, sd, lfsr, lfdr, log10_bf, matrices, weight_table)
