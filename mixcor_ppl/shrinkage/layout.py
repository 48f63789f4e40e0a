"""`OutputColumns`: the columns in which the effects, or their combinations, are returned."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..data.contrasts import parse_combinations
from ..data.inputs import Inputs
from ..data.standardized import StandardizedData
from .combinations import find_zero_combinations, select_weight_ratios
from .model import ShrinkageModel
from .moments import Quantities


class OutputColumns:
    """The C columns of a result: the table's conditions, the fit's contrasts, or combinations.

    Attributes
    ----------
    labels : Labels
        None if the table is an array.
    order : (C,)
        The output index of each of the fit's columns, or of each combination.
    combinations : (C, R) or None
        With columns in the fit's order.
    weight_ratios : (C, K + 1, VARIANT_COUNT) or None
        The weights of any variants, over those of their components.
    """

    def __init__(self, model: ShrinkageModel, inputs: Inputs, combinations: Any) -> None:
        preprocessor = model.parameters.preprocessor
        R, labels = len(preprocessor.median_standard_errors), inputs.table.columns
        A: np.ndarray | None = None
        order = np.arange(inputs.table.values.shape[1])[inputs.resolve_column_order(preprocessor)]
        if preprocessor.design is not None and preprocessor.design.contrasts is not None:
            order = np.arange(R)
            contrast_labels = inputs.contrasts and inputs.contrasts.labels
            labels = labels and (preprocessor.conditions or contrast_labels or tuple(range(R)))
        if combinations is not None:
            model.check_joint("`combinations`")
            conditions = labels or preprocessor.conditions
            matrix, names = parse_combinations(combinations, conditions, R, "combinations")
            labels, order, A = labels and names, np.arange(len(matrix)), matrix[:, order]
        self.model, self.labels, self.combinations = model, labels, A
        self.order, self.size = order, len(order)
        self.weight_ratios = select_weight_ratios(model, A)
        self._zero_mask = find_zero_combinations(model, A)

    def map_quantities[Result](
        self,
        data: StandardizedData,
        rows: slice,
        function: Callable[[Quantities], Result],
        entries_per_component: int = 0,
    ) -> Iterator[tuple[int, Result]]:
        """As `ShrinkageModel.map_posteriors`, but `function` gets these columns' posterior."""
        A = self.compute_coefficients(data)
        if A is not None:
            entries_per_component += self.size * (data.R if A.shape[2] > 1 else 1)
        return self.model.map_posteriors(
            data,
            rows,
            lambda posterior: function(Quantities(posterior, A, self._zero_mask)),
            entries_per_component,
        )

    def compute_coefficients(self, data: StandardizedData) -> np.ndarray | None:
        """Return any combinations (C, R, 1 or n), for effects on the scale of the components."""
        if self.combinations is None:
            return None
        return self.combinations[:, :, None] * np.nan_to_num(data.effect_scale.T)

    def compute_scales(self, data: StandardizedData) -> np.ndarray:
        """Return the factors (C, 1 or n) that remain to be applied; NaN if a scale is unknown."""
        if self.combinations is None:
            return data.effect_scale.T
        return np.where((self.combinations != 0) @ np.isnan(data.effect_scale.T), np.nan, 1.0)
