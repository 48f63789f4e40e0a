"""`draw_effects`: random draws from the posterior of the effects."""

from functools import partial
from typing import Any

import numpy as np

from ..data.arrays import materialize
from ..data.dataset import collect_inputs
from ..data.labels import label_array
from ..data.limits import check_result_size
from ..data.standardized import StandardizedData
from ..data.validation import check_boolean, check_integer
from ..exceptions import emit_warnings
from ..results.loading import load_parameters
from ..results.marginal_priors import VARIANT_COUNT
from ..runtime.parallel import limit_blas_threads
from ..runtime.progress import show_progress
from .chunks import iterate_chunks
from .conditional import SingleQuantity
from .layout import OutputColumns
from .model import ShrinkageModel
from .posterior import select_rows
from .samplers import draw_components, draw_mixture, draw_variants
from .scale_check import ScaleCheck
from .shrink import DEFAULT_DRAWS
from .variants import arrange_ratios, expand_with_outlier

_STEP_ENTRIES = 1 << 20  # Performance only. The number of effects that are drawn at a time.


@show_progress("Drawing effects", per_pass=False)
@limit_blas_threads()
def draw_effects(
    fit: Any,
    Z: Any,
    *,
    size: int = 1000,
    seed: int | None = 0,
    Shat: Any = None,
    df: Any = None,
    alpha: float | None = None,
    combinations: Any = None,
    separate: bool = False,
) -> Any:
    """Draw all the effects from their posterior, for any summary that `shrink` does not compute.

    Parameters
    ----------
    fit, Z, Shat, df, alpha, combinations, separate
        As for `shrink`. With a posterior, the rows of one draw share their V and pi.
    size : int
        The number of draws. The result may take up to 4 GiB.
    seed : int or None

    Returns
    -------
    array (size, n, R)
        With labels, an xarray DataArray by ``draw``, ``row`` and ``condition``. An effect is
        exactly zero with the probability that its lfdr gives.
    """
    size = check_integer(size, "size")
    rng = np.random.default_rng(seed)
    parameters = load_parameters(fit, min(size, DEFAULT_DRAWS))
    model = ShrinkageModel(parameters, check_boolean(separate, "separate"))
    emit_warnings(filter(None, [model.fallback_notice]))
    inputs = collect_inputs(materialize(Z), Shat, df, alpha)
    columns = OutputColumns(model, inputs, combinations)
    shape = size, len(inputs.table.values), columns.size
    remedy = "Pass fewer rows, such as the significant ones, or a smaller `size`."
    check_result_size(shape, "The draws", remedy)

    draws = np.empty(shape)
    scale_check = ScaleCheck(model)
    for rows, data in iterate_chunks(model.parameters, inputs, scale_check):
        if model.is_separate:
            _fill_separately(draws[:, rows], columns, data, rng)
        else:
            _fill_jointly(draws[:, rows], columns, data, rows, rng)
    scale_check.validate()
    dims = {"draw": None, "row": inputs.table.index, "condition": columns.labels}
    return label_array(draws, dims, columns.labels is not None)


def _fill_separately(
    output: np.ndarray, columns: OutputColumns, data: StandardizedData, rng: np.random.Generator
) -> None:
    """Write independent draws for each condition of `data` to `output` (size, n, R)."""
    posteriors = columns.model.compute_separate_posteriors(data)
    for column, scale, mixture in zip(columns.order, data.effect_scale.T, posteriors, strict=True):
        output[:, :, column] = scale * draw_mixture(mixture, len(output), rng).T


def _fill_jointly(
    output: np.ndarray,
    columns: OutputColumns,
    data: StandardizedData,
    rows: slice,
    rng: np.random.Generator,
) -> None:
    """Write draws for `data` to `output` (size, n, C), cycling through the parameters' draws."""
    model, scales, all_rows = columns.model, columns.compute_scales(data), np.arange(len(data.z))
    term_count = 0 if columns.weight_ratios is None else columns.size * VARIANT_COUNT
    for parameter_draw, quantities in columns.map_quantities(data, rows, lambda x: x, term_count):
        target = output[parameter_draw :: model.parameters.draw_count]
        batch_rows = all_rows[quantities.posterior.rows]
        draw = partial(draw_components, quantities)
        if columns.weight_ratios is not None:
            expansions = [
                expand_with_outlier(SingleQuantity(quantities, index), ratios, model.outlier_weight)
                for index, ratios in enumerate(arrange_ratios(quantities, columns.weight_ratios))
            ]
            draw = partial(draw_variants, quantities, expansions)
        step = max(1, _STEP_ENTRIES // (len(target) * data.R))
        for start in range(0, len(batch_rows), step):
            positions = np.arange(start, min(start + step, len(batch_rows)))
            step_rows = batch_rows[positions]
            values = draw(positions, len(target), rng)
            values *= select_rows(scales, step_rows).T[:, None]
            target[:, step_rows] = values[:, :, np.argsort(columns.order)].swapaxes(0, 1)
